package engine

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"streamer/sinks"
)

// namedBlock is known by its table's letter and a number. One of a table in capitals must go alone.
type namedBlock struct {
	sinks.Block
	name string
	rows int
}

func (b *namedBlock) Table() string { return b.name[:1] }
func (b *namedBlock) Rows() int     { return b.rows }
func (b *namedBlock) Size() int     { return 1 }
func (b *namedBlock) Release()      {}

// writeLog is a store that takes a second for each write.
type writeLog struct {
	mu     sync.Mutex // guards the rest
	writes []string
	landed map[sinks.Block]bool
}

type loggingCourier struct {
	sinks.Courier
	*writeLog
	lease int64
}

func (c *loggingCourier) Combines(b sinks.Block) bool          { return b.Table() >= "a" }
func (c *loggingCourier) Lease(context.Context) (int64, error) { return c.lease, nil }

func (c *loggingCourier) Deliver(ctx context.Context, block sinks.Block, _ bool) error {
	c.mu.Lock()
	landed := c.landed[block]
	if c.mu.Unlock(); landed {
		return nil
	}
	return c.DeliverTogether(ctx, []sinks.Block{block}, c.lease)
}

func (c *loggingCourier) DeliverTogether(ctx context.Context, blocks []sinks.Block, lease int64) error {
	select {
	case <-time.After(time.Second):
	case <-ctx.Done():
		return ctx.Err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var names []string
	for _, block := range blocks {
		names, c.landed[block] = append(names, block.(*namedBlock).name), true
	}
	slices.Sort(names)
	c.writes = append(c.writes, fmt.Sprint(strings.Join(names, "+"), "@", lease))
	return nil
}

// threeShards has the deliveries of a process, whose leases are 1, 2 and 3.
type threeShards struct {
	*testing.T
	log        writeLog
	deliveries []*delivery
	stops      []context.CancelFunc
	running    sync.WaitGroup
}

func withThreeShards(t *testing.T, test func(*threeShards)) {
	synctest.Test(t, func(t *testing.T) {
		p := &threeShards{T: t, log: writeLog{landed: map[sinks.Block]bool{}}, stops: make([]context.CancelFunc, 3)}
		r := &run{monitor: newMonitor(Options{Log: slog.New(slog.DiscardHandler)}), changes: newChanges(nil)}
		for shard := range int64(3) {
			d := &delivery{
				store: "store", courier: &loggingCourier{writeLog: &p.log, lease: shard + 1}, signals: &signals{}, monitor: r.monitor, changes: r.changes,
				awaited: func(string) bool { return false }, watch: &tableWatch{checked: true, due: time.Now().Add(time.Hour)},
				rejects: &rejects{}, arrived: make(chan struct{}, 1),
			}
			d.done.Store(&delivered{})
			p.deliveries = append(p.deliveries, d)
		}
		test(p)
		for _, stop := range p.stops {
			stop()
		}
		p.running.Wait()
	})
}

func (p *threeShards) start(shards ...int) {
	for _, shard := range shards {
		ctx, stop := context.WithCancel(p.Context())
		p.stops[shard] = stop
		p.running.Go(func() { _ = p.deliveries[shard].run(ctx) }) // which fails only if it is stopped
	}
}

// commit gives each shard some blocks. A name that ends in ! is that of a large one.
func (p *threeShards) commit(number int64, blocks ...string) {
	shared := newJoint(map[string]int{"store": len(blocks)})
	for shard, names := range blocks {
		entry := outboxEntry{commit: number, joint: shared}
		for name := range strings.FieldsSeq(names) {
			entry.blocks = append(entry.blocks, &namedBlock{name: name, rows: 1 + strings.Count(name, "!")*mostJointRows})
		}
		p.deliveries[shard].add(entry)
	}
}

// expect lets time pass, and compares the writes since the last call and the commits that are delivered.
func (p *threeShards) expect(after time.Duration, writes, commits string) {
	p.Helper()
	time.Sleep(after)
	synctest.Wait()
	p.log.mu.Lock()
	defer p.log.mu.Unlock()
	var done []int64
	for _, d := range p.deliveries {
		done = append(done, d.done.Load().commit)
	}
	if got := strings.Join(slices.Sorted(slices.Values(p.log.writes)), " "); got != writes || fmt.Sprint(done) != commits {
		p.Errorf("got %s and %v, want %s and %s", got, done, writes, commits)
	}
	p.log.writes = nil
}

func TestShardsShareOneWriteATableUnderTheEarliestLease(t *testing.T) {
	withThreeShards(t, func(p *threeShards) {
		p.start(0, 1, 2)
		p.commit(1, "a0", "a1 b1", "a2 b2 C2")
		p.expect(3*time.Second, "C2@3 a0+a1+a2@1 b1+b2@2", "[1 1 1]")
		p.commit(2, "a0!", "a1", "a2")
		p.expect(time.Second, "a0!@1 a1+a2@2", "[2 2 2]")
	})
}

func TestQueuedCommitsShareTheWriteToo(t *testing.T) {
	withThreeShards(t, func(p *threeShards) {
		p.commit(1, "a0", "a1", "a2")
		p.commit(2, "a3", "a4", "C5")
		p.start(0, 1, 2)
		p.expect(2*time.Second, "C5@3 a0+a1+a2+a3+a4@1", "[2 2 2]")
	})
}

func TestSlowShardHoldsNoOtherUp(t *testing.T) {
	withThreeShards(t, func(p *threeShards) {
		p.start(1, 2)
		p.commit(1, "a0", "a1", "a2")
		p.expect(jointPatience+time.Second, "a1+a2@2", "[0 1 1]")
		p.start(0)
		p.expect(time.Second, "a0@1", "[1 1 1]")
	})
}

func TestLostShardDoesNotBreakOffTheWriteOfOthers(t *testing.T) {
	withThreeShards(t, func(p *threeShards) {
		p.start(0)
		p.commit(1, "a0", "a1", "a2")
		synctest.Wait()
		p.start(1, 2)
		p.expect(time.Second/2, "", "[0 0 0]")
		p.stops[0]()
		p.expect(time.Second/2, "a0+a1+a2@1", "[0 1 1]")

		p.commit(2, "a3", "a4", "a5")
		p.expect(time.Second/2, "", "[0 1 1]")
		p.stops[1]()
		p.stops[2]()
		p.expect(time.Minute, "", "[0 1 1]")
	})
}
