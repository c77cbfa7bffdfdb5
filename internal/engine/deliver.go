package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"streamer/internal/engine/deployment"
	"streamer/internal/workers"
	"streamer/sinks"
)

// outboxEntry is the blocks that one commit has for one store.
type outboxEntry struct {
	commit int64
	end    int64 // in the outbox
	blocks []sinks.Block
	// inherited blocks were read from the outbox, and an earlier owner may have delivered them.
	inherited bool
	// joint is that of its transaction, or nil.
	joint *joint
	// absorbed has the joint of each later entry whose blocks it has too.
	absorbed []*joint
}

// delivered is what checkpoints say of a delivery. It does not change once it is published.
type delivered struct {
	commit, offset int64
	// tables is nil until the delivery runs.
	tables deployment.Tables
}

// delivery is the goroutine that takes one shard's committed blocks to one store, in order, and sees that they stay there.
type delivery struct {
	store   string
	courier sinks.Courier
	signals *signals
	monitor *monitor
	changes *changes
	awaited func(table string) bool
	// watch and rejects belong to the goroutine, once it runs.
	watch   *tableWatch
	rejects *rejects

	mu      sync.Mutex // guards queue and bytes
	queue   []outboxEntry
	bytes   int
	arrived chan struct{}
	// checks asks for a last look at the tables, and is answered by closing the channel sent.
	checks chan chan struct{}

	done  atomic.Pointer[delivered]
	lease atomic.Int64 // the one in the last committed checkpoint
}

func (s *shard) newDelivery(store sinks.Store, stored deployment.Delivery) *delivery {
	r := s.run
	d := &delivery{
		store: store.Name(), signals: s.signals, monitor: r.monitor, changes: r.changes, awaited: r.awaited,
		arrived: make(chan struct{}, 1), checks: make(chan chan struct{}), rejects: &rejects{run: r, shard: s.number, committer: s.committer},
	}
	d.done.Store(&delivered{commit: stored.Delivered, offset: stored.Offset})
	d.courier = store.NewCourier(sinks.LeaseTerms{
		Inherited: stored.Lease, Term: r.options.Lease, Renew: s.committer.renew, Committed: d.lease.Load, Reached: r.monitor.reach,
	}, d.rejects)
	d.watch = &tableWatch{run: r, store: store, courier: d.courier, topics: s.topics, tables: deployment.Tables{}, since: time.Now()}
	return d
}

// locateOutbox sees that the outbox still has the offsets in a checkpoint. One that was emptied or made anew has lost
// no row if all were delivered, and the checkpoint is then moved to its start.
func (s *shard) locateOutbox(ctx context.Context, stored *deployment.Checkpoint) error {
	for store, mark := range stored.Outbox {
		if mark.Offset == 0 && (mark.Outboxed == 0 || mark.Delivered > 0) {
			continue // it has had no block, or is of format 1
		}
		start, end, err := s.run.deployment.Bounds(ctx, s.topics.of(deployment.OutboxTopic))
		switch undelivered := mark.Delivered < mark.Outboxed; {
		case err != nil:
			return err
		case undelivered && start > mark.Offset:
			return s.lacking(ctx, stored, deployment.OutboxTopic)
		case !undelivered && (start > mark.Offset || end < mark.Offset):
			stored.MoveOutbox(store, start)
		}
	}
	return nil
}

