package engine

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"streamer/internal/engine/deployment"
	"streamer/sinks"
	"streamer/topology"
)

// publishLoad puts whole tables and files in place, and returns what the next load is to be compared with.
// If too many rows have failed, they all keep what they had.
func (s *shard) publishLoad(ctx context.Context) (yields map[string]float64, err error) {
	// Unlike the shard's own, the checkpoint as it was written knows of the rows that tables have refused.
	written, _ := s.run.peers.view()
	load := written[s.number].Load
	if tooMany := s.tooManyLetters(load); tooMany != "" && !s.loadMustResume() {
		s.run.stopper.stop(fmt.Errorf("%s; they are in %s", tooMany, s.run.plan.DeadLetters))
		return load.Yields, s.discardLoad(ctx)
	} else if tooMany != "" {
		// The committer has counted all letters once it answers. A process that they stop leaves the load to the next.
		if err := cmp.Or(s.committer.renew(ctx), s.run.stopper.failure()); err != nil {
			return nil, err
		}
	}
	losses, yields, err := s.loadLosses(ctx, load)
	if err != nil {
		return nil, err
	}
	notes, refusal := s.run.options.Consent().Guard(losses...)
	switch {
	case refusal != nil && s.loadMustResume():
		return nil, refusal
	case refusal != nil:
		s.run.stopper.stop(refusal)
		return load.Yields, s.discardLoad(ctx)
	case len(losses) == 0 && load.Rows.AllFailed() && !s.run.duties.isJob:
		s.run.options.Log.Warn("every row of the load has failed, so no table or file is replaced")
		return load.Yields, s.discardLoad(ctx)
	}
	for _, note := range notes {
		s.run.options.Log.Warn(note)
	}
	return yields, s.publish(ctx, true)
}

func (s *shard) tooManyLetters(load deployment.Load) string {
	if most := s.run.plan.MaxErrors; most > 0 && load.Rows.DeadLetters >= most {
		return fmt.Sprintf("the load made %d dead letters, and max_errors is %d", load.Rows.DeadLetters, most)
	}
	return ""
}

// loadMustResume reports whether a refused load has to stay unfinished: reading it again would double rows that it has
// appended, its variables would pass over its rows, and beside topics the next start would not read it again at all.
func (s *shard) loadMustResume() bool {
	plan := s.run.plan
	return s.previous.Load.Appended || !plan.IsBatch() || slices.ContainsFunc(plan.Targets, func(t *topology.Target) bool {
		return t.Whole() && len(deployment.Watermarks(plan, t)) > 0
	})
}

func (s *shard) loadLosses(ctx context.Context, load deployment.Load) (losses []deployment.Loss, yields map[string]float64, err error) {
	plan := s.run.plan
	if (deployment.Tally{}).Plus(plan, load.Counts) != load.Rows {
		return nil, load.Yields, nil // a release that kept no counts by step has begun it
	}
	instead := "see what failed with streamer dlq list " + plan.Args() + ", mend the input or the step, "
	switch {
	case load.Appended:
		instead += "remove the rows that this load has appended to other targets, and run it with --restart"
	case s.loadMustResume():
		instead += "and run it with --restart"
	default:
		instead += "and run it again"
	}
	if losses, err = deployment.StaleTotals(ctx, plan, load); err != nil {
		return nil, nil, err
	}
	yields = map[string]float64{}
	err = s.writers.eachPublisher(true, func(target *topology.Target, _ sinks.Publisher) error {
		// A rebuild publishes out of sight, and judges its tables before their swap.
		if yields[target.Node.Step] = deployment.YieldOf(plan, load.Counts, target.Node.Step).Share; s.run.duties.isJob {
			return nil
		}
		what, err := deployment.LoadLoss(ctx, plan, target, load.Counts, load.Yields)
		if tooMany := s.tooManyLetters(load); tooMany != "" {
			what = cmp.Or(what, fmt.Sprintf("%s, so %s keeps what it had", tooMany, target.Name()))
		}
		if step := target.Node.Step; what == "" {
			// Or else a share that falls a little each night would never be refused.
			yields[step] = max(yields[step], load.Yields[step])
		} else {
			losses = append(losses, deployment.Loss{What: what, Instead: instead, Flag: deployment.AcceptTable + " " + filepath.Base(target.Name())})
		}
		return err
	})
	return losses, yields, err
}

func (s *shard) discardLoad(ctx context.Context) error {
	return s.writers.eachPublisher(true, func(_ *topology.Target, publisher sinks.Publisher) error { return publisher.Discard(ctx) })
}
