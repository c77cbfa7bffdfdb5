package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"streamer/internal/kafka"
	"streamer/internal/workers"
)

// meeting is one point of a round that no member passes before all have come. What the last one concludes holds for all.
type meeting struct {
	over    chan struct{}
	arrived int

	parcels     bool
	transaction *transaction
	due         time.Time
}

func newMeeting() *meeting { return &meeting{over: make(chan struct{})} }

// meet calls arrive, and for the last member conclude, with the crew locked.
func (c *crew) meet(ctx context.Context, arrive func(), conclude func(*meeting)) (*meeting, error) {
	c.mu.Lock()
	if c.isDisbanded() {
		c.mu.Unlock()
		return nil, errDisbanded
	}
	arrive()
	held := c.meeting
	if held.arrived++; held.arrived == len(c.members) {
		conclude(held)
		c.meeting = newMeeting()
		close(held.over)
	}
	c.mu.Unlock()
	return held, c.await(ctx, held.over)
}

// beginRound calls a round, unless another member has, and waits for them all.
func (m *mate) beginRound(ctx context.Context) error {
	c := m.crew
	_, err := c.meet(ctx, func() {
		if !c.called {
			c.called = true
			c.summonAll()
		}
	}, func(*meeting) { c.underWay = make(chan struct{}) })
	return err
}

// anyParcels waits for all members, and reports whether any then has parcels to take.
func (m *mate) anyParcels(ctx context.Context) (bool, error) {
	c := m.crew
	held, err := c.meet(ctx, func() {}, func(held *meeting) { held.parcels = slices.ContainsFunc(c.members, (*mate).hasParcels) })
	return err == nil && held.parcels, err
}

// endRound returns the transaction for which members have pledged commits, and when the next round is due.
func (m *mate) endRound(ctx context.Context, own pledge) (*transaction, time.Time, error) {
	c := m.crew
	held, err := c.meet(ctx, func() { m.pledge = own }, c.concludeRound)
	if err != nil {
		return nil, time.Time{}, err
	}
	return held.transaction, held.due, nil
}

func (c *crew) concludeRound(held *meeting) {
	t := &transaction{crew: c, commits: make([]int64, c.shards), entries: map[string]int{}, ended: make(chan struct{})}
	needed := slices.ContainsFunc(c.members, func(m *mate) bool { return m.pledge.commit != 0 && !m.pledge.optional })
	for _, m := range c.members {
		if needed && m.pledge.commit != 0 {
			t.commits[m.number], t.missing = m.pledge.commit, append(t.missing, m)
		}
		if m.left = m.pledge.leaving; m.pledge.due.After(held.due) {
			held.due = m.pledge.due
		}
		// Or a member would wake for a round that is over, and might call the next.
		select {
		case <-m.summons:
		default:
		}
	}
	c.members = slices.DeleteFunc(c.members, func(m *mate) bool { return m.left })
	for _, m := range c.members {
		m.dropPipes()
	}
	if len(t.missing) > 0 {
		held.transaction, c.unfinished = t, append(c.unfinished, t)
	}
	close(c.underWay)
	c.called, c.underWay = false, nil
}

// transaction is the commits of one round. The last committer that brings its part writes them all.
type transaction struct {
	crew *crew
	// commits holds each shard's number, or 0 if it has no part.
	commits []int64

	// The crew's lock guards these.
	missing []*mate
	outs    []*kafka.Outgoing
	// entries counts, by store, the parts that have blocks.
	entries map[string]int

	// joint and err may be read once ended is closed.
	ended chan struct{}
	joint *joint
	err   error
}

// commit adds a member's part, which has blocks for the stores, and returns the outcome. After an error, out may still be read.
func (t *transaction) commit(ctx context.Context, m *mate, out *kafka.Outgoing, stores []string, reached func(point string)) error {
	c := t.crew
	c.mu.Lock()
	for _, store := range stores {
		t.entries[store]++
	}
	t.outs, t.missing = append(t.outs, out), slices.DeleteFunc(t.missing, func(other *mate) bool { return other == m })
	place := slices.Index(c.unfinished, t)
	last, earlier := place >= 0 && len(t.missing) == 0, slices.Clone(c.unfinished[:max(place, 0)])
	c.mu.Unlock()
	if last {
		err := t.write(ctx, earlier, reached)
		if err != nil && ctx.Err() != nil {
			err = fmt.Errorf("%w: %w", errLost, err) // for the others, whose contexts have not ended
		}
		c.mu.Lock()
		t.joint = newJoint(t.entries)
		c.end(t, err)
		c.mu.Unlock()
	}
	return t.outcome(ctx)
}

func (t *transaction) write(ctx context.Context, earlier []*transaction, reached func(point string)) error {
	workers.Label("transaction")
	defer workers.Label("commit")
	for _, before := range earlier {
		if err := before.outcome(ctx); err != nil {
			return err
		}
	}
	return lostIfFenced(t.crew.transactor.CommitAll(ctx, t.outs, reached))
}

func (t *transaction) outcome(ctx context.Context) error {
	select {
	case <-t.ended:
		return t.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// end needs the crew locked.
func (c *crew) end(t *transaction, err error) {
	if t.err = err; err != nil {
		c.disband()
	}
	c.unfinished = slices.DeleteFunc(c.unfinished, func(other *transaction) bool { return other == t })
	close(t.ended)
	c.summonAll()
}
