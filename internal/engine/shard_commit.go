package engine

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"streamer/internal/batch"
	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
	"streamer/sinks"
	"streamer/state"
)

func (s *shard) full() bool {
	bytes := s.out.Bytes() + s.writers.buffered() + int(s.store.DirtyBytes()/stateDiscount)
	return bytes >= s.run.budget() || s.run.plan.CommitRows > 0 && s.rows >= s.run.plan.CommitRows
}

// stateDiscount weighs changed state less than other bytes, as it is logged compressed and takes no memory until then.
const stateDiscount = 4

// commit hands everything since the last commit to the committer, once that is free. With nothing new it does nothing, unless forced.
func (s *shard) commit(ctx context.Context, force bool) error {
	s.due = time.Now().Add(s.run.interval)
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
	next := &commit{checkpoint: s.previous.Next(), out: s.out, blocks: map[string][]sinks.Block{}, counts: s.flow.TakeCounts()}
	c := next.checkpoint
	sourcesMoved, intakeMoved := s.inputs.save(c), s.intake.save(c)
	moved := sourcesMoved || intakeMoved || c.Stale != s.catchingUp
	c.Stale, c.Closed = s.catchingUp, s.flow.Closed()
	if s.exchange != nil {
		moved, c.Exchange = moved || c.Exchange != s.exchange.Position(), s.exchange.Position()
	}
	if !force && !moved && len(next.counts) == 0 && s.out.Empty() && !s.store.Dirty() && !s.writers.due() {
		s.versions.Commit++ // only lookups see it: a miss is remembered for one interval at most
		return nil
	}
	select {
	case s.out = <-s.committer.spare:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	c.Commit, c.Millis, c.Links = s.versions.Commit, s.versions.Millis, s.flow.Links()
	c.Counts.Add(next.counts)
	c.StateBytes, c.StepBytes, c.Queued = s.stateSize, s.store.BytesBy(flow.StepOf), s.flow.Waiting()
	c.Queues = s.flow.Queues()
	s.stamps.save(c)
	logged := int64(0)
	next.compaction = s.store.Log(func(chunk []byte) {
		c.Logged, logged = c.Commit, logged+int64(len(chunk))
		addChunks(next.out, s.topics.of(deployment.StateTopic), c.Commit, chunk)
	})
	s.stateLog.note(c, logged, next.compaction)
	c.Run.Changes = s.variables.Changes()
	s.noteLoad(next)
	if err := s.writers.cut(next); err != nil {
		return err
	}
	s.previous, s.rows = c, 0
	s.versions.Begin(c.Millis, c.Commit)
	select {
	case s.committer.commits <- next:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *shard) checkStateSize() error {
	size := s.store.Bytes()
	total := s.run.stateBytes.Add(size - s.stateSize)
	if s.stateSize = size; total <= s.run.plan.StateLimit {
		return nil
	}
	largest, sizes := "", s.store.BytesBy(flow.StepOf)
	for _, step := range s.run.plan.Steps {
		if largest == "" || sizes[step.Name] > sizes[largest] {
			largest = step.Name
		}
	}
	advice := "raise state_limit, start more processes, or bound the step with lateness, a window, within or forget_after"
	if s.previous.Holds(largest) {
		advice = "its rows wait for a table that their own source fills, so raise state_limit until that has caught up"
	}
	return fmt.Errorf("state takes %d MB, which is past state_limit, and step %s holds the most; %s", total>>20, largest, advice)
}

// mostStale bounds how long results wait for a backlog to be read.
const mostStale = 15 * time.Second

// judgeBacklog decides whether the commit that is due may leave out results that a backlog will soon change.
func (s *shard) judgeBacklog() {
	behind, _ := s.others()
	reading := !s.stopping && !s.intake.standsStill() && !s.run.gate.holding()
	s.catchingUp = reading && min(behind, s.inputs.behind()) != batch.EndOfTime && time.Since(s.freshAt) < mostStale
	if !s.catchingUp {
		s.freshAt = time.Now()
	}
}

// stateLog follows which part of the state log a restore needs, as the committer does for its trims.
type stateLog struct {
	last      deployment.Extent // since the last commit that changed state
	compacted deployment.Extent // since the running compaction began
}

func (l *stateLog) note(c *deployment.Checkpoint, logged int64, compaction state.Compaction) {
	if logged > 0 {
		l.last = deployment.Extent{From: c.Commit, Bytes: logged}
		c.StateLog = deployment.Extent{From: cmp.Or(c.StateLog.From, c.Commit), Bytes: c.StateLog.Bytes + logged}
	}
	if l.compacted.Bytes += logged; compaction.Began {
		l.compacted = l.last
	}
	if compaction.Ended {
		c.StateLog = l.compacted
	}
}
