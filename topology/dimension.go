package topology

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"streamer/internal/batch"
	"streamer/internal/clickhouse"
	"streamer/internal/retry"
	"streamer/internal/spec"
	"streamer/operators"
	"streamer/sinks"
)

// DimensionTable is where a dimension step reads the rows that it starts from.
type DimensionTable struct {
	// SurrogatesFrom may be set before the plan runs, to the table that this one is to replace. The step then starts
	// with no rows; a key and version that the other table has keep their surrogate, and new ones follow its greatest.
	SurrogatesFrom string

	client *clickhouse.Client // nil offline, where every table is missing
	plan   *operators.DimensionPlan
	target *Target
}

// dimension plans the step's operator, and a keyed target for the rows that it writes.
func (p *planning) dimension(planner *operators.Planner, config *operators.Dimension,
	in operators.Stream, drop []spec.Text) (operators.Stream, error) {
	table := &DimensionTable{}
	if p.catalog.Rebuild > 0 {
		table.SurrogatesFrom = config.Table.Value
	}
	plan, err := config.Plan(planner, in, drop, table)
	if err != nil {
		return operators.Stream{}, err
	}
	existing, err := p.existingTable(config.Table.Value)
	if err != nil {
		return operators.Stream{}, err
	}
	rows := plan.Rows
	if existing != nil &&
		slices.ContainsFunc(existing.SortingKey, func(item string) bool { return clickhouse.Unquote(item) == config.Surrogate.Value }) {
		rows.Key = []int{plan.Surrogate}
	}
	target := &Target{
		Node:      planner.Add("table", operators.Node{Inputs: []operators.Link{{Stream: rows}}}),
		Input:     sinks.TableInput{Ports: rows.Ports, Key: rows.Key, Keyed: true, Bounded: rows.Bounded, Zone: p.Zone},
		Dimension: table,
	}
	for i, port := range rows.Ports {
		if port.Hidden {
			target.Input.Private = append(target.Input.Private, i)
		} else {
			target.Input.Write = append(target.Input.Write, i)
		}
	}
	if err := p.table(sinks.TableConfig{Pos: config.Pos, Table: config.Table}, target); err != nil {
		return operators.Stream{}, err
	}
	if table.plan, table.target = plan, target; p.catalog.Services != nil && !p.unseenTables {
		table.client = p.catalog.Services.ClickHouse
	}
	if plan.ByRunStart && !in.Bounded {
		p.Notes = append(p.Notes, fmt.Sprintf("dimension %s has no `effective` and its rows have no event time, "+
			"so a key gains at most one version a run", planner.Step.Value))
	}
	p.Targets = append(p.Targets, target)
	return plan.Out, nil
}

// Rebuilds implements operators.DimensionTable.
func (t *DimensionTable) Rebuilds() bool { return t.SurrogatesFrom != "" }

// NewCheck implements operators.DimensionTable.
func (t *DimensionTable) NewCheck() func(*batch.Batch, *batch.Failures) {
	return t.target.Table.NewWriter().Check
}

// Load implements operators.DimensionTable.
func (t *DimensionTable) Load(ctx context.Context, begin func(), visit func(*batch.Batch) error) (greatest int64, err error) {
	if t.client == nil {
		return 0, nil
	}
	err = retry.Do(ctx, "clickhouse", func() error {
		begin()
		stored, err := t.client.Table(ctx, cmp.Or(t.SurrogatesFrom, t.target.Table.Name()))
		if stored == nil {
			return err
		}
		stored = cmp.Or(stored.Inner, stored)
		ports, columns := t.columns(stored)
		query := fmt.Sprintf("SELECT %s FROM %s", strings.Join(columns, ", "), stored.Name.SQL())
		if strings.HasSuffix(stored.Engine, "ReplacingMergeTree") {
			query += " FINAL"
		}
		if t.plan.Version >= 0 {
			query += " ORDER BY " + columns[t.plan.Version]
		}
		err = t.client.Select(ctx, query, ports, nil, func(rows *batch.Batch) error { return retry.Permanent(visit(rows)) })
		if err == nil && t.plan.Surrogate >= 0 {
			// Without FINAL, so that a deleted row's surrogate is not given out again.
			query = fmt.Sprintf("SELECT toInt64(greatest(ifNull(max(%s), 0), 0)) FROM %s", columns[t.plan.Surrogate], stored.Name.SQL())
			greatest, err = clickhouse.Value[int64](ctx, t.client, query)
		}
		return err
	})
	return greatest, err
}

// columns returns what to select for each port. That is NULL where the table lacks its column, or a rebuild has no use for it.
func (t *DimensionTable) columns(stored *clickhouse.Table) (ports batch.Schema, columns []string) {
	have := stored.Ports()
	for i, port := range t.plan.Rows.Ports {
		column := "CAST(NULL AS Nullable(String))"
		if at := have.Index(port.Name); at >= 0 && (!t.Rebuilds() || i == t.plan.Surrogate || slices.Contains(t.plan.Rows.Key, i)) {
			column = clickhouse.QuoteName(have[at].Name)
		} else if i == t.plan.Surrogate {
			column = "CAST(NULL AS Nullable(Int64))"
		}
		port.Type.NotNull = false
		ports, columns = append(ports, port), append(columns, column)
	}
	return ports, columns
}
