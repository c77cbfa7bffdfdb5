package kafka

import (
	"bytes"
	"context"
)

// These calls read a partition in which only the last record counts, and which its writers trim up to a committed one.

// Probe appends an empty record, which the partition's readers must skip, and returns its offset.
//
// That is the one sure way to learn where a partition ends. A broker that has lost the lead, and has not heard of it,
// goes on answering from its old log. It cannot acknowledge a write, though, as its followers have left it.
func (c *Client) Probe(ctx context.Context, topic string, partition int32) (int64, error) {
	// A probe may be doubled, so it needs no identity or sequence.
	anonymous := c.newProducer("")
	anonymous.id, anonymous.epoch, anonymous.sequences[topicPartition{topic, partition}] = -1, -1, -1
	var o Outgoing
	o.Add(Destination{Topic: topic, Partition: partition}, Record{})
	err := anonymous.write(ctx, sortedQueues(&o))
	offset, _, _ := o.Range(topic, partition)
	return offset, err
}

// IsProbe reports whether r is what Probe writes.
func (r Record) IsProbe() bool { return r.Key == nil && r.Value == nil }

// Latest returns the value of the last committed record, or nil if there is none. It misses no commit that was
// decided before the call, as it writes a probe and waits for the outcome of every transaction before that.
func (c *Client) Latest(ctx context.Context, topic string, partition int32) ([]byte, error) {
	for {
		probe, err := c.Probe(ctx, topic, partition)
		if err != nil {
			return nil, err
		}
		// A scan that does not get to the probe was overtaken by a trim.
		if last, reached, err := c.lastIn(ctx, topic, partition, 0, probe+1); err != nil || reached == probe {
			return last, err
		}
	}
}

// Last is Latest for those who must not write, and so may get an older record. With stable it does not wait
// for open transactions either.
func (c *Client) Last(ctx context.Context, topic string, partition int32, stable bool) (last []byte, err error) {
	// A read that finds nothing was overtaken by a trim, if the start has moved.
	for tried := int64(-1); last == nil && err == nil; {
		start, end, boundsErr := c.Bounds(ctx, topic, partition)
		if boundsErr != nil || start == tried {
			return nil, boundsErr
		}
		if tried = start; stable {
			ends, err := c.EndOffsets(ctx, topic, true)
			if err != nil {
				return nil, err
			}
			// The record at a trimmed start is committed, even if its marker is still on the way.
			if start > 0 {
				ends[partition] = max(ends[partition], start+1)
			}
			end = min(end, ends[partition])
		}
		last, _, err = c.lastIn(ctx, topic, partition, start, end)
	}
	return last, err
}

// lastIn returns the last value in [from, to), and the last offset that it has seen, probes included, or -1.
func (c *Client) lastIn(ctx context.Context, topic string, partition int32, from, to int64) (last []byte, reached int64, err error) {
	reached = -1
	err = c.Scan(ctx, topic, partition, from, to, func(r Record) error {
		if reached = r.Offset; !r.IsProbe() {
			last = append(last[:0], r.Value...)
		}
		return nil
	})
	return last, reached, err
}

// Newest returns the values of about the last n records of the first partition that has any, oldest first.
func (c *Client) Newest(ctx context.Context, topic string, n int64) (values [][]byte, err error) {
	ends, err := c.EndOffsets(ctx, topic, true)
	for partition := 0; partition < len(ends) && len(values) == 0 && err == nil; partition++ {
		err = c.Scan(ctx, topic, int32(partition), max(ends[partition]-n, 0), ends[partition], func(r Record) error {
			if len(r.Value) > 0 {
				values = append(values, bytes.Clone(r.Value))
			}
			return nil
		})
	}
	return values, err
}
