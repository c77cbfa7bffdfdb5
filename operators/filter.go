package operators

import (
	"streamer/internal/batch"
	"streamer/internal/spec"
)

// Filter keeps the rows that meet a condition.
type Filter struct {
	Condition spec.Text `yaml:"condition" meaning:"expression" short:"true" required:"true" doc:"The condition; NULL counts as false."`
}

// Traits implements Config.
func (c *Filter) Traits() Traits { return Traits{Filters: true} }

// Origins implements Config.
func (c *Filter) Origins(l *Lineage) Origins { return l.passing(nil) }

// Plan adds the filter's node.
func (c *Filter) Plan(p *Planner, in Stream) (Stream, error) {
	condition, err := p.Condition(c.Condition, in.Ports)
	if err != nil {
		return Stream{}, err
	}
	return pure(p.Then("", in, in, func(rt *Runtime) (Operator, error) {
		return &filter{condition: NewFormula(condition, in, rt), gate: gate{changes: in.Changes}}, nil
	}), condition), nil
}

type filter struct {
	condition *Formula
	failures  batch.Failures
	gate      gate
}

func (f *filter) Process(in *batch.Batch, out Output) error {
	f.failures.Reset()
	met, err := f.condition.Eval(in, &f.failures)
	if err != nil {
		return err
	}
	if err := out.Reject(in, &f.failures); err != nil {
		return err
	}
	passed, missed := f.gate.pass(in, met, &f.failures)
	if missed > 0 {
		out.Count(Filtered, missed)
	}
	return out.Emit(0, passed)
}

// gate lets through the rows that meet a condition. On a changing stream it does not know whether a key's
// earlier row got through: so every delete passes, and an upsert that misses the condition passes as a delete.
type gate struct {
	changes bool
	rows    []int32
	sieve   Sieve
}

// pass returns the rows that go on, valid until the next call, and how many missed. Failed rows have not missed.
func (g *gate) pass(in *batch.Batch, met *batch.Column, failures *batch.Failures) (passed *batch.Batch, missed int) {
	if g.changes {
		for row := range in.Meta {
			if in.Meta[row].Change != batch.Delete && !isTrue(met, row) && !failures.Has(row) {
				missed++
			}
		}
		return g.sieve.passChanges(in, met, failures), missed
	}
	// Always storing, and advancing by the value, spares a branch that the data would make unpredictable.
	rows, n := batch.Sized(g.rows, in.Len()), 0
	for row, value := range met.Ints[:len(rows)] {
		rows[n] = int32(row)
		if met.IsNull(row) || failures.Has(row) {
			value = 0
		}
		n += int(value & 1)
	}
	g.rows = rows
	return g.sieve.Pick(in, rows[:n]), in.Len() - n - failures.Len()
}

func isTrue(condition *batch.Column, row int) bool {
	return condition.Ints[row] != 0 && !condition.IsNull(row)
}
