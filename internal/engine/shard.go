package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"streamer/internal/batch"
	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
	"streamer/internal/expr"
	"streamer/internal/kafka"
	"streamer/internal/workers"
	"streamer/schemas"
)

const (
	// recheck is how soon a paused or draining shard looks again.
	recheck = 5 * time.Millisecond
	// ledgerPoll is how soon a quiet shard sees what the ledger asks of it.
	ledgerPoll = 250 * time.Millisecond
	// maxBacklog is how many commits may wait for a store, however small.
	maxBacklog = 64
	// maxExchangeLag is how many messages a receiver may be behind before its senders pause.
	maxExchangeLag = 512
)

// signals is all that a shard's goroutines share, but for the queues between them.
type signals struct {
	// wake tells the shard that there may be work, and progressed tells the committer that deliveries have moved on.
	wake, progressed chan struct{}
	// draining is set once the sources have no more to give, so that results are committed without the usual wait.
	draining atomic.Bool
	// awaited is set when rows that facts wait for have been delivered, which a checkpoint should say at once.
	awaited atomic.Bool
	// unrecorded is set while deliveries have moved on since the last checkpoint.
	unrecorded atomic.Bool
	sent       []atomic.Int64 // by receiver: the exchange offset after this shard's last committed message
}

// shard is one ownership of a shard, from fencing it until it stops or is lost. It is the goroutine that processes rows,
// and no other sees its fields.
type shard struct {
	run        *run
	number     int
	topics     shardTopics
	signals    *signals
	committer  *committer
	deliveries []*delivery
	// deliver starts them, unless it has done so.
	deliver func()

	// mate is the shard in the crew that it commits with. membership is that in crew, the process's, once it has joined.
	mate, membership *mate
	crew             *crew // nil for an only shard
	outlook          outlook

	shardState
	flow      *flow.Flow
	versions  flow.Versions
	variables *expr.VariableStore
	intake    intake
	inputs    *inputs
	redriver  *redriver
	exchange  *kafka.Tail // nil if no rows cross shards
	messages  []kafka.Record
	stamps    *stamps
	writers   writers
	letters   *deadLetters

	out      *kafka.Outgoing
	previous *deployment.Checkpoint // the last one handed to the committer
	rows     int                    // read since then
	due      time.Time
	// markedAt is when it took the first watermark from its crew since then, or zero.
	markedAt time.Time

	delivering, stopping, catchingUp bool
	freshAt                          time.Time // of the last commit that held no results back
}

// own restores the shard and runs it. After stop it commits, delivers and returns; when ctx ends it drops everything.
func (r *run) own(ctx context.Context, stop <-chan struct{}, number int) (err error) {
	defer recoverState(&err)
	group, ctx := errgroup.WithContext(ctx)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &shard{
		run: r, number: number, topics: shardTopics{r.kafka, r.deployment, number}, out: new(kafka.Outgoing), freshAt: time.Now(),
		signals: &signals{wake: make(chan struct{}, 1), progressed: make(chan struct{}, 1), sent: make([]atomic.Int64, r.deployment.Shards)},
	}
	defer s.closeState()
	defer s.quitCrew()
	defer func() { s.writers.close() }()
	if err := s.restore(ctx); err != nil {
		return err
	}
	defer s.inputs.close()
	defer s.flow.EndTraces()
	s.deliver = func() { s.startDeliveries(ctx, group) }
	group.Go(func() error {
		workers.Label("commit")
		return s.committer.run(ctx)
	})
	group.Go(func() (err error) {
		workers.Label("shard")
		defer recoverState(&err)
		if err = s.begin(ctx); err == nil {
			err = s.finish(ctx, s.process(ctx, stop))
		}
		if err == nil {
			cancel()
		}
		return err
	})
	return group.Wait()
}

func (s *shard) startDeliveries(ctx context.Context, group *errgroup.Group) {
	if s.delivering {
		return
	}
	s.delivering = true
	for _, d := range s.deliveries {
		group.Go(func() error { return d.run(ctx) })
	}
}

func (s *shard) process(ctx context.Context, stop <-chan struct{}) error {
	if err := s.joinCrew(ctx); err != nil {
		return err
	}
	var cores workers.Claim
	defer cores.Set(false)
	for timer := time.NewTimer(0); ; {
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
		if s.inputs.ended() && !s.signals.draining.Swap(true) {
			signal(s.signals.progressed)
		}
		crowded, err := s.coolState()
		if err != nil {
			return err
		}
		// A paused shard commits early because others may be waiting for its rows or its watermark.
		hurry := !worked && (paused || s.signals.draining.Load())
		cores.Set(worked || s.inputs.backlog() > 0)
		s.look(worked || !hurry && s.inputs.backlog() > 0)
		crew := s.outlook
		wanted := hurry && !crew.busy || time.Now().After(s.due) || s.writers.due()
		switch full := s.full(); {
		case full && !crew.called && s.exchange == nil:
			err = s.commitApart(ctx)
		case crew.called || crowded || full || wanted && !crew.committing && len(s.committer.spare) > 0:
			err = s.commit(ctx, false)
		}
		if err != nil {
			return err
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
		case <-s.signals.wake:
		case <-s.mate.summons:
		case <-s.mate.crew.disbanded:
		case <-timer.C:
		case <-stop:
		case <-ctx.Done():
		}
	}
}

