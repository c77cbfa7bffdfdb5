package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"streamer/internal/batch"
	"streamer/internal/engine/deployment"
	"streamer/internal/kafka"
	"streamer/internal/retry"
)

const peerPoll, peerWait = 100 * time.Millisecond, time.Second

// peers holds the last known checkpoint of every shard. Local shards post their own, and the others' are read from Kafka.
// It is all that shards know of each other.
type peers struct {
	mu          sync.Mutex
	checkpoints []*deployment.Checkpoint
	local       []bool
	changed     chan struct{} // closed and replaced at every post
	listener    chan<- struct{}
}

func newPeers(shards int) *peers {
	return &peers{checkpoints: make([]*deployment.Checkpoint, shards), local: make([]bool, shards), changed: make(chan struct{})}
}

// claim says whether this process runs a shard. One that it has just taken counts as unknown until it commits.
func (p *peers) claim(shard int, local bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.local[shard] = local; local {
		p.checkpoints[shard] = nil
	}
}

func (p *peers) post(shard int, checkpoint *deployment.Checkpoint, local bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if local == p.local[shard] {
		p.checkpoints[shard] = checkpoint
		close(p.changed)
		p.changed = make(chan struct{})
		signal(p.listener)
	}
}

// notify has a channel of capacity 1 signalled at every post.
func (p *peers) notify(listener chan<- struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listener = listener
}

// view returns the checkpoints, nil where none is known, and a channel that is closed when they change.
func (p *peers) view() ([]*deployment.Checkpoint, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return append([]*deployment.Checkpoint(nil), p.checkpoints...), p.changed
}

func (p *peers) first() *deployment.Checkpoint {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.checkpoints[0]
}

func (p *peers) isLocal(shard int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.local[shard]
}

// follow keeps other processes' shards up to date until ctx ends.
func (p *peers) follow(ctx context.Context, client *kafka.Client, d *deployment.Deployment) error {
	group, ctx := errgroup.WithContext(ctx)
	for shard := range d.Shards {
		group.Go(func() error { return p.followShard(ctx, client, d, shard) })
	}
	return group.Wait()
}

// followShard leaves a fetch waiting at the broker, so that a quiet shard costs next to nothing.
func (p *peers) followShard(ctx context.Context, client *kafka.Client, d *deployment.Deployment, shard int) error {
	from := kafka.Destination{Topic: d.Topic(deployment.CheckpointTopic), Partition: int32(shard)}
	request := kafka.FetchRequest{Topic: from.Topic, Partition: from.Partition, MaxWait: peerWait}
	var fetched kafka.Fetched
	var records []kafka.Record
	var reader deployment.CheckpointReader
	var last *deployment.Checkpoint
	for {
		for p.isLocal(shard) {
			if err := retry.Sleep(ctx, peerPoll); err != nil {
				return err
			}
		}
		err := kafka.Wait(ctx, func() error { return client.Fetch(ctx, request, &fetched) })
		if errors.Is(err, kafka.ErrOffsetOutOfRange) {
			if request.Offset, _, err = d.Bounds(ctx, from); err == nil {
				continue
			}
		}
		for err == nil && fetched.Position() < fetched.Next() {
			records, err = fetched.Read(records[:0], batch.Size)
			for _, record := range records {
				reader.Take(record)
			}
			if err == nil && len(records) > 0 {
				last, err = d.LastCheckpoint(&reader)
			}
		}
		if err != nil {
			return err
		}
		// Also when nothing is new, as the last post may have come while this process still claimed the shard.
		if request.Offset = fetched.Position(); request.Offset >= fetched.LastStable {
			p.post(shard, last, false)
		}
	}
}

// await returns once every shard's checkpoint is known and meets the condition.
func (p *peers) await(ctx context.Context, met func(shard int, c *deployment.Checkpoint) bool) ([]*deployment.Checkpoint, error) {
	return p.awaitShards(ctx, func(shard int, c *deployment.Checkpoint) bool { return c != nil && met(shard, c) })
}

// awaitShards is await for a condition that also judges unknown checkpoints, which are nil.
func (p *peers) awaitShards(ctx context.Context, met func(shard int, c *deployment.Checkpoint) bool) ([]*deployment.Checkpoint, error) {
	for {
		checkpoints, changed := p.view()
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

// signal wakes whoever waits on a channel of capacity 1.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
