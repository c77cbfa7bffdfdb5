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
	if inherited {
		if err := c.succeed(ctx); err != nil {
			return err
		}
	}
	p := &passage{block: block.(*Block), again: inherited}
	p.block.guarded, p.untyped = true, !p.block.header.Insert.typed()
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

// insert calls send with the deadline of a committed lease.
func (c *courier) insert(ctx context.Context, send func(deadline time.Time) error) error {
	term := time.Duration(c.term.Load())
	if time.UnixMilli(c.terms.Committed()).Sub(c.clock.now()) < term/2 {
		if err := c.terms.Renew(ctx); err != nil {
			return err
		}
	}
	deadline := time.UnixMilli(c.terms.Committed())
	c.terms.Reached("inserting")
	err := send(deadline)
	if errors.Is(err, ErrDeadline) {
		// Our idea of the server's clock is off, or the server is too slow for so short a lease.
		c.term.Store(int64(min(2*term, longestLease)))
		if _, err := c.clock.sync(ctx); err != nil {
			return err
		}
	} else if err == nil {
		c.term.Store(int64(max(term-term/8, c.terms.Term)))
	}
	return err
}
