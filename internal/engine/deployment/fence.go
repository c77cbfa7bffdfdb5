package deployment

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"streamer/internal/kafka"
)

// A shard's owner commits under the shard's own transactional id, and under that of its crew: the shards of its process.
// It uses a crew's id only once a checkpoint under the shard's own has named it. So a successor that has fenced the
// shard's id, and then that which the very last checkpoint names, has left the old owner no way to write.

const transactionTimeout = time.Minute

// Fence keeps whoever runs the shards from committing, and returns their last checkpoints.
func (d *Deployment) Fence(ctx context.Context) (checkpoints []*Checkpoint, err error) {
	for shard := range d.Shards {
		if _, err := d.FenceShard(ctx, shard); err != nil {
			return nil, err
		}
	}
	checkpoints = make([]*Checkpoint, d.Shards)
	for shard := range checkpoints {
		if checkpoints[shard], err = d.TakeCheckpoint(ctx, shard); err != nil {
			return nil, err
		}
	}
	return checkpoints, nil
}

// FenceShard begins to take a shard from its owner, and returns the transactor of the next one. TakeCheckpoint must follow.
func (d *Deployment) FenceShard(ctx context.Context, shard int) (*kafka.Transactor, error) {
	return d.fence(ctx, fmt.Sprintf("%s.shard-%d", d.prefix, shard))
}

// TakeCheckpoint fences the crew of a shard's last owner, and returns the last checkpoint, or nil if there is none.
func (d *Deployment) TakeCheckpoint(ctx context.Context, shard int) (*Checkpoint, error) {
	// The very last one cannot be read while the crew has a transaction open, and a dead crew's stays open for long.
	last, err := d.ReadCheckpoint(ctx, shard, false)
	for fenced, sure := "", false; err == nil; sure = true {
		if last != nil && last.Crew != "" && last.Crew != fenced {
			fenced = last.Crew
			if _, err := d.fence(ctx, fenced); err != nil {
				return nil, err
			}
		} else if sure {
			return last, nil
		}
		last, err = d.ReadCheckpoint(ctx, shard, true)
	}
	return nil, err
}

// NewCrew returns a transactional id that nobody has had, and its transactor.
func (d *Deployment) NewCrew(ctx context.Context) (id string, transactor *kafka.Transactor, err error) {
	id = fmt.Sprintf("%s.shard-crew-%.13s", d.prefix, rand.Text())
	transactor, err = d.fence(ctx, id)
	return id, transactor, err
}

func (d *Deployment) fence(ctx context.Context, id string) (transactor *kafka.Transactor, err error) {
	err = kafka.Wait(ctx, func() (err error) {
		transactor, err = d.kafka.Fence(ctx, id, transactionTimeout)
		return err
	})
	return transactor, err
}
