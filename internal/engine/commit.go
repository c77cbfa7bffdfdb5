package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
	"streamer/internal/kafka"
	"streamer/sinks"
)

// A shard runs as one goroutine that processes rows, one that commits, and one a store that delivers. What always holds:
//
//  1. Everything that a row causes is in the one transaction that also moves the checkpoint past it:
//     state, rows for other processes, dead letters, and blocks, which go into the outbox. That includes what it
//     causes on the other shards of its crew. Only a watermark that has had no effect may be committed later, as its
//     sender repeats it after a restore.
//  2. A block is sent to its store only after its transaction has committed, and never changes. So no step has to be repeatable.
//  3. A frozen owner that wakes cannot write behind its successor's back; see sinks.LeaseTerms.
//  4. A topic is trimmed only up to what a committed checkpoint no longer needs. It needs a delivered block until the
//     store has had the time to put that on disk, and has been seen to have it still.
//  5. After a failed commit the outcome is unknown, so the memory of the crew's shards is thrown away and restored.
//  6. An owner restores from the very last checkpoint and ledger, which it proves with a write; see kafka.Probe.

const (
	trimEvery = 5 * time.Second
	// newsEvery bounds how long a checkpoint may be silent on a wait, however seldom the shard commits.
	newsEvery = 2 * time.Second
	// A block of less than smallBlock bytes is mostly its header, which is not compressed yet.
	smallBlock = 4 << 10
)

// errLost ends a shard that must be restored, by this process if the group still gives it the shard.
var errLost = errors.New("the shard must be restored")

// commit is one shard's part of a transaction.
type commit struct {
	transaction *transaction
	mate        *mate
	checkpoint  *deployment.Checkpoint
	out         *kafka.Outgoing
	blocks      map[string][]sinks.Block // by store
	outboxed    []string                 // the steps that have blocks
	counts      flow.Counts
	stateCommit
}

// committer is the goroutine that writes one shard's transactions. Others reach it through its channels alone.
type committer struct {
	commits chan *commit
	// spare takes each commit's buffer back. It holds one while no commit is under way.
	spare chan *kafka.Outgoing
	// renewals asks for an empty commit, and is answered by closing the channel sent.
	renewals chan chan struct{}
	// rejections brings the rows that tables have refused.
	rejections chan *rejection
	// closing is answered in the same way, after a last trim.
	closing chan chan struct{}

	topics shardTopics
	// transactor is the shard's own.
	transactor *kafka.Transactor
	deliveries []*delivery
	sources    *sourceWatch
	signals    *signals
	peers      *peers
	monitor    *monitor
	count      func(flow.Counts)
	// standsStill reports whether no commit of rows is to be expected.
	standsStill       func() bool
	interval, session time.Duration
	exchanges         bool
	stateTrims

	// taken is the shard's last checkpoint, and last that as it was written, with what only the committer knows.
	taken, last *deployment.Checkpoint
	log         deployment.CheckpointWriter
	seen        map[*delivery]*delivered // in last
	backlog     backlog
	// rejected corrects the shard's counts for the rows in setAside, and for all that were there before.
	// rejectedOfLoad is the part of that which came before the end of the load.
	rejected, rejectedOfLoad flow.Counts
	setAside                 map[string]deployment.SetAside
	empty                    kafka.Outgoing
	trims                    map[string]int64 // by topic: offsets that are needless and not trimmed yet
	trimmedAt, wroteAt       time.Time
	outboxNeeded             int64 // the offset that the last checkpoint needs the outbox from
}

// inherit takes over what a checkpoint says of the outbox.
func (c *committer) inherit(stored *deployment.Checkpoint, deliveries []*delivery) {
	c.deliveries, c.taken, c.backlog, c.rejections = deliveries, stored, inheritBacklog(stored), make(chan *rejection)
	c.seen, c.rejected, c.setAside = map[*delivery]*delivered{}, flow.Counts{}, map[string]deployment.SetAside{}
	c.rejectedOfLoad, c.outboxNeeded = flow.Counts{}, stored.OutboxNeededFrom()
	maps.Copy(c.setAside, stored.SetAside)
}

