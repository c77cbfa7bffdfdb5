package topology

import (
	"context"
	"slices"

	"streamer/internal/batch"
	"streamer/internal/spec"
	"streamer/operators"
	"streamer/sinks"
	"streamer/sinks/kinds"
)

// DimensionTable is where a dimension step reads the rows that it starts from.
type DimensionTable struct {
	// SurrogatesFrom may be set before the plan runs, to the table that this one is to replace. The step then starts
	// with no rows; a key and version that the other table has keep their surrogate, and new ones follow its greatest.
	SurrogatesFrom string

	infers bool
	plan   *operators.DimensionPlan
	table  sinks.Table
}

// dimension plans the step's operator, and a keyed target for the rows that it writes.
func (p *planning) dimension(planner *operators.Planner, keeper operators.TableKeeper,
	in operators.Stream, drop []spec.Text) (operators.Stream, error) {
	config, table := keeper.Keeps(), &DimensionTable{}
	table.infers = slices.ContainsFunc(p.steps, func(d *declared) bool {
		lookup, is := d.operator.config.(operators.Enricher)
		return is && lookup.LooksUp().Qualified() == config.Qualified() && lookup.LooksUp().Infers()
	})
	if p.catalog.Rebuild > 0 {
		table.SurrogatesFrom = config.Qualified()
	}
	plan, err := keeper.Plan(planner, in, drop, table)
	if err != nil {
		return operators.Stream{}, err
	}
	plan.ReadOnly = p.catalog.Replay > 0
	kind, err := kinds.Dimension(config.Pos, config.Connection, config.Table)
	if err != nil {
		return operators.Stream{}, err
	}
	bySurrogate, err := kind.SortedBy(p.ctx, p.sinkEnv(), config.Surrogate.Value)
	if err != nil {
		return operators.Stream{}, err
	}
	rows := plan.Rows
	if bySurrogate {
		rows.Key = []int{plan.Surrogate}
	}
	target := &Target{
		Node:      planner.Add("table", operators.Node{Inputs: []operators.Link{{Stream: rows}}}),
		Input:     sinks.Input{Ports: rows.Ports, Key: rows.Key, Keyed: true, Bounded: rows.Bounded},
		Dimension: table,
	}
	for i, port := range rows.Ports {
		if port.Hidden {
			target.Input.Private = append(target.Input.Private, i)
		} else {
			target.Input.Write = append(target.Input.Write, i)
		}
	}
	if plan.Inferred >= 0 {
		target.Input.Flags = []int{plan.Inferred}
	}
	if err := p.addTarget(kind, target); err != nil {
		return operators.Stream{}, err
	}
	table.plan, table.table = plan, target.Sink.(sinks.Table)
	return plan.Out, nil
}

// keeperOf returns the dimension step that keeps a table, and whether the topology has one.
// The plan is nil if that step is wrong, or depends on the one being planned.
func (p *planning) keeperOf(table string) (plan *operators.DimensionPlan, declared bool) {
	p.upcomingPorts(table)
	if target := p.writerOf(sinks.Place{Table: table}); target != nil && target.Dimension != nil {
		return target.Dimension.plan, true
	}
	for _, d := range p.steps {
		if _, keeps := d.operator.config.(operators.TableKeeper); keeps && d.table() == table {
			return nil, true
		}
	}
	return nil, false
}

// Infers implements operators.DimensionTable.
func (t *DimensionTable) Infers() bool { return t.infers }

// Rebuilds implements operators.DimensionTable.
func (t *DimensionTable) Rebuilds() bool { return t.SurrogatesFrom != "" }

// NewCheck implements operators.DimensionTable.
func (t *DimensionTable) NewCheck() func(*batch.Batch, *batch.Failures) { return t.table.CheckRows() }

// Load implements operators.DimensionTable.
func (t *DimensionTable) Load(ctx context.Context, begin func(), visit func(*batch.Batch) error) (greatest int64, err error) {
	plan := t.plan
	return t.table.Scan(ctx, sinks.Scan{
		From: t.SurrogatesFrom, Ports: plan.Rows.Ports, OrderBy: plan.Version, Greatest: plan.Surrogate,
		Wanted: func(port int) bool { return !t.Rebuilds() || slices.Contains(plan.Lent, port) },
	}, begin, visit)
}

// LostSurrogates counts those of the live table that the table of a rebuild lacks.
func (t *DimensionTable) LostSurrogates(ctx context.Context) (lost int, err error) {
	port := t.plan.Surrogate
	if port < 0 {
		return 0, nil
	}
	read := func(from string) (all []int64, err error) {
		_, err = t.table.Scan(ctx,
			sinks.Scan{From: from, Ports: t.plan.Rows.Ports, OrderBy: -1, Greatest: -1, Wanted: func(p int) bool { return p == port }},
			func() { all = nil }, func(rows *batch.Batch) error {
				for row, surrogate := range rows.Columns[port].Ints {
					if !rows.Columns[port].IsNull(row) {
						all = append(all, surrogate)
					}
				}
				return nil
			})
		slices.Sort(all)
		return all, err
	}
	rebuilt, err := read(t.table.Traits().Filled)
	if err != nil {
		return 0, err
	}
	live, err := read(t.SurrogatesFrom)
	for _, surrogate := range live {
		if _, kept := slices.BinarySearch(rebuilt, surrogate); !kept {
			lost++
		}
	}
	return lost, err
}
