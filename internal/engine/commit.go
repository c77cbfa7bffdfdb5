package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"streamer/internal/engine/flow"
	"streamer/internal/kafka"
	"streamer/sinks"
	"streamer/state"
)

// A shard runs as three goroutines: one processes rows, one commits, and one delivers. What always holds:
//
//  1. Everything that a row causes is in the one transaction that also moves the checkpoint past it:
//     state, rows for other shards, dead letters, and ClickHouse blocks, which go into the outbox.
//  2. A block is sent to ClickHouse only after its transaction has committed, and never changes. So no step has to be repeatable.
//  3. An insert is refused by ClickHouse after the lease in the sender's last committed checkpoint. A new owner
//     waits that lease out before it repeats a block, so a frozen owner that wakes cannot insert behind its back.
//  4. A topic is trimmed only up to what a committed checkpoint no longer needs.
//  5. After a failed commit the outcome is unknown, so the shard's memory is thrown away and restored.
//  6. An owner restores from the very last checkpoint and ledger, which it proves with a write; see kafka.Probe.

const (
	transactionTimeout = time.Minute
	trimEvery          = 5 * time.Second
)

// errLost ends a shard that must be restored, by this process if the group still gives it the shard.
var errLost = errors.New("the shard must be restored")

// commit is one transaction's content.
type commit struct {
	checkpoint *Checkpoint
	out        *kafka.Outgoing
	blocks     []*sinks.Block
	counts     flow.Counts
	sweep      state.Sweep
}

// committer writes one shard's transactions.
type committer struct {
	*shard
	transactor *kafka.Transactor
	commits    chan *commit
	// spare takes each commit's buffer back. It holds one while no commit is under way.
	spare chan *kafka.Outgoing
	// receipts asks for a transaction with no rows, and is answered by closing the channel sent.
	receipts chan chan struct{}
	// closing is answered in the same way, after a last trim.
	closing chan chan struct{}

	last       *Checkpoint
	receipt    kafka.Outgoing
	outboxEnds []outboxEnd
	lastLogged int64            // where the last commit that changed state began in the state log
	sweepStart int64            // where the state log's running sweep began
	trims      map[string]int64 // by topic: offsets that are needless and not trimmed yet
	trimmedAt  time.Time
}

type outboxEnd struct{ commit, offset int64 }

func (c *committer) run(ctx context.Context) error {
	// A busy shard's next commit records deliveries for nothing, so a receipt waits a little longer than that.
	patience := c.interval + c.interval/2
	quiet := time.NewTimer(patience)
	for {
		var err error
		select {
		case next := <-c.commits:
			err = c.commit(ctx, next)
		case done := <-c.receipts:
			if err = c.writeReceipt(ctx); err == nil {
				close(done)
			}
		case done := <-c.closing:
			c.trim(ctx)
			close(done)
			return nil
		case <-c.delivery.progressed:
			if !c.draining.Load() && !c.held() {
				continue
			}
			err = c.receiptIfNews(ctx)
		case <-quiet.C:
			err = c.receiptIfNews(ctx)
		case <-ctx.Done():
			return nil
		}
		if err != nil {
			return err
		}
		if time.Since(c.trimmedAt) > trimEvery {
			c.trim(ctx)
		}
		quiet.Reset(patience)
	}
}

func (c *committer) commit(ctx context.Context, next *commit) error {
	number, began := next.checkpoint.Commit, time.Now()
	for _, block := range next.blocks {
		addChunks(next.out, c.destination(outboxTopic), number, block.Seal())
	}
	if err := c.write(ctx, next.checkpoint, next.out); err != nil {
		return err
	}
	if _, end, ok := next.out.Range(c.topic(outboxTopic), int32(c.number)); ok {
		c.outboxEnds = append(c.outboxEnds, outboxEnd{number, end})
		c.delivery.add(parcel{commit: number, blocks: next.blocks})
	}
	c.noteState(next)
	for shard := range c.sent {
		if _, end, ok := next.out.Range(c.topic(exchangeTopic), int32(shard)); ok {
			c.sent[shard].Store(end)
		}
	}
	c.count(next.counts)
	c.timed(Committing, began)
	next.out.Reset()
	c.spare <- next.out
	signal(c.wake)
	return nil
}

// noteState lets the state log be trimmed up to the last sweep, but never past the last commit in it,
// by which a restore knows that the log is whole.
func (c *committer) noteState(done *commit) {
	if first, _, logged := done.out.Range(c.topic(stateTopic), int32(c.number)); logged {
		c.lastLogged = first
	}
	if done.sweep.Began {
		c.sweepStart = c.lastLogged
	}
	if done.sweep.Ended {
		c.trims[stateTopic] = c.sweepStart
	}
}

func (c *committer) receiptIfNews(ctx context.Context) error {
	if c.last.Delivered == c.delivery.delivered.Load() && c.last.Waiting == c.waits.String() {
		return nil
	}
	return c.writeReceipt(ctx)
}

// writeReceipt commits the last checkpoint again, with the deliveries since and a new lease.
func (c *committer) writeReceipt(ctx context.Context) error {
	c.receipt.Reset()
	return c.write(ctx, c.last, &c.receipt)
}

func (c *committer) write(ctx context.Context, from *Checkpoint, out *kafka.Outgoing) error {
	checkpoint := *from
	checkpoint.Delivered, checkpoint.Waiting = c.delivery.delivered.Load(), c.waits.String()
	checkpoint.Lease = max(c.last.Lease, c.delivery.nextLease())
	value, err := json.Marshal(&checkpoint)
	if err != nil {
		return err
	}
	out.Add(c.destination(checkpointTopic), kafka.Record{Value: value})
	c.reach("prepared")
	if err := c.transactor.Commit(ctx, out, c.reach); err != nil {
		if errors.Is(err, kafka.ErrFenced) || kafka.Retriable(err) {
			return fmt.Errorf("%w: %w", errLost, err)
		}
		return err
	}
	c.last = &checkpoint
	c.delivery.lease.Store(checkpoint.Lease)
	c.board.post(c.number, c.last, true)

	c.trims[checkpointTopic], _, _ = out.Range(c.topic(checkpointTopic), int32(c.number))
	if c.stages > 0 {
		c.trims[exchangeTopic] = checkpoint.Exchange
	}
	for len(c.outboxEnds) > 0 && c.outboxEnds[0].commit <= checkpoint.Delivered {
		c.trims[outboxTopic], c.outboxEnds = c.outboxEnds[0].offset, c.outboxEnds[1:]
	}
	return nil
}

// trim only saves disk, so a failure is reported and tried again later.
func (c *committer) trim(ctx context.Context) {
	c.trimmedAt = time.Now()
	for suffix, before := range c.trims {
		if err := c.kafka.Trim(ctx, c.topic(suffix), int32(c.number), before); err != nil {
			if !kafka.Retriable(err) && ctx.Err() == nil {
				c.trimWarning.Do(func() { c.options.Log.Warn("internal topics will grow, as they cannot be trimmed", "cause", err) })
			}
			return
		}
		delete(c.trims, suffix)
	}
	c.reach("trimmed")
}

// askReceipt returns once a receipt has been committed, after any commit that was handed over before.
func (c *committer) askReceipt(ctx context.Context) error { return ask(ctx, c.receipts) }

func (c *committer) close(ctx context.Context) error { return ask(ctx, c.closing) }

func ask(ctx context.Context, requests chan<- chan struct{}) error {
	done := make(chan struct{})
	select {
	case requests <- done:
	case <-ctx.Done():
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
