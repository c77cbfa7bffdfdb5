package engine

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
	"streamer/operators"
	"streamer/state"
)

// runState is what a process's shards share of their state.
type runState struct {
	stateBytes atomic.Int64
}

// shardState belongs to the goroutine that processes rows.
type shardState struct {
	store     *state.Store
	stateLog  stateLog
	stateSize int64 // this shard's part of run.stateBytes
}

// stateCommit is what a commit tells the committer of state.
type stateCommit struct {
	compaction state.Compaction
}

// stateTrims belongs to the committer.
type stateTrims struct {
	lastLogged      int64 // where the last commit that changed state began in the state log
	compactionStart int64 // where the state log's running compaction began
}

// followState runs beside the shards until ctx ends.
func (*run) followState(context.Context) {}

// closeState ends an ownership, once its goroutines have gone.
func (s *shard) closeState() { s.run.stateBytes.Add(-s.stateSize) }

func (s *shard) restoreState(ctx context.Context, stored *deployment.Checkpoint) error {
	s.store = state.NewStore()
	if stored.Logged == 0 {
		return nil
	}
	last, found := int64(0), deployment.Extent{From: stored.StateLog.From}
	var unfit error
	end, err := s.topics.scanChunks(ctx, deployment.StateTopic, func(commit int64, chunk []byte) error {
		if last = commit; commit >= found.From {
			// A chunk that has lost its start does not fit either, and is better explained by its size.
			if found.From, found.Bytes = cmp.Or(found.From, commit), found.Bytes+int64(len(chunk)); unfit == nil {
				unfit = s.store.Apply(chunk)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if last != stored.Logged || found != cmp.Or(stored.StateLog, found) {
		return s.shortLog(ctx, stored, deployment.StateTopic, end)
	} else if unfit != nil {
		return unfit
	}
	s.previous.StateLog, s.stateLog = found, stateLog{last: found, compacted: found}
	ofLoad, sameLoad := flow.LoadFingerprints(s.run.plan), s.previous.Load.Millis == stored.Load.Millis
	s.store.Keep(func(node, suffix string) bool {
		return s.run.fingerprints[node] != "" && stored.Fingerprints[node] != "" || ofLoad[node] != "" && (sameLoad || operators.OutlastsLoad(suffix))
	})
	return nil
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

// logState puts what has changed into a commit.
func (s *shard) logState(next *commit) {
	c, logged := next.checkpoint, int64(0)
	c.StateBytes, c.StepBytes = s.stateSize, s.store.BytesBy(flow.StepOf)
	next.compaction = s.store.Log(func(chunk []byte) {
		c.Logged, logged = c.Commit, logged+int64(len(chunk))
		addChunks(next.out, s.topics.of(deployment.StateTopic), c.Commit, chunk)
	})
	s.stateLog.note(c, logged, next.compaction)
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
