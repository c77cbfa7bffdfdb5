package engine

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"streamer/internal/engine/deployment"
	"streamer/internal/kafka"
	"streamer/internal/retry"
)

// The outbox and the state log hold payloads of any size, each as one or more records in a row.
// A record's key is: format, whether more of the payload follows, and the commit's number.
const (
	chunkFormat  = 1
	chunkKeySize = 10
	chunkBytes   = 900 << 10
)

func addChunks(out *kafka.Outgoing, to kafka.Destination, commit int64, payload []byte) {
	key := binary.BigEndian.AppendUint64([]byte{chunkFormat, 1}, uint64(commit))
	for len(payload) > chunkBytes {
		out.Add(to, kafka.Record{Key: key, Value: payload[:chunkBytes]})
		payload = payload[chunkBytes:]
	}
	key[1] = 0
	out.Add(to, kafka.Record{Key: key, Value: payload})
}

// shardTopics is one shard's partition of each internal topic. It never changes.
type shardTopics struct {
	kafka      *kafka.Client
	deployment *deployment.Deployment
	number     int
}

func (t shardTopics) of(suffix string) kafka.Destination { return t.ofShard(suffix, t.number) }

func (t shardTopics) ofShard(suffix string, shard int) kafka.Destination {
	return kafka.Destination{Topic: t.deployment.Topic(suffix), Partition: int32(shard), Compress: suffix == deployment.CheckpointTopic, Tight: true}
}

// written returns the offsets that a commit has written to one of them, if it has.
func (t shardTopics) written(out *kafka.Outgoing, suffix string) (first, end int64, ok bool) {
	return out.Range(t.deployment.Topic(suffix), int32(t.number))
}

// scanChunksFrom visits the payloads in a partition from an offset at which one begins, once the shard is fenced,
// and returns the partition's end. A payload is only lent.
func (t shardTopics) scanChunksFrom(ctx context.Context, suffix string, offset int64, visit func(commit int64, payload []byte) error) (int64, error) {
	start, end, err := t.deployment.Bounds(ctx, t.of(suffix))
	if err != nil {
		return 0, err
	}
	start = max(start, offset)
	err = t.scanPayloads(ctx, suffix, min(start, end), end, func(commit, _ int64, payload []byte) error { return visit(commit, payload) })
	if errors.Is(err, errLost) {
		return 0, err
	}
	return end, cmp.Or(t.checkUntrimmed(ctx, suffix, start), err)
}

// scanPayloads visits the committed payloads between two offsets, each with the offset after it.
func (t shardTopics) scanPayloads(ctx context.Context, suffix string, start, end int64, visit func(commit, next int64, payload []byte) error) error {
	from := t.of(suffix)
	var payload []byte
	err := t.kafka.Scan(ctx, from.Topic, from.Partition, start, end, func(r kafka.Record) error {
		if r.IsProbe() {
			return nil
		}
		if len(r.Key) != chunkKeySize || r.Key[0] != chunkFormat {
			return retry.Permanent(fmt.Errorf("%s:%d:%d is not in a format that this streamer reads; upgrade it",
				from.Topic, from.Partition, r.Offset))
		}
		if payload = append(payload, r.Value...); r.Key[1] == 1 {
			return nil
		}
		whole := payload
		payload = payload[:0]
		return retry.Permanent(visit(int64(binary.BigEndian.Uint64(r.Key[2:])), r.Offset+1, whole))
	})
	if err != nil && !retry.IsPermanent(err) && kafka.Retriable(err) {
		return fmt.Errorf("%w: %w", errLost, err)
	}
	return err
}

// checkUntrimmed is for after a scan. An earlier owner's last trim may land late, and then what was read has a gap.
func (t shardTopics) checkUntrimmed(ctx context.Context, suffix string, start int64) error {
	now, _, err := t.deployment.Bounds(ctx, t.of(suffix))
	if err == nil && now > start {
		return fmt.Errorf("%w: %s was trimmed meanwhile", errLost, t.of(suffix).Topic)
	}
	return err
}
