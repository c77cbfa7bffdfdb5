package ledger

import "streamer/sinks"

// Carried names the dead letters of earlier generations that still count, as no rebuild has read their records:
// by generation, topic and partition, the offset that those records lie below.
type Carried map[int]Offsets

// Add takes in a letter, and all others of its generation whose records come before its own.
func (c Carried) Add(l *sinks.Letter) {
	below := c[l.Generation]
	below.Set(l.Source, l.Meta.Partition, max(below[l.Source][l.Meta.Partition], l.Meta.Offset+1))
	c[l.Generation] = below
}

func (c Carried) holds(l *sinks.Letter) bool {
	return !l.Meta.Derived() && l.Meta.Offset < c[l.Generation][l.Source][l.Meta.Partition]
}