func (c *committer) run(ctx context.Context) error {
	// The crew's next transaction records deliveries for less, so an empty commit waits a little longer than that takes.
	patience := min(c.interval+c.interval/2, newsEvery)
	quiet := time.NewTimer(patience)
	var progressedAt time.Time // of the oldest news that waits
	for {
		var err error
		select {
		case next := <-c.commits:
			err = c.commit(ctx, next)
		case done := <-c.renewals:
			if err = c.commitEmpty(ctx); err == nil {
				close(done)
			}
		case request := <-c.rejections:
			err = c.commitRejection(ctx, request)
		case done := <-c.closing:
			if err = c.commitNews(ctx); err == nil {
				c.trim(ctx)
				close(done)
			}
			return err
		case <-c.signals.progressed:
			if !c.signals.awaited.Swap(false) && !c.signals.draining.Load() && !c.standsStill() {
				if progressedAt.IsZero() {
					progressedAt = time.Now()
				}
				continue
			}
			err = c.commitNews(ctx)
		case <-quiet.C:
			if wait := time.Until(progressedAt.Add(patience)); wait > 0 && c.last.Waiting == c.monitor.waits.String() {
				quiet.Reset(wait)
				continue
			}
			err = c.commitNews(ctx)
		case <-ctx.Done():
			return nil
		}
		if err != nil {
			return err
		}
		if progressedAt = (time.Time{}); time.Since(c.trimmedAt) > trimEvery {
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
	var stores []string
	for _, d := range c.deliveries {
		for _, block := range next.blocks[d.store] {
			to := c.topics.of(deployment.OutboxTopic)
			to.Compress = block.Size() < smallBlock
			addChunks(next.out, to, number, block.Seal())
		}
		if len(next.blocks[d.store]) > 0 {
			stores = append(stores, d.store)
		}
	}
	c.backlog.hold(next, c.taken)
	c.taken = next.checkpoint
	// Those who come after a silent process may have lost the checkpoints that name its crew, and have then fenced only the shard.
	if next.mate.crew.id != "" && time.Since(c.wroteAt) > c.session {
		if err := c.transactor.Confirm(ctx, c.topics.of(deployment.CheckpointTopic)); err != nil {
			return lostIfFenced(err)
		}
	}
	together := func() error { return next.transaction.commit(ctx, next.mate, next.out, stores, c.monitor.reach) }
	if err := c.write(next.out, together); err != nil {
		return err
	}
	_, end, _ := c.topics.written(next.out, deployment.OutboxTopic)
	for _, d := range c.deliveries {
		if blocks := next.blocks[d.store]; len(blocks) > 0 {
			d.add(outboxEntry{commit: number, end: end, blocks: blocks, joint: next.transaction.joint})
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

// commitNews makes an empty commit, if the last checkpoint is out of date.
func (c *committer) commitNews(ctx context.Context) error {
	progressed := func(d *delivery) bool { return d.done.Load() != c.seen[d] }
	if !slices.ContainsFunc(c.deliveries, progressed) && c.last.Waiting == c.monitor.waits.String() {
		return nil
	}
	return c.commitEmpty(ctx)
}

// commitEmpty commits the last checkpoint again, with the deliveries since and new leases.
func (c *committer) commitEmpty(ctx context.Context) error {
	c.empty.Reset()
	return c.writeAlone(ctx, &c.empty)
}

func (c *committer) commitRejection(ctx context.Context, request *rejection) error {
	c.rejected.Add(request.counts)
	c.rejected.Add(request.unwritten)
	if load := c.taken.Load; load.Millis != 0 && !load.Done {
		c.rejectedOfLoad.Add(request.counts)
		c.rejectedOfLoad.Add(request.unwritten)
	}
	c.backlog.reject(request.rows.Commit, request.unwritten)
	request.rows.Rows = slices.Concat(c.setAside[request.block].Rows, request.rows.Rows)
	c.setAside[request.block] = request.rows
	if err := c.writeAlone(ctx, &request.out); err != nil {
		return err
	}
	c.count(request.counts)
	close(request.done)
	return nil
}

// complete adds to the shard's checkpoint how far its blocks have come, and returns the counts of those that have arrived.
func (c *committer) complete() (checkpoint deployment.Checkpoint, arrived flow.Counts) {
	c.signals.unrecorded.Store(false)
	checkpoint = *c.taken
	checkpoint.Format, checkpoint.Outbox, checkpoint.Waiting = deployment.CheckpointFormat, deployment.Outbox{}, c.monitor.waits.String()
	checkpoint.Tables = deployment.Tables{}
	maps.Copy(checkpoint.Tables, c.taken.Tables)
	maps.Copy(checkpoint.Outbox, c.taken.Outbox) // for the stores that have no delivery any more
	for _, d := range c.deliveries {
		mark, done := c.taken.Outbox[d.store], d.done.Load()
		// The outbox may have been trimmed far past the last block of a store that has had nothing to do.
		mark.Delivered, mark.Offset = done.commit, max(done.offset, c.outboxNeeded)
		mark.Lease = max(c.last.Outbox[d.store].Lease, d.courier.NextLease())
		checkpoint.Outbox[d.store], c.seen[d] = mark, done
		maps.Copy(checkpoint.Tables, done.tables)
	}
	if len(c.rejected) > 0 {
		checkpoint.Counts = flow.Counts{}
		checkpoint.Counts.Add(c.taken.Counts)
		checkpoint.Counts.Add(c.rejected)
		checkpoint.Load = checkpoint.Load.Corrected(c.rejectedOfLoad)
	}
	maps.DeleteFunc(c.setAside, func(_ string, rows deployment.SetAside) bool { return checkpoint.Outbox.DeliveredThrough(rows.Commit) })
	checkpoint.SetAside = maps.Clone(c.setAside)
	arrived, checkpoint.Backlog = c.backlog.release(checkpoint.Outbox)
	return checkpoint, arrived
}

// writeAlone is for what depends on no other shard, as it takes no rows.
func (c *committer) writeAlone(ctx context.Context, out *kafka.Outgoing) error {
	return c.write(out, func() error { return lostIfFenced(c.transactor.Commit(ctx, out, c.monitor.reach)) })
}

// write adds the checkpoint to out, and calls transact to commit that.
func (c *committer) write(out *kafka.Outgoing, transact func() error) error {
	checkpoint, arrived := c.complete()
	// A shard that is about to end leaves one record, which any Kafka tool can show.
	record, whole, err := c.log.Record(&checkpoint, c.signals.draining.Load())
	if err != nil {
		return err
	}
	out.Add(c.topics.of(deployment.CheckpointTopic), record)
	c.monitor.reach("prepared")
	if err := transact(); err != nil {
		return err
	}
	c.last, c.wroteAt = &checkpoint, time.Now()
	c.count(arrived)
	for _, d := range c.deliveries {
		d.lease.Store(checkpoint.Outbox[d.store].Lease)
	}
	c.peers.post(c.topics.number, c.last, true)

	if whole {
		c.trims[deployment.CheckpointTopic], _, _ = c.topics.written(out, deployment.CheckpointTopic)
	}
	if c.exchanges {
		c.trims[deployment.ExchangeTopic] = checkpoint.Exchange
	}
	if needed := checkpoint.OutboxNeededFrom(); needed > c.outboxNeeded {
		c.trims[deployment.OutboxTopic], c.outboxNeeded = needed, needed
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

// close has the tables looked at once more, so that the next run knows what they held, and ends the committer.
func (c *committer) close(ctx context.Context) error {
	for _, d := range c.deliveries {
		if err := ask(ctx, d.checks); err != nil {
			return err
		}
	}
	return ask(ctx, c.closing)
}

// reject returns once the rejection has been committed.
func (c *committer) reject(ctx context.Context, request *rejection) error {
	select {
	case c.rejections <- request:
	case <-ctx.Done():
	}
	return awaitDone(ctx, request.done)
}

func ask(ctx context.Context, requests chan<- chan struct{}) error {
	done := make(chan struct{})
	select {
	case requests <- done:
	case <-ctx.Done():
	}
	return awaitDone(ctx, done)
}

func awaitDone(ctx context.Context, done <-chan struct{}) error {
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
