package engine

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"streamer/internal/batch"
	"streamer/internal/engine/flow"
	"streamer/internal/expr"
	"streamer/internal/kafka"
	"streamer/schemas"
	"streamer/state"
)

const (
	// recheck is how soon a paused or draining shard looks again.
	recheck = 5 * time.Millisecond
	// ledgerPoll is how soon a quiet shard sees what the ledger asks of it.
	ledgerPoll = 250 * time.Millisecond
	// maxBacklog is how many commits may wait for ClickHouse, however small.
	maxBacklog = 64
	// maxExchangeLag is how many messages a receiver may be behind before its senders pause.
	maxExchangeLag = 512
)

// shard is one ownership of a shard, from fencing it until it stops or is lost.
// Fields that are not atomic belong to the goroutine that processes rows, unless they say otherwise.
type shard struct {
	*run
	number int
	wake   chan struct{}

	committer *committer
	delivery  *delivery
	// draining is set once the sources have no more to give, so that results are committed without the usual wait.
	draining atomic.Bool
	sent     []atomic.Int64 // by receiver: the exchange offset after this shard's last committed message

	flow     *flow.Flow
	store    *state.Store
	versions versions
	inputs   *inputs
	exchange *kafka.Tail // nil if no rows cross shards
	messages []kafka.Record
	targets
	variables *expr.VariableStore
	letters   *deadLetters
	redriver  redriver

	out       *kafka.Outgoing
	previous  *Checkpoint // the last one handed to the committer
	rows      int         // read since then
	due       time.Time
	stateSize int64 // this shard's part of run.stateBytes

	stopping, catchingUp bool
	freshAt              time.Time // of the last commit that held no results back
}

func (s *shard) destination(suffix string) kafka.Destination {
	return kafka.Destination{Topic: s.topic(suffix), Partition: int32(s.number)}
}

func (s *shard) reach(point string) {
	if s.options.Reached != nil {
		s.options.Reached(point)
	}
}

// own restores the shard and runs it. After stop it commits, delivers and returns; when ctx ends it drops everything.
func (r *run) own(ctx context.Context, stop <-chan struct{}, number int) error {
	group, ctx := errgroup.WithContext(ctx)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &shard{run: r, number: number, wake: make(chan struct{}, 1), out: new(kafka.Outgoing), sent: make([]atomic.Int64, r.Shards)}
	s.freshAt = time.Now()
	defer func() { r.stateBytes.Add(-s.stateSize) }()
	defer s.closeTargets()
	if err := s.restore(ctx); err != nil {
		return err
	}
	defer s.inputs.close()
	defer s.flow.EndTraces()
	group.Go(func() error { return s.committer.run(ctx) })
	group.Go(func() error {
		// The first commit proves the ownership, and gives deliveries a lease.
		err := s.commit(ctx, true)
		if err == nil {
			group.Go(func() error { return s.delivery.run(ctx) })
			err = s.finish(ctx, s.process(ctx, stop))
		}
		if err == nil {
			cancel()
		}
		return err
	})
	return group.Wait()
}

func (s *shard) process(ctx context.Context, stop <-chan struct{}) error {
	timer := time.NewTimer(0)
	for {
		select {
		case <-stop:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		default:
		}
		worked, paused, err := s.work(ctx)
		if err != nil {
			return err
		}
		if err := s.finishLoad(ctx); err != nil {
			return err
		}
		if s.inputs.ended() && !s.draining.Swap(true) {
			signal(s.delivery.progressed)
		}
		// A paused shard commits early because others may be waiting for its rows or its watermark.
		hurry := !worked && (paused || s.draining.Load())
		if s.full() || len(s.committer.spare) > 0 && (hurry || time.Now().After(s.due)) {
			if err := s.commit(ctx, false); err != nil {
				return err
			}
		}
		if worked {
			continue
		}
		wait := min(max(time.Until(s.due), recheck), ledgerPoll)
		if paused {
			wait = recheck
		}
		timer.Reset(wait)
		select {
		case <-s.wake:
		case <-timer.C:
		case <-stop:
		case <-ctx.Done():
		}
	}
}

// work runs one batch, from the exchange first, so that a shard takes in no more than it can pass on.
// paused is true if the sources were held back for other shards' sake.
func (s *shard) work(ctx context.Context) (worked, paused bool, err error) {
	// Delivery waits for nothing but ClickHouse, so here even the exchange can wait.
	if commits, bytes := s.delivery.backlog(); commits >= maxBacklog || bytes > s.budget() {
		return false, false, nil
	}
	if s.exchange != nil {
		if worked, err := s.receive(); worked || err != nil {
			return worked, false, err
		}
	}
	behind, lagging := s.others()
	if lagging {
		return false, true, nil
	}
	if s.heldBy() != 0 {
		return false, true, nil
	}
	if worked, err := s.redriver.work(ctx); worked || err != nil || s.options.Idle {
		return worked, s.options.Idle, err
	}
	limit := s.allowance(s.batchLimit())
	if limit == 0 {
		time.AfterFunc(recheck, func() { signal(s.wake) })
		return false, false, nil
	}
	rows, paused, err := s.inputs.feed(ctx, limit, behind)
	s.rows += rows
	s.pay(rows)
	return rows > 0, paused, err
}

func (s *shard) batchLimit() int {
	if s.plan.CommitRows > 0 {
		return min(batch.Size, s.plan.CommitRows-s.rows)
	}
	return batch.Size
}

