package engine

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
	"streamer/sinks"
	"streamer/topology"
)

func isBounded(s *topology.Source) bool { return s.Bounded }

// loads reports whether this shard reads bounded sources.
func (s *shard) loads() bool { return s.number == 0 && s.run.hasLoad() }

// hasLoad reports whether this run reads bounded sources. A redrive and the replay of a range leave them alone.
func (r *run) hasLoad() bool {
	return r.duties.loads && slices.ContainsFunc(r.plan.Sources, isBounded)
}

// loadDone reports whether shard 0's checkpoint, which may be nil, is past this run's load.
func (r *run) loadDone(first *deployment.Checkpoint) bool {
	return !r.hasLoad() || first.HasLoaded() && first.Run.Number >= r.record.Number
}

func loadFingerprint(plan *topology.Plan) string {
	sum := sha256.New()
	fmt.Fprintln(sum, flow.LoadFingerprints(plan))
	for _, source := range plan.Sources {
		if source.Bounded {
			fmt.Fprintln(sum, source.Step, source.Rows().Fingerprint())
		}
	}
	for _, target := range plan.Targets {
		if in := target.Input; in.Bounded && target.Whole() {
			fmt.Fprintln(sum, target.Node.Step, target.Name(), in.Ports.Pick(in.Write))
		}
	}
	return fmt.Sprintf("%.8x", sum.Sum(nil))
}

// chooseLoad decides whether the bounded sources are read from their start.
func (s *shard) chooseLoad(ctx context.Context, stored *deployment.Checkpoint) (fresh bool, err error) {
	load, fingerprint := stored.Load, loadFingerprint(s.run.plan)
	// What a process has begun itself, it does not begin again after a lost shard.
	restart := s.run.options.Restart && load.Millis < s.run.monitor.started.UnixMilli()
	changed := load.Fingerprint != fingerprint
	switch step := flow.RemembersLoad(s.run.plan); {
	case load.Millis == 0:
		return true, nil
	case step != "" && (changed || restart) && !load.Done:
		return false, fmt.Errorf("%s %w: its bounded sources have changed, and step %s holds some of their old rows; "+
			"run: streamer replay %s --rebuild", s.run.plan.Name, deployment.ErrRefused, step, s.run.plan.Args())
	case step != "":
		if changed {
			s.run.options.Log.Warn("bounded sources have changed, but are read only once, as a step keeps their rows; give them a key, or rebuild",
				"step", step)
		}
		return false, nil
	case load.Done:
		earlier := load.Millis < s.run.monitor.started.UnixMilli()
		if fresh = stored.Run.Number < s.run.record.Number || changed && earlier; fresh && earlier && s.run.options.Repeats {
			err = s.guardRepeat(ctx, load)
		}
		return fresh, err
	case (changed || restart) && load.Appended && !stored.Undelivered(): // or else the rest is delivered first, and this is asked again
		return true, s.guardRestart(ctx, load, restart)
	}
	return changed || restart, nil
}

// guardRestart refuses to begin an interrupted load again unasked, or while a table is known to have rows that it has appended.
func (s *shard) guardRestart(ctx context.Context, load deployment.Load, asked bool) error {
	var losses []deployment.Loss
	if !asked {
		losses = append(losses, deployment.Loss{
			What:    "it was interrupted, and its files or steps have changed since, so it cannot resume",
			Instead: "remove the rows that it had appended, and run it with --restart",
		})
	}
	appended, err := deployment.AppendedBy(ctx, s.run.plan, load)
	if err != nil {
		return err
	}
	return s.guardLoad(append(losses, appended...))
}

// guardRepeat refuses to do a finished load again while a table has the rows that it has appended.
func (s *shard) guardRepeat(ctx context.Context, load deployment.Load) error {
	appended, err := deployment.AppendedBy(ctx, s.run.plan, load)
	if err != nil {
		return err
	}
	for i := range appended {
		appended[i].Flag = "" // a workflow has none
	}
	return s.guardLoad(appended)
}

func (s *shard) guardLoad(losses []deployment.Loss) error {
	if _, err := s.run.options.Consent().Guard(losses...); err != nil {
		return fmt.Errorf("%s %w: %w", s.run.plan.Name, deployment.ErrRefused, err)
	}
	return nil
}

// beginLoad forgets the last load, in the checkpoint that the shard starts from.
func (s *shard) beginLoad() {
	c := s.previous
	c.Load = c.Load.Next(s.run.plan, max(s.versions.Millis, c.Load.Millis+1), loadFingerprint(s.run.plan))
	c.Sources = slices.DeleteFunc(c.Sources, func(source deployment.SourceProgress) bool { return source.Topic == "" })
	for _, target := range s.run.plan.Targets {
		if target.Input.Bounded && target.Whole() {
			delete(c.Bookmarks, target.Node.Step)
		}
	}
}

// noteLoad counts a commit's rows towards the load, and marks a load that appends rows.
func (s *shard) noteLoad(next *commit) {
	if load := &next.checkpoint.Load; s.loads() && !load.Done {
		counts := flow.Counts{}
		counts.Add(load.Counts)
		counts.Add(next.counts)
		load.Rows, load.Counts = load.Rows.Plus(s.run.plan, next.counts), counts
	}
	for _, target := range s.run.plan.Targets {
		if target.Sink.Traits().Appends && next.counts[target.Node.Step][flow.Written] > 0 && flow.ReadsBounded(s.run.plan, target.Node) {
			next.checkpoint.Load.Appended = true
		}
	}
}

// finishLoad puts whole tables and files in place, once the load's last rows have been delivered.
func (s *shard) finishLoad(ctx context.Context) error {
	if !s.loads() || s.previous.Load.Done || !s.inputs.loaded() || s.flow.LoadWaiting() {
		return nil
	}
	if err := s.commit(ctx, true); err != nil || s.flow.LoadWaiting() {
		return err
	}
	if err := s.flush(ctx); err != nil {
		return err
	}
	if err := s.awaitDelivery(ctx); err != nil {
		return err
	}
	s.run.monitor.reach("loaded")
	yields, err := s.publishLoad(ctx)
	if err != nil {
		return err
	}
	s.run.monitor.reach("published")
	s.previous = s.previous.Next()
	s.previous.Load.Done, s.previous.Load.Yields, s.previous.Run.Ended = true, yields, s.run.plan.IsBatch()
	s.followLoad()
	if err := s.commit(ctx, true); err != nil {
		return err
	}
	if err := s.awaitDelivery(ctx); err != nil {
		return err
	}
	return s.writers.eachPublisher(true, func(_ *topology.Target, publisher sinks.Publisher) error {
		publisher.Release()
		return nil
	})
}
