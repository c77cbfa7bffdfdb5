package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
	"streamer/operators"
	"streamer/state"
	"streamer/topology"
)

// runState is what a process's shards share of their state.
type runState struct {
	stateBytes            atomic.Int64
	followers             followers
	room                  stateRoom // see run.stateRoom
	roomOnce, diskWarning sync.Once
}

func (r *run) stateRoom() stateRoom {
	r.roomOnce.Do(func() { r.room = newStateRoom(r.plan.Topology, r.options.Log) })
	return r.room
}

// shardState belongs to the goroutine that processes rows.
type shardState struct {
	replica *replica
	store   *state.Store // the replica's, once it is restored
	// committed is shared with the committer.
	committed atomic.Pointer[committedState]
	stateLog  stateLog
	stateSize int64 // this shard's part of run.stateBytes
}

// committedState is the last state that is known to be committed, and where the log goes on after it.
type committedState struct {
	sum   uint64
	place state.Place
}

// stateCommit is what a commit tells the committer of state.
type stateCommit struct {
	compaction state.Compaction
	// Once the commit has succeeded, reached is given its offset and goes into committed, and any snapshot is published.
	reached   committedState
	committed *atomic.Pointer[committedState]
	snapshot  *state.Snapshot
}

// stateTrims belongs to the committer.
type stateTrims struct {
	lastLogged      int64 // where the last commit that changed state began in the state log
	compactionStart int64 // where the state log's running compaction began
}

// closeState ends an ownership, once its goroutines have gone. A store that holds just what is committed is saved,
// unless it is all in memory and its run has an end, which then need not wait.
func (s *shard) closeState() {
	s.run.stateBytes.Add(-s.stateSize)
	if s.replica == nil {
		return
	}
	if last := s.committed.Load(); last != nil && last.sum == s.store.Sum() && s.store.WorthSaving() && (s.run.ends == nil || s.store.Spilled()) {
		s.store.Save(last.place)
	}
	s.replica.close()
}

func (s *shard) restoreState(ctx context.Context, stored *deployment.Checkpoint) error {
	s.replica = cmp.Or(s.run.followers.take(ctx, s.number), &replica{room: s.run.stateRoom(), topics: s.topics})
	found, err := s.replica.reach(ctx, stored, true)
	if short, ok := errors.AsType[shortLogError](err); ok {
		return s.shortLog(ctx, stored, deployment.StateTopic, short.end)
	} else if err != nil {
		return err
	}
	if s.replica.runAs(s.previous.Logic); s.replica.resumed {
		s.run.options.Log.Info("state goes on from a local copy", "shard", s.number)
	}
	if s.store = s.replica.store; stored.Logged == 0 {
		return nil
	}
	s.previous.StateLog, s.stateLog = found, stateLog{last: found, compacted: found}
	keepState(s.store, s.run.plan, stored, s.previous.Load.Millis == stored.Load.Millis)
	return nil
}

func isStateful(plan *topology.Plan) bool {
	return len(flow.Fingerprints(plan))+len(flow.LoadFingerprints(plan)) > 0
}

// keepState drops the tables of a restored store that a plan does not go on with.
func keepState(store *state.Store, plan *topology.Plan, stored *deployment.Checkpoint, sameLoad bool) {
	lasting, ofLoad := flow.Fingerprints(plan), flow.LoadFingerprints(plan)
	store.Keep(func(node, suffix string) bool {
		return lasting[node] != "" && stored.Fingerprints[node] != "" || ofLoad[node] != "" && (sameLoad || operators.OutlastsLoad(suffix))
	})
}

// coolState moves cold state to disk, between batches. It reports whether a commit is needed to make more room.
func (s *shard) coolState() (crowded bool, err error) {
	crowded = s.store.Cool()
	if cause := cmp.Or(s.store.DiskFailure(), s.store.SnapshotFailure()); cause != nil {
		s.run.diskWarning.Do(func() {
			s.run.options.Log.Warn("state_dir cannot be written, so a restart will read all state from Kafka", "cause", cause)
		})
	}
	return crowded, s.replica.room.check(s.store)
}

// stateWeight is what changed state counts for in a commit. That is less than other bytes do, as it takes no memory
// until it is logged, and no longer than the commit.
func (s *shard) stateWeight() int { return int(max(s.store.DirtyBytes()/4, s.store.NextLogBytes()/2)) }

func (s *shard) checkStateSize() error {
	size := s.store.Bytes()
	total := s.run.stateBytes.Add(size - s.stateSize)
	if s.stateSize = size; s.run.plan.StateLimit == 0 || total <= s.run.plan.StateLimit {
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
	if s.committed.Load() == nil {
		s.committed.Store(&committedState{s.store.Sum(), s.replica.place}) // as it was restored
	}
	c, logged := next.checkpoint, int64(0)
	c.StateBytes, c.StepBytes = s.stateSize, s.store.BytesBy(flow.StepOf)
	next.compaction = s.store.Log(func(chunk []byte) {
		c.Logged, logged = c.Commit, logged+int64(len(chunk))
		addChunks(next.out, s.topics.of(deployment.StateTopic), c.Commit, chunk)
	})
	if s.stateLog.note(c, logged, next.compaction); c.Logged != 0 {
		c.State = s.store.Summary()
	}
	next.reached, next.committed = committedState{s.store.Sum(), s.replica.place}, &s.committed
	if logged > 0 && s.store.SnapshotDue() {
		next.snapshot = s.store.Snapshot()
	}
}

// noteState lets the state log be trimmed up to the last compaction, but never past the last commit in it,
// by which a restore knows that the log is whole.
func (c *committer) noteState(done *commit) {
	if first, end, logged := c.topics.written(done.out, deployment.StateTopic); logged {
		reached := done.reached
		c.lastLogged, reached.place.Offset = first, end
		if done.committed.Store(&reached); done.snapshot != nil {
			done.snapshot.Publish(reached.place)
		}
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