func (s *shard) receive() (bool, error) {
	var err error
	if s.messages, err = s.exchange.Read(s.messages, 1); errors.Is(err, kafka.ErrOffsetOutOfRange) {
		return false, fmt.Errorf("%w: another owner has trimmed its exchange", errLost)
	} else if err != nil || len(s.messages) == 0 {
		return false, err
	}
	return true, s.flow.Receive(s.messages[0].Value)
}

// others returns the least watermark that other shards have a backlog at, and whether one is far behind this shard's messages.
func (s *shard) others() (behind int64, lagging bool) {
	behind = batch.EndOfTime
	if s.stages == 0 {
		return behind, false
	}
	checkpoints, _ := s.board.view()
	for shard, c := range checkpoints {
		if c != nil && shard != s.number {
			behind, lagging = min(behind, c.Behind), lagging || s.sent[shard].Load()-c.Exchange > maxExchangeLag
		}
	}
	return behind, lagging
}

func (s *shard) full() bool {
	bytes := s.out.Bytes() + s.targetBytes() + int(s.store.DirtyBytes()/stateDiscount)
	return bytes >= s.budget() || s.plan.CommitRows > 0 && s.rows >= s.plan.CommitRows
}

// stateDiscount weighs changed state less than other bytes, as it is logged compressed and takes no memory until then.
const stateDiscount = 4

// commit hands everything since the last commit to the committer, once that is free. With nothing new it does nothing, unless forced.
func (s *shard) commit(ctx context.Context, force bool) error {
	s.due = time.Now().Add(s.interval)
	if err := s.inputs.discover(ctx); err != nil {
		return err
	}
	s.judgeBacklog()
	if err := s.flow.Settle(s.inputs.mark); err != nil {
		return err
	}
	if err := s.checkStateSize(); err != nil {
		return err
	}
	next := &commit{checkpoint: s.previous.next(), out: s.out, counts: s.flow.TakeCounts()}
	c := next.checkpoint
	heldBy := s.heldBy()
	moved := s.inputs.save(c) || c.HeldBy != heldBy || c.Redriven != s.redriver.place || c.Stale != s.catchingUp
	c.HeldBy, c.Redriven, c.Stale, c.Closed = heldBy, s.redriver.place, s.catchingUp, s.flow.Closed()
	if s.exchange != nil {
		moved, c.Exchange = moved || c.Exchange != s.exchange.Position(), s.exchange.Position()
	}
	if !force && !moved && len(next.counts) == 0 && s.out.Empty() && !s.store.Dirty() {
		s.versions.commit++ // only lookups see it: a miss is remembered for one interval at most
		return nil
	}
	select {
	case s.out = <-s.committer.spare:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	c.Commit, c.Millis, c.Links = s.versions.commit, s.versions.millis, s.flow.Links()
	c.Counts.Add(next.counts)
	c.StateBytes, c.StepBytes, c.Queued = s.stateSize, s.store.BytesBy(flow.StepOf), s.flow.Waiting()
	next.sweep = s.store.Log(func(chunk []byte) {
		c.Logged = c.Commit
		addChunks(next.out, s.destination(stateTopic), c.Commit, chunk)
	})
	c.Run.Changes = s.variables.Changes()
	s.noteLoad(next)
	if err := s.cut(next); err != nil {
		return err
	}
	if len(next.blocks) > 0 {
		c.Outboxed = c.Commit
	}
	s.previous, s.rows = c, 0
	s.versions.begin(c)
	select {
	case s.committer.commits <- next:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *shard) checkStateSize() error {
	size := s.store.Bytes()
	total := s.stateBytes.Add(size - s.stateSize)
	if s.stateSize = size; total <= s.plan.StateLimit {
		return nil
	}
	largest, sizes := "", s.store.BytesBy(flow.StepOf)
	for _, step := range s.plan.Steps {
		if largest == "" || sizes[step.Name] > sizes[largest] {
			largest = step.Name
		}
	}
	return fmt.Errorf("state takes %d MB, which is past state_limit, and step %s holds the most; "+
		"raise state_limit, start more processes, or bound the step with lateness, a window or within",
		total>>20, largest)
}

// finish ends a shard whose processing has stopped, for the given cause or, if that is nil, cleanly.
// What has been committed is delivered either way, but rows are committed only if no batch was cut short.
func (s *shard) finish(ctx context.Context, cause error) error {
	if errors.Is(cause, errLost) || ctx.Err() != nil {
		return cause
	}
	if cause != nil {
		s.stop(cause) // which bounds the wait below
	}
	s.draining.Store(true)
	s.stopping = true
	ending := cause == nil && s.ending.Load()
	if ending && s.ordinary() && (!s.loads() || s.previous.Load.Done) {
		s.previous = s.previous.next()
		s.previous.Run.Ended = true
	}
	if cause == nil || errors.Is(cause, schemas.ErrSchemaChanged) {
		if err := s.commit(ctx, ending); err != nil {
			return err
		}
	}
	if err := s.awaitDelivery(ctx); err != nil {
		return err
	}
	if ending {
		if err := s.publishFiles(false); err != nil {
			return err
		}
	}
	return s.committer.close(ctx)
}

// awaitDelivery returns once the last commit has been written, and a checkpoint says that its rows are in ClickHouse.
func (s *shard) awaitDelivery(ctx context.Context) error {
	defer s.draining.Store(s.draining.Swap(true))
	signal(s.delivery.progressed)
	_, err := s.board.awaitShards(ctx, func(shard int, c *Checkpoint) bool {
		return shard != s.number || c != nil && c.Commit >= s.previous.Commit && c.Delivered >= s.previous.Outboxed
	})
	return err
}
