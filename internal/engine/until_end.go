package engine

import (
	"context"
	"maps"

	"streamer/internal/engine/deployment"
)

// awaitEnd returns when the records below r.ends have had all their effects, on whichever process.
func (r *run) awaitEnd(ctx context.Context) error {
	checkpoints, err := r.peers.await(ctx, r.pastEnds)
	if err != nil {
		return err
	}
	return r.deployment.DrainFrom(ctx, r.peers.await, r.stages, checkpoints)
}

func (r *run) pastEnds(shard int, c *deployment.Checkpoint) bool {
	for _, source := range r.plan.Sources {
		progress := c.Source(source.Step, source.Topic)
		if progress == nil || shard == 0 && !r.loadDone(c) {
			return false
		}
		for partition := range r.partitionsOf(source.Topic) {
			if r.shardOf(partition) == shard && progress.Partitions[int32(partition)].Offset < r.mode.reading(r, source, partition).end {
				return false
			}
		}
	}
	return !c.Queued && !c.Stale && maps.Equal(c.Fingerprints, r.fingerprints)
}
