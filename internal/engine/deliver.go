package engine

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"streamer/sinks"
)

// outboxEntry is the blocks that one commit has for one store.
type outboxEntry struct {
	commit int64
	blocks []sinks.Block
	// inherited blocks were read from the outbox, and an earlier owner may have delivered them.
	inherited bool
}

// delivery is the goroutine that takes one shard's committed blocks to one store, in order.
type delivery struct {
	store   string
	courier sinks.Courier
	signals *signals
	monitor *monitor
	changes *changes

	mu      sync.Mutex // guards queue and bytes
	queue   []outboxEntry
	bytes   int
	arrived chan struct{}

	delivered atomic.Int64 // a commit's number
	lease     atomic.Int64 // the one in the last committed checkpoint
}

func (d *delivery) add(entry outboxEntry) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.queue = append(d.queue, entry)
	for _, block := range entry.blocks {
		d.bytes += block.Size()
	}
	signal(d.arrived)
}

// backlog returns how much has been committed and not delivered.
func (d *delivery) backlog() (commits, bytes int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.queue), d.bytes
}

func (d *delivery) run(ctx context.Context) error {
	for {
		if commits, _ := d.backlog(); commits == 0 {
			select {
			case <-d.arrived:
				continue
			case <-ctx.Done():
				return nil
			}
		}
		d.mu.Lock()
		next := d.queue[0]
		d.mu.Unlock()
		began := time.Now()
		if err := d.deliver(ctx, next); err != nil {
			return err
		}
		d.monitor.timed(Delivering, began)
		d.delivered.Store(next.commit)
		d.mu.Lock()
		d.queue[0], d.queue = outboxEntry{}, d.queue[1:]
		d.mu.Unlock()
		signal(d.signals.progressed)
		signal(d.signals.wake)
	}
}

func (d *delivery) deliver(ctx context.Context, entry outboxEntry) error {
	for _, block := range entry.blocks {
		if err := d.courier.Deliver(ctx, block, entry.inherited); err != nil {
			return fmt.Errorf("table %s: %w (its rows wait in the outbox for the next run)", block.Table(), err)
		}
		d.monitor.reach("inserted")
		d.changes.add(block.Table())
		d.mu.Lock()
		d.bytes -= block.Size()
		d.mu.Unlock()
		block.Release()
	}
	return nil
}
