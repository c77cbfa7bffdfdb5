package operators

// Placement says which shard holds each entry of a node's state. The zero value says nothing, and is for nodes with none.
type Placement struct {
	Rule PlacementRule
	// Key holds, for PlacedByKey, the ports of the node's first input that choose the shard. Every entry has their values.
	Key []int
}

// PlacementRule is a way to spread state over shards.
type PlacementRule int

// The rules.
const (
	PlacedByKey PlacementRule = iota + 1
	PlacedOnFirstShard
	// PlacedWithInput leaves state where its rows are: with their source partition, or with the last node that placed them.
	PlacedWithInput
)

var (
	onFirstShard = Placement{Rule: PlacedOnFirstShard}
	withInput    = Placement{Rule: PlacedWithInput}
)

// placedBy spreads state by some ports. With none, all rows are one group.
func placedBy(key []int) Placement {
	if len(key) == 0 {
		return onFirstShard
	}
	return Placement{PlacedByKey, key}
}

// placedAfter is the placement of rows that have been through a shuffle, which may be nil.
func placedAfter(shuffle *Shuffle) Placement {
	if shuffle == nil {
		return withInput
	}
	return placedBy(shuffle.Ports)
}

// bring returns the link that takes a stream's rows to their state.
func (pl Placement) bring(in Stream) Link {
	if pl.Rule == PlacedWithInput {
		return Link{Stream: in}
	}
	return Link{Stream: in, Shuffle: &Shuffle{Ports: pl.Key}}
}

// keep plans a node that has state and one input, whose rows go where its Placement says.
func (p *Planner) keep(part string, in Stream, node Node) *Node {
	node.Inputs = []Link{node.Placement.bring(in)}
	return p.Add(part, node)
}
