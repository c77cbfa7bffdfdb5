package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"streamer/internal/batch"
	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
	"streamer/internal/kafka"
	"streamer/operators"
	"streamer/sinks"
	"streamer/topology"
)

// writers is where one shard's rows leave.
type writers []targetWriter

type targetWriter struct {
	target *topology.Target
	writer sinks.Writer
	roller sinks.Roller // the writer, or nil
}

// openTarget returns the operator of a target. One that is written whole is written by shard 0 alone.
func (s *shard) openTarget(ctx context.Context, target *topology.Target) (operators.Operator, error) {
	step, load := target.Node.Step, s.previous.Load
	switch {
	case !s.run.mode.writes(target) && s.run.duties.catalog.Rebuild > 0 && target.Sink.Traits().Unread && target.Input.Updates.Set():
		check, err := target.Sink.NewCheck()
		return rememberingTarget{target.Merging(s.store, check)}, err
	case !s.run.mode.writes(target):
		return silentTarget{}, nil
	case target.Whole() && (s.number != 0 || target.Input.Bounded && (load.Done || !s.run.duties.loads)):
		return closedTarget{}, nil
	}
	s.run.monitor.reach("opening")
	shard := sinks.Shard{
		Number: s.number, Load: load.Millis, Bookmark: s.previous.Bookmarks[step],
		Confirm: func(ctx context.Context) error {
			return lostIfFenced(s.committer.transactor.Confirm(ctx, s.topics.of(deployment.CheckpointTopic)))
		},
		Lose: func(what, instead string) error {
			notes, err := s.run.options.Consent().Guard(deployment.Loss{What: what, Instead: instead, Flag: deployment.AcceptFile(target)})
			for _, note := range notes {
				s.run.options.Log.Warn(note)
			}
			return err
		},
		Produce:       func(to kafka.Destination, record kafka.Record) { s.out.Add(to, record) },
		TraceHeaders:  func(at batch.Position) kafka.Headers { return s.traceHeaders(step, at) },
		AwaitDelivery: func(ctx context.Context) error { return s.awaitStore(ctx, target.Sink.Traits().Store) },
	}
	if target.Input.Updates.Set() {
		shard.Keys = target.Keys(s.store)
	}
	writer, err := target.Sink.Open(ctx, shard)
	if err != nil {
		return nil, err
	}
	roller, _ := writer.(sinks.Roller)
	s.writers = append(s.writers, targetWriter{target, writer, roller})
	write := writer.Write
	if target.Sink.Traits().Unread {
		write = target.Merging(s.store, write)
	}
	operator := flow.Writing(write)
	if scope := s.run.mode.scope(s.run.plan, step); scope != nil {
		operator = &scopedTarget{scope: scope, target: operator, passed: batch.New(target.Input.Ports)}
	}
	if rows := target.Sink.Traits().Gathers; rows > 0 {
		operator = &gatheringTarget{shard: s, target: operator, most: rows, rows: batch.New(target.Input.Ports)}
	}
	return operator, nil
}

func (all writers) buffered() (size int) {
	for _, w := range all {
		size += w.writer.Buffered()
	}
	return size
}

// due reports whether a writer needs a commit, even one with no rows.
func (all writers) due() bool {
	return slices.ContainsFunc(all, func(w targetWriter) bool { return w.roller != nil && w.roller.Due() })
}

// flush commits until the writers hold no rows.
func (s *shard) flush(ctx context.Context) error {
	for _, w := range s.writers {
		if w.roller != nil {
			w.roller.Flush()
		}
	}
	for s.writers.due() {
		if err := s.commit(ctx, true); err != nil {
			return err
		}
	}
	return nil
}

// cut puts what the writers have taken into a commit.
func (all writers) cut(into *commit) error {
	c := into.checkpoint
	for _, w := range all {
		cut, err := w.writer.Cut()
		if errors.Is(err, sinks.ErrReopen) {
			return fmt.Errorf("%w: %w", errLost, err)
		} else if err != nil {
			return &flow.StepError{Step: w.target.Node.Step, Err: err}
		}
		if w.roller != nil {
			c.Held[w.target.Node.Step] = cut.Held
		}
		if cut.Bookmark != "" {
			c.Bookmarks[w.target.Node.Step] = cut.Bookmark
		}
		if len(cut.Blocks) > 0 {
			store := w.target.Sink.Traits().Store
			delivery := c.Outbox[store]
			delivery.Outboxed = c.Commit
			into.blocks[store], c.Outbox[store] = append(into.blocks[store], cut.Blocks...), delivery
			into.outboxed = append(into.outboxed, w.target.Node.Step)
		}
	}
	return nil
}

// eachPublisher visits the whole targets that bounded sources feed, or the others.
func (all writers) eachPublisher(bounded bool, visit func(*topology.Target, sinks.Publisher) error) error {
	for _, w := range all {
		if publisher, whole := w.writer.(sinks.Publisher); whole && w.target.Input.Bounded == bounded {
			if err := visit(w.target, publisher); err != nil {
				return &flow.StepError{Step: w.target.Node.Step, Err: err}
			}
		}
	}
	return nil
}

// publish puts those targets in place.
func (s *shard) publish(ctx context.Context, bounded bool) error {
	return s.writers.eachPublisher(bounded, func(target *topology.Target, publisher sinks.Publisher) error {
		defer s.run.changes.add(target.Sink.Traits().Table)
		return publisher.Publish(ctx)
	})
}

func (all writers) close() {
	for _, w := range all {
		w.writer.Close()
	}
}

// closedTarget stands for a table or file that has been written whole.
type closedTarget struct{}

func (closedTarget) Process(in *batch.Batch, _ operators.Output) error {
	return fmt.Errorf("it is written whole by each run, and cannot take %d more rows; run the topology again instead", in.Len())
}
