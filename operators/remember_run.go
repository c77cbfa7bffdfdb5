package operators

import (
	"fmt"
	"slices"

	"streamer/internal/batch"
	"streamer/internal/expr"
	"streamer/state"
)

// rememberOp first runs, over the whole batch, what does not depend on earlier rows. The rest runs in waves: the first
// row of every group, then the second, and so on. A wave stores what its rows leave behind only once they have all
// their ports, so a row that fails leaves nothing.
type rememberOp struct {
	*remembering
	group      []int
	layout     Layout
	evaluators []*expr.Evaluator // by calculation
	sums       []*runningSumOp   // by calculation
	previous   *state.Table      // group → the memories' values
	initial    []byte
	old        *forgetter

	whole, wave batch.Batch     // by slot
	gathered    []*batch.Column // by slot: a wave's rows of whole; nil where no wave needs them
	recalled    []*batch.Column // by memory
	collected   []*batch.Column // by slot: the waves' results, end to end; nil unless it is a port of the step
	added       []*batch.Column
	view        batch.Batch

	keys    state.Keys
	columns []*batch.Column
	groups  []state.Ref // by row
	waves   waves
	all     []int32
	entry   []byte

	failures, waveFailures batch.Failures
	sieve                  Sieve
}

func sumTable(number int) string { return fmt.Sprint("sum ", number) }

// spreads gives all tables that of the groups.
func (r *remembering) spreads(groups Spread) Spreads {
	all, sums := Spreads{"previous": groups, "groups heard": groups}, 0
	for _, c := range r.calculations {
		if c.running != nil {
			sums++
			all[sumTable(sums)] = groups
		}
	}
	return all
}

func newRememberOp(r *remembering, group []int, layout Layout, node *Node, rt *Runtime) (o *rememberOp, err error) {
	perSlot := func() []*batch.Column { return make([]*batch.Column, len(r.slots)) }
	o = &rememberOp{
		remembering: r, group: group, layout: layout, previous: rt.State.Table(node.Name, "previous"),
		evaluators: make([]*expr.Evaluator, len(r.calculations)), sums: make([]*runningSumOp, len(r.calculations)),
		whole: batch.Batch{Ports: r.slots, Columns: perSlot()}, wave: batch.Batch{Ports: r.slots, Columns: perSlot()},
		gathered: perSlot(), collected: perSlot(),
	}
	o.old = newForgetter(rt, node.Name, "groups", node.ForgetAfter, keysOf(o.previous, nil))
	var needed []int
	for _, m := range r.memories {
		needed, o.recalled = append(needed, m.slot), append(o.recalled, batch.NewColumn(r.slots[m.slot].Type))
		if o.initial, err = m.initial.appendTo(o.initial, rt.Expr); err != nil {
			return nil, fmt.Errorf("the initial value of %s: %w", r.slots[m.slot].Name, err)
		}
	}
	sums := 0
	for i, c := range r.calculations {
		t := r.slots[c.slot].Type
		if c.running != nil {
			sums++
			o.sums[i] = &runningSumOp{runningSum: c.running, groups: rt.State.Table(node.Name, sumTable(sums)), result: batch.NewColumn(t)}
		} else {
			o.evaluators[i] = c.program.Evaluator(rt.Expr)
		}
		if c.inTurn {
			needed = append(needed, c.reads()...)
		}
		if c.inTurn && slices.Contains(r.results, c.slot) {
			o.collected[c.slot], o.whole.Columns[c.slot] = batch.NewColumn(t), batch.NewColumn(t)
		}
	}
	for _, slot := range needed {
		o.gathered[slot] = batch.NewColumn(r.slots[slot].Type)
	}
	return o, nil
}

