package clickhouse

import (
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"
	"time"

	"streamer/internal/clickhouse"
	"streamer/internal/retry"
	"streamer/sinks"
)

const longestLease = 5 * time.Minute

// courier inserts one shard's blocks. A lease is a time on the server's clock, in ms. The server refuses an insert after
// the lease in the sender's last committed checkpoint, and a new owner waits that lease out before it repeats a block.
// So a frozen owner that wakes cannot insert behind its back.
type courier struct {
	store  *store
	client *clickhouse.Client
	clock  *serverClock
	sender sinks.Sender
	terms  sinks.LeaseTerms
	term   atomic.Int64 // how long a new lease lasts
	// id tells this courier from any other.
	id string
	// succeeded is true once the inherited lease has run out.
	succeeded bool
	trials    map[string]agedTrial // by the table that holds the rows
}

func (s *store) NewCourier(terms sinks.LeaseTerms, sender sinks.Sender) sinks.Courier {
	c := &courier{id: rand.Text(), store: s, client: s.client, clock: s.clock, sender: sender, terms: terms, trials: map[string]agedTrial{}}
	c.term.Store(int64(terms.Term))
	return c
}

func (c *courier) NextLease() int64 {
	return c.clock.now().Add(time.Duration(c.term.Load())).UnixMilli()
}

func (c *courier) Deliver(ctx context.Context, block sinks.Block, inherited bool) error {
	b := block.(*Block)
	if b.joint != nil && b.joint.landed {
		c.shortenTerm()
		return nil
	}
	if inherited {
		if err := c.succeed(ctx); err != nil {
			return err
		}
	}
	p := &passage{block: b, again: inherited, untyped: !b.header.Insert.typed()}
	if b.guarded = true; b.header.Insert.Lane != "" && (inherited || b.joint != nil) {
		var complete bool
		err := retry.Do(ctx, storeName, func() (err error) {
			complete, err = c.settle(ctx, p)
			return err
		})
		if err != nil || complete {
			return err
		}
	}
	if err := retry.Do(ctx, storeName, func() error { return c.pass(ctx, p) }); !errors.Is(err, errLoadDropped) {
		return err
	}
	return nil
}

// succeed returns once no earlier owner can insert any more.
func (c *courier) succeed(ctx context.Context) (err error) {
	if !c.succeeded {
		err = c.clock.awaitPast(ctx, c.terms.Inherited)
		c.succeeded = err == nil
	}
	return err
}

// Lease implements sinks.Combiner.
func (c *courier) Lease(ctx context.Context) (lease int64, err error) {
	if time.UnixMilli(c.terms.Committed()).Sub(c.clock.now()) < time.Duration(c.term.Load())/2 {
		err = c.terms.Renew(ctx)
	}
	return c.terms.Committed(), err
}

// insert calls send with the deadline of a committed lease.
func (c *courier) insert(ctx context.Context, send func(deadline time.Time) error) error {
	lease, err := c.Lease(ctx)
	if err != nil {
		return err
	}
	c.terms.Reached("inserting")
	err = send(time.UnixMilli(lease))
	if errors.Is(err, ErrDeadline) {
		// Our idea of the server's clock is off, or the server is too slow for so short a lease.
		c.term.Store(min(2*c.term.Load(), int64(longestLease)))
		if _, err := c.clock.sync(ctx); err != nil {
			return err
		}
	} else if err == nil {
		c.shortenTerm()
	}
	return err
}

// shortenTerm follows an insert that came in time.
func (c *courier) shortenTerm() {
	term := c.term.Load()
	c.term.Store(max(term-term/8, int64(c.terms.Term)))
}
