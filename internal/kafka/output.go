package kafka

import "context"

// RecordOverhead leaves room for a record's and a batch's own framing.
const RecordOverhead = 1 << 10

// usualBatchBytes fits a broker's default limit.
const usualBatchBytes = 900 << 10

// Output is a topic that streamer writes for others to read, and that someone else may have made.
type Output struct {
	Name                 string
	Partitions, MaxBytes int
}

// MaxRecord returns the size of the largest record that the topic takes.
func (o Output) MaxRecord() int { return o.MaxBytes - RecordOverhead }

// Destination returns a partition. Numbers past the last one start again at the first.
func (o Output) Destination(number int) Destination {
	return Destination{
		Topic: o.Name, Partition: int32(number % o.Partitions), MaxBatchBytes: min(o.MaxRecord(), usualBatchBytes), Compress: true,
	}
}

// EnsureOutput creates a topic if it is missing, and describes it as it is. It waits for a failing broker.
func (c *Client) EnsureOutput(ctx context.Context, spec TopicSpec) (Output, error) {
	if err := Wait(ctx, func() error { return c.EnsureTopics(ctx, spec) }); err != nil {
		return Output{}, err
	}
	return c.DescribeOutput(ctx, spec.Name)
}

// DescribeOutput describes a topic that exists. It waits for a failing broker.
func (c *Client) DescribeOutput(ctx context.Context, topic string) (Output, error) {
	o := Output{Name: topic}
	err := Wait(ctx, func() (err error) {
		if o.MaxBytes, err = c.MaxMessageBytes(ctx, topic); err == nil {
			o.Partitions, err = c.Partitions(ctx, topic)
		}
		return err
	})
	return o, err
}
