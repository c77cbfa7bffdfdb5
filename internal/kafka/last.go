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
func (c *Client) Latest(ctx context.Context, topic string, partition int32) (last []byte, err error) {
	err = c.ScanToLatest(ctx, topic, partition, func(r Record) { last = append(last[:0], r.Value...) })
	return last, err
}

// ScanToLatest visits the records from the partition's start to that of Latest. After a trim it goes on from the new start.
func (c *Client) ScanToLatest(ctx context.Context, topic string, partition int32, visit func(Record)) error {
	for {
		probe, err := c.Probe(ctx, topic, partition)
		if err != nil {
			return err
		}
		// A scan that does not get to the probe was overtaken by a trim.
		if reached, _, err := c.scanBetween(ctx, topic, partition, 0, probe+1, visit); err != nil || reached == probe {
			return err
		}
	}
}

// Last is Latest for those who must not write, and so may get an older record. With stable it does not wait
// for open transactions either.
func (c *Client) Last(ctx context.Context, topic string, partition int32, stable bool) (last []byte, err error) {
	err = c.ScanToLast(ctx, topic, partition, stable, func(r Record) { last = append(last[:0], r.Value...) })
	return last, err
}

// ScanToLast is to Last what ScanToLatest is to Latest.
func (c *Client) ScanToLast(ctx context.Context, topic string, partition int32, stable bool, visit func(Record)) (err error) {
	// A read that finds nothing was overtaken by a trim, if the start has moved.
	for tried, found := int64(-1), false; !found && err == nil; {
		start, end, boundsErr := c.Bounds(ctx, topic, partition)
		if boundsErr != nil || start == tried {
			return boundsErr
		}
		if tried = start; stable {
			ends, err := c.EndOffsets(ctx, topic, true)
			if err != nil {
				return err
			}
			// The record at a trimmed start is committed, even if its marker is still on the way.
			if start > 0 {
				ends[partition] = max(ends[partition], start+1)
			}
			end = min(end, ends[partition])
		}
		_, found, err = c.scanBetween(ctx, topic, partition, start, end, visit)
	}
	return err
}

// scanBetween visits the records in [from, to) but for probes. It returns the last offset that it has seen, probes included, or -1.
func (c *Client) scanBetween(ctx context.Context, topic string, partition int32, from, to int64,
	visit func(Record)) (reached int64, found bool, err error) {
	reached = -1
	err = c.Scan(ctx, topic, partition, from, to, func(r Record) error {
		if reached = r.Offset; !r.IsProbe() {
			found = true
			visit(r)
		}
		return nil
	})
	return reached, found, err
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
