package operators

import (
	"github.com/zeebo/xxh3"

	"streamer/internal/batch"
)

// Witness is an Output that traces some rows, and hears what cannot be seen from the batches alone.
type Witness interface {
	// Following reports whether a traced row is inside the step. It rarely is, and then nothing else need be called.
	Following() bool
	// Explain gives the outcome of any row of a batch.
	Explain(rows *batch.Batch, outcome func(row int) string)
	// Paired tells of a joined row that is about to be emitted. It has its detail's position.
	Paired(joined *batch.Meta, master batch.Position)
}

// witnessOf returns nil unless a traced row is inside the step.
func witnessOf(out Output) Witness {
	if w, ok := out.(Witness); ok && w.Following() {
		return w
	}
	return nil
}

// Grouping marks the two nodes of an aggregator between which rows lose their own positions.
type Grouping struct {
	// Ports are the group's, among those of the node that evaluates the arguments.
	Ports []int
	// Partial is the node that sums the rows up. While a row is traced, its results have the position of their group.
	Partial *Node
}

// GroupPosition is the position of an aggregator's row. It has no source; in their place stand a hash of the
// step and the group's values, as batch.AppendValues writes them, and the start of the window.
func GroupPosition(step string, group []byte, windowStart int64) batch.Position {
	return batch.Position{Partition: int32(xxh3.HashSeed(group, xxh3.HashString(step)) >> 33), Offset: windowStart}
}

// InWindow reports whether an event time is in the window of an aggregator's row. Running totals take any.
func InWindow(result *batch.Meta, eventTime int64) bool {
	return result.Time == batch.NoTime || result.Offset <= eventTime && eventTime <= result.Time
}

// witnessPairs tells of the output rows that have both sides.
func (o *joinerOp) witnessPairs(side *joinSide, in *batch.Batch, w Witness) {
	p := &o.pairs
	for i, row := range p.own {
		switch other := p.others[i]; {
		case row == absent || other == absent:
		case side == &o.masters:
			w.Paired(&p.output.Meta[i], in.Meta[row].Position)
		default:
			w.Paired(&p.output.Meta[i], o.masters.stored.Meta[other].Position)
		}
	}
}
