package sqldb

import (
	"context"
	"fmt"
	"slices"
	"time"

	"streamer/internal/batch"
	"streamer/internal/retry"
	"streamer/sinks"
)

// contents is what the live table's own columns tell of where its rows came from. A replay's rows are not in it before the swap.
type contents struct {
	*sink
	table *table
}

// Contents implements sinks.Rebuilder.
func (s *sink) Contents(ctx context.Context) (sinks.Contents, error) {
	var found *table
	if err := transact(ctx, s.db, readOnly, func(t *tx) { found = t.describe(t, s.live) }); err != nil || found == nil {
		return nil, err
	}
	return &contents{s, found}, nil
}

// countLive waits while the database is down.
func (s *sink) countLive(ctx context.Context, condition func(*table) string) (rows int64, err error) {
	err = retry.Do(ctx, s.connection, func() error {
		return transact(ctx, s.db, readOnly, func(t *tx) {
			if found := t.describe(t, s.live); found != nil {
				rows = t.count(s.live, condition(found))
			}
		})
	})
	return rows, err
}

// PublishedRows implements sinks.Counter.
func (s *sink) PublishedRows(ctx context.Context) (int64, error) {
	return s.countLive(ctx, func(*table) string { return "1 = 1" })
}

// RowsWithValue implements sinks.ValueCounter.
func (s *sink) RowsWithValue(ctx context.Context, column string, at []sinks.Offsets) (int64, error) {
	return s.countLive(ctx, func(found *table) string {
		c := found.column(column)
		if c == nil {
			return "1 = 0"
		} else if at == nil || !s.layout.fills(found, positionPorts.Names()...) {
			return s.dialect.quote(c.name) + " IS NOT NULL"
		}
		return s.dialect.quote(c.name) + " IS NOT NULL AND (" + atOffsets(at) + ")"
	})
}

// UnaskedRows implements sinks.Upserter.
func (s *sink) UnaskedRows(ctx context.Context, from, until int64) (int64, error) {
	if s.hasMode || !s.in.Keyed || s.in.Updates.Set() || s.in.Rebuild > 0 {
		return 0, nil
	}
	version := func(millis int64) string {
		bytes := batch.SourceVersion(millis, 0, 0).BigEndian()
		return s.dialect.bytes(bytes[:])
	}
	return s.countLive(ctx, func(found *table) string {
		if !found.own() || !s.layout.fills(found, writerColumn, versionColumn) {
			return "1 = 0"
		}
		return fmt.Sprintf("%s = %d AND %s >= %s AND %[3]s < %[5]s", writerColumn, s.in.Writer, versionColumn, version(from), version(until))
	})
}

func (c *contents) rowsWhere(ctx context.Context, condition string) (int64, error) {
	return c.countLive(ctx, func(*table) string { return condition })
}

func (c *contents) Rows(ctx context.Context) (int64, error)        { return c.PublishedRows(ctx) }
func (c *contents) LastingRows(ctx context.Context) (int64, error) { return c.PublishedRows(ctx) }

func (*contents) Views() []string      { return nil }
func (c *contents) NamesWriters() bool { return c.layout.fills(c.table, writerColumn) }
func (c *contents) NamesSources() bool { return c.layout.fills(c.table, sourceColumn) }
func (c *contents) NamesRecords() bool { return c.layout.fills(c.table, positionPorts.Names()...) }

func (c *contents) WrittenSince(ctx context.Context, since time.Time) (rows int64, removal string, err error) {
	if !c.layout.fills(c.table, writerColumn, loadColumn) {
		return 0, "", nil
	}
	condition := fmt.Sprintf("%s = %d AND %s >= %d", writerColumn, c.in.Writer, loadColumn, since.UnixMilli())
	rows, err = c.rowsWhere(ctx, condition)
	return rows, fmt.Sprintf("DELETE FROM %s WHERE %s", quoteTable(c.dialect, c.live), condition), err
}

func (c *contents) RowsAt(ctx context.Context, at []sinks.Offsets) (int64, error) {
	return c.rowsWhere(ctx, atOffsets(at))
}

func (c *contents) RowsOfOtherWriters(ctx context.Context, at []sinks.Offsets) (rows, rowsAt int64, err error) {
	others := fmt.Sprintf("coalesce(%s, 0) <> %d", writerColumn, c.in.Writer)
	if rows, err = c.rowsWhere(ctx, others); rows > 0 && c.NamesRecords() {
		rowsAt, err = c.rowsWhere(ctx, others+" AND "+atOffsets(at))
	}
	return rows, rowsAt, err
}

func (c *contents) RowsOfOtherSources(ctx context.Context, sources []uint32) (int64, error) {
	list := "0"
	for _, source := range sources {
		list += fmt.Sprintf(", %d", source)
	}
	return c.rowsWhere(ctx, fmt.Sprintf("%s NOT IN (%s)", sourceColumn, list))
}

