package operators

import (
	"cmp"
	"fmt"

	"streamer/internal/batch"
	"streamer/internal/spec"
	"streamer/state"
)

// Sequence numbers rows.
type Sequence struct {
	Port  spec.Text         `yaml:"port" short:"true" required:"true" doc:"The bigint port to add."`
	Start spec.Value[int64] `yaml:"start" default:"1" doc:"The first number. Moving it past the last number given makes the sequence jump there."`
	Step  spec.Value[int64] `yaml:"step" default:"1" doc:"What each row adds. It may be negative."`
}

// Traits implements Config.
func (c *Sequence) Traits() Traits { return Traits{ByArrival: true} }

// Origins implements Config.
func (c *Sequence) Origins(l *Lineage) Origins { return l.passing(map[string]Origin{c.Port.Value: {}}) }

// Plan checks the step against its input, and adds its node.
func (c *Sequence) Plan(p *Planner, in Stream) (Stream, error) {
	if c.Step.Value == 0 {
		return Stream{}, c.Step.Errorf("a step of 0 would repeat one number; use 1, or any other")
	}
	if err := refuseChanging(p.Step.Pos, in, "a sequence would number every change",
		"for one number a key, use a dimension with a `surrogate`"); err != nil {
		return Stream{}, err
	}
	out, layout := Reshape(in, nil, batch.Schema{{Name: c.Port.Value, Type: batch.Of(batch.Bigint).Required()}})
	node := p.keep("", in, Node{
		Placement: onFirstShard, Scope: AllRecords, Lasting: true,
		Fingerprint: stateFingerprint("sequence", fmt.Sprintf("rising %t", c.Step.Value > 0)),
	})
	node.New = func(rt *Runtime) (Operator, error) {
		return &sequenceOp{
			start: c.Start.Value, step: c.Step.Value, last: rt.State.Table(node.Name, "last"),
			layout: layout, numbers: []*batch.Column{batch.NewColumn(batch.Of(batch.Bigint).Required())},
		}, nil
	}
	out.From, out.Route = node, 0
	return out, checkNewPorts(spec.Map[struct{}]{{Key: c.Port}})
}

// refuseChanging keeps a changing stream out of a step that cannot take back what it did with a row.
func refuseChanging(at spec.Pos, in Stream, why, fix string) error {
	if !in.Changes {
		return nil
	}
	return at.Errorf("the input %s, and %s; %s", in.describeKey(), why, fix)
}

type sequenceOp struct {
	start, step int64
	last        *state.Table // one entry, once a number has been given
	layout      Layout

	numbers []*batch.Column
	view    batch.Batch
}

func (o *sequenceOp) Process(in *batch.Batch, out Output) error {
	first := batch.Wide(o.start)
	if r := o.last.Find(nil); r != 0 {
		next, _ := batch.Wide(batch.ReadSortInt(o.last.Value(r))).Add(batch.Wide(o.step))
		if next.Cmp(first) == cmp.Compare(o.step, 0) {
			first = next
		}
	}
	end, _ := first.Add(batch.Mul64(o.step, int64(in.Len()-1)))
	last, fits := end.Int64()
	if !fits {
		return fmt.Errorf("the sequence has run out: its next %d numbers do not all fit a bigint", in.Len())
	}
	o.numbers[0].Resize(in.Len())
	for row := range in.Meta {
		o.numbers[0].Ints[row] = int64(first.Lo) + int64(row)*o.step
	}
	var stored [8]byte
	o.last.Put(nil, batch.AppendSortInt(stored[:0], last))
	o.layout.Fill(&o.view, in, o.numbers)
	return out.Emit(0, &o.view)
}
