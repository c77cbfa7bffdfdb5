package clickhouse

import (
	"cmp"
	"context"
	"fmt"

	"streamer/internal/clickhouse"
	"streamer/sinks"
)

func storedIn(table *clickhouse.Table) *clickhouse.Table { return cmp.Or(table.Inner, table) }

// contents is what a table's own columns tell of where its rows came from.
type contents struct {
	client *clickhouse.Client
	table  *clickhouse.Table
	writer uint32
}

// Contents implements sinks.Rebuilder.
func (s *sink) Contents(ctx context.Context) (sinks.Contents, error) {
	existing, err := s.client.Table(ctx, s.table.Name())
	if existing == nil {
		return nil, err
	}
	return &contents{s.client, existing, s.table.in.Writer}, nil
}

// Shadow implements sinks.Rebuilder.
func (s *sink) Shadow() sinks.Replacement {
	return &shadow{client: s.client, Name: s.table.Name(), Generation: s.table.in.Rebuild}
}

func (c *contents) Rows(ctx context.Context) (int64, error) {
	return clickhouse.Value[int64](ctx, c.client, "SELECT toInt64(count()) FROM "+c.table.Name.SQL())
}

func (c *contents) Views() (names []string) {
	for _, view := range storedIn(c.table).Views {
		names = append(names, view.Name.String())
	}
	return names
}

func (c *contents) NamesSources() bool { return storedIn(c.table).Column(sourceColumn) != nil }

func (c *contents) NamesWriters() bool {
	column := storedIn(c.table).Column(writerColumn)
	return column != nil && column.Declared == "UInt32"
}

func (c *contents) RowsOfOtherSources(ctx context.Context, sources []uint32) (int64, error) {
	list := "0"
	for _, source := range sources {
		list += fmt.Sprintf(", %d", source)
	}
	return c.rowsWhere(ctx, fmt.Sprintf("%s NOT IN (%s)", sourceColumn, list))
}

func (c *contents) RowsOfOtherWriters(ctx context.Context) (int64, error) {
	return c.rowsWhere(ctx, fmt.Sprintf("%s != %d", writerColumn, c.writer))
}

// rowsWhere counts the current rows that meet a condition. It pays for FINAL only if some version does.
func (c *contents) rowsWhere(ctx context.Context, condition string) (int64, error) {
	table := storedIn(c.table)
	count := func(from string) (int64, error) {
		return clickhouse.Value[int64](ctx, c.client, fmt.Sprintf("SELECT toInt64(count()) FROM %s WHERE %s", from, condition))
	}
	rows, err := count(table.Name.SQL())
	if rows > 0 && table.NeedsFinal() {
		return count(table.Name.SQL() + " FINAL")
	}
	return rows, err
}
