package sqldb

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"streamer/internal/batch"
	"streamer/internal/retry"
	"streamer/internal/sqldb"
	"streamer/sinks"
)

// A block's rows, the rows that its table refuses, and its lane's cursor are committed together. So:
//
//   - After a crash or a lost reply, the cursor tells whether the block is in.
//   - An old owner that wakes has only blocks that its successor has too, and whichever comes second finds the cursor moved.
//     One that is frozen within the transaction is ended by the server, or by whoever waits for its locks.
//   - A refused row becomes a dead letter from that record, which is deleted once the checkpoint knows of the letter.
//   - An old owner's block must not follow a rebuild, which has made its rows again. A courier that finds a table's rows
//     replaced therefore first proves that it still owns its shard.

// cursor is how far a lane's blocks have come in the database.
type cursor struct {
	// received is less than reached if the database has lost blocks.
	reached, received int64
	// lastBlock is the nonce of the one that ends at reached, and losses the table's count of those at the time.
	lastBlock string
	losses    int64
}

func (t *tx) cursor(table sqldb.Name, lane, suffix string) (c cursor, found bool) {
	found = t.row("SELECT reached, received, last_block, losses FROM "+t.table(beside(table, cursorsTable))+" WHERE lane = "+t.text(lane)+suffix,
		&c.reached, &c.received, &c.lastBlock, &c.losses)
	return c, found
}

func (t *tx) lockCursor(table sqldb.Name, lane string) cursor {
	c, found := t.cursor(table, lane, forUpdate)
	if !found {
		t.exec(t.insertNew(t.table(beside(table, cursorsTable)), "lane, table_name, reached, received, last_block, losses",
			t.text(lane)+", "+t.text(table.Table)+", 0, 0, '', 0"))
		c, _ = t.cursor(table, lane, forUpdate)
	}
	return c
}

func (t *tx) saveCursor(table sqldb.Name, lane string, c cursor) {
	t.exec(fmt.Sprintf("UPDATE %s SET reached = %d, received = %d, last_block = %s, losses = %d WHERE lane = %s",
		t.table(beside(table, cursorsTable)), c.reached, c.received, t.text(c.lastBlock), c.losses, t.text(lane)))
}

// courier implements sinks.Courier.
type courier struct {
	db     *sqldb.DB
	terms  sinks.LeaseTerms
	sender sinks.Sender
	// swaps has, by table, the last replacement after which the shard is known to have been ours.
	swaps map[sqldb.Name]string
	// clashed has the tables in which another shard has been met at the same key, and updated those whose last block has added few rows.
	clashed, updated map[sqldb.Name]bool
}

// swappedError ends a delivery to a table whose rows have been replaced, by the replacement of this token.
type swappedError struct{ token string }

func (swappedError) Error() string { return "the table's rows have been replaced" }

func (*courier) NextLease() int64 { return 0 }

func (*courier) Redeliver(context.Context, string, sinks.History, sinks.Blocks) (sinks.Finding, error) {
	return sinks.Finding{}, errors.New("a database that has lost commits cannot be mended from the outbox")
}

func (c *courier) Deliver(ctx context.Context, sealed sinks.Block, _ bool) error {
	b := sealed.(*block)
	rows, err := b.decode()
	if err != nil {
		return err
	}
	var refused []batch.Failure
	for {
		err = retry.Do(ctx, c.db.Name, func() error {
			return transact(ctx, c.db, c.terms.Term, func(t *tx) { refused = c.deliver(t, b, rows) })
		})
		if errors.Is(err, errClash) {
			c.clashed[b.Into] = true
			continue
		}
		swapped, is := errors.AsType[swappedError](err)
		if !is {
			break
		} else if err := c.terms.Renew(ctx); err != nil {
			return err
		}
		c.swaps[b.Into] = swapped.token
	}
	switch _, dropped := errors.AsType[droppedError](err); {
	case dropped && b.OfLoad:
		return nil // the load has ended, or cannot be published any more
	case dropped && c.planned(b) != nil:
		return fmt.Errorf("%w: table %s has been dropped", sinks.ErrChanged, b.Name)
	case dropped:
		return fmt.Errorf("%w; create it again, or put its target back as it was", err)
	case err != nil || len(refused) == 0:
		return err
	}
	return c.publish(ctx, b, rows, refused)
}

