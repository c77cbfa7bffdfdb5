package engine

import (
	"context"
	"fmt"
	"strconv"

	"streamer/internal/engine/ledger"
	"streamer/internal/kafka"
)

// The internal topics are named NAME.suffix, or NAME.gN.suffix after a rebuild, and have one partition a shard.
const (
	checkpointTopic = "checkpoints"
	outboxTopic     = "outbox"
	stateTopic      = "state"
	exchangeTopic   = "exchange"
)

// Deployment is what Kafka holds of a topology: its internal topics and its group.
type Deployment struct {
	Name string
	// Shards is 0 if the topology has never run.
	Shards int
	// Generation counts rebuilds, and Ledger is as it was when the deployment was found.
	Generation int
	Ledger     *ledger.Ledger

	prefix, group string
	kafka         *kafka.Client
}

// FindDeployment looks a topology's current generation up by name. It changes nothing.
func FindDeployment(ctx context.Context, client *kafka.Client, name string) (_ *Deployment, err error) {
	d := &Deployment{Name: name, kafka: client}
	if d.Ledger, err = d.Store().Read(ctx); err != nil {
		return nil, err
	}
	return d.OfGeneration(ctx, d.Ledger.Generation)
}

func (d *Deployment) topic(suffix string) string { return d.prefix + "." + suffix }

func (d *Deployment) transactionalID(shard int) string {
	return fmt.Sprintf("%s.shard-%d", d.prefix, shard)
}

// Checkpoints returns each shard's last checkpoint, or nil for a shard that has none.
func (d *Deployment) Checkpoints(ctx context.Context) ([]*Checkpoint, error) {
	return d.readCheckpoints(ctx, false)
}

func (d *Deployment) readCheckpoints(ctx context.Context, fenced bool) ([]*Checkpoint, error) {
	checkpoints := make([]*Checkpoint, d.Shards)
	for shard := range checkpoints {
		var err error
		if checkpoints[shard], err = d.readCheckpoint(ctx, shard, fenced); err != nil {
			return nil, err
		}
	}
	return checkpoints, nil
}

// keptTopic describes a topic that loses nothing by age or size.
func keptTopic(name string, partitions, maxBytes int) kafka.TopicSpec {
	return kafka.TopicSpec{Name: name, Partitions: partitions, Config: map[string]string{
		"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1", "compression.type": "producer",
		"max.message.bytes": strconv.Itoa(maxBytes),
		// A broker frees trimmed records a whole segment at a time.
		"segment.bytes": strconv.Itoa(64 << 20),
	}}
}

// Reset forgets a topology's offsets and state. Its tables and dead letters stay.
// Unless force is set, it refuses while the outbox holds rows that ClickHouse does not have yet.
func (d *Deployment) Reset(ctx context.Context, force bool) error {
	if d.Ledger.Job != nil {
		return fmt.Errorf("a replay of %s has not ended; repeat it with %s, or end it with streamer replay --cancel", d.Name, d.Ledger.Job.Flags)
	}
	members, err := d.kafka.GroupMembers(ctx, d.Name)
	if err != nil {
		return err
	}
	if len(members) > 0 {
		return fmt.Errorf("%s is running in %s; stop it first (a killed process counts for another %s)", d.Name, members[0].Label, DefaultSession)
	}
	// A frozen owner that wakes must not commit into the next deployment.
	checkpoints, err := d.Fence(ctx)
	if err != nil && !force {
		return err
	}
	for _, c := range checkpoints {
		if c != nil && c.Delivered < c.Outboxed && !force {
			return fmt.Errorf("%s has committed rows that are not in ClickHouse yet; run it to deliver them, or add --force to drop them", d.Name)
		}
	}
	if d.Ledger.Redrive != nil {
		if _, err := d.Store().Update(ctx, func(l *ledger.Ledger) error { l.EndRedrive(Places(checkpoints)); return nil }); err != nil {
			return err
		}
	}
	err = d.Remove(ctx)
	if err != nil {
		return fmt.Errorf("the reset is incomplete, so repeat it before the next run: %w", err)
	}
	return d.kafka.DeleteGroup(ctx, d.Name)
}
