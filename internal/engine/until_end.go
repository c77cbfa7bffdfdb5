package engine

import (
	"context"
	"maps"

	"streamer/internal/kafka"
)

// awaitEnd returns when the records below r.ends have had all their effects, on whichever process.
//
// A shard settles before it commits, so a checkpoint past a row also covers what that row sent on.
// Two rounds of the exchange therefore finish one more stage: the second brings idle shards' answers to a watermark.
func (r *run) awaitEnd(ctx context.Context) error {
	checkpoints, err := r.board.await(ctx, r.pastEnds)
	if err != nil {
		return err
	}
	return r.drain(ctx, r.board.await, r.stages, checkpoints)
}

// awaiter returns all shards' checkpoints once each meets a condition.
type awaiter func(context.Context, func(shard int, c *Checkpoint) bool) ([]*Checkpoint, error)

func (d *Deployment) drain(ctx context.Context, await awaiter, stages int, checkpoints []*Checkpoint) (err error) {
	for round := 0; round < 2*stages && err == nil; round++ {
		var ends []int64
		err = kafka.Wait(ctx, func() (err error) {
			ends, err = d.kafka.EndOffsets(ctx, d.topic(exchangeTopic), false)
			return err
		})
		if err == nil {
			checkpoints, err = await(ctx, func(shard int, c *Checkpoint) bool { return c.Exchange >= ends[shard] && !c.Queued && !c.Stale })
		}
	}
	if err == nil {
		_, err = await(ctx, func(shard int, c *Checkpoint) bool { return c.Delivered >= checkpoints[shard].Outboxed })
	}
	return err
}

func (r *run) pastEnds(shard int, c *Checkpoint) bool {
	for _, source := range r.plan.Sources {
		progress := c.source(source.Step, source.Topic)
		if progress == nil || shard == 0 && !r.loadDone(c) {
			return false
		}
		for partition, end := range r.endsOf(source) {
			if r.shardOf(partition) == shard && progress.Partitions[int32(partition)].Offset < end {
				return false
			}
		}
	}
	return !c.Queued && !c.Stale && maps.Equal(c.Fingerprints, r.fingerprints)
}
