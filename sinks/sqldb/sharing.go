package sqldb

import (
	"errors"
	"fmt"
	"slices"

	"streamer/internal/batch"
)

// How shards change the keys of one table side by side. Only PostgreSQL has the shared turns that this needs.

// errClash ends a transaction that has shared its table's turn, and may have met another at some key.
var errClash = errors.New("another shard changes the same keys")

// mayShare reports whether a block's changes of keys may go in beside those of other shards. Among such blocks rows only come,
// and versions only rise. So whatever another does to a key in between shows as a clash, and the block then goes alone.
func (c *courier) mayShare(t *tx, b *block, into *table, a *account, rows *batch.Batch) bool {
	l := b.Layout
	return l.Keyed && !l.updates().Set() && into.own() && !into.guarded && l.fills(into, versionColumn) && !c.clashed[b.Into] &&
		len(a.Columns) == 1 && a.Columns[l.Writer] != nil && a.storageOf(t, into) == a.Storage &&
		!slices.ContainsFunc(rows.Meta, func(m batch.Meta) bool { return m.Change == batch.Delete })
}

// updateFirst is apply with no look at the keys that have an older row, which is a quarter of the database's work.
func (k *keyedWriting) updateFirst(rows []int32) effect {
	t, lasts := k.t, k.numberKeys(rows)
	for _, row := range rows {
		if last := &lasts[k.keyOf[row]]; !k.meta[row].Version.Less(k.meta[*last].Version) {
			*last = row
		}
	}
	scratch, values := k.stage(slices.Concat(k.key, k.updated, []field{k.numbers}), lasts)
	number := values[len(values)-1]
	version := values[len(k.key)+slices.IndexFunc(k.updated, func(f field) bool { return f.column == k.version })]
	unbeaten := fmt.Sprintf("NOT EXISTS (SELECT FROM %s AS t WHERE %s AND t.%s = %d AND t.%s > %s)",
		t.table(k.versions.name), k.matching(values, true), writerColumn, k.Writer, versionColumn, version)
	var row int32
	var rest []int32
	t.each(fmt.Sprintf("WITH done AS (%s RETURNING %s AS number) SELECT %[2]s FROM %s AS s EXCEPT SELECT number FROM done",
		k.updateFrom(scratch, values, unbeaten), number, scratch), func() { rest = append(rest, row) }, &row)
	slices.Sort(rest)
	done := effect{newest: noRow}
	if len(rest) > 0 {
		done = k.apply(rest)
	}
	done.written += int64(len(lasts) - len(rest))
	for _, last := range lasts {
		if _, left := slices.BinarySearch(rest, last); !left {
			done.newest = last
		}
	}
	return done
}
