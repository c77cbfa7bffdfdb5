package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"streamer/internal/batch"
	"streamer/internal/clickhouse"
	"streamer/internal/retry"
	"streamer/sinks"
)

// mergeRows bounds the keys in the text of one statement. Scattered keys make it read much of the table, so there are many.
const mergeRows = 64 * batch.Size

// updateWriter decides what each change does, by the table as the earlier commits have left it.
// The shard's Keys hold the version of each key's last change, for which the table has no room.
type updateWriter struct {
	ctx    context.Context
	table  *Table
	client *clickhouse.Client
	shard  sinks.Shard
	rows   *TableWriter
	asked  *TableWriter // of keys
	// confirm, if set, fails once the table is no longer as the rows are checked for.
	confirm func() error

	// All that follows is of the commit that is being filled.
	delivered bool
	places    map[string]int // in keys
	keys      []updatedKey
	taken     *batch.Batch // the changes that a Net has named
}

type updatedKey struct {
	sinks.Net
	// seen is the greatest version in the table, and last that of the last change which the key has taken.
	seen, last batch.Int128
	existed    bool
	encoded    string
}

func (s *sink) newUpdateWriter(ctx context.Context, shard sinks.Shard) *updateWriter {
	t := s.table
	return &updateWriter{ctx: ctx, table: t, client: s.client, shard: shard, rows: t.NewWriter(), asked: t.writerOf(t.feed.keys),
		confirm: s.confirmer(ctx), places: map[string]int{}, taken: batch.New(t.in.Ports)}
}

func (w *updateWriter) Write(in *batch.Batch, failures *batch.Failures) error {
	unfitInsert, unfitUpdate := w.check(in, batch.Unflagged), w.check(in, batch.FlaggedUpdate)
	w.asked.Check(in, failures)
	places, err := w.place(in, failures)
	if err != nil {
		return err
	}
	var taken []int32
	unfit, updates := failures.Len() > 0, &w.table.in.Updates
	for row, place := range places {
		if failures.Has(row) {
			continue
		}
		key, change, checked := &w.keys[place], &in.Meta[row], unfitInsert
		action := updates.DecideAfter(key.last, key.Exists, change)
		if action == sinks.Update {
			checked = unfitUpdate
		}
		switch {
		case action == sinks.Ignore || action == sinks.Reject:
			sinks.Leave(failures, row, action, key.Exists)
		case checked[int32(row)].Code != "":
			failures.Add(row, checked[int32(row)].Code, checked[int32(row)].Message)
			unfit = true
		default:
			updates.Apply(&key.Net, w.taken.Len()+len(taken), change)
			key.last, taken = change.Version, append(taken, int32(row))
			version := change.Version.BigEndian()
			w.shard.Keys.Put([]byte(key.encoded), version[:])
		}
	}
	w.taken.AppendRows(in, taken)
	if unfit && w.confirm != nil {
		return w.confirm()
	}
	return nil
}

// check returns the rows that would not fit under a flag.
func (w *updateWriter) check(in *batch.Batch, flag batch.Flag) map[int32]batch.RowError {
	flagged := &batch.Batch{Ports: in.Ports, Columns: in.Columns, Meta: slices.Clone(in.Meta)}
	for row := range flagged.Meta {
		flagged.Meta[row].Flag = flag
	}
	failures, unfit := new(batch.Failures), map[int32]batch.RowError{}
	w.rows.Check(flagged, failures)
	for _, f := range failures.List() {
		unfit[f.Row] = f.RowError
	}
	return unfit
}

// place returns where each row that has not failed has its key, and asks the table about the keys that are new to this commit.
func (w *updateWriter) place(in *batch.Batch, failures *batch.Failures) ([]int, error) {
	places, columns, known := make([]int, in.Len()), in.Pick(nil, w.table.in.Key), len(w.keys)
	var fresh []int32
	var encoded []byte
	for _, row := range failures.Survivors(nil, in.Len()) {
		encoded = batch.AppendValues(encoded[:0], columns, int(row))
		place, found := w.places[string(encoded)]
		if !found {
			key := updatedKey{Net: sinks.NewNet(false), encoded: string(encoded)}
			if r := w.shard.Keys.Find(encoded); r != 0 {
				key.last = batch.FromBigEndian(w.shard.Keys.Value(r))
			}
			place, w.keys, fresh = len(w.keys), append(w.keys, key), append(fresh, row)
			w.places[key.encoded] = place
		}
		places[row] = place
	}
	for chunk := range slices.Chunk(fresh, mergeRows) {
		rows := batch.New(in.Ports)
		rows.Gather(in, chunk)
		if err := w.ask(rows, w.keys[known:]); err != nil {
			return nil, err
		}
		known += len(chunk)
	}
	return places, nil
}

// ask fills in what the table has of some rows' keys.
func (w *updateWriter) ask(rows *batch.Batch, keys []updatedKey) error {
	w.asked.Write(rows, new(batch.Failures))
	for _, block := range w.asked.Cut() {
		if err := w.askBlock(block, keys); err != nil {
			return err
		}
		keys = keys[block.Rows():]
	}
	return nil
}

