package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// review finds out why rounds are stuck. Another feed may have been rebuilt, edited or reset meanwhile.
func (g *gate) review(ctx context.Context) {
	holding, retired := g.holding(), false
	for name, feed := range g.feeds {
		stuck := slices.ContainsFunc(g.fillers, func(f *filler) bool { return f.feed == feed && f.stuckFor() >= reviewEvery })
		if feed.peers != nil && (!stuck || !holding) && feed.broken.Load() == nil {
			continue
		}
		if tables, found := feed.find(ctx, g.run.kafka, g.wake); found && !tables.Equal(g.directory[name]) {
			g.directory[name], retired = tables, true
		}
	}
	if retired {
		g.adopt(g.directory)
	}
	causes := map[string]error{}
	for _, f := range g.fillers {
		if checkpoints := f.checkpoints(); f.feed != nil && len(checkpoints) > 0 &&
			checkpoints[0] != nil && checkpoints[0].Fills[f.Table.ID].DelayedBy != "" {
			g.note(f.Note(checkpoints[0]))
		}
		if holding && f.stuckFor() >= max(stuckAfter, 2*g.run.plan.CommitEvery) {
			cause := errors.New(f.explain(ctx))
			causes["table "+f.Table.Name] = cause
			// A run that is to end cannot wait for a feed that nobody may start.
			if g.run.ends != nil && f.feed != nil && !f.feed.running && f.stuckFor() > g.run.options.Session+sessionSlack {
				g.run.stopper.stop(fmt.Errorf("stopped before the end, waiting for table %s: %w", f.Table.Name, cause))
			}
		}
	}
	g.report(causes)
}

// report tells status and the log what facts are waiting for.
func (g *gate) report(causes map[string]error) {
	for table := range g.reported {
		if causes[table] == nil {
			_ = g.run.monitor.waits.watch(table, nil)
		}
	}
	g.reported = map[string]bool{}
	for table, cause := range causes {
		g.reported[table] = true
		_ = g.run.monitor.waits.watch(table, cause)
	}
}

func (f *filler) stuckFor() time.Duration {
	switch {
	case len(f.rounds) > 0:
		return time.Since(f.rounds[0].began)
	case !f.failing.IsZero():
		return time.Since(f.failing)
	}
	return 0
}

// explain says what a filler that is stuck waits for.
func (f *filler) explain(ctx context.Context) string {
	prefix := fmt.Sprintf("step %s needs its latest changes, ", f.Wait.Step)
	reason, open := f.obstacle(ctx)
	switch {
	case open:
		return prefix + "and " + reason
	case f.feed == nil:
		return prefix + "and this feed " + reason
	case f.feed.broken.Load() != nil:
		return prefix + fmt.Sprintf("and how far feed %s is cannot be read: %v", f.Feed, *f.feed.broken.Load())
	case !f.feed.running:
		return prefix + fmt.Sprintf("and feed %s, which %s, is not running; run it, or retire it with streamer reset", f.Feed, reason)
	}
	return prefix + fmt.Sprintf("and feed %s %s", f.Feed, reason)
}

// obstacle says what the feed has yet to do, unless it is an open transaction that keeps it from doing so.
func (f *filler) obstacle(ctx context.Context) (reason string, open bool) {
	if len(f.rounds) == 0 && f.failure != nil && !errors.Is(f.failure, errUnstarted) {
		return "cannot be followed: " + f.failure.Error(), false
	} else if len(f.rounds) == 0 {
		return errUnstarted.Error(), false
	}
	r, checkpoints := f.rounds[0], f.checkpoints()
	for shard, c := range checkpoints {
		if c == nil || r.hop > 0 {
			continue
		}
		step, partition := f.unread(r.goal, shard, c, len(checkpoints))
		topic := r.goal.filling.Topics[step]
		if step == "" {
			continue
		} else if topic == "" {
			return "has not finished loading " + step, false
		}
		if stable, err := f.run.kafka.EndOffsets(ctx, topic, true); err == nil && endIn(stable, partition) < r.goal.ends[step][partition] {
			return fmt.Sprintf("a producer's transaction is still open at offset %d of partition %d of %s",
				endIn(stable, partition), partition, topic), true
		}
		return fmt.Sprintf("has not read all of %s", topic), false
	}
	if r.hop == 0 {
		return "has a shard that has not committed", false
	}
	return "has rows on their way to the table", false
}
