package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"streamer/internal/batch"
	"streamer/internal/kafka"
)

const boardPoll, boardWait = 100 * time.Millisecond, time.Second

// board holds the last known checkpoint of every shard. Local shards post their own, and the others' are read from Kafka.
// It is all that shards know of each other.
type board struct {
	mu          sync.Mutex
	checkpoints []*Checkpoint
	local       []bool
	changed     chan struct{} // closed and replaced at every post
}

func newBoard(shards int) *board {
	return &board{checkpoints: make([]*Checkpoint, shards), local: make([]bool, shards), changed: make(chan struct{})}
}

// claim says whether this process runs a shard. One that it has just taken counts as unknown until it commits.
func (b *board) claim(shard int, local bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.local[shard] = local; local {
		b.checkpoints[shard] = nil
	}
}

func (b *board) post(shard int, checkpoint *Checkpoint, local bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if local == b.local[shard] {
		b.checkpoints[shard] = checkpoint
		close(b.changed)
		b.changed = make(chan struct{})
	}
}

// view returns the checkpoints, nil where none is known, and a channel that is closed when they change.
func (b *board) view() ([]*Checkpoint, <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return append([]*Checkpoint(nil), b.checkpoints...), b.changed
}

func (b *board) first() *Checkpoint {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.checkpoints[0]
}

func (b *board) isLocal(shard int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.local[shard]
}

// follow keeps other processes' shards up to date until ctx ends.
func (b *board) follow(ctx context.Context, d *Deployment) error {
	group, ctx := errgroup.WithContext(ctx)
	for shard := range d.Shards {
		group.Go(func() error { return b.followShard(ctx, d, shard) })
	}
	return group.Wait()
}

// followShard leaves a fetch waiting at the broker, so that a quiet shard costs next to nothing.
func (b *board) followShard(ctx context.Context, d *Deployment, shard int) error {
	from := kafka.Destination{Topic: d.topic(checkpointTopic), Partition: int32(shard)}
	request := kafka.FetchRequest{Topic: from.Topic, Partition: from.Partition, MaxWait: boardWait}
	var fetched kafka.Fetched
	var records []kafka.Record
	var last *Checkpoint
	for {
		for b.isLocal(shard) {
			if err := sleep(ctx, boardPoll); err != nil {
				return err
			}
		}
		err := kafka.Wait(ctx, func() error { return d.kafka.Fetch(ctx, request, &fetched) })
		if errors.Is(err, kafka.ErrOffsetOutOfRange) {
			if request.Offset, _, err = d.bounds(ctx, from); err == nil {
				continue
			}
		}
		for err == nil && fetched.Position() < fetched.Next() {
			records, err = fetched.Read(records[:0], batch.Size)
			if records = slices.DeleteFunc(records, kafka.Record.IsProbe); err == nil && len(records) > 0 {
				last, err = d.parseCheckpoint(records[len(records)-1].Value)
			}
		}
		if err != nil {
			return err
		}
		// Also when nothing is new, as the last post may have come while this process still claimed the shard.
		if request.Offset = fetched.Position(); request.Offset >= fetched.LastStable {
			b.post(shard, last, false)
		}
	}
}

// await returns once every shard's checkpoint is known and meets the condition.
func (b *board) await(ctx context.Context, met func(shard int, c *Checkpoint) bool) ([]*Checkpoint, error) {
	return b.awaitShards(ctx, func(shard int, c *Checkpoint) bool { return c != nil && met(shard, c) })
}

// awaitShards is await for a condition that also judges unknown checkpoints, which are nil.
func (b *board) awaitShards(ctx context.Context, met func(shard int, c *Checkpoint) bool) ([]*Checkpoint, error) {
	for {
		checkpoints, changed := b.view()
		all := true
		for shard, c := range checkpoints {
			all = all && met(shard, c)
		}
		if all {
			return checkpoints, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// signal wakes whoever waits on a channel of capacity 1.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