// look tells the crew how the shard stands, and learns how the others do.
func (s *shard) look(busy bool) {
	s.outlook = s.mate.look(status{busy: busy, congested: s.congested(), behind: s.inputs.behind()})
}

func (s *shard) congested() bool {
	return slices.ContainsFunc(s.deliveries, func(d *delivery) bool {
		commits, bytes := d.backlog()
		return commits >= maxBacklog || bytes > s.run.budget()
	})
}

// work runs one batch, from other shards first, so that a shard takes in no more than it can pass on.
// paused is true if the sources were held back for other shards' sake.
func (s *shard) work(ctx context.Context) (worked, paused bool, err error) {
	// Delivery waits for nothing but its store, so here even the exchange can wait. Parcels cannot wait beyond a round.
	if s.look(true); s.congested() || s.exchange != nil && s.outlook.congested {
		return false, false, nil
	}
	if s.exchange != nil {
		if worked, err := s.receive(); worked || err != nil {
			return worked, false, err
		}
	}
	if s.outlook.handed >= mostHanded {
		return false, false, nil
	}
	behind, lagging := s.others()
	if lagging {
		return false, true, nil
	}
	if rows, err := s.flow.Release(); rows > 0 || err != nil {
		return true, false, err
	}
	took, err := s.intake.take(ctx, s.batchLimit(), behind)
	if s.rows += took.rows; took.urgent {
		s.due = time.Time{}
	}
	return took.worked, took.paused, err
}

// batchLimit is a batch for each core that the shard may use.
func (s *shard) batchLimit() int {
	limit := batch.Size * workers.Width()
	if s.run.plan.CommitRows > 0 {
		return min(limit, s.run.plan.CommitRows-s.rows)
	}
	return limit
}

func (s *shard) receive() (bool, error) {
	found, err := s.takeParcel()
	if found {
		return true, err
	}
	if s.messages, err = s.exchange.Read(s.messages, 1); errors.Is(err, kafka.ErrOffsetOutOfRange) {
		return false, fmt.Errorf("%w: another owner has trimmed its exchange", errLost)
	} else if err != nil || len(s.messages) == 0 {
		return false, err
	}
	if token := tokenIn(s.messages[0]); token != 0 {
		s.mate.openPipe(token)
		return true, nil
	}
	s.stamps.read(s.messages[0].Key)
	return true, s.flow.Receive(s.messages[0].Value)
}

// others returns the least watermark that other shards have a backlog at, and whether one is far behind this shard's messages.
func (s *shard) others() (behind int64, lagging bool) {
	if s.run.stages == 0 {
		return batch.EndOfTime, false
	}
	behind = s.outlook.behind
	checkpoints, _ := s.run.peers.view()
	for shard, c := range checkpoints {
		if c != nil && !s.mate.isWith(shard) {
			behind, lagging = min(behind, c.Behind), lagging || s.signals.sent[shard].Load()-c.Exchange > maxExchangeLag
		}
	}
	return behind, lagging
}

// finish ends a shard whose processing has stopped, for the given cause or, if that is nil, cleanly.
// What has been committed is delivered either way, but rows are committed only if no batch was cut short.
func (s *shard) finish(ctx context.Context, cause error) error {
	if errors.Is(cause, errLost) && !errors.Is(cause, errDisbanded) || ctx.Err() != nil {
		return cause
	}
	if cause != nil && !errors.Is(cause, errDisbanded) {
		s.run.stopper.stop(cause) // which bounds the wait below
	}
	s.signals.draining.Store(true)
	s.stopping = true
	ending := cause == nil && s.run.stopper.ending.Load()
	if cause != nil && !errors.Is(cause, schemas.ErrSchemaChanged) {
		s.mate.crew.disband()
	} else if err := s.commitLast(ctx, ending); errors.Is(err, errDisbanded) {
		cause, ending = err, false
	} else if err != nil {
		return err
	}
	if err := s.awaitDelivery(ctx); err != nil {
		return err
	}
	if ending {
		if err := s.publish(ctx, false); err != nil {
			return err
		}
	}
	if err := s.committer.close(ctx); err != nil || !errors.Is(cause, errDisbanded) {
		return err
	}
	return cause
}

// commitLast leaves the crew with one commit, and then commits what the writers still hold.
func (s *shard) commitLast(ctx context.Context, ending bool) error {
	if ending && s.run.duties.ownsRun && (!s.loads() || s.previous.Load.Done) {
		s.previous = s.previous.Next()
		s.previous.Run.Ended = true
	}
	if err := s.commit(ctx, ending); err != nil {
		return err
	}
	if err := s.workAlone(ctx); err != nil {
		return err
	}
	return s.flush(ctx)
}

// awaitDelivery returns once the last commit has been written, and a checkpoint says that its rows are in their stores.
func (s *shard) awaitDelivery(ctx context.Context) error {
	defer s.signals.draining.Store(s.signals.draining.Swap(true))
	signal(s.signals.progressed)
	_, err := s.run.peers.awaitShards(ctx, func(shard int, c *deployment.Checkpoint) bool {
		return shard != s.number || c != nil && c.Commit >= s.previous.Commit && c.DeliveredAllOf(s.previous)
	})
	return err
}
