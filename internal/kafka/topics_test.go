package kafka

import (
	"slices"
	"testing"
	"time"
)

func TestTopics(t *testing.T) {
	r := newRig(t, 3, map[string]string{"max.message.bytes": "2000"})
	other := r.name + "-other"
	_, err := r.client.Partitions(r.ctx, other)
	is(t, err, ErrNoTopic)
	final(t, err, other)

	check(t, r.client.EnsureTopics(r.ctx, TopicSpec{Name: r.name, Partitions: 9}, TopicSpec{Name: other, Partitions: 2}))
	for topic, want := range map[string]int{r.name: 3, other: 2} {
		got, err := r.client.Partitions(r.ctx, topic)
		check(t, err)
		same(t, "partitions", got, want)
	}
	size, err := r.client.MaxMessageBytes(r.ctx, r.name)
	check(t, err)
	same(t, "max.message.bytes", size, 2000)

	check(t, r.client.DeleteTopics(r.ctx, other, other+"-missing"))
	topics, err := r.client.Topics(r.ctx)
	check(t, err)
	same(t, "listed", []bool{slices.Contains(topics, r.name), slices.Contains(topics, other)}, []bool{true, false})
	is(t, r.client.Fetch(r.ctx, FetchRequest{Topic: other}, new(Fetched)), ErrNoTopic)

	final(t, r.client.EnsureTopics(r.ctx, TopicSpec{Name: other}), "Invalid Partition Number")
}

func TestTopicMadeAgainIsEmpty(t *testing.T) {
	r := newRig(t, 1, nil)
	for _, value := range []string{"first", "second", "third"} {
		check(t, r.fence().Commit(r.ctx, r.outgoing(value), nil))
		same(t, "values", r.values(), []string{value})
		check(t, r.client.DeleteTopics(r.ctx, r.name))
		check(t, r.client.EnsureTopics(r.ctx, TopicSpec{Name: r.name, Partitions: 1}))
	}
}

func TestOffsetsAndTrim(t *testing.T) {
	r := newRig(t, 2, nil)
	start := time.Now().Add(-time.Minute).Truncate(time.Second)
	var o Outgoing
	for i, value := range []string{"a", "b", "c", "d"} {
		o.Add(Destination{Topic: r.name}, Record{Time: start.UnixMilli() + int64(i)*1000, Value: []byte(value)})
	}
	check(t, r.client.Produce(r.ctx, &o))
	for at, want := range map[time.Time]int64{{}: 0, start: 0, start.Add(1500 * time.Millisecond): 2, start.Add(time.Hour): 4} {
		offsets, err := r.client.OffsetsAt(r.ctx, r.name, at)
		check(t, err)
		same(t, at.String(), offsets, []int64{want, 0})
	}
	same(t, "middle of a batch", r.valuesIn(1, 3), []string{"b", "c"})

	check(t, r.client.Trim(r.ctx, r.name, 0, 2))
	check(t, r.client.Trim(r.ctx, r.name, 0, -1))
	starts, err := r.client.StartOffsets(r.ctx, r.name)
	check(t, err)
	same(t, "starts", starts, []int64{2, 0})
	same(t, "after the trim", r.values(), []string{"c", "d"})
	for _, offset := range []int64{1, 5} {
		err := r.client.Fetch(r.ctx, FetchRequest{Topic: r.name, Offset: offset}, new(Fetched))
		is(t, err, ErrOffsetOutOfRange)
		final(t, err, r.name)
	}
	is(t, r.client.Trim(r.ctx, r.name, 0, 99), ErrOffsetOutOfRange)
}
