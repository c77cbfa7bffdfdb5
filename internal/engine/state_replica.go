package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"streamer/internal/engine/deployment"
	"streamer/state"
	"streamer/topology"
)

// stateRoom is where a process keeps state: in memory, and past that in a folder.
type stateRoom struct {
	memory *state.Memory
	folder state.Folder
	// ceiling is how much may be in memory while the folder cannot be written.
	ceiling int64
	log     *slog.Logger
}

func newStateRoom(t *topology.Topology, log *slog.Logger) stateRoom {
	return stateRoom{state.NewMemory(t.StateMemory), t.StateFolder(), t.StateMemory + t.StateMemory/2, log}
}

// check returns an error before a store that cannot go to disk uses the memory up.
func (r stateRoom) check(store *state.Store) error {
	if err := store.DiskFailure(); err != nil && r.memory.Used() > r.ceiling {
		return fmt.Errorf("state is past state_memory, and cannot go to disk: %w; "+
			"point state_dir or %s at a folder that has room and can be written, or raise state_memory", err, topology.StateDirVariable)
	}
	return nil
}

// recoverState is deferred by each goroutine that uses a store. Damage on disk costs the store, and no row.
func recoverState(err *error) {
	switch cause := recover().(type) {
	case nil:
	case *state.DamageError:
		*err = fmt.Errorf("%w: %w", errLost, cause)
	default:
		panic(cause)
	}
}

var (
	// errOtherState says that a replica and the log after it do not add up to a checkpoint's state.
	errOtherState = errors.New("it does not lead to the state that was last committed")
	errReached    = errors.New("the rest of the log is not needed")
)

// shortLogError says that the whole log, which ends at an offset, does not hold a checkpoint's state.
type shortLogError struct{ end int64 }

func (shortLogError) Error() string { return "the state log does not hold what its checkpoint needs" }

// replica is one shard's state as of some place in its log. It belongs to one goroutine at a time.
type replica struct {
	room   stateRoom
	topics shardTopics
	store  *state.Store // nil until it is opened
	place  state.Place
	// fresh is true of a store that has yet to read the whole log, and resumed if the last reach needed only its tail.
	fresh, resumed bool
}

// copyPrefix starts the names of a deployment's copies on disk.
func copyPrefix(d *deployment.Deployment) string {
	return strings.TrimPrefix(d.Topic(deployment.StateTopic), d.Name+".") + "-"
}

func isCopyOf(d *deployment.Deployment, name string) bool {
	return strings.HasPrefix(name, copyPrefix(d))
}

func (p *replica) name() string { return fmt.Sprint(copyPrefix(p.topics.deployment), p.topics.number) }

// open takes the shard's copy on disk, if there is one.
func (p *replica) open() {
	var damage error
	if p.store, p.place, damage = p.room.folder.Open(p.name(), p.room.memory); damage != nil {
		p.room.log.Warn("a copy of state on disk is dropped", "shard", p.topics.number, "cause", damage)
	}
	if p.fresh, p.resumed = false, false; p.store == nil {
		p.empty()
	}
}

func (p *replica) empty() {
	if p.store != nil {
		p.store.Discard()
	}
	p.store, p.place, p.fresh = p.room.folder.New(p.name(), p.room.memory), state.Place{}, true
}

func (p *replica) close() {
	if p.store != nil {
		p.store.Close()
		p.store = nil
	}
}

// reach brings the replica to a checkpoint, and returns the part of the log that a restore needs.
// An owner, who has fenced the shard, also proves that the log ends there.
func (p *replica) reach(ctx context.Context, c *deployment.Checkpoint, owner bool) (deployment.Extent, error) {
	if p.store == nil {
		p.open()
	}
	if !p.fresh {
		err := errOtherState
		if c.Logged != 0 && c.State.Sum != 0 {
			err = p.readTail(ctx, c, owner)
		}
		if p.resumed = err == nil; !errors.Is(err, errOtherState) {
			return c.StateLog, err
		}
		p.room.log.Info("a copy of state is dropped", "shard", p.topics.number, "cause", err)
		p.empty()
	}
	if c.Logged == 0 {
		return c.StateLog, nil
	}
	return p.readAll(ctx, c, owner)
}

func (p *replica) readTail(ctx context.Context, c *deployment.Checkpoint, owner bool) error {
	if !owner && p.store.Sum() == c.State.Sum {
		return p.arrive(c)
	}
	start, end, err := p.topics.deployment.Bounds(ctx, p.topics.of(deployment.StateTopic))
	if err != nil {
		return err
	} else if p.place.Offset < start || p.place.Offset > end {
		return errOtherState
	}
	if owner {
		// A feed must not come to rest on this disk alone, so a log that has lost its start is not made up for.
		err = p.topics.scanPayloads(ctx, deployment.StateTopic, start, end, func(commit, _ int64, _ []byte) error {
			if commit > c.StateLog.From {
				return errOtherState
			}
			return errReached
		})
		if !errors.Is(err, errReached) {
			return cmp.Or(err, errOtherState)
		}
	}
	err = p.topics.scanPayloads(ctx, deployment.StateTopic, p.place.Offset, end, func(commit, next int64, chunk []byte) error {
		if commit > c.Logged || p.store.Apply(chunk) != nil {
			return errOtherState
		} else if p.place.Offset = next; !owner && p.store.Sum() == c.State.Sum {
			return errReached
		}
		return p.room.check(p.store)
	})
	if err != nil && !errors.Is(err, errReached) {
		return err
	} else if p.store.Sum() != c.State.Sum {
		return errOtherState
	}
	return p.arrive(c)
}

func (p *replica) readAll(ctx context.Context, c *deployment.Checkpoint, owner bool) (deployment.Extent, error) {
	last, found := int64(0), deployment.Extent{From: c.StateLog.From}
	start, end, err := p.topics.deployment.Bounds(ctx, p.topics.of(deployment.StateTopic))
	if err != nil {
		return found, err
	}
	var unfit error
	err = p.topics.scanPayloads(ctx, deployment.StateTopic, start, end, func(commit, next int64, chunk []byte) error {
		if last, p.place.Offset = commit, next; commit >= found.From {
			// A chunk that has lost its start does not fit either, and is better explained by its size.
			if found.From, found.Bytes = cmp.Or(found.From, commit), found.Bytes+int64(len(chunk)); unfit == nil {
				unfit = p.store.Apply(chunk)
			}
		}
		if !owner && found == c.StateLog {
			return errReached
		}
		return p.room.check(p.store)
	})
	if owner && err == nil {
		err = p.topics.checkUntrimmed(ctx, deployment.StateTopic, start)
	}
	switch {
	case err != nil && !errors.Is(err, errReached):
		return found, err
	case last != c.Logged || found != cmp.Or(c.StateLog, found):
		return found, shortLogError{end}
	case unfit != nil:
		return found, unfit
	}
	p.fresh, p.place.Logic = false, c.Logic
	return found, p.arrive(c)
}

func (p *replica) arrive(c *deployment.Checkpoint) error {
	p.store.Adopt(c.State)
	p.runAs(c.Logic)
	return p.room.check(p.store)
}

// runAs says whose deadlines the entries have from now on.
func (p *replica) runAs(logic string) {
	if p.place.Logic != logic {
		p.place.Logic = logic
		p.store.HastenAll()
	}
}
