package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"streamer/internal/workers"
	"streamer/sinks"
)

// jointPatience is how long the first delivery of a transaction waits for the others. One that comes later writes by itself.
const jointPatience = 200 * time.Millisecond

// joint lets the deliveries that get an entry of one transaction share their writes. A nil one leaves each alone.
type joint struct {
	pools map[string]*pool // by store
}

// newJoint is told, by store, how many deliveries will get an entry.
func newJoint(entries map[string]int) *joint {
	j := &joint{pools: map[string]*pool{}}
	for store, count := range entries {
		j.pools[store] = newPool(store, count)
	}
	return j
}

func (j *joint) pool(store string) *pool {
	if j == nil || j.pools[store] == nil {
		return newPool(store, 1)
	}
	return j.pools[store]
}

// share is what one delivery brings to a pool.
type share struct {
	combiner sinks.Combiner
	blocks   []sinks.Block
	lease    int64
	waits    *waits
}

// pool makes one write a table of the shares of one store. A delivery stays until that has ended, and so takes no
// mark of a table that has rows which it has not counted yet. The writes have a goroutine of their own,
// so that a shard which is lost neither breaks them off nor waits for them.
type pool struct {
	store    string
	size     int
	patience time.Duration
	// complete is closed once no delivery is awaited any more, and ended once the writes are over.
	complete, ended chan struct{}

	mu      sync.Mutex // guards the rest
	awaited int
	// present has the shares of the deliveries that wait. Once the pool is closed it takes no more.
	present []*share
	closed  bool
	// cancel is set by the first to come, and called by the last to leave.
	cancel context.CancelFunc
}

func newPool(store string, size int) *pool {
	return &pool{store: store, size: size, awaited: size, patience: jointPatience, complete: make(chan struct{}), ended: make(chan struct{})}
}

func (p *pool) hasRoomFor(blocks []sinks.Block) bool {
	var rows, bytes int
	for _, block := range blocks {
		rows, bytes = rows+block.Rows(), bytes+block.Size()
	}
	return rows*p.size <= mostJointRows && bytes*p.size <= mostJointBytes
}

// excuse says that a delivery will not attend.
func (p *pool) excuse() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.countOff()
}

func (p *pool) countOff() {
	if p.awaited--; p.awaited == 0 {
		close(p.complete)
	}
}

// attend returns once the share's blocks are the delivery's again. After an error they must not be touched.
func (p *pool) attend(ctx context.Context, own *share) error {
	if !p.enter(ctx, own) {
		return newPool(p.store, 1).attend(ctx, own)
	}
	defer p.leave(own)
	select {
	case <-p.ended:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (p *pool) enter(ctx context.Context, own *share) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return false
	}
	if p.present = append(p.present, own); p.cancel == nil {
		ctx, p.cancel = context.WithCancel(context.WithoutCancel(ctx))
		go p.hold(ctx)
	}
	p.countOff()
	return true
}

func (p *pool) leave(own *share) {
	p.mu.Lock()
	p.present = slices.DeleteFunc(p.present, func(s *share) bool { return s == own })
	last := len(p.present) == 0
	p.closed = p.closed || last
	p.mu.Unlock()
	if last {
		p.cancel()
		<-p.ended
	}
}

func (p *pool) hold(ctx context.Context) {
	defer close(p.ended)
	workers.Label("joint insert")
	select {
	case <-p.complete:
	case <-time.After(p.patience):
	case <-ctx.Done():
	}
	p.mu.Lock()
	shares := slices.Clone(p.present)
	p.closed = true
	p.mu.Unlock()

	var tables []string
	blocks, leases := map[string][]sinks.Block{}, map[string][]int64{}
	for _, s := range shares {
		for _, block := range s.blocks {
			table := block.Table()
			if blocks[table] == nil {
				tables = append(tables, table)
			}
			blocks[table], leases[table] = append(blocks[table], block), append(leases[table], s.lease)
		}
	}
	for _, table := range tables {
		if len(blocks[table]) == 1 {
			continue
		}
		done := shares[0].waits.expect(p.store, "an insert into table "+table)
		err := shares[0].combiner.DeliverTogether(ctx, blocks[table], slices.Min(leases[table]))
		if done(); err != nil {
			return // each courier finds the cause for itself, and waits it out or tells of it
		}
	}
}
