package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
	"streamer/internal/kafka"
	"streamer/sinks"
	"streamer/state"
)

// A shard runs as one goroutine that processes rows, one that commits, and one a store that delivers. What always holds:
//
//  1. Everything that a row causes is in the one transaction that also moves the checkpoint past it:
//     state, rows for other shards, dead letters, and blocks, which go into the outbox.
//  2. A block is sent to its store only after its transaction has committed, and never changes. So no step has to be repeatable.
//  3. A frozen owner that wakes cannot write behind its successor's back; see sinks.LeaseTerms.
//  4. A topic is trimmed only up to what a committed checkpoint no longer needs.
//  5. After a failed commit the outcome is unknown, so the shard's memory is thrown away and restored.
//  6. An owner restores from the very last checkpoint and ledger, which it proves with a write; see kafka.Probe.

const trimEvery = 5 * time.Second

// errLost ends a shard that must be restored, by this process if the group still gives it the shard.
var errLost = errors.New("the shard must be restored")

// commit is one transaction's content.
type commit struct {
	checkpoint *deployment.Checkpoint
	out        *kafka.Outgoing
	blocks     map[string][]sinks.Block // by store
	counts     flow.Counts
	compaction state.Compaction
}

// committer is the goroutine that writes one shard's transactions. Others reach it through its channels alone.
type committer struct {
	commits chan *commit
	// spare takes each commit's buffer back. It holds one while no commit is under way.
	spare chan *kafka.Outgoing
	// renewals asks for an empty commit, and is answered by closing the channel sent.
	renewals chan chan struct{}
	// closing is answered in the same way, after a last trim.
	closing chan chan struct{}

	topics     shardTopics
	transactor *kafka.Transactor
	deliveries []*delivery
	sources    *sourceWatch
	signals    *signals
	peers      *peers
	monitor    *monitor
	count      func(flow.Counts)
	// standsStill reports whether no commit of rows is to be expected.
	standsStill func() bool
	interval    time.Duration
	exchanges   bool

	last            *deployment.Checkpoint
	empty           kafka.Outgoing
	outboxEnds      []outboxEnd
	lastLogged      int64            // where the last commit that changed state began in the state log
	compactionStart int64            // where the state log's running compaction began
	trims           map[string]int64 // by topic: offsets that are needless and not trimmed yet
	trimmedAt       time.Time
}

type outboxEnd struct{ commit, offset int64 }

