package deployment

import (
	"context"
	"slices"

	"streamer/sinks"
	"streamer/topology"
)

// Outbox holds, by store, how far a shard's blocks have come.
type Outbox map[string]Delivery

// Delivery is how far the blocks for one store have come.
type Delivery struct {
	// Identity is that of the store which they go to.
	Identity string `json:"identity,omitempty"`
	// Outboxed is the last commit that had blocks, and Delivered the last whose blocks are all in the store.
	Outboxed  int64 `json:"outboxed"`
	Delivered int64 `json:"delivered"`
	// Offset is a place in the outbox behind the blocks of Delivered, and before the later ones. A checkpoint of format 1 does not say.
	Offset int64 `json:"offset,omitempty"`
	// Lease bounds the writes of this owner and all earlier ones; see sinks.LeaseTerms.
	Lease int64 `json:"lease"`
}

// SetAside is the rows of an undelivered block that have become dead letters.
type SetAside struct {
	Commit int64 `json:"commit"`
	// Rows are for sinks.Block.Omit, one after the other.
	Rows [][]byte `json:"rows"`
}

// OutboxNeededFrom returns the offset of the first block that is undelivered, or may have to be delivered again.
func (c *Checkpoint) OutboxNeededFrom() (offset int64) {
	for _, d := range c.Outbox {
		offset = max(offset, d.Offset)
	}
	for _, d := range c.Outbox {
		if d.Delivered < d.Outboxed {
			offset = min(offset, d.Offset)
		}
	}
	for _, table := range c.Tables {
		if table.LastCommit > table.Settled.Commit {
			offset = min(offset, table.Settled.Offset)
		}
	}
	return offset
}

// MoveOutbox says that the blocks which have been delivered to a store end at an offset.
func (c *Checkpoint) MoveOutbox(store string, offset int64) {
	delivery := c.Outbox[store]
	delivery.Offset = offset
	c.Outbox[store] = delivery
	for name, table := range c.Tables {
		if table.Store == store {
			table.Settled.Offset, table.Settling.Offset, table.Latest.Offset = offset, offset, offset
			c.Tables[name] = table
		}
	}
}

// Last returns the last commit that had blocks.
func (o Outbox) Last() (commit int64) {
	for _, d := range o {
		commit = max(commit, d.Outboxed)
	}
	return commit
}

// DeliveredThrough reports whether the blocks of a commit, and of all before it, are known to be in their stores.
func (o Outbox) DeliveredThrough(commit int64) bool {
	for _, d := range o {
		if d.Delivered < min(d.Outboxed, commit) {
			return false
		}
	}
	return true
}

// Undelivered reports whether committed rows are not known to be in their stores.
func (c *Checkpoint) Undelivered() bool { return !c.Outbox.DeliveredThrough(c.Commit) }

// DeliveredAllOf reports whether all that an earlier checkpoint of the shard had committed is in its stores.
func (c *Checkpoint) DeliveredAllOf(earlier *Checkpoint) bool {
	for store, d := range earlier.Outbox {
		if c.Outbox[store].Delivered < d.Outboxed {
			return false
		}
	}
	return true
}

// AwaitLeases returns once the fenced owners of these checkpoints can write nothing more.
func AwaitLeases(ctx context.Context, stores sinks.Stores, checkpoints []*Checkpoint) error {
	for _, store := range stores {
		lease := int64(0)
		for _, c := range checkpoints {
			if c != nil && c.Undelivered() {
				lease = max(lease, c.Outbox[store.Name()].Lease)
			}
		}
		if lease == 0 {
			continue
		}
		if err := store.AwaitLease(ctx, lease); err != nil {
			return err
		}
	}
	return nil
}

// StoreIdentity is a store that a plan writes to.
type StoreIdentity struct {
	Store    sinks.Store
	Identity string
}

// Identify asks the stores that a plan writes to who they are.
func Identify(ctx context.Context, plan *topology.Plan, stores sinks.Stores) (found []StoreIdentity, err error) {
	for _, store := range stores {
		if !slices.ContainsFunc(plan.Targets, func(t *topology.Target) bool { return t.Sink.Traits().Store == store.Name() }) {
			continue
		}
		identity, err := store.Identity(ctx)
		if err != nil {
			return nil, err
		}
		found = append(found, StoreIdentity{store, identity})
	}
	return found, nil
}

// Stranger returns a store that is not the one which a checkpoint's rows went to, or nil.
func (c *Checkpoint) Stranger(stores []StoreIdentity) sinks.Store {
	for _, s := range stores {
		if was := c.Outbox[s.Store.Name()].Identity; was != "" && was != s.Identity {
			return s.Store
		}
	}
	return nil
}