// planned returns the running topology's target, if that fills a block's table.
func (c *courier) planned(b *block) *sink {
	if s, ok := c.sender.Sink(b.Name).(*sink); ok && s.binding.table.name == b.Into {
		return s
	}
	return nil
}

// deliver returns the block's rows that the table has refused, now or before.
func (c *courier) deliver(t *tx, b *block, rows *batch.Batch) []batch.Failure {
	c.terms.Reached("inserting")
	into := t.open(b.Into)
	at := t.lockCursor(b.Into, b.End.Lane)
	// The changes of a key must meet what others have committed. Rows that are only added need no lock until their commit.
	a, known := t.account(b.Into, "")
	if t.err != nil {
		return nil
	}
	sharing := known && c.mayShare(t, b, into, a, rows) && t.turn(t, b.Into, true)
	if sharing {
		// Only now is the account sure to stay as it is.
		if a, _ = t.account(b.Into, ""); !c.mayShare(t, b, into, a, rows) {
			t.fail(retry.Permanent(errClash))
			return nil
		}
	}
	locked := !sharing && (!known || b.Layout.Keyed || a.storageOf(t, into) != a.Storage)
	if locked {
		a = t.lockAccount(b.Into)
		// The deletes of keys must not outlive a table's rows.
		if a.audit(t, into) && a.Versions != "" && t.describe(t, beside(b.Into, a.Versions)) != nil {
			t.exec("DELETE FROM " + t.table(beside(b.Into, a.Versions)))
		}
		t.saveAccount(b.Into, a)
	}
	switch {
	case at.reached > b.End.Reached, at.reached == b.End.Reached && at.lastBlock == b.Nonce:
		if a.Losses > at.losses {
			// No checkpoint may know that the table has had these rows, so the cursor must show that they are gone.
			at.received, at.losses = at.received-int64(b.blockHeader.Rows), a.Losses
			t.saveCursor(b.Into, b.End.Lane, at)
		}
		return t.refusals(b)
	case at.reached > b.start():
		t.refuse("it has had other rows in the place of these, as if Kafka had been restored from a backup; run streamer replay --rebuild")
		return nil
	}
	c.checkSwapped(t, b, a)
	w := c.newWriting(t, b, into, a, rows)
	if w == nil {
		return nil
	}
	w.sharing, w.mostlyUpdates = sharing, c.updated[b.Into]
	if w.write(); sharing {
		a = t.holdAccount(b.Into)
	} else if !locked {
		a = t.lockAccount(b.Into)
		c.checkSwapped(t, b, a)
	}
	w.enter(a)
	c.updated[b.Into] = 2*w.added < int64(rows.Len())
	t.saveAccount(b.Into, a)
	t.saveCursor(b.Into, b.End.Lane, cursor{b.End.Reached, at.received + int64(b.blockHeader.Rows), b.Nonce, a.Losses})
	refused := w.refused.List()
	t.recordRefusals(b, refused)
	c.terms.Reached("uncommitted")
	return refused
}

func (c *courier) checkSwapped(t *tx, b *block, a *account) {
	if a.Swapped != c.swaps[b.Into] {
		t.fail(retry.Permanent(swappedError{a.Swapped}))
	}
}

// newWriting fits a block to its table as that is now. It returns nil after an error.
func (c *courier) newWriting(t *tx, b *block, into *table, a *account, rows *batch.Batch) *writing {
	l, planned := b.Layout, c.planned(b)
	if planned != nil {
		if cause := planned.altered(into); cause != nil && t.err == nil {
			c.sender.Replan(cause)
		}
		// Committed rows go in without a column that has been dropped along with its port.
		l = new(*l)
		l.Private = slices.Clone(l.Private)
		for port := range l.Ports {
			if planned.layout.Ports.Index(l.Ports[port].Name) < 0 && !slices.Contains(l.Key, port) {
				l.Private = append(l.Private, port)
			}
		}
	}
	bound, err := l.bind(t.dialect, into)
	if err != nil && planned != nil && planned.altered(into) != nil {
		err = planned.altered(into)
	}
	if t.fail(retry.Permanent(err)); t.err != nil {
		return nil
	}
	return newWriting(t, bound, a, rows, func(cause string) error { return c.sender.Rejectable(b.Name, cause) })
}
