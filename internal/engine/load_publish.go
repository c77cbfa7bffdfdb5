package engine

import (
	"context"
	"fmt"
	"path/filepath"

	"streamer/internal/engine/deployment"
	"streamer/sinks"
	"streamer/topology"
)

// publishLoad puts whole tables and files in place, and returns what the next load is to be compared with.
// If too many rows have failed, they all keep what they had.
func (s *shard) publishLoad(ctx context.Context) (yields map[string]float64, err error) {
	plan, load := s.run.plan, s.previous.Load
	if plan.MaxErrors > 0 && load.Rows.DeadLetters >= plan.MaxErrors {
		s.run.stopper.stop(fmt.Errorf("the load made %d dead letters, and max_errors is %d; they are in %s",
			load.Rows.DeadLetters, plan.MaxErrors, plan.DeadLetters))
		return load.Yields, s.discardLoad(ctx)
	}
	losses, yields, err := s.loadLosses(ctx)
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

// loadMustResume reports whether a refused load has to stay unfinished: reading it again would double rows that it has
// appended, and beside topics the next start would not read it again at all.
func (s *shard) loadMustResume() bool { return s.previous.Load.Appended || !s.run.plan.IsBatch() }

func (s *shard) loadLosses(ctx context.Context) (losses []deployment.Loss, yields map[string]float64, err error) {
	plan, load := s.run.plan, s.previous.Load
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
	yields = map[string]float64{}
	err = s.writers.eachPublisher(true, func(target *topology.Target, _ sinks.Publisher) error {
		// A rebuild publishes out of sight, and judges its tables before their swap.
		if yields[target.Node.Step] = deployment.YieldOf(plan, load.Counts, target.Node.Step).Share; s.run.duties.isJob {
			return nil
		}
		what, err := deployment.LoadLoss(ctx, plan, target, load.Counts, load.Yields)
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