func (c *committer) run(ctx context.Context) error {
	// A busy shard's next commit records deliveries for nothing, so an empty commit waits a little longer than that.
	patience := c.interval + c.interval/2
	quiet := time.NewTimer(patience)
	for {
		var err error
		select {
		case next := <-c.commits:
			err = c.commit(ctx, next)
		case done := <-c.renewals:
			if err = c.commitEmpty(ctx); err == nil {
				close(done)
			}
		case done := <-c.closing:
			c.trim(ctx)
			close(done)
			return nil
		case <-c.signals.progressed:
			if !c.signals.draining.Load() && !c.standsStill() {
				continue
			}
			err = c.commitNews(ctx)
		case <-quiet.C:
			err = c.commitNews(ctx)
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
	if err := c.sources.confirm(ctx, next.checkpoint); err != nil {
		return err
	}
	for _, d := range c.deliveries {
		for _, block := range next.blocks[d.store] {
			addChunks(next.out, c.topics.of(deployment.OutboxTopic), number, block.Seal())
		}
	}
	if err := c.write(ctx, next.checkpoint, next.out); err != nil {
		return err
	}
	if _, end, ok := c.topics.written(next.out, deployment.OutboxTopic); ok {
		c.outboxEnds = append(c.outboxEnds, outboxEnd{number, end})
	}
	for _, d := range c.deliveries {
		if blocks := next.blocks[d.store]; len(blocks) > 0 {
			d.add(outboxEntry{commit: number, blocks: blocks})
		}
	}
	c.noteState(next)
	for shard := range c.signals.sent {
		if _, end, ok := next.out.Range(c.topics.deployment.Topic(deployment.ExchangeTopic), int32(shard)); ok {
			c.signals.sent[shard].Store(end)
		}
	}
	c.count(next.counts)
	c.monitor.timed(Committing, began)
	next.out.Reset()
	c.spare <- next.out
	signal(c.signals.wake)
	return nil
}

// noteState lets the state log be trimmed up to the last compaction, but never past the last commit in it,
// by which a restore knows that the log is whole.
func (c *committer) noteState(done *commit) {
	if first, _, logged := c.topics.written(done.out, deployment.StateTopic); logged {
		c.lastLogged = first
	}
	if done.compaction.Began {
		c.compactionStart = c.lastLogged
	}
	if done.compaction.Ended {
		c.trims[deployment.StateTopic] = c.compactionStart
	}
}

// commitNews makes an empty commit, if the last checkpoint is out of date.
func (c *committer) commitNews(ctx context.Context) error {
	progressed := func(d *delivery) bool { return d.delivered.Load() != c.last.Outbox[d.store].Delivered }
	if !slices.ContainsFunc(c.deliveries, progressed) && c.last.Waiting == c.monitor.waits.String() {
		return nil
	}
	return c.commitEmpty(ctx)
}

// commitEmpty commits the last checkpoint again, with the deliveries since and new leases.
func (c *committer) commitEmpty(ctx context.Context) error {
	c.empty.Reset()
	return c.write(ctx, c.last, &c.empty)
}

func (c *committer) write(ctx context.Context, from *deployment.Checkpoint, out *kafka.Outgoing) error {
	checkpoint := *from
	checkpoint.Format, checkpoint.Outbox, checkpoint.Waiting = deployment.CheckpointFormat, deployment.Outbox{}, c.monitor.waits.String()
	for _, d := range c.deliveries {
		mark := from.Outbox[d.store]
		mark.Delivered, mark.Lease = d.delivered.Load(), max(c.last.Outbox[d.store].Lease, d.courier.NextLease())
		checkpoint.Outbox[d.store] = mark
	}
	value, err := json.Marshal(&checkpoint)
	if err != nil {
		return err
	}
	out.Add(c.topics.of(deployment.CheckpointTopic), kafka.Record{Value: value})
	c.monitor.reach("prepared")
	if err := c.transactor.Commit(ctx, out, c.monitor.reach); err != nil {
		return lostIfFenced(err)
	}
	c.last = &checkpoint
	for _, d := range c.deliveries {
		d.lease.Store(checkpoint.Outbox[d.store].Lease)
	}
	c.peers.post(c.topics.number, c.last, true)

	c.trims[deployment.CheckpointTopic], _, _ = c.topics.written(out, deployment.CheckpointTopic)
	if c.exchanges {
		c.trims[deployment.ExchangeTopic] = checkpoint.Exchange
	}
	for len(c.outboxEnds) > 0 && checkpoint.Outbox.DeliveredThrough(c.outboxEnds[0].commit) {
		c.trims[deployment.OutboxTopic], c.outboxEnds = c.outboxEnds[0].offset, c.outboxEnds[1:]
	}
	return nil
}

// trim only saves disk, so a failure is reported and tried again later.
func (c *committer) trim(ctx context.Context) {
	c.trimmedAt = time.Now()
	for suffix, before := range c.trims {
		of := c.topics.of(suffix)
		if err := c.topics.kafka.Trim(ctx, of.Topic, of.Partition, before); err != nil {
			if !kafka.Retriable(err) && ctx.Err() == nil {
				c.monitor.trimWarning.Do(func() { c.monitor.log.Warn("internal topics will grow, as they cannot be trimmed", "cause", err) })
			}
			return
		}
		delete(c.trims, suffix)
	}
	c.monitor.reach("trimmed")
}

// renew returns once an empty commit has been made, after any commit that was handed over before.
func (c *committer) renew(ctx context.Context) error { return ask(ctx, c.renewals) }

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

// lostIfFenced marks the failure of a transaction after which the shard can only be taken anew.
func lostIfFenced(err error) error {
	if err != nil && (errors.Is(err, kafka.ErrFenced) || kafka.Retriable(err)) {
		return fmt.Errorf("%w: %w", errLost, err)
	}
	return err
}
