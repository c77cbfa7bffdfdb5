package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"streamer/sinks"
)

// jointPatience is how long the first delivery of a transaction waits for the others. One that comes later writes by itself.
const jointPatience = 200 * time.Millisecond

// joint lets the deliveries that get an entry of one transaction share their writes. A nil one leaves each alone.
type joint struct {
	meetings map[string]*meeting // by store
}

// newJoint is told, by store, how many deliveries will get an entry.
func newJoint(entries map[string]int) *joint {
	j := &joint{meetings: map[string]*meeting{}}
	for store, count := range entries {
		j.meetings[store] = newMeeting(store, count)
	}
	return j
}

func (j *joint) meeting(store string) *meeting {
	if j == nil || j.meetings[store] == nil {
		return newMeeting(store, 1)
	}
	return j.meetings[store]
}

// share is what one delivery brings to a meeting.
type share struct {
	combiner sinks.Combiner
	blocks   []sinks.Block
	lease    int64
	waits    *waits
}

// meeting makes one write a table of the shares of one store. A delivery stays until that has ended, and so takes no
// mark of a table that has rows which it has not counted yet. The writes have a goroutine of their own,
// so that a shard which is lost neither breaks them off nor waits for them.
type meeting struct {
	store    string
	size     int
	patience time.Duration
	// complete is closed once no delivery is awaited any more, and ended once the writes are over.
	complete, ended chan struct{}

	mu      sync.Mutex // guards the rest
	awaited int
	// present has the shares of the deliveries that wait. Once the meeting is closed it takes no more.
	present []*share
	closed  bool
	// cancel is set by the first to come, and called by the last to leave.
	cancel context.CancelFunc
}

func newMeeting(store string, size int) *meeting {
	return &meeting{store: store, size: size, awaited: size, patience: jointPatience, complete: make(chan struct{}), ended: make(chan struct{})}
}

func (m *meeting) hasRoomFor(blocks []sinks.Block) bool {
	var rows, bytes int
	for _, block := range blocks {
		rows, bytes = rows+block.Rows(), bytes+block.Size()
	}
	return rows*m.size <= mostJointRows && bytes*m.size <= mostJointBytes
}

// excuse says that a delivery will not attend.
func (m *meeting) excuse() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.countOff()
}

func (m *meeting) countOff() {
	if m.awaited--; m.awaited == 0 {
		close(m.complete)
	}
}

// attend returns once the share's blocks are the delivery's again. After an error they must not be touched.
func (m *meeting) attend(ctx context.Context, own *share) error {
	if !m.enter(ctx, own) {
		return newMeeting(m.store, 1).attend(ctx, own)
	}
	defer m.leave(own)
	select {
	case <-m.ended:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (m *meeting) enter(ctx context.Context, own *share) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return false
	}
	if m.present = append(m.present, own); m.cancel == nil {
		ctx, m.cancel = context.WithCancel(context.WithoutCancel(ctx))
		go m.hold(ctx)
	}
	m.countOff()
	return true
}

func (m *meeting) leave(own *share) {
	m.mu.Lock()
	m.present = slices.DeleteFunc(m.present, func(s *share) bool { return s == own })
	last := len(m.present) == 0
	m.closed = m.closed || last
	m.mu.Unlock()
	if last {
		m.cancel()
		<-m.ended
	}
}

func (m *meeting) hold(ctx context.Context) {
	defer close(m.ended)
	select {
	case <-m.complete:
	case <-time.After(m.patience):
	case <-ctx.Done():
	}
	m.mu.Lock()
	shares := slices.Clone(m.present)
	m.closed = true
	m.mu.Unlock()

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
		done := shares[0].waits.expect(m.store, "an insert into table "+table)
		err := shares[0].combiner.DeliverTogether(ctx, blocks[table], slices.Min(leases[table]))
		if done(); err != nil {
			return // each courier finds the cause for itself, and waits it out or tells of it
		}
	}
}
