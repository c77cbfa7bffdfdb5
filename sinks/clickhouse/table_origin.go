package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"streamer/internal/batch"
	"streamer/internal/clickhouse"
	"streamer/internal/retry"
	"streamer/sinks"
)

func storedIn(table *clickhouse.Table) *clickhouse.Table { return cmp.Or(table.Inner, table) }

// contents is what a table's own columns tell of where its rows came from.
type contents struct {
	client  *clickhouse.Client
	table   *clickhouse.Table
	planned *Table
}

// Contents implements sinks.Rebuilder.
func (s *sink) Contents(ctx context.Context) (sinks.Contents, error) {
	existing, err := s.client.Table(ctx, s.table.Name())
	if existing == nil {
		return nil, err
	}
	return &contents{s.client, existing, s.table}, nil
}

// PublishedRows implements sinks.Counter.
func (s *sink) PublishedRows(ctx context.Context) (rows int64, err error) {
	err = retry.Do(ctx, storeName, func() error {
		existing, err := s.Contents(ctx)
		if existing != nil {
			rows, err = existing.LastingRows(ctx)
		}
		return err
	})
	return rows, err
}

// RowsWithValue implements sinks.ValueCounter.
func (s *sink) RowsWithValue(ctx context.Context, column string, at []sinks.Offsets) (int64, error) {
	existing, err := s.client.Table(ctx, s.table.Name())
	if existing == nil || findColumn(storedIn(existing), column) == nil {
		return 0, err
	}
	c := &contents{s.client, existing, s.table}
	filled := fmt.Sprintf("toString(tuple(%[1]s)) != toString(tuple(defaultValueOfArgumentType(%[1]s)))",
		clickhouse.QuoteName(findColumn(storedIn(existing), column).Name))
	if at != nil && c.NamesRecords() {
		filled += " AND (" + atOffsets(at) + ")"
	}
	return c.rowsWhere(ctx, filled)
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

func (c *contents) RowsOfOtherWriters(ctx context.Context, at []sinks.Offsets) (rows, rowsAt int64, err error) {
	others := fmt.Sprintf("%s != %d", writerColumn, c.planned.in.Writer)
	if rows, err = c.rowsWhere(ctx, others); rows > 0 && c.NamesRecords() {
		rowsAt, err = c.rowsWhere(ctx, fmt.Sprintf("%s AND (%s)", others, atOffsets(at)))
	}
	return rows, rowsAt, err
}

func (c *contents) LastingRows(ctx context.Context) (int64, error) { return c.rowsWhere(ctx, "1") }

func (c *contents) RowsAt(ctx context.Context, at []sinks.Offsets) (int64, error) {
	return c.rowsWhere(ctx, atOffsets(at))
}

func (c *contents) NamesRecords() bool {
	return !slices.ContainsFunc(positionPorts, func(port batch.Port) bool { return storedIn(c.table).Column(port.Name) == nil })
}

// columnOf returns the live table's column for a written port, or nil.
func (c *contents) columnOf(port int) *clickhouse.Column {
	return storedIn(c.table).Column(c.planned.feed.insert.Columns[slices.Index(c.planned.in.Write, port)].Column)
}

func (c *contents) LeastTime(ctx context.Context, port int) (micros int64, known bool, err error) {
	column := c.columnOf(port)
	if column == nil || column.Type.Family != clickhouse.DateTime {
		return 0, false, nil
	}
	least, err := clickhouse.Value[*int64](ctx, c.client, fmt.Sprintf("SELECT minOrNull(toUnixTimestamp64Micro(toDateTime64(%s, 6))) %s",
		clickhouse.QuoteName(column.Name), c.from(true, "1")))
	if least == nil {
		return 0, false, err
	}
	return *least, true, err
}

func (c *contents) Span(ctx context.Context, source uint32) ([]sinks.Offsets, error) {
	return clickhouse.Value[[]sinks.Offsets](ctx, c.client, fmt.Sprintf(
		"SELECT groupArray(span) FROM (SELECT CAST((%[1]d, %[2]s, min(%[3]s), max(%[3]s) + 1), "+
			"'Tuple(Source UInt32, Partition Int32, From Int64, To Int64)') AS span %[4]s GROUP BY %[2]s)",
		source, partitionColumn, offsetColumn, c.from(false, fmt.Sprintf("%s = %d", sourceColumn, source))))
}

func (c *contents) KeysAt(ctx context.Context, at []sinks.Offsets, visit func(*batch.Batch)) error {
	names, own := positionPorts.Names(), len(positionPorts)
	for _, port := range c.planned.in.Key {
		column := c.columnOf(port)
		if column == nil {
			return nil
		}
		names = append(names, column.Name)
	}
	query := fmt.Sprintf("SELECT %s %s", quoteNames(names), c.from(true, atOffsets(at)))
	return c.client.Select(ctx, query, slices.Concat(positionPorts, c.planned.in.Ports.Pick(c.planned.in.Key)), nil, func(rows *batch.Batch) error {
		keys := &batch.Batch{Ports: rows.Ports[own:], Columns: rows.Columns[own:], Meta: make([]batch.Meta, rows.Len())}
		for row := range keys.Meta {
			keys.Meta[row].Position = positionIn(rows, row)
		}
		visit(keys)
		return nil
	})
}

// positionIn reads a row that begins with the positionPorts.
func positionIn(rows *batch.Batch, row int) batch.Position {
	return batch.Position{Source: uint32(rows.Columns[0].Ints[row]), Partition: int32(rows.Columns[1].Ints[row]), Offset: rows.Columns[2].Ints[row]}
}

// One query asks for at most this many runs of offsets, as its text is limited, and this many offsets in all.
const mostRuns, mostOffsets = 2000, 1 << 20

func (c *contents) Replayed(ctx context.Context, positions []batch.Position) (map[batch.Position]int, map[batch.Position]bool, error) {
	own, others := map[batch.Position]int{}, map[batch.Position]bool{}
	if !c.NamesWriters() || storedIn(c.table).Column(runColumn) == nil {
		return own, others, nil
	}
	number := positionPorts[0].Type
	ports := slices.Concat(positionPorts, batch.Schema{{Name: runColumn, Type: number}, {Name: writerColumn, Type: number}})
	for left := sortedOnce(positions); len(left) > 0; {
		condition, covered := atFirstPositions(left)
		query := fmt.Sprintf("SELECT %s %s", quoteNames(ports.Names()), c.from(true, runColumn+" > 0 AND "+condition))
		err := c.client.Select(ctx, query, ports, nil, func(rows *batch.Batch) error {
			runs, writers := rows.Columns[len(positionPorts)].Ints, rows.Columns[len(positionPorts)+1].Ints
			for row := range rows.Len() {
				if at := positionIn(rows, row); uint32(writers[row]) == c.planned.in.Writer {
					own[at] = max(own[at], int(runs[row]))
				} else {
					others[at] = true
				}
			}
			return nil
		})
		if err != nil {
			return nil, nil, err
		}
		left = left[covered:]
	}
	return own, others, nil
}

func (c *contents) WrittenSince(ctx context.Context, since time.Time) (rows int64, removal string, err error) {
	if !tracksBlocks(c.table) || !c.NamesWriters() {
		return 0, "", nil
	}
	condition := fmt.Sprintf("%s = %d AND %s >= %s", writerColumn, c.planned.in.Writer, blockColumn, blockID{Micros: since.UnixMicro()}.sql())
	rows, err = c.rowsWhere(ctx, condition)
	return rows, fmt.Sprintf("DELETE FROM %s WHERE %s", c.table.Name.SQL(), condition), err
}

func (c *contents) Holding(ctx context.Context, positions []batch.Position) (map[batch.Position]bool, error) {
	left, held := sortedOnce(positions), map[batch.Position]bool{}
	for len(left) > 0 {
		condition, covered := atFirstPositions(left)
		query := fmt.Sprintf("SELECT %s %s", quoteNames(positionPorts.Names()), c.from(true, condition))
		if c.table.Inner != nil {
			// FINAL leaves out the keys whose last change is a delete. One with no source may stand for a result that failed.
			deletes := fmt.Sprintf("%s AND %s != 0 AND %s", deletedColumn, sourceColumn, condition)
			query += fmt.Sprintf(" UNION ALL SELECT %s %s", quoteNames(positionPorts.Names()), c.from(false, deletes))
		}
		err := c.client.Select(ctx, query, positionPorts, nil, func(rows *batch.Batch) error {
			for row := range rows.Len() {
				held[positionIn(rows, row)] = true
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		left = left[covered:]
	}
	return held, nil
}

func sortedOnce(positions []batch.Position) []batch.Position {
	return slices.Compact(slices.SortedFunc(slices.Values(positions), func(a, b batch.Position) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset))
	}))
}

// atFirstPositions returns the condition that a row is at one of the first few of some sorted positions, and how many those are.
func atFirstPositions(positions []batch.Position) (condition string, covered int) {
	var runs []string
	for covered < min(len(positions), mostOffsets) && len(runs) < mostRuns {
		first, length := positions[covered], 0
		for next := first; covered < min(len(positions), mostOffsets) && positions[covered] == next; next.Offset++ {
			covered, length = covered+1, length+1
		}
		runs = append(runs, fmt.Sprintf("(%d,%d,%d,%d)", first.Source, first.Partition, first.Offset, length))
	}
	return fmt.Sprintf("(%s) IN (SELECT s, p, o + arrayJoin(range(n)) FROM values('s UInt32, p Int32, o Int64, n UInt32', %s))",
		quoteNames(positionPorts.Names()), strings.Join(runs, ",")), covered
}

// rowsWhere counts the current rows that meet a condition. It pays for FINAL only if some version does.
func (c *contents) rowsWhere(ctx context.Context, condition string) (int64, error) {
	count := func(final bool) (int64, error) {
		return clickhouse.Value[int64](ctx, c.client, "SELECT toInt64(count()) "+c.from(final, condition))
	}
	rows, err := count(false)
	if rows > 0 && storedIn(c.table).NeedsFinal() {
		return count(true)
	}
	return rows, err
}

// from returns the clauses that pick the lasting rows that meet a condition.
func (c *contents) from(final bool, condition string) string {
	table := storedIn(c.table)
	from := table.Name.SQL()
	if final && table.NeedsFinal() {
		from += " FINAL"
	}
	condition = "(" + condition + ")"
	if run := c.planned.in.Replay; run > 0 && table.Column(runColumn) != nil && c.NamesWriters() {
		condition += fmt.Sprintf(" AND NOT (%s = %d AND %s = %d)", runColumn, run, writerColumn, c.planned.in.Writer)
	}
	for _, expired := range expiries(table.TTL) {
		condition += " AND NOT ifNull(" + expired + ", 0)"
	}
	return "FROM " + from + " WHERE " + condition
}

// expiries returns, for each rule of a TTL that deletes rows, the condition that a row is due. Only a merge removes it.
func expiries(ttl string) (conditions []string) {
	for _, rule := range clickhouse.SplitList(ttl) {
		if strings.Contains(rule, " GROUP BY ") {
			break // its list of columns would pass for further rules
		}
		if due, where, narrowed := strings.Cut(rule, " WHERE "); narrowed && deletesRows(rule) {
			conditions = append(conditions, fmt.Sprintf("(%s) <= now() AND (%s)", due, where))
		} else if deletesRows(rule) {
			conditions = append(conditions, fmt.Sprintf("(%s) <= now()", due))
		}
	}
	return conditions
}
