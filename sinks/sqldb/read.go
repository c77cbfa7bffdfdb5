package sqldb

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"streamer/internal/batch"
	"streamer/internal/retry"
	"streamer/sinks"
)

var positionPorts = batch.Schema{
	{Name: sourceColumn, Type: batch.Of(batch.Bigint)},
	{Name: partitionColumn, Type: batch.Of(batch.Integer)},
	{Name: offsetColumn, Type: batch.Of(batch.Bigint)},
}

// read visits a table's columns as ports, of which one that is not wanted or has no column is NULL. clauses follow FROM.
func (t *tx) read(from *table, ports batch.Schema, wanted func(port int) bool, zone *time.Location, clauses string, visit func(*batch.Batch) error) {
	if t.err != nil {
		return
	}
	list, zones := make([]string, len(ports)), make([]*time.Location, len(ports))
	for i, port := range ports {
		list[i], zones[i] = "NULL", time.UTC
		if c := from.column(port.Name); c != nil && wanted(i) {
			if list[i] = fmt.Sprintf(cmp.Or(c.read, "%s"), t.quote(c.name)); c.holds.Kind != batch.Timestamp || c.is(wallClock) {
				zones[i] = zone
			}
		}
		list[i] += " AS " + t.quote(port.Name)
	}
	query := "SELECT " + strings.Join(list, ", ") + " FROM " + t.table(from.name) + " " + clauses
	t.fail(t.db.Read(t.ctx, t.conn, query, ports, zones, func(rows *batch.Batch) error { return retry.Permanent(visit(rows)) }))
}

// readPlaced is read for rows that have their positions in Meta.
func (t *tx) readPlaced(from *table, ports batch.Schema, zone *time.Location, clauses string, visit func(*batch.Batch) error) {
	own := len(positionPorts)
	t.read(from, append(positionPorts[:own:own], ports...), func(int) bool { return true }, zone, clauses, func(rows *batch.Batch) error {
		found := &batch.Batch{Ports: rows.Ports[own:], Columns: rows.Columns[own:], Meta: make([]batch.Meta, rows.Len())}
		for row := range found.Meta {
			number := func(port int) int64 { return rows.Columns[port].Ints[row] }
			found.Meta[row].Position = batch.Position{Source: uint32(number(0)), Partition: int32(number(1)), Offset: number(2)}
		}
		return visit(found)
	})
}

// Scan implements sinks.Table. A rebuild's dimension, too, reads the live table.
func (s *sink) Scan(ctx context.Context, scan sinks.Scan, begin func(), visit func(*batch.Batch) error) (greatest int64, err error) {
	if s.db == nil {
		return 0, nil
	}
	name := s.live
	if scan.From == s.Traits().Filled {
		name = s.binding.table.name
	}
	err = retry.Do(ctx, s.connection, func() error {
		begin()
		return transact(ctx, s.db, readOnly, func(t *tx) {
			from, order := t.describe(t, name), ""
			if from == nil {
				return
			}
			columnOf := func(port int) *column {
				if port < 0 {
					return nil
				}
				return from.column(scan.Ports[port].Name)
			}
			if c := columnOf(scan.OrderBy); c != nil {
				order = "ORDER BY " + t.table(name) + "." + t.quote(c.name)
			}
			t.read(from, scan.Ports, scan.Wanted, s.in.Zone, order, visit)
			if c := columnOf(scan.Greatest); c != nil {
				t.row(fmt.Sprintf("SELECT coalesce(max(%s), 0) FROM %s", t.quote(c.name), t.table(name)), &greatest)
				greatest = max(greatest, t.keptAccount(name).Greatest[c.name])
			}
		})
	})
	return greatest, err
}

// Find implements sinks.Table. The transaction only reads, and a prepared statement cannot be followed by another.
func (s *sink) Find(ctx context.Context, condition string, limit int, visit func(*batch.Batch) error) error {
	return transact(ctx, s.db, readOnly, func(t *tx) {
		from := t.describe(t, s.live)
		if from == nil {
			t.refuse("there is no table %s yet; run the topology first", s.name)
			return
		} else if !s.layout.fills(from, positionPorts.Names()...) {
			t.refuse("table %s lacks the columns %s, so its rows do not name their records; use --at TOPIC:PARTITION:OFFSET",
				s.name, strings.Join(positionPorts.Names(), ", "))
		}
		if t.err != nil {
			return
		}
		var ports batch.Schema
		for _, port := range s.in.Written() {
			if !port.Hidden && from.column(port.Name) != nil {
				ports = append(ports, port)
			}
		}
		visited := false
		// The line end closes any comment in the condition.
		t.readPlaced(from, ports, s.in.Zone, fmt.Sprintf("WHERE (%s\n) ORDER BY 1, 2, 3 LIMIT %d", condition, limit), func(rows *batch.Batch) error {
			visited = true
			return visit(rows)
		})
		if retry.IsPermanent(t.err) && !visited {
			t.err = sinks.BadCondition{Cause: t.err}
		}
	})
}
