package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"streamer/internal/clickhouse"
	"streamer/internal/retry"
	"streamer/sinks"
)

const (
	defaultLease = 10 * time.Second
	longestLease = 5 * time.Minute
)

// parcel is the blocks of one commit.
type parcel struct {
	commit int64
	blocks []*sinks.Block
	// inherited blocks come from the outbox, and an earlier owner may have inserted them.
	inherited bool
}

// delivery takes one shard's committed blocks to ClickHouse, in order.
type delivery struct {
	shard *shard

	mu      sync.Mutex // guards queue and bytes
	queue   []parcel
	bytes   int
	arrived chan struct{}

	delivered  atomic.Int64 // a commit's number
	progressed chan struct{}
	// lease is the last committed Checkpoint.Lease, and inheritedLease that of the shard's earlier owners.
	lease          atomic.Int64
	inheritedLease int64
	term           atomic.Int64 // how long a new lease lasts
}

func (d *delivery) add(p parcel) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.queue = append(d.queue, p)
	for _, block := range p.blocks {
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

func (d *delivery) nextLease() int64 {
	return d.shard.clock.now().Add(time.Duration(d.term.Load())).UnixMilli()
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
		d.shard.timed(Delivering, began)
		d.delivered.Store(next.commit)
		d.mu.Lock()
		d.queue[0], d.queue = parcel{}, d.queue[1:]
		d.mu.Unlock()
		signal(d.progressed)
		signal(d.shard.wake)
	}
}

func (d *delivery) deliver(ctx context.Context, p parcel) error {
	if p.inherited {
		if err := d.shard.clock.outwait(ctx, d.inheritedLease); err != nil {
			return err
		}
	}
	for _, block := range p.blocks {
		again := p.inherited
		err := retry.Do(ctx, "clickhouse", func() error {
			defer func() { again = true }()
			return d.insert(ctx, block, again)
		})
		if err != nil {
			return fmt.Errorf("table %s: %w (its rows wait in the outbox for the next run)", block.Table(), err)
		}
		d.shard.reach("inserted")
		d.shard.changes.add(block.Table())
		d.mu.Lock()
		d.bytes -= block.Size()
		d.mu.Unlock()
		block.Release()
	}
	return nil
}

// outwait returns once the server's clock is past a lease.
func (c *serverClock) outwait(ctx context.Context, lease int64) error {
	for {
		var now time.Time
		err := retry.Do(ctx, "clickhouse", func() (err error) {
			now, err = c.sync(ctx)
			return err
		})
		if err != nil || now.UnixMilli() > lease {
			return err
		}
		if err := sleep(ctx, time.UnixMilli(lease+1).Sub(now)); err != nil {
			return err
		}
	}
}

func (d *delivery) insert(ctx context.Context, block *sinks.Block, again bool) error {
	s, term := d.shard, time.Duration(d.term.Load())
	if time.UnixMilli(d.lease.Load()).Sub(s.clock.now()) < term/2 {
		if err := s.committer.askReceipt(ctx); err != nil {
			return err
		}
	}
	deadline := time.UnixMilli(d.lease.Load())
	s.reach("inserting")
	err := block.Deliver(ctx, s.services.ClickHouse, deadline, again)
	if errors.Is(err, sinks.ErrDeadline) {
		// Our idea of the server's clock is off, or the server is too slow for so short a lease.
		d.term.Store(int64(min(2*term, longestLease)))
		if _, err := s.clock.sync(ctx); err != nil {
			return err
		}
	} else if err == nil {
		d.term.Store(int64(max(term-term/8, s.options.Lease)))
	}
	return err
}

// serverClock estimates ClickHouse's time, so that no commit waits for it. Safety does not rest on the estimate:
// any lease will do, as long as the checkpoint records it.
type serverClock struct {
	client  *clickhouse.Client
	reading atomic.Pointer[clockReading] // nil if the topology writes no table
}

type clockReading struct{ server, local time.Time }

// now goes by the monotonic clock: were this machine's set ahead, the next owner would have to wait out that long a lease.
func (c *serverClock) now() time.Time {
	if last := c.reading.Load(); last != nil {
		return last.server.Add(time.Since(last.local))
	}
	return time.Now()
}

func (c *serverClock) sync(ctx context.Context) (time.Time, error) {
	now, err := c.client.Now(ctx)
	if err == nil {
		c.reading.Store(&clockReading{now, time.Now()})
	}
	return now, err
}
