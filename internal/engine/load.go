package engine

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"streamer/internal/engine/flow"
	"streamer/internal/retry"
	"streamer/topology"
)

// Load is one reading of a topology's bounded sources. They, and the steps that only they feed, run on shard 0.
// Each new run makes a new load, which starts those steps empty; an interrupted run resumes its load.
type Load struct {
	// Millis is when the load began. It is the time in its rows' versions, and 0 before the first.
	Millis int64 `json:"millis,omitempty"`
	// Fingerprint sums up the sources and steps. A load can be resumed only while it stays the same.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Replacements holds, by step, the UUID of the table that will take the place of the target's.
	Replacements map[string]string `json:"replacements,omitempty"`
	// Appended is true once rows were committed that a second reading would double.
	Appended bool `json:"appended,omitempty"`
	// Rows sums up the load's commits, also those before an interruption.
	Rows Tally `json:"rows,omitzero"`
	// Done is true once all rows are delivered, and whole tables and files are in place.
	Done bool `json:"done,omitempty"`
}

func isBounded(s *topology.Source) bool { return s.Bounded }

// loads reports whether this shard reads bounded sources.
func (s *shard) loads() bool { return s.number == 0 && s.hasLoad() }

// hasLoad reports whether this run reads bounded sources. A redrive and the replay of a range leave them alone.
func (r *run) hasLoad() bool {
	return !r.options.Idle && r.replayed() == nil && slices.ContainsFunc(r.plan.Sources, isBounded)
}

// loadDone reports whether shard 0's checkpoint, which may be nil, is past this run's load.
func (r *run) loadDone(first *Checkpoint) bool {
	return !r.hasLoad() || first != nil && first.Load.Done && first.Run.Number >= r.current.Number
}

// isBatch reports whether a plan has only bounded sources, so that its runs end by themselves.
func isBatch(plan *topology.Plan) bool {
	return !slices.ContainsFunc(plan.Sources, func(s *topology.Source) bool { return !s.Bounded })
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
func (s *shard) chooseLoad(stored *Checkpoint) (fresh bool, err error) {
	load, fingerprint := stored.Load, loadFingerprint(s.plan)
	// What a process has begun itself, it does not begin again after a lost shard.
	restart := s.options.Restart && load.Millis < s.started.UnixMilli()
	changed := load.Fingerprint != fingerprint
	switch step := flow.RemembersLoad(s.plan); {
	case load.Millis == 0:
		return true, nil
	case step != "" && (changed || restart) && !load.Done:
		return false, fmt.Errorf("%s %w: its bounded sources have changed, and step %s holds some of their old rows; "+
			"run: streamer replay %s --rebuild", s.Name, ErrRefused, step, s.plan.Path)
	case step != "":
		if changed {
			s.options.Log.Warn("bounded sources have changed, but are read only once, as a step keeps their rows; give them a key, or rebuild",
				"step", step)
		}
		return false, nil
	case load.Done:
		return stored.Run.Number < s.current.Number || changed && load.Millis < s.started.UnixMilli(), nil
	case changed && load.Appended && !restart:
		return false, fmt.Errorf("%s %w: it was interrupted, and its files or steps have changed since, so it cannot resume; "+
			"remove the rows that it had appended, and run it with --restart", s.Name, ErrRefused)
	}
	return changed || restart, nil
}

// beginLoad forgets the last load, in the checkpoint that the shard starts from.
func (s *shard) beginLoad() {
	c := s.previous
	c.Load = Load{Millis: max(s.versions.millis, c.Load.Millis+1), Fingerprint: loadFingerprint(s.plan), Replacements: map[string]string{}}
	c.Sources = slices.DeleteFunc(c.Sources, func(source SourceProgress) bool { return source.Topic == "" })
	for _, target := range s.plan.Targets {
		if target.Input.Bounded {
			delete(c.Spools, target.Node.Step)
		}
	}
}

// noteLoad counts a commit's rows towards the load, and marks a load that adds rows to a table with no key, or to a topic.
func (s *shard) noteLoad(next *commit) {
	if load := &next.checkpoint.Load; s.loads() && !load.Done {
		load.Rows = load.Rows.plus(Report{Plan: s.plan, Counts: next.counts})
	}
	for _, target := range s.plan.Targets {
		adds := !target.Whole() && (!target.Input.Keyed || target.Topic != nil)
		if adds && next.counts[target.Node.Step][flow.Written] > 0 && flow.ReadsBounded(s.plan, target.Node) {
			next.checkpoint.Load.Appended = true
		}
	}
}

// finishLoad puts whole tables and files in place, once the load's last rows have been delivered.
func (s *shard) finishLoad(ctx context.Context) error {
	if !s.loads() || s.previous.Load.Done || !s.inputs.loaded() || s.flow.Waiting() {
		return nil
	}
	if err := s.commit(ctx, true); err != nil || s.previous.Queued {
		return err
	}
	if err := s.awaitDelivery(ctx); err != nil {
		return err
	}
	s.reach("loaded")
	if err := s.publishLoad(ctx); err != nil {
		return err
	}
	s.reach("published")
	s.previous = s.previous.next()
	s.previous.Load.Done, s.previous.Run.Ended = true, isBatch(s.plan)
	if err := s.commit(ctx, true); err != nil {
		return err
	}
	if err := s.awaitDelivery(ctx); err != nil {
		return err
	}
	for _, file := range s.files {
		if file.bounded {
			_ = file.spool.Remove() // the next load would empty it anyway
		}
	}
	return nil
}

// publishLoad puts whole tables and files in place. If every row has failed, they keep what they had.
func (s *shard) publishLoad(ctx context.Context) error {
	rows := s.previous.Load.Rows
	tooMany := s.plan.MaxErrors > 0 && rows.DeadLetters >= s.plan.MaxErrors
	failed := tooMany || rows.allFailed()
	for _, t := range s.tables {
		if t.replacement == nil {
			continue
		}
		err := retry.Do(ctx, "clickhouse", func() error {
			if failed {
				return t.replacement.Discard(ctx, s.services.ClickHouse)
			}
			return t.replacement.Swap(ctx, s.services.ClickHouse, s.previous.Load.Replacements[t.step])
		})
		if err != nil {
			return &flow.StepError{Step: t.step, Err: err}
		}
		s.changes.add(t.table.Name())
	}
	if tooMany {
		s.stop(fmt.Errorf("the load made %d dead letters, and max_errors is %d; they are in %s",
			rows.DeadLetters, s.plan.MaxErrors, s.plan.DeadLetters))
	}
	if failed {
		s.options.Log.Warn("too many rows of the load have failed, so no table or file is replaced")
		return nil
	}
	return s.publishFiles(true)
}

// loaded returns the mean share of the bounded sources that has been read, or -1 outside a load.
func (c *Checkpoint) loaded() float64 {
	share, sources := 0.0, 0
	for _, source := range c.Sources {
		if place := source.Place; place.Ended {
			share, sources = share+1, sources+1
		} else if source.Topic == "" {
			if sources++; place.Size > 0 {
				share += float64(place.Read) / float64(place.Size)
			}
		}
	}
	if c.Load.Done || c.Load.Millis == 0 || sources == 0 {
		return -1
	}
	return share / float64(sources)
}
