package sinks

import "context"

// Combiner is a Courier that can put several blocks of a table into one write: those that the shards of a process have
// committed together, and those that have queued up. That pays where a write costs much the same whatever its size.
type Combiner interface {
	// Combines reports whether a block that is not inherited may share a write.
	Combines(block Block) bool
	// Lease returns a committed lease that leaves time for a write.
	Lease(ctx context.Context) (int64, error)
	// DeliverTogether makes at most one attempt with such blocks of one table, which may be those of other couriers of the store.
	// lease is the earliest of theirs. It may be called from any goroutine. Each block's own courier must then Deliver it,
	// which does whatever is left to do.
	DeliverTogether(ctx context.Context, blocks []Block, lease int64) error
}