func (w *updateWriter) askBlock(block *Block, keys []updatedKey) error {
	defer block.Release()
	set, err := block.unpack()
	if err != nil {
		return err
	}
	source, err := set.source(set.all())
	if err != nil {
		return err
	}
	query := w.table.feed.keysQuery(source, w.table.in.Writer)
	for answered := false; !answered; {
		if !w.delivered {
			if err := w.shard.AwaitDelivery(w.ctx); err != nil {
				return err
			}
		}
		w.delivered = true
		err := retry.Do(w.ctx, storeName, func() error {
			// A server that was away may have lost inserts, which must be back before it is asked.
			if !w.delivered {
				_, err := clickhouse.Value[int](w.ctx, w.client, "SELECT 1")
				return err
			}
			found, err := clickhouse.Value[[]foundKey](w.ctx, w.client, query)
			for _, f := range found {
				keys[f.Number].note(f)
			}
			answered, w.delivered = err == nil, err == nil
			return err
		})
		if refusal(err) && w.confirm != nil {
			if changed := w.confirm(); changed != nil {
				return changed
			}
		}
		if err != nil {
			return fmt.Errorf("reading table %s: %w", w.table.Name(), err)
		}
	}
	return nil
}

// foundKey is a key's last change in the table.
type foundKey struct {
	Number int
	batch.Int128
	// Whole is true if the feed has written it while it had no updates, so that its version is a change's.
	Live, Whole bool
}

func (k *updatedKey) note(found foundKey) {
	if k.seen, k.existed, k.Exists = found.Int128, found.Live, found.Live; found.Whole && k.last.Less(k.seen) {
		k.last = k.seen
	}
}

// keysQuery gives a foundKey for each key of a source that the table knows. FINAL would hide the versions of deletes, so
// among rows of one version it takes the last of the newest part, as merges do.
func (f *feed) keysQuery(source string, writer uint32) string {
	merge, live, whole := f.insert.Merge, "1", "0"
	var asked []string
	for _, name := range merge.Key {
		asked = append(asked, f.keys.insert.assignment(name).SQL)
	}
	version := clickhouse.QuoteName(merge.Version)
	if merge.Deleted != "" {
		live = clickhouse.QuoteName(merge.Deleted) + " = 0"
	}
	if f.assigned(writerColumn) {
		whole = fmt.Sprintf("%s = %d AND bitAnd(%s, 1) = 0", writerColumn, writer, version)
	}
	return fmt.Sprintf(`SELECT groupArray(CAST((%[1]s, toInt64(bitShiftRight(_old.1, 64)), toUInt64(_old.1), _old.2, _old.3),
  'Tuple(number Int32, hi Int64, lo UInt64, live Bool, whole Bool)'))
FROM (SELECT tuple(%[2]s) AS _old_key, argMax((%[3]s, %[4]s, %[5]s), (%[3]s, _block_number, _part_offset)) AS _old
  FROM %[6]s WHERE (%[2]s) IN (SELECT %[7]s FROM %[8]s) GROUP BY _old_key SETTINGS transform_null_in = 1) AS o
ALL INNER JOIN (SELECT %[1]s, tuple(%[7]s) AS _new_key FROM %[8]s) AS n ON _old_key = _new_key`,
		numberColumn, quoteNames(merge.Key), version, live, whole, clickhouse.QuoteTable(f.insert.Table), strings.Join(asked, ", "), source)
}

func (w *updateWriter) Buffered() int {
	const keyBytes, valueBytes = 160, 16
	return len(w.keys)*keyBytes + w.taken.Len()*len(w.taken.Columns)*valueBytes + w.taken.TextBytes()
}

func (w *updateWriter) Cut() (cut sinks.Cut, _ error) {
	for keys := range slices.Chunk(w.keys, mergeRows) {
		w.rows.Write(w.fold(keys), new(batch.Failures))
		for _, block := range w.rows.Cut() {
			cut.Blocks = append(cut.Blocks, block)
		}
	}
	w.delivered, w.keys = false, w.keys[:0]
	w.taken.Reset()
	clear(w.places)
	return cut, nil
}

// fold returns one row for each key that has changed, with its life in one more column.
func (w *updateWriter) fold(keys []updatedKey) *batch.Batch {
	in := &w.table.in
	folded, lives := batch.New(in.Ports), batch.NewColumn(batch.DecimalOf(batch.MaxPrecision, 0))
	var firsts, lasts []int32
	for _, key := range keys {
		last := max(key.Deleted, key.Inserted, key.Updated)
		if last == sinks.None || !key.Exists && !key.existed {
			continue
		}
		first, meta, life := last, w.taken.Meta[last], lifeAfter(key.seen)
		switch meta.Flag = batch.Unflagged; {
		case !key.Exists:
		case key.Inserted == sinks.None:
			meta.Flag, life = batch.FlaggedUpdate, lifeOf(key.seen)
		case key.Updated == sinks.None && in.Updates.OnExisting != sinks.Pass:
			meta.Flag = batch.FlaggedInsert // should another feed insert the key meanwhile
		default:
			first = key.Inserted
		}
		firsts, lasts = append(firsts, int32(first)), append(lasts, int32(last))
		folded.Meta, lives.Wides = append(folded.Meta, meta), append(lives.Wides, life)
	}
	for port, column := range folded.Columns {
		if slices.Contains(in.Updates.Ports, port) {
			column.Gather(w.taken.Columns[port], lasts)
		} else {
			column.Gather(w.taken.Columns[port], firsts)
		}
	}
	folded.Columns = append(folded.Columns, lives)
	return folded
}

func (*updateWriter) Close() {}
