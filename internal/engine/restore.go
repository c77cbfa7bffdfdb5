package engine

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"streamer/internal/batch"
	"streamer/internal/engine/flow"
	"streamer/internal/kafka"
	"streamer/operators"
	"streamer/sinks"
	"streamer/state"
	"streamer/topology"
)

const exchangeFetchBytes = 2 << 20

// restore fences the shard's last owner, and rebuilds the shard from what that committed.
func (s *shard) restore(ctx context.Context) error {
	s.board.claim(s.number, true)
	var transactor *kafka.Transactor
	err := kafka.Wait(ctx, func() (err error) {
		transactor, err = s.kafka.Fence(ctx, s.transactionalID(s.number), transactionTimeout)
		return err
	})
	if err != nil {
		return err
	}
	s.reach("fenced")
	if err := s.checkLedger(ctx); err != nil {
		return err
	}
	stored, err := s.readCheckpoint(ctx, s.number, true)
	if err != nil {
		return err
	}
	if err := s.Admit(s.plan, s.warehouse, stored); err != nil {
		return err
	}
	if stored == nil {
		stored = &Checkpoint{Format: checkpointFormat, Behind: batch.EndOfTime}
	}
	s.previous = stored.next()
	s.previous.Format, s.previous.Fingerprints, s.previous.Fields = checkpointFormat, s.fingerprints, fieldsInState(s.plan)
	if s.warehouse != "" {
		s.previous.Warehouse = s.warehouse
	}
	s.previous.Logic, s.previous.Stages = s.plan.Digest, s.stages
	s.versions.begin(stored)
	s.joinDetour()
	s.redriver.shard, s.redriver.place = s, stored.Redriven
	s.committer = &committer{
		shard: s, transactor: transactor, last: stored, trims: map[string]int64{}, trimmedAt: time.Now(),
		commits: make(chan *commit), spare: make(chan *kafka.Outgoing, 1), receipts: make(chan chan struct{}), closing: make(chan chan struct{}),
	}
	s.committer.spare <- new(kafka.Outgoing)
	for _, part := range []func(context.Context, *Checkpoint) error{s.restoreOutbox, s.restoreRun, s.restoreState, s.restoreExchange, s.restoreFlow} {
		if err := part(ctx, stored); err != nil {
			return err
		}
	}
	s.inputs, err = s.openInputs(ctx)
	return err
}

func (s *shard) restoreOutbox(ctx context.Context, stored *Checkpoint) error {
	d := &delivery{shard: s, arrived: make(chan struct{}, 1), progressed: make(chan struct{}, 1), inheritedLease: stored.Lease}
	d.delivered.Store(stored.Delivered)
	d.term.Store(int64(s.options.Lease))
	s.delivery = d
	if stored.Delivered >= stored.Outboxed {
		return nil
	}
	// One parcel for all, so that its number is recorded as delivered only when every block is.
	inherited := parcel{commit: stored.Outboxed, inherited: true}
	last := int64(0)
	end, err := s.scanChunks(ctx, s.destination(outboxTopic), func(commit int64, sealed []byte) error {
		if last = commit; commit <= stored.Delivered {
			return nil
		}
		block, err := sinks.OpenBlock(bytes.Clone(sealed))
		inherited.blocks = append(inherited.blocks, block)
		return err
	})
	if err != nil {
		return err
	}
	if last != stored.Outboxed {
		return s.shortLog(ctx, stored, outboxTopic, end)
	}
	d.add(inherited)
	s.committer.outboxEnds = []outboxEnd{{stored.Outboxed, end}}
	return nil
}

// restoreRun joins the process's run, unless the shard is in that or a later one already.
func (s *shard) restoreRun(ctx context.Context, stored *Checkpoint) (err error) {
	record, fresh := &s.previous.Run, false
	if s.options.Idle {
		s.variables, err = record.open(s.plan)
		return err
	}
	if record.Number < s.current.Number {
		*record = s.current
	}
	if s.loads() {
		if fresh, err = s.chooseLoad(stored); err != nil {
			return err
		}
	}
	if fresh && stored.Delivered < stored.Outboxed {
		return s.drainOutbox(ctx)
	} else if fresh {
		s.beginLoad()
	}
	if fresh && isBatch(s.plan) {
		record.Changes = ""
	}
	record.Ended = isBatch(s.plan) && (s.number != 0 || s.previous.Load.Done)
	s.variables, err = record.open(s.plan)
	return err
}

