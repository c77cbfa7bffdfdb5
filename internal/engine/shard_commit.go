package engine

import (
	"context"
	"time"

	"streamer/internal/batch"
	"streamer/sinks"
)

func (s *shard) full() bool {
	bytes := s.out.Bytes() + s.writers.buffered() + s.stateWeight()
	return bytes >= s.run.budget() || s.outlook.handed >= overHanded || s.run.plan.CommitRows > 0 && s.rows >= s.run.plan.CommitRows
}

// interval is the time between commits. A row that goes through Kafka waits for one at each exchange, and a fact for one more.
func (r *run) interval(inMemory bool) time.Duration {
	commits := 1
	if !inMemory {
		commits += r.stages
	}
	if r.waitsForItself() {
		commits++
	}
	return max(r.plan.CommitEvery/time.Duration(commits), min(r.plan.CommitEvery, leastInterval))
}

// commit is a round of the crew. It hands everything since the last commit to the committer, once that is free.
// With nothing new the shard has no part in the transaction, unless forced.
func (s *shard) commit(ctx context.Context, force bool) error {
	began := time.Now()
	if err := s.inputs.discover(ctx); err != nil {
		return err
	}
	if err := s.mate.beginRound(ctx); err != nil {
		return err
	}
	s.look(false)
	s.due = began.Add(s.run.interval(s.outlook.whole))
	s.judgeBacklog()
	if err := s.flow.Settle(s.inputs.mark); err != nil {
		return err
	}
	if err := s.checkStateSize(); err != nil {
		return err
	}
	next := &commit{checkpoint: s.previous.Next(), out: s.out, blocks: map[string][]sinks.Block{}, counts: s.flow.TakeCounts()}
	c := next.checkpoint
	sourcesMoved, intakeMoved, traded := s.inputs.save(c), s.intake.save(c), s.endTrade()
	moved := sourcesMoved || intakeMoved || traded || c.Stale != s.catchingUp || c.Crew != s.crewID()
	c.Stale, c.Closed, c.Crew = s.catchingUp, s.flow.Closed(), s.crewID()
	if s.exchange != nil {
		moved, c.Exchange = moved || c.Exchange != s.exchange.Position(), s.exchange.Position()
	}
	own := pledge{leaving: s.stopping && s.mate == s.membership, due: s.due}
	if force || moved || len(next.counts) > 0 || !s.out.Empty() || s.store.Dirty() || s.writers.due() || s.marksDue() {
		own.commit = s.versions.Commit
	} else if s.signals.unrecorded.Load() && len(s.committer.spare) > 0 {
		own.commit, own.optional = s.versions.Commit, true
	}
	var err error
	if next.transaction, s.due, err = s.mate.endRound(ctx, own); err != nil {
		return err
	} else if own.commit == 0 || next.transaction == nil {
		s.versions.Commit++ // only lookups see it: a miss is remembered for one interval at most
		return nil
	}
	if next.mate = s.mate; s.exchange != nil {
		noteJoint(c, next.transaction)
	}
	return s.cut(ctx, next)
}

// cut completes a commit that the shard has pledged.
func (s *shard) cut(ctx context.Context, next *commit) error {
	c := next.checkpoint
	select {
	case s.out = <-s.committer.spare:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	c.Commit, c.Millis, c.Links = s.versions.Commit, s.versions.Millis, s.flow.Links()
	c.Counts.Add(next.counts)
	c.Queued, c.Queues = s.flow.Waiting(), s.flow.Queues()
	s.stamps.save(c)
	s.logState(next)
	c.Run.Changes = s.variables.Changes()
	s.noteLoad(next)
	if err := s.writers.cut(next); err != nil {
		return err
	}
	s.previous, s.rows, s.markedAt = c, 0, time.Time{}
	s.versions.Begin(c.Millis, c.Commit)
	select {
	case s.committer.commits <- next:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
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
