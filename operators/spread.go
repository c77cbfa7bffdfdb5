package operators

import (
	"bytes"
	"strings"

	"streamer/internal/batch"
	"streamer/state"
)

// Spread says where the entries of one table go when the number of shards changes.
type Spread struct {
	To Destination
	// Values, for ToKeysShard, returns what an entry's key holds of the values that its rows are shuffled by. More may follow them.
	Values func(key []byte) []byte
	// Ports are those of the values, and By picks the ones that count. With no Ports, the bytes are one binary value.
	Ports batch.Schema
	By    []int
	// Beats is set if several shards may have one key, and reports whether a value takes the place of another.
	Beats func(value, other []byte) bool
	// Unanimous, with ToEveryShard, leaves an entry out that some shard lacks.
	Unanimous bool
}

// Destination is a way to find an entry's next shard.
type Destination int

// The destinations.
const (
	ToKeysShard Destination = iota + 1
	ToFirstShard
	// ToEveryShard, with no Beats, is for what rows that go to every shard have made. The first shard's copy stands for all.
	ToEveryShard
	// WithPartitions is for the entries of a source's step that do not tell their partition. The partitions which have
	// shared a shard must go on doing so.
	WithPartitions
	// Nowhere is for rows that wait, which have to go on first.
	Nowhere
)

// Spreads holds a node's, by table.
type Spreads map[string]Spread

// SpreadOf returns the Spread of one of the node's tables, if it has declared one.
func (n *Node) SpreadOf(table string) (spread Spread, declared bool) {
	switch {
	case table == closedTable && n.Placement.Rule == PlacedWithInput:
		// The node above it may have yet to pass on what lies between the shards' marks.
		return Spread{To: ToEveryShard, Beats: earlierMark, Unanimous: true}, true
	case table == closedTable || strings.HasSuffix(table, forgottenTable):
		return Spread{To: ToEveryShard, Beats: laterMark}, true
	case n.Placement.Rule == PlacedOnFirstShard && n.Spreads[table].To != ToEveryShard:
		return Spread{To: ToFirstShard}, true
	}
	spread, declared = n.Spreads[table]
	return spread, declared
}

func laterMark(value, other []byte) bool   { return bytes.Compare(value, other) > 0 }
func earlierMark(value, other []byte) bool { return bytes.Compare(value, other) < 0 }

// SpreadBy is for keys that start with the values of some ports, by all of which the rows are shuffled.
func SpreadBy(ports batch.Schema) Spread {
	if len(ports) == 0 {
		return Spread{To: ToFirstShard}
	}
	return Spread{To: ToKeysShard, Values: wholeKey, Ports: ports, By: portRange(len(ports))}
}

// spreadByBytes is for keys that are one binary value.
var spreadByBytes = Spread{To: ToKeysShard, Values: wholeKey}

func wholeKey(key []byte) []byte { return key }

// within returns the Spread of longer keys, of which part returns the one that s is for.
func (s Spread) within(part func(key []byte) []byte) Spread {
	if values := s.Values; values != nil {
		s.Values = func(key []byte) []byte { return values(part(key)) }
	}
	return s
}

// behind is within for keys that start with so many other bytes.
func (s Spread) behind(size int) Spread {
	return s.within(func(key []byte) []byte { return key[size:] })
}

// inSets is within for the items of a state.Sorted, whose groups s is for.
func (s Spread) inSets() Spread {
	return s.within(func(key []byte) []byte { group, _ := state.SplitItemKey(key); return group })
}
