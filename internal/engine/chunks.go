package engine

import (
	"context"
	"encoding/binary"
	"fmt"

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

// scanChunks visits the payloads in a partition that the caller has fenced, and returns the partition's end.
// A payload is only lent.
func (d *Deployment) scanChunks(ctx context.Context, from kafka.Destination, visit func(commit int64, payload []byte) error) (int64, error) {
	start, end, err := d.bounds(ctx, from)
	if err != nil {
		return 0, err
	}
	var payload []byte
	err = d.kafka.Scan(ctx, from.Topic, from.Partition, start, end, func(r kafka.Record) error {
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
	if now, _, err := d.bounds(ctx, from); err != nil {
		return 0, err
	} else if now != start {
		return 0, fmt.Errorf("%w: %s was trimmed meanwhile", errLost, from.Topic)
	}
	return end, err
}

// bounds returns the offsets of a partition, open transactions included.
func (d *Deployment) bounds(ctx context.Context, of kafka.Destination) (start, end int64, err error) {
	err = kafka.Wait(ctx, func() (err error) {
		start, end, err = d.kafka.Bounds(ctx, of.Topic, of.Partition)
		return err
	})
	return start, end, err
}
