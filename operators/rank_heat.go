package operators

import (
	"bytes"

	"streamer/batch"
	"streamer/state"
)

// heatOp runs in front of a rank, on the shard that made the rows. A row that is marked Sole never changes,
// so once as many of them as the rank shows are ahead of it, it need not be sent or stored.
type heatOp struct {
	*ranking
	leaders *state.Sorted

	keys    state.Keys
	columns []*batch.Column
	item    []byte
	kept    []int32
	passed  *batch.Batch
}

// mostLeaderBytes bounds a heat's memory. Forgetting its leaders only lets more rows through.
const mostLeaderBytes = 1 << 20

func (r *ranking) planHeat(p *Planner) {
	node := p.Add("heat", Node{Inputs: []Link{{Stream: r.in}}})
	node.New = func(rt *Runtime) (Operator, error) {
		leaders := rt.State.ScratchSorted(node.Name, state.Layout{Lanes: 1, Counted: true})
		return &heatOp{ranking: r, leaders: leaders, passed: batch.New(r.in.Ports)}, nil
	}
	r.in.From, r.in.Route = node, 0
}

func (o *heatOp) Process(in *batch.Batch, out Output) error {
	if o.leaders.ItemBytes() > mostLeaderBytes {
		o.leaders.Clear()
	}
	o.columns, o.kept = in.Pick(o.columns, o.group), o.kept[:0]
	encodeKeys(&o.keys, o.columns, in.Len())
	for row := range in.Meta {
		if m := &in.Meta[row]; !m.Sole || m.Change == batch.Delete || o.qualifies(in, row) {
			o.kept = append(o.kept, int32(row))
		}
	}
	if len(o.kept) == in.Len() {
		return out.Emit(0, in)
	}
	if !o.in.Changes {
		out.Count(Filtered, in.Len()-len(o.kept))
	}
	o.passed.Gather(in, o.kept)
	return out.Emit(0, o.passed)
}

func (o *heatOp) qualifies(in *batch.Batch, row int) bool {
	var orderSize int
	o.item, orderSize = o.appendItem(o.item[:0], in, row)
	set := o.leaders.OpenAt(&o.keys, row)
	full := set.Total() >= o.limit
	if full && bytes.Compare(o.item, o.leaders.Item(set.Last())) > 0 {
		return o.keepsTies && bytes.HasPrefix(o.leaders.Item(set.Last()), o.item[:orderSize])
	}
	if set.Find(o.item) == 0 {
		if set.Insert(o.item, nil); full {
			o.leaders.Delete(set.Last())
		}
	}
	return true
}

// Flush forgets the leaders, so that their windows take no memory once they have closed.
func (o *heatOp) Flush(Output) error {
	o.leaders.Clear()
	return nil
}
