package engine

import (
	"context"
	"encoding/binary"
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
	return kafka.Destination{Topic: t.deployment.Topic(suffix), Partition: int32(shard)}
}

// written returns the offsets that a commit has written to one of them, if it has.
func (t shardTopics) written(out *kafka.Outgoing, suffix string) (first, end int64, ok bool) {
	return out.Range(t.deployment.Topic(suffix), int32(t.number))
}

// scanChunks visits the payloads in a partition, once the shard is fenced, and returns the partition's end.
// A payload is only lent.
func (t shardTopics) scanChunks(ctx context.Context, suffix string, visit func(commit int64, payload []byte) error) (int64, error) {
	return t.scanChunksFrom(ctx, suffix, 0, visit)
}

// scanChunksFrom is scanChunks from an offset at which a payload begins.
func (t shardTopics) scanChunksFrom(ctx context.Context, suffix string, offset int64, visit func(int64, []byte) error) (int64, error) {
	d, from := t.deployment, t.of(suffix)
	start, end, err := d.Bounds(ctx, from)
	if err != nil {
		return 0, err
	}
	var payload []byte
	err = t.kafka.Scan(ctx, from.Topic, from.Partition, min(max(start, offset), end), end, func(r kafka.Record) error {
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
		return retry.Permanent(visit(int64(binary.BigEndian.Uint64(r.Key[2:])), whole))
	})
	if err != nil && !retry.IsPermanent(err) && kafka.Retriable(err) {
		return 0, fmt.Errorf("%w: %w", errLost, err)
	}
	// An earlier owner's last trim may land late, and then what was read has a gap.
	if now, _, err := d.Bounds(ctx, from); err != nil {
		return 0, err
	} else if now > max(start, offset) {
		return 0, fmt.Errorf("%w: %s was trimmed meanwhile", errLost, from.Topic)
	}
	return end, err
}
