package engine

import (
	"context"
	"errors"
	"fmt"

	"streamer/internal/engine/ledger"
	"streamer/topology"
)

// errRebuilt ends a live run whose generation is being replaced.
var errRebuilt = errors.New("a rebuild is taking its place")

// heed takes note of the ledger, and returns an error if this run must end.
func (r *run) heed(l *ledger.Ledger) error {
	r.ledger.Store(l)
	r.noteRebuild(r.options.Detour == nil && (l.Holds() || l.Swaps()), r.plan.Path)
	return r.mayRun(l)
}

// noteRebuild shows why a feed stands still, as a rebuild that is killed at its swap leaves it so.
func (p *process) noteRebuild(waiting bool, path string) {
	var cause error
	if waiting {
		cause = fmt.Errorf("it is swapping its tables in; if it has been killed, run again: streamer replay %s --rebuild", path)
	}
	_ = p.waits.watch("a rebuild", cause)
}

func (r *run) mayRun(l *ledger.Ledger) error {
	if detour := r.options.Detour; detour != nil && (l.Job == nil || l.Job.Owner != detour.Job.Owner) {
		return ErrTakenOver
	} else if detour == nil && (l.Swaps() || l.Generation != r.Generation) {
		return errRebuilt
	}
	return nil
}

// checkLedger is for a shard that has just been fenced. Whoever ends a generation or a job writes the ledger before
// it fences the shards, so an owner that has fenced them after that learns of it here.
func (s *shard) checkLedger(ctx context.Context) error {
	l, err := s.Store().Latest(ctx)
	if err != nil {
		return err
	}
	s.redriver.after = l.RedrivesOver()
	return s.mayRun(l)
}

// held reports whether the sources are not to be read.
func (r *run) held() bool { return r.options.Idle || r.heldBy() != 0 }

// heldBy returns the number of the rebuild that the live feed is standing still for, or 0.
func (r *run) heldBy() int {
	if l := r.ledger.Load(); r.options.Detour == nil && l.Holds() {
		return l.Job.Number
	}
	return 0
}

// findGeneration returns the deployment to run, once no rebuild is taking its place, and the topology to run it with.
func (p *process) findGeneration(ctx context.Context, t *topology.Topology) (*Deployment, *topology.Topology, error) {
	d, err := FindDeployment(ctx, p.services.Kafka, t.Name)
	if err != nil || p.options.Detour != nil {
		if err == nil {
			d, err = d.Beside(ctx, p.options.Detour.Job)
		}
		return d, t, err
	}
	if p.generation == nil {
		p.generation = &d.Generation
	}
	for d.Ledger.Swaps() {
		p.noteRebuild(true, t.Path)
		if err := sleep(ctx, boardPoll); err != nil {
			return nil, nil, err
		}
		if d, err = FindDeployment(ctx, p.services.Kafka, t.Name); err != nil {
			return nil, nil, err
		}
	}
	if p.noteRebuild(false, t.Path); d.Generation == *p.generation {
		return d, t, nil
	}
	p.generation, p.current = &d.Generation, RunRecord{}
	if t, err = t.Reload(); err != nil {
		return nil, nil, err
	}
	if t.Digest != d.Ledger.Logic {
		return nil, nil, fmt.Errorf("%s %w: it has been rebuilt from another version of %s, or with other params; "+
			"start this process again with those",
			d.Name, ErrRefused, t.Path)
	}
	p.options.Log.Info("going on from a rebuild", "generation", d.Generation)
	return d, t, nil
}

// replaced reports whether a live run has ended for a rebuild's sake. One that was frozen meanwhile finds
// its topics gone, and may fail in any way.
func (p *process) replaced(ctx context.Context, name string, cause error) bool {
	if cause == nil || p.options.Detour != nil || p.generation == nil || errors.Is(cause, errRebuilt) {
		return errors.Is(cause, errRebuilt)
	}
	quick, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	l, err := ledger.Store{Kafka: p.services.Kafka, Name: name}.Read(quick)
	return err == nil && (l.Swaps() || l.Generation != *p.generation)
}
