package engine

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"streamer/internal/kafka"
)

// The internal topics are named NAME.suffix, and have one partition a shard.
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
	kafka  *kafka.Client
}

// FindDeployment looks a topology up by name. It changes nothing.
func FindDeployment(ctx context.Context, client *kafka.Client, name string) (*Deployment, error) {
	d := &Deployment{Name: name, kafka: client}
	err := kafka.Wait(ctx, func() (err error) {
		d.Shards, err = client.Partitions(ctx, d.topic(checkpointTopic))
		return err
	})
	if err != nil && !errors.Is(err, kafka.ErrNoTopic) {
		return nil, err
	}
	return d, nil
}

func (d *Deployment) topic(suffix string) string { return d.Name + "." + suffix }

func (d *Deployment) transactionalID(shard int) string {
	return fmt.Sprintf("%s.shard-%d", d.Name, shard)
}

// Checkpoints returns each shard's last checkpoint, or nil for a shard that has none.
func (d *Deployment) Checkpoints(ctx context.Context) ([]*Checkpoint, error) {
	checkpoints := make([]*Checkpoint, d.Shards)
	for shard := range checkpoints {
		var err error
		if checkpoints[shard], err = d.readCheckpoint(ctx, shard, false); err != nil {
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
	members, err := d.kafka.GroupMembers(ctx, d.Name)
	if err != nil {
		return err
	}
	if len(members) > 0 {
		return fmt.Errorf("%s is running in %s; stop it first (a killed process counts for another %s)", d.Name, members[0].Label, defaultSession)
	}
	checkpoints, err := d.Checkpoints(ctx)
	if err != nil && !force {
		return err
	}
	for _, c := range checkpoints {
		if c != nil && c.Delivered < c.Outboxed && !force {
			return fmt.Errorf("%s has committed rows that are not in ClickHouse yet; run it to deliver them, or add --force to drop them", d.Name)
		}
	}
	for shard := range d.Shards {
		// A frozen owner that wakes must not commit into the next deployment.
		if _, err := d.kafka.Fence(ctx, d.transactionalID(shard), transactionTimeout); err != nil {
			return err
		}
	}
	err = d.kafka.DeleteTopics(ctx, d.topic(checkpointTopic), d.topic(outboxTopic), d.topic(stateTopic), d.topic(exchangeTopic))
	if err != nil {
		return fmt.Errorf("the reset is incomplete, so repeat it before the next run: %w", err)
	}
	return d.kafka.DeleteGroup(ctx, d.Name)
}