// drainOutbox delivers what an interrupted load has left, so that the next one finds its tables at rest.
func (s *shard) drainOutbox(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.committer.run(ctx) })
	group.Go(func() error { return s.delivery.run(ctx) })
	group.Go(func() error {
		return cmp.Or(s.awaitDelivery(ctx), fmt.Errorf("%w: its last load has been delivered", errLost))
	})
	return group.Wait()
}

func (s *shard) restoreState(ctx context.Context, stored *Checkpoint) error {
	s.store = state.NewStore()
	if stored.Logged == 0 {
		return nil
	}
	last := int64(0)
	end, err := s.scanChunks(ctx, s.destination(stateTopic), func(commit int64, chunk []byte) error {
		last = commit
		return s.store.Apply(chunk)
	})
	if err != nil {
		return err
	}
	if last != stored.Logged {
		return s.shortLog(ctx, stored, stateTopic, end)
	}
	ofLoad, sameLoad := flow.LoadFingerprints(s.plan), s.previous.Load.Millis == stored.Load.Millis
	s.store.Keep(func(node string) bool {
		return s.fingerprints[node] != "" && stored.Fingerprints[node] != "" || ofLoad[node] != "" && sameLoad
	})
	return nil
}

func (s *shard) restoreExchange(ctx context.Context, stored *Checkpoint) error {
	if s.stages == 0 {
		return nil
	}
	from := s.destination(exchangeTopic)
	start, end, err := s.bounds(ctx, from)
	if err != nil {
		return err
	}
	if stored.Exchange < start || stored.Exchange > end {
		return s.lacking(ctx, stored, exchangeTopic)
	}
	request := kafka.FetchRequest{Topic: from.Topic, Partition: from.Partition, Offset: stored.Exchange, MaxBytes: exchangeFetchBytes}
	s.exchange = s.kafka.Tail(ctx, request, kafka.NoEnd, s.wake)
	return nil
}

// shortLog is lacking for a log that was read up to end, which a broker that has lost the lead may have understated.
func (s *shard) shortLog(ctx context.Context, stored *Checkpoint, suffix string, end int64) error {
	var trueEnd int64
	err := kafka.Wait(ctx, func() (err error) {
		trueEnd, err = s.kafka.Probe(ctx, s.topic(suffix), int32(s.number))
		return err
	})
	if err != nil {
		return err
	} else if trueEnd != end {
		return fmt.Errorf("%w: %s holds more than was read", errLost, s.topic(suffix))
	}
	return s.lacking(ctx, stored, suffix)
}

// lacking explains an internal topic that does not match the checkpoint: either a newer owner has moved on, or records were deleted.
func (s *shard) lacking(ctx context.Context, stored *Checkpoint, suffix string) error {
	now, err := s.readCheckpoint(ctx, s.number, true)
	switch {
	case err != nil:
		return err
	case now != nil && (now.Commit != stored.Commit || now.Delivered != stored.Delivered):
		return fmt.Errorf("%w: another process has committed meanwhile", errLost)
	}
	return fmt.Errorf("%s %w: partition %d of %s does not hold what its checkpoint needs, so the topic was deleted or has expired; "+
		"run: streamer replay %s --rebuild",
		s.Name, ErrRefused, s.number, s.topic(suffix), s.plan.Path)
}

func (s *shard) restoreFlow(ctx context.Context, stored *Checkpoint) (err error) {
	s.letters = &deadLetters{shard: s, ctx: ctx}
	runtime := newRuntime(ctx, s.plan, s.store, &s.versions, s.variables, s.started)
	runtime.CatchingUp = func() bool { return s.catchingUp }
	s.flow, err = flow.New(flow.Config{
		Plan: s.plan, Shard: s.number, Shards: s.Shards, Links: stored.Links,
		Runtime:     runtime,
		Loading:     s.loads() && !s.previous.Load.Done,
		DeadLetters: s.letters.add,
		Tracing:     s.tracing(),
		Target:      func(target *topology.Target) (operators.Operator, error) { return s.openGated(ctx, target) },
		Send: func(shard int, message []byte) {
			s.out.Add(kafka.Destination{Topic: s.topic(exchangeTopic), Partition: int32(shard)}, kafka.Record{Value: message})
		},
	})
	return err
}
