package replay

import (
	"context"
	"errors"
	"slices"

	"streamer/internal/engine"
	"streamer/internal/engine/deployment"
	"streamer/topology"
)

// coverFacts moves a pass's ends so that it reads no fact without the changes that were produced before that.
// follows is true if the pass must not get ahead of the live feed, and moving if that is still reading.
func (r *rebuilding) coverFacts(ctx context.Context, next *engine.Replay, follows, moving bool) error {
	followed := func(step string) bool {
		source := r.plan.SourceNamed(step)
		return follows && !source.Bounded && len(deployment.ProgressOf(r.checkpoints, step, source.Topic).Partitions) > 0
	}
	// Facts that the live feed does not read may be newer than all changes that it has.
	var unread []string
	for _, w := range r.plan.Waits {
		if len(w.Own) > 0 {
			unread = append(unread, slices.DeleteFunc(slices.Clone(w.Sources), followed)...)
		}
	}
	behind := map[string]bool{}
	err := r.plan.FactsFirst(func(source *topology.Source, fills bool) error {
		if !fills {
			return nil
		}
		held, err := r.extentOf(ctx, source.Topic)
		checkpoints := r.checkpoints
		if err == nil && moving && followed(source.Step) {
			checkpoints, err = r.laterCheckpoints(ctx, source, held.ends, len(unread) > 0)
		}
		read := deployment.ProgressOf(checkpoints, source.Step, source.Topic).Partitions
		for p := range min(len(held.ends), len(next.Ends[source.Step])) {
			end := held.ends[p]
			if followed(source.Step) && read[int32(p)].Offset < end {
				end, behind[source.Step] = read[int32(p)].Offset, true
			}
			next.Ends[source.Step][p] = max(next.Ends[source.Step][p], end)
		}
		return err
	})
	for _, w := range r.plan.Waits {
		for _, step := range w.Sources {
			if slices.Contains(unread, step) && slices.ContainsFunc(r.plan.FillersOf(w), func(filler string) bool { return behind[filler] }) {
				clear(next.Ends[step]) // the feed reads them after the swap
			}
		}
	}
	return err
}

// laterCheckpoints reads the live feed's again. The first reading took one shard after another, so it may have facts
// without their changes. With catchUp, it waits until the feed has read a source to some ends.
func (r *rebuilding) laterCheckpoints(ctx context.Context, source *topology.Source, ends []int64, catchUp bool) ([]*deployment.Checkpoint, error) {
	checkpoints, err := r.live.Await(ctx, func(_ int, c *deployment.Checkpoint) bool {
		for p, progress := range deployment.ProgressOf([]*deployment.Checkpoint{c}, source.Step, source.Topic).Partitions {
			if catchUp && c.HeldBy == 0 && int(p) < len(ends) && progress.Offset < ends[p] {
				return false
			}
		}
		return true
	})
	if errors.Is(err, deployment.ErrStopped) {
		err = nil
	}
	return checkpoints, err
}
