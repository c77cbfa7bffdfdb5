package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"streamer/internal/batch"
	"streamer/internal/clickhouse"
	"streamer/internal/retry"
	"streamer/sinks/clickhouse/native"
)

// A merge that finds another under way tries again so often, and then counts as waiting.
const mergeTries, mergePause = 40, 50 * time.Millisecond

// merge makes one attempt to apply a block of updates.
//
// Every merge into a table has one query id, so the server runs them one at a time, and none copies a column that another is changing.
// The token drops an attempt that arrives late, behind newer blocks. It differs for each courier and each mending, as those
// may have applied older blocks again, after which this one must not be dropped.
func (c *courier) merge(ctx context.Context, b *Block, mending string) error {
	server, err := c.client.Server(ctx)
	if err != nil {
		return err
	}
	table, err := c.client.Table(ctx, b.header.Insert.Table)
	if err != nil {
		return err
	} else if table == nil {
		_, err := c.readTrial(ctx, b)
		return cmp.Or(err, errLayout)
	}
	keys, err := b.keySource()
	if err != nil {
		return err
	}
	send := func(deadline time.Time) error {
		reader, err := native.NewReader(b.header.Inputs, b.Rows(), b.data[len(blockMagic):b.framesEnd])
		if err != nil {
			return retry.Permanent(err)
		}
		body := &loan{reader: reader}
		defer body.end()
		return lateness(c.client.Insert(ctx, clickhouse.Insert{
			Statement: b.mergeStatement(table, keys, tooLate(server, deadline)), Block: body,
			QueryID: "streamer-merge-" + table.Name.String(), Token: "streamer-" + b.ID() + "-" + c.id + mending,
		}))
	}
	for try := 1; ; try++ {
		if err := c.insert(ctx, send); try == mergeTries || !clickhouse.Is(err, "QUERY_WITH_SAME_ID_IS_ALREADY_RUNNING") {
			return err
		}
		if err := retry.Sleep(ctx, rand.N(2*mergePause)); err != nil {
			return err
		}
	}
}

// keySource returns a query of the block's keys, since a statement can read its input only once.
func (b *Block) keySource() (string, error) {
	set, err := b.unpack()
	if err != nil {
		return "", err
	}
	keys := &Block{header: blockHeader{Rows: b.Rows()}}
	var selected []string
	var columns []int
	for _, name := range b.header.Insert.Merge.Key {
		a := b.header.Insert.assignment(name)
		if a == nil {
			return "", retry.Permanent(fmt.Errorf("its key column %q is gone", name))
		}
		at := slices.IndexFunc(b.header.Inputs, func(in native.Column) bool { return in.Name == inputsOf(*a)[0] })
		selected, columns, keys.header.Inputs = append(selected, a.SQL), append(columns, at), append(keys.header.Inputs, b.header.Inputs[at])
	}
	source, err := (&blockRowSet{keys, set.rows.Only(columns)}).source(set.all())
	return "SELECT " + strings.Join(selected, ", ") + " FROM " + source, err
}

// mergeStatement goes by the table as it is now, and throws if that has gained a column since, which it would not copy.
func (b *Block) mergeStatement(table *clickhouse.Table, keys, tooLate string) string {
	plan, merge := b.header.Insert, b.header.Insert.Merge
	today := feed{insert: insertPlan{Columns: slices.Clone(plan.Columns)}}
	today.nameComputed(table)
	plan.Computed = today.insert.Computed
	guard := fmt.Sprintf("%s AND NOT throwIf((SELECT count() FROM system.columns WHERE database = %s AND table = %s) != %d, %s)", b.guard(),
		table.Name.DatabaseSQL(), clickhouse.QuoteString(table.Name.Table), len(table.Columns), clickhouse.QuoteString(errLayout.Error()))
	if tooLate != "" {
		guard += fmt.Sprintf(" AND NOT throwIf(%s, %s)", tooLate, clickhouse.QuoteString(ErrDeadline.Error()))
	}
	key := quoteNames(merge.Key)
	fresh := rowsOf(table, plan, "input("+clickhouse.QuoteString(b.structure())+") WHERE "+guard, merge.Life, merge.Flag)
	met := "_old_life = " + merge.Life
	if merge.Deleted != "" {
		met += " AND " + clickhouse.QuoteName(merge.Deleted) + " = 0"
	}
	old := []string{"tuple(" + key + ") AS _old_key", "bitOr(" + clickhouse.QuoteName(merge.Version) + ", 1) AS _old_life"}
	var names, values []string
	for i, c := range table.Columns {
		if !isStored(&c) || c.DefaultKind == "MATERIALIZED" && !today.assigned(c.Name) && readsColumns(table, c) {
			continue
		}
		name, was := clickhouse.QuoteName(c.Name), fmt.Sprint("_old", i)
		value := fmt.Sprintf("if(%s, %s, %s)", met, was, name)
		switch {
		case c.Name == merge.Version:
			value = merge.Life
		case c.Name == merge.Deleted || slices.Contains(merge.Key, c.Name):
			value = name
		case c.Name == writerColumn && today.assigned(c.Name):
			// A row that two writers have made is neither's, so that no rebuild takes it for its own.
			value = fmt.Sprintf("if(%[1]s AND %[2]s != %[3]s, 0, %[3]s)", met, was, name)
		case slices.Contains(merge.Set, c.Name) && today.assigned(c.Name):
			value = fmt.Sprintf("if(%s AND %s = %d, %s, %s)", met, merge.Flag, batch.FlaggedInsert, was, name)
		}
		names, values, old = append(names, c.Name), append(values, value), append(old, name+" AS "+was)
	}
	return fmt.Sprintf(`INSERT INTO %[1]s (%[2]s) SELECT %[3]s FROM (%[4]s) AS n
ALL LEFT JOIN (SELECT %[5]s FROM %[1]s FINAL PREWHERE (%[6]s) IN (%[7]s) SETTINGS transform_null_in = 1) AS o ON tuple(%[6]s) = _old_key
WHERE %[8]s != %[9]d OR %[10]s ORDER BY %[6]s SETTINGS join_use_nulls = 0`,
		table.Name.SQL(), quoteNames(names), strings.Join(values, ", "), fresh,
		strings.Join(old, ", "), key, keys, merge.Flag, batch.FlaggedUpdate, met)
}

func readsColumns(table *clickhouse.Table, c clickhouse.Column) bool {
	return slices.ContainsFunc(mentions(c.Default), func(name string) bool { return table.Column(name) != nil })
}
