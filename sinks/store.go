package sinks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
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
	NewCourier(terms LeaseTerms) Courier
	// AwaitLease returns once nobody can write under a lease any more.
	AwaitLease(ctx context.Context, lease int64) error
	// OpenReplacement reads the Plan that Replacement.Save has returned.
	OpenReplacement(plan json.RawMessage) (Replacement, error)
}

// Block is the rows of one write, with all that is needed to deliver them. Its methods must not overlap.
type Block interface {
	// Table returns the table's name as the topology had it.
	Table() string
	Rows() int
	// Size returns the memory that it takes. Sealing does not change it.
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
	// NextLease returns the lease for the next checkpoint. It is called from another goroutine.
	NextLease() int64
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
	return nil, fmt.Errorf("this streamer cannot write to %s; use a newer streamer", name)
}

// OpenBlock reads a block of any store, and also returns that store's name.
func (stores Stores) OpenBlock(sealed []byte) (Block, string, error) {
	for _, store := range stores {
		if block, err := store.OpenBlock(sealed); block != nil || err != nil {
			return block, store.Name(), err
		}
	}
	return nil, "", errors.New("a stored block is damaged, or is for a target that only a newer streamer has")
}
