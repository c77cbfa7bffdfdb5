package rerun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"streamer/internal/batch"
	"streamer/internal/clickhouse"
	"streamer/internal/lineage"
	"streamer/internal/suggest"
	"streamer/topology"
)

// Row is a row of a table that the topology writes.
type Row struct {
	Values lineage.Row

	target *topology.Target
	at     batch.Position
}

var positionPorts = batch.Schema{
	{Name: "_source", Type: batch.Of(batch.Bigint)},
	{Name: "_source_partition", Type: batch.Of(batch.Integer)},
	{Name: "_source_offset", Type: batch.Of(batch.Bigint)},
}

// Find returns up to limit of a table's current rows that meet a condition in ClickHouse's SQL, and whether there are more.
func (r *Runner) Find(ctx context.Context, table, condition string, limit int) (found []Row, more bool, err error) {
	target, err := r.writerOf(table)
	if err != nil {
		return nil, false, err
	}
	client, err := r.services.ClickHouse.ReadOnly(ctx)
	if err != nil {
		return nil, false, err
	}
	stored, err := client.Table(ctx, target.Name())
	if stored == nil {
		return nil, false, cmp.Or(err, fmt.Errorf("there is no table %s yet; run the topology first", table))
	}
	query, ports, err := selectRows(cmp.Or(stored.Inner, stored), target, condition, limit+1)
	if err != nil {
		return nil, false, err
	}
	err = client.Select(ctx, query, ports, nil, func(rows *batch.Batch) error {
		for row := range rows.Len() {
			if more = len(found) == limit; more {
				break
			}
			number := func(port int) int64 { return rows.Columns[port].Ints[row] }
			at := batch.Position{Source: uint32(number(0)), Partition: int32(number(1)), Offset: number(2)}
			found = append(found, Row{lineage.RowOf(rows, row)[len(positionPorts):], target, at})
		}
		return nil
	})
	if refusal, ok := errors.AsType[*clickhouse.Error](err); ok {
		return nil, false, mistake("--where: ClickHouse refuses the condition: %w", refusal)
	}
	return found, more, err
}

func (r *Runner) writerOf(table string) (*topology.Target, error) {
	var names []string
	for _, target := range r.plan.Targets {
		if target.Table == nil {
			continue
		}
		if names = append(names, target.Name()); target.Name() == table {
			return target, nil
		}
	}
	return nil, mistake("%s writes no table %q%s", r.plan.Name, table,
		cmp.Or(suggest.Hint(table, names), "; it writes "+cmp.Or(strings.Join(names, ", "), "none")))
}

// selectRows returns the query for the positions and the written columns of a table's rows.
func selectRows(table *clickhouse.Table, target *topology.Target, condition string, limit int) (string, batch.Schema, error) {
	for _, port := range positionPorts {
		if table.Column(port.Name) == nil {
			return "", nil, fmt.Errorf("table %s has no column %s, so its rows do not name their records; use --at TOPIC:PARTITION:OFFSET",
				table.Name, port.Name)
		}
	}
	ports, stored := slices.Clone(positionPorts), table.Ports()
	for _, written := range target.Table.Ports() {
		if i := stored.Index(written.Name); i >= 0 && !written.Hidden {
			ports = append(ports, batch.Port{Name: stored[i].Name, Type: stored[i].Type})
		}
	}
	var columns []string
	for _, port := range ports {
		columns = append(columns, clickhouse.QuoteName(port.Name))
	}
	from, current := table.Name.SQL(), ""
	if strings.HasSuffix(table.Engine, "ReplacingMergeTree") {
		from += " FINAL"
	}
	if table.Column("_deleted") != nil {
		current = "NOT _deleted AND "
	}
	// The line end closes any comment in the condition.
	return fmt.Sprintf("SELECT %s FROM %s WHERE %s(%s\n) ORDER BY 1, 2, 3 LIMIT %d",
		strings.Join(columns, ", "), from, current, condition, limit), ports, nil
}

// compare returns a note if the re-run does not give the row as the table has it.
func (r Row) compare(spans []lineage.Span) []string {
	const causes = "the topology, a lookup's data or the clock has changed since, or the feed has moved on"
	var nearest []string
	for _, span := range spans {
		if span.Step != r.target.Node.Step || span.Outcome != lineage.Written {
			continue
		}
		for _, again := range span.Rows {
			var differing []string
			for _, value := range again {
				if slices.ContainsFunc(r.Values, func(stored lineage.Value) bool { return stored.Port == value.Port && stored != value }) {
					differing = append(differing, value.Port)
				}
			}
			if differing == nil {
				return nil
			}
			if nearest == nil || len(differing) < len(nearest) {
				nearest = differing
			}
		}
	}
	if nearest == nil {
		return []string{"the re-run does not write this row: " + causes}
	}
	return []string{fmt.Sprintf("the re-run differs from the table in %s: %s", strings.Join(nearest, ", "), causes)}
}