func (o *rememberOp) Process(in *batch.Batch, out Output) (err error) {
	o.failures.Reset()
	o.whole.Meta = in.Meta
	copy(o.whole.Columns, in.Columns)
	for i, c := range o.calculations {
		if !c.inTurn {
			if o.whole.Columns[c.slot], err = o.evaluators[i].Eval(&o.whole, &o.failures); err != nil {
				return err
			}
		}
	}
	if o.failures.Len() == in.Len() {
		return out.Reject(in, &o.failures)
	}
	o.findGroups(in)
	for rows := range o.waves.of(o.groups) {
		if err := o.runWave(rows); err != nil {
			return err
		}
	}
	for slot, collected := range o.collected {
		if collected != nil {
			o.whole.Columns[slot].Gather(collected, o.waves.places)
		}
	}
	o.added = o.whole.Pick(o.added, o.results)
	o.layout.Fill(&o.view, in, o.added)
	err = o.sieve.Finish(in, &o.view, &o.failures, out)
	for _, collected := range o.collected {
		if collected != nil {
			collected.Reset()
		}
	}
	return err
}

// findGroups gives each row its group's entry, or none if it has failed.
func (o *rememberOp) findGroups(in *batch.Batch) {
	o.columns = in.Pick(o.columns, o.group)
	encodeKeys(&o.keys, o.columns, in.Len())
	o.old.hearAll(&o.keys)
	o.groups = batch.Sized(o.groups, in.Len())
	for row := range o.groups {
		if o.failures.Has(row) {
			o.groups[row] = 0
			continue
		}
		r, made := o.previous.EnsureAt(&o.keys, row, len(o.initial))
		if o.groups[row] = r; made {
			o.previous.Set(r, o.initial)
		}
	}
}

func (o *rememberOp) runWave(rows []int32) error {
	if err := o.recall(rows); err != nil {
		return err
	}
	o.waveFailures.Reset()
	o.all = batch.Sequence(o.all, len(rows))
	for i := range o.calculations {
		var err error
		switch c := &o.calculations[i]; {
		case !c.inTurn:
			o.gather(c.slot, rows)
		case c.running != nil:
			o.wave.Columns[c.slot] = o.sums[i].try(&o.keys, rows, o.wave.Columns[c.running.argument], &o.waveFailures)
		default:
			if o.wave.Columns[c.slot], err = o.evaluators[i].Eval(&o.wave, &o.waveFailures); err != nil {
				return err
			}
			if o.collected[c.slot] != nil {
				o.collected[c.slot].AppendRows(o.wave.Columns[c.slot], o.all)
			}
		}
	}
	for _, failure := range o.waveFailures.List() {
		o.failures.Add(int(rows[failure.Row]), failure.Code, failure.Message)
	}
	o.store(rows)
	return nil
}

func (o *rememberOp) gather(slot int, rows []int32) {
	if column := o.gathered[slot]; column != nil {
		column.Gather(o.whole.Columns[slot], rows)
		o.wave.Columns[slot] = column
	}
}

// recall starts a wave with its rows' input, and what their groups remember.
func (o *rememberOp) recall(rows []int32) error {
	for slot := range o.inputs {
		o.gather(slot, rows)
	}
	for i, column := range o.recalled {
		column.Reset()
		o.wave.Columns[o.memories[i].slot] = column
	}
	o.wave.Meta = o.wave.Meta[:0]
	for _, row := range rows {
		o.wave.Meta = append(o.wave.Meta, o.whole.Meta[row])
		if _, err := batch.ReadValues(o.previous.Value(o.groups[row]), o.recalled); err != nil {
			return err
		}
	}
	return nil
}

func (o *rememberOp) store(rows []int32) {
	for i, row := range rows {
		if o.waveFailures.Has(i) {
			continue
		}
		if len(o.memories) > 0 {
			o.entry = o.entry[:0]
			for _, m := range o.memories {
				o.entry = o.wave.Columns[m.slot].AppendValue(o.entry, i)
			}
			o.previous.Set(o.groups[row], o.entry)
		}
		for _, sum := range o.sums {
			if sum != nil {
				sum.keep(i)
			}
		}
	}
}

func (o *rememberOp) Forget(readUpTo int64, _ Output) error {
	tables := []*state.Table{o.previous}
	for _, sum := range o.sums {
		if sum != nil {
			tables = append(tables, sum.groups)
		}
	}
	o.old.forget(readUpTo, dropFrom(tables...))
	return nil
}
