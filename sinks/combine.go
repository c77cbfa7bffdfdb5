package sinks

import "context"

// Combiner is a Courier that can put several blocks of a table into one write. A store that has fallen behind catches up so,
// where a write costs much the same whatever its size.
type Combiner interface {
	// Combines reports whether a block may share a write. It must then do no harm if it lands twice.
	Combines(block Block) bool
	// DeliverTogether makes one attempt with such blocks of one table. After a failure, each is delivered by itself.
	DeliverTogether(ctx context.Context, blocks []Block) error
}