func (c *contents) LeastTime(ctx context.Context, port int) (micros int64, known bool, err error) {
	stored := c.table.column(c.in.Ports[port].Name)
	if stored == nil || stored.holds.Kind != batch.Timestamp {
		return 0, false, nil
	}
	err = transact(ctx, c.db, readOnly, func(t *tx) {
		t.read(c.table, c.in.Ports.Pick([]int{port}), func(int) bool { return true }, c.in.Zone,
			"WHERE "+t.quote(stored.name)+" IS NOT NULL ORDER BY 1 LIMIT 1", func(rows *batch.Batch) error {
				micros, known = rows.Columns[0].Ints[0], true
				return nil
			})
	})
	return micros, known, err
}

func (c *contents) Span(ctx context.Context, source uint32) (spans []sinks.Offsets, err error) {
	err = transact(ctx, c.db, readOnly, func(t *tx) {
		span := sinks.Offsets{Source: source}
		t.each(fmt.Sprintf("SELECT %s, min(%s), max(%[2]s) + 1 FROM %s WHERE %s = %d GROUP BY %[1]s",
			partitionColumn, offsetColumn, t.table(c.live), sourceColumn, source), func() { spans = append(spans, span) },
			&span.Partition, &span.From, &span.To)
	})
	return spans, err
}

func (c *contents) KeysAt(ctx context.Context, at []sinks.Offsets, visit func(*batch.Batch)) error {
	key := c.in.Ports.Pick(c.in.Key)
	if slices.ContainsFunc(key, func(port batch.Port) bool { return c.table.column(port.Name) == nil }) {
		return nil
	}
	return transact(ctx, c.db, readOnly, func(t *tx) {
		t.readPlaced(c.table, key, c.in.Zone, "WHERE "+atOffsets(at), func(rows *batch.Batch) error {
			visit(rows)
			return nil
		})
	})
}

// among returns some positions as a set, and a condition that all of them meet. No index has them, so one reading serves best.
func among(positions []batch.Position) (set map[batch.Position]bool, condition string) {
	set = map[batch.Position]bool{}
	var spans []sinks.Offsets
	for _, at := range positions {
		set[at] = true
		i := slices.IndexFunc(spans, func(s sinks.Offsets) bool { return s.Source == at.Source && s.Partition == at.Partition })
		switch {
		case at.Source == 0:
		case i < 0:
			spans = append(spans, sinks.Offsets{Source: at.Source, Partition: at.Partition, From: at.Offset, To: at.Offset + 1})
		default:
			spans[i].From, spans[i].To = min(spans[i].From, at.Offset), max(spans[i].To, at.Offset+1)
		}
	}
	if condition = atOffsets(spans); slices.ContainsFunc(positions, func(at batch.Position) bool { return at.Source == 0 }) {
		condition = "(" + condition + " OR " + sourceColumn + " = 0)" // each group has a partition of its own
	}
	return set, condition
}

const positionList = sourceColumn + ", " + partitionColumn + ", " + offsetColumn

func (c *contents) Holding(ctx context.Context, positions []batch.Position) (held map[batch.Position]bool, err error) {
	wanted, condition := among(positions)
	held = map[batch.Position]bool{}
	return held, transact(ctx, c.db, readOnly, func(t *tx) {
		query := fmt.Sprintf("SELECT %s FROM %s WHERE %s", positionList, t.table(c.live), condition)
		if versions := t.keptAccount(c.live).Versions; versions != "" && t.describe(t, beside(c.live, versions)) != nil {
			// A delete with no source may stand for a result that failed.
			query += fmt.Sprintf(" UNION ALL SELECT %s FROM %s WHERE %s = 1 AND %s <> 0 AND %s",
				positionList, t.table(beside(c.live, versions)), deletedColumn, sourceColumn, condition)
		}
		var at batch.Position
		t.each(query, func() {
			if wanted[at] {
				held[at] = true
			}
		}, &at.Source, &at.Partition, &at.Offset)
	})
}

func (c *contents) Replayed(ctx context.Context, positions []batch.Position) (map[batch.Position]int, map[batch.Position]bool, error) {
	own, others := map[batch.Position]int{}, map[batch.Position]bool{}
	if !c.layout.fills(c.table, writerColumn, runColumn) {
		return own, others, nil
	}
	wanted, condition := among(positions)
	return own, others, transact(ctx, c.db, readOnly, func(t *tx) {
		var at batch.Position
		var run int
		var writer uint32
		t.each(fmt.Sprintf("SELECT %s, %s, %s FROM %s WHERE %[2]s > 0 AND %[5]s", positionList, runColumn, writerColumn, t.table(c.live), condition),
			func() {
				if wanted[at] && writer == c.in.Writer {
					own[at] = max(own[at], run)
				} else if wanted[at] {
					others[at] = true
				}
			}, &at.Source, &at.Partition, &at.Offset, &run, &writer)
	})
}