func (s *shard) restoreOutbox(ctx context.Context, stored *deployment.Checkpoint) error {
	from := int64(-1)
	for _, name := range slices.Sorted(maps.Keys(s.previous.Outbox)) {
		store, err := s.run.stores.Find(name)
		mark := stored.Outbox[name]
		if err != nil && mark.Delivered >= mark.Outboxed {
			continue // its connection has been taken out
		} else if err != nil {
			return err
		}
		if s.deliveries = append(s.deliveries, s.newDelivery(store, mark)); mark.Delivered < mark.Outboxed && (from < 0 || mark.Offset < from) {
			from = mark.Offset
		}
	}
	if s.committer.inherit(stored, s.deliveries); !stored.Undelivered() {
		return nil
	}
	waiting, last := map[string][]sinks.Block{}, int64(0)
	end, err := s.topics.scanChunksFrom(ctx, deployment.OutboxTopic, from, func(commit int64, sealed []byte) error {
		if last = commit; stored.Outbox.DeliveredThrough(commit) {
			return nil
		}
		block, store, err := s.run.stores.OpenBlock(bytes.Clone(sealed))
		if err != nil || commit <= stored.Outbox[store].Delivered {
			return err
		}
		waiting[store] = append(waiting[store], block)
		return omitRejected(block, stored.SetAside)
	})
	if err != nil {
		return err
	}
	if last != stored.Outbox.Last() {
		return s.shortLog(ctx, stored, deployment.OutboxTopic, end)
	}
	// One entry for all, so that its number is recorded as delivered only when every block is.
	for _, d := range s.deliveries {
		if blocks := waiting[d.store]; len(blocks) > 0 {
			d.add(outboxEntry{commit: stored.Outbox[d.store].Outboxed, end: end, blocks: blocks, inherited: true})
			d.rejects.partial = len(stored.SetAside) > 0
		}
	}
	return nil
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

func (d *delivery) next() (entry outboxEntry, found bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.queue) == 0 {
		return entry, false
	}
	return d.combine(d.queue), true
}

func (d *delivery) run(ctx context.Context) error {
	workers.Label("deliver")
	d.watch.commit, d.watch.offset = d.done.Load().commit, d.done.Load().offset
	d.publish()
	for {
		entry, waiting := d.next()
		var err error
		switch {
		case waiting && !d.watch.checked:
			// An insert would hide what has happened to its table.
			err = d.check(ctx, occasion{wait: true, inherits: entry.inherited})
		case !time.Now().Before(d.watch.due):
			err = d.check(ctx, occasion{inherits: entry.inherited})
		case waiting:
			err = d.deliver(ctx, entry)
		default:
			select {
			case <-d.arrived:
			case <-time.After(time.Until(d.watch.due)):
			case done := <-d.checks:
				if err = d.check(ctx, occasion{last: true}); err == nil {
					close(done)
				}
			case <-ctx.Done():
				return nil
			}
		}
		if err != nil {
			return err
		}
	}
}

func (d *delivery) check(ctx context.Context, how occasion) error {
	changed, err := d.watch.check(ctx, how)
	if changed && err == nil {
		d.publish()
	}
	return err
}

func (d *delivery) publish() {
	d.done.Store(&delivered{d.watch.commit, d.watch.offset, maps.Clone(d.watch.tables)})
	d.signals.unrecorded.Store(true)
	signal(d.signals.progressed)
}

func (d *delivery) deliver(ctx context.Context, entry outboxEntry) error {
	began := time.Now()
	d.rejects.commit = entry.commit
	awaited := slices.ContainsFunc(entry.blocks, func(block sinks.Block) bool { return d.awaited(block.Table()) })
	if err := d.deliverTogether(ctx, entry); err != nil {
		return err
	}
	for _, block := range entry.blocks {
		if err := d.deliverBlock(ctx, block, entry.inherited); err != nil {
			return err
		}
		d.monitor.reach("inserted")
		d.changes.add(block.Table())
		d.watch.count(block, entry)
		d.mu.Lock()
		d.bytes -= block.Size()
		d.mu.Unlock()
		block.Release()
	}
	d.monitor.timed(Delivering, began)
	d.watch.commit, d.watch.offset = entry.commit, entry.end
	if d.rejects.partial {
		// The outbox holds rows that are dead letters now, so it must not be delivered again.
		if _, err := d.watch.check(ctx, occasion{wait: true, restart: true}); err != nil {
			return err
		}
		d.rejects.partial = false
	}
	d.mu.Lock()
	d.queue = slices.Delete(d.queue, 0, 1+len(entry.absorbed))
	d.mu.Unlock()
	if d.publish(); awaited {
		d.signals.awaited.Store(true)
		signal(d.signals.progressed)
	}
	signal(d.signals.wake)
	return nil
}

func (d *delivery) deliverBlock(ctx context.Context, block sinks.Block, inherited bool) error {
	defer d.monitor.waits.expect(d.store, "an insert into table "+block.Table())()
	err := d.courier.Deliver(ctx, block, inherited)
	if err != nil && !errors.Is(err, sinks.ErrChanged) {
		return fmt.Errorf("table %s: %w (its rows wait in the outbox for the next run)", block.Table(), err)
	}
	return err
}
