package kafka

import (
	"context"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/listoffsets"
)

// StartOffsets returns the first offset that each partition still holds.
func (c *Client) StartOffsets(ctx context.Context, topic string) ([]int64, error) {
	return c.listOffsets(ctx, topic, kafkago.FirstOffset, kafkago.ReadUncommitted)
}

// EndOffsets returns each partition's last stable offset if committed is set,
// and otherwise its high watermark, which is past open transactions too.
func (c *Client) EndOffsets(ctx context.Context, topic string, committed bool) ([]int64, error) {
	if committed {
		return c.listOffsets(ctx, topic, kafkago.LastOffset, kafkago.ReadCommitted)
	}
	return c.listOffsets(ctx, topic, kafkago.LastOffset, kafkago.ReadUncommitted)
}

// Bounds returns one partition's first offset and its high watermark. It needs no other partition's leader.
func (c *Client) Bounds(ctx context.Context, topic string, partition int32) (start, end int64, err error) {
	offsets := make([]int64, partition+1)
	err = c.withLeader(ctx, topic, partition, func(broker string) error {
		for _, timestamp := range []int64{kafkago.FirstOffset, kafkago.LastOffset} {
			req := listoffsets.Request{ReplicaID: -1, Topics: []listoffsets.RequestTopic{{
				Topic: topic, Partitions: []listoffsets.RequestPartition{{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: timestamp}},
			}}}
			if err := c.listOffsetsAt(ctx, broker, req, offsets); err != nil {
				return err
			}
			start, end = end, offsets[partition]
		}
		return nil
	})
	return start, end, wrap(err, "offsets of topic %q", topic)
}

// OffsetsAt returns each partition's first offset with a time of t or later,
// or its committed end if no record is that new.
func (c *Client) OffsetsAt(ctx context.Context, topic string, t time.Time) ([]int64, error) {
	// The ends come first, so that a record that arrives in between is not skipped.
	offsets, err := c.EndOffsets(ctx, topic, true)
	if err != nil {
		return nil, err
	}
	found, err := c.listOffsets(ctx, topic, max(0, t.UnixMilli()), kafkago.ReadCommitted)
	if err != nil {
		return nil, err
	}
	for p := range min(len(offsets), len(found)) {
		if found[p] >= 0 {
			offsets[p] = found[p]
		}
	}
	return offsets, nil
}

func (c *Client) listOffsets(ctx context.Context, topic string, timestamp int64, isolation kafkago.IsolationLevel) ([]int64, error) {
	offsets, err := persistFor(ctx, func() ([]int64, error) {
		leaders, err := c.freshLeaders(ctx, topic)
		if err != nil {
			return nil, err
		}
		byLeader := map[string][]listoffsets.RequestPartition{}
		for p, broker := range leaders {
			if broker == "" {
				return nil, wrap(&refusal{code: kafkago.LeaderNotAvailable}, "partition %d", p)
			}
			byLeader[broker] = append(byLeader[broker],
				listoffsets.RequestPartition{Partition: int32(p), CurrentLeaderEpoch: -1, Timestamp: timestamp})
		}
		offsets := make([]int64, len(leaders))
		for broker, partitions := range byLeader {
			req := listoffsets.Request{
				ReplicaID: -1, IsolationLevel: int8(isolation),
				Topics: []listoffsets.RequestTopic{{Topic: topic, Partitions: partitions}},
			}
			if err := c.listOffsetsAt(ctx, broker, req, offsets); err != nil {
				return nil, err
			}
		}
		return offsets, nil
	})
	return offsets, wrap(err, "offsets of topic %q", topic)
}

func (c *Client) listOffsetsAt(ctx context.Context, broker string, req listoffsets.Request, offsets []int64) error {
	var reply listoffsets.Response
	if err := c.call(ctx, broker, request{key: protocol.ListOffsets}, req, &reply); err != nil {
		return err
	}
	if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != len(req.Topics[0].Partitions) {
		return badReply(broker)
	}
	for _, p := range reply.Topics[0].Partitions {
		if err := refused(p.ErrorCode, ""); err != nil {
			return wrap(err, "partition %d", p.Partition)
		}
		if uint(p.Partition) >= uint(len(offsets)) {
			return badReply(broker)
		}
		offsets[p.Partition] = p.Offset
	}
	return nil
}

// Trim deletes a partition's records below an offset. It does not wait for the followers, who hear of it
// with their next fetch, so a new leader may still have those records.
func (c *Client) Trim(ctx context.Context, topic string, partition int32, before int64) error {
	if before <= 0 {
		return nil // to a broker, -1 means everything
	}
	req := trimRequest{Topics: []trimTopic[trimPartition]{{topic, []trimPartition{{partition, before}}}}}
	err := c.withLeader(ctx, topic, partition, func(broker string) error {
		var reply trimResponse
		if err := c.call(ctx, broker, request{key: protocol.DeleteRecords}, req, &reply); err != nil {
			return err
		}
		if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
			return badReply(broker)
		}
		// With a timeout of zero, that error says that the leader has done it.
		if code := reply.Topics[0].Partitions[0].ErrorCode; code != int16(kafkago.RequestTimedOut) {
			return refused(code, "")
		}
		return nil
	})
	return wrap(err, "trim topic %q partition %d before offset %d", topic, partition, before)
}

// kafka-go has no DeleteRecords, but encodes any message that its tags describe.
type (
	trimRequest struct {
		Topics    []trimTopic[trimPartition] `kafka:"min=v0,max=v1"`
		TimeoutMs int32                      `kafka:"min=v0,max=v1"`
	}
	trimResponse struct {
		ThrottleTimeMs int32                   `kafka:"min=v0,max=v1"`
		Topics         []trimTopic[trimResult] `kafka:"min=v0,max=v1"`
	}
	trimTopic[P any] struct {
		Name       string `kafka:"min=v0,max=v1"`
		Partitions []P    `kafka:"min=v0,max=v1"`
	}
	trimPartition struct {
		Partition int32 `kafka:"min=v0,max=v1"`
		Offset    int64 `kafka:"min=v0,max=v1"`
	}
	trimResult struct {
		Partition    int32 `kafka:"min=v0,max=v1"`
		LowWatermark int64 `kafka:"min=v0,max=v1"`
		ErrorCode    int16 `kafka:"min=v0,max=v1"`
	}
)
