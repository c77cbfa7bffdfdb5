package sinks

import (
	"cmp"
	"context"
	"fmt"

	"streamer/internal/clickhouse"
)

// What a table's own columns tell of where its rows came from.

func storedIn(table *clickhouse.Table) *clickhouse.Table { return cmp.Or(table.Inner, table) }

// NamesSources reports whether a table's rows tell which source they came from.
func NamesSources(table *clickhouse.Table) bool { return storedIn(table).Column(sourceColumn) != nil }

// NamesWriters reports whether a table's rows tell which topology wrote them.
func NamesWriters(table *clickhouse.Table) bool {
	column := storedIn(table).Column(writerColumn)
	return column != nil && column.Declared == "UInt32"
}

// RowsOfOtherSources counts the rows that name a source, but none of these.
func RowsOfOtherSources(ctx context.Context, c *clickhouse.Client, table *clickhouse.Table, sources []uint32) (int64, error) {
	list := "0"
	for _, source := range sources {
		list += fmt.Sprintf(", %d", source)
	}
	return currentRows(ctx, c, storedIn(table), fmt.Sprintf("%s NOT IN (%s)", sourceColumn, list))
}

// RowsOfOtherWriters counts the rows that another topology has written, or no topology.
func RowsOfOtherWriters(ctx context.Context, c *clickhouse.Client, table *clickhouse.Table, writer uint32) (int64, error) {
	return currentRows(ctx, c, storedIn(table), fmt.Sprintf("%s != %d", writerColumn, writer))
}

// currentRows counts the rows that meet a condition. It pays for FINAL only if some version does.
func currentRows(ctx context.Context, c *clickhouse.Client, table *clickhouse.Table, condition string) (int64, error) {
	count := func(from string) (int64, error) {
		return clickhouse.Value[int64](ctx, c, fmt.Sprintf("SELECT toInt64(count()) FROM %s WHERE %s", from, condition))
	}
	rows, err := count(table.Name.SQL())
	if rows > 0 && table.NeedsFinal() {
		return count(table.Name.SQL() + " FINAL")
	}
	return rows, err
}
