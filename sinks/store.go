package sinks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"streamer/internal/batch"
)

// Store is a service outside Kafka's transactions, which takes committed blocks from the outbox. It does not depend on
// a plan, since blocks and replacements may outlive the target that made them.
type Store interface {
	// Name names the store in checkpoints, in the ledger and in messages.
	Name() string
	// Noun is what its users call one.
	Noun() string
	// Identity tells this store from any other, under whichever address.
	Identity(ctx context.Context) (string, error)
	// OpenBlock reads what Block.Seal has returned, and borrows those bytes. It returns nil for a block of another store.
	OpenBlock(sealed []byte) (Block, error)
	// NewCourier returns the courier of one ownership of a shard.
	NewCourier(terms LeaseTerms, sender Sender) Courier
	// Compare makes one attempt to judge a table by its history. It may go by what it has seen of the table after since.
	Compare(ctx context.Context, table string, history History, since time.Time) (Finding, error)
	// AwaitLease returns once nobody can write under a lease any more.
	AwaitLease(ctx context.Context, lease int64) error
	// OpenReplacement reads the Plan that Replacement.Save has returned.
	OpenReplacement(plan json.RawMessage) (Replacement, error)
}

// Block is the rows of one write, with all that is needed to deliver them. Its methods must not overlap.
type Block interface {
	// Table returns the table's name as the topology had it.
	Table() string
	// ID tells it from any other block.
	ID() string
	Rows() int
	// Omit takes the rows of a Refused.Omit out of it.
	Omit(rows []byte) error
	// Size returns the memory that it takes. Neither Seal nor Omit changes it.
	Size() int
	// Seal returns the stored form, whose first bytes name its store. That is valid until Release.
	Seal() []byte
	// Release gives the memory back. Only Table, Rows and Size may be called afterwards.
	Release()
}

// LeaseTerms lets a courier keep a frozen owner from writing behind its successor's back. A store that has
// transactions of its own needs no lease.
type LeaseTerms struct {
	// Inherited is the lease in the checkpoint that the shard was restored from.
	Inherited int64
	// Term is how long a lease should last.
	Term time.Duration
	// Renew commits a checkpoint with the courier's NextLease, and Committed returns the lease in the last one.
	Renew     func(ctx context.Context) error
	Committed func() int64
	// Reached hears of each point at which a test may crash.
	Reached func(point string)
}

// Courier takes one shard's blocks to a Store, in order and once each.
type Courier interface {
	// Deliver waits out a failing service. An inherited block comes from an earlier owner, who may have delivered it.
	Deliver(ctx context.Context, block Block, inherited bool) error
	// Redeliver mends a table that is Shaken, with the blocks since its settled mark. The finding is Shaken again if that has worked.
	Redeliver(ctx context.Context, table string, history History, blocks Blocks) (Finding, error)
	// NextLease returns the lease for the next checkpoint. It is called from another goroutine.
	NextLease() int64
}

// Blocks visits some blocks in their order. Each is only lent.
type Blocks func(visit func(Block) error) error

// ErrChanged says that a table is no longer as it was planned for, so that the topology must be planned again.
var ErrChanged = errors.New("a table has changed")

// Sender is the shard that a Courier works for.
type Sender interface {
	// Sink returns the target that writes a table now, or nil.
	Sink(table string) Sink
	// Rejectable fails, with a refused row's cause, if rows for a table may not become dead letters. Reject asks it too.
	Rejectable(table, cause string) error
	// Reject commits dead letters for some rows of a block whose table has a Sink. The courier must then omit those rows.
	Reject(ctx context.Context, block Block, rows Refused) error
	// Replan ends the run cleanly, for a cause that matches ErrChanged.
	Replan(cause error)
}

// Refused is committed rows that their table does not take.
type Refused struct {
	// Rows has them as the target's input, and Failures has the cause of each.
	Rows     *batch.Batch
	Failures []batch.Failure
	// Omit is for Block.Omit.
	Omit []byte
	// Landed is true if the table has them all the same, and only something that it feeds does not.
	Landed bool
}

// Stores is all the stores of a process.
type Stores []Store

// Find returns the store of a name that a checkpoint or the ledger holds.
func (stores Stores) Find(name string) (Store, error) {
	for _, store := range stores {
		if store.Name() == name {
			return store, nil
		}
	}
	return nil, fmt.Errorf("the feed has written to %s; put that connection back, or if there was none, use a newer streamer", name)
}

// OpenBlock reads a block of any store, and also returns that store's name.
func (stores Stores) OpenBlock(sealed []byte) (Block, string, error) {
	for _, store := range stores {
		if block, err := store.OpenBlock(sealed); block != nil || err != nil {
			return block, store.Name(), err
		}
	}
	return nil, "", errors.New("a stored block is damaged, or is for a connection that is gone, or for a target that only a newer streamer has")
}
