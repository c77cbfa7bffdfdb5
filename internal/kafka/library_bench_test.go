package kafka

import (
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"streamer/test/testenv/services"
)

// BenchmarkReadTopic reads the same 200,000 records of 100 bytes from a broker, with our reader and with kafka-go's.
func BenchmarkReadTopic(b *testing.B) {
	const records = 200_000
	ctx, broker, topic := b.Context(), services.Kafka(b), "kafka-bench-"+rand.Text()
	client := NewClient(Config{Brokers: []string{broker}})
	defer client.Close()
	check(b, client.EnsureTopics(ctx, TopicSpec{Name: topic, Partitions: 1}))
	defer func() { check(b, client.DeleteTopics(ctx, topic)) }()
	var out Outgoing
	for i := range records {
		out.Add(Destination{Topic: topic}, Record{Key: fmt.Append(nil, i), Value: fmt.Appendf(nil, "%100d", i)})
	}
	check(b, client.Produce(ctx, &out))

	run := func(name string, read func(b *testing.B) (valueBytes int)) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				same(b, "bytes of values", read(b), 100*records)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*records), "ns/record")
		})
	}
	run("ours", func(b *testing.B) (size int) {
		check(b, client.Scan(ctx, topic, 0, 0, records, func(r Record) error {
			size += len(r.Value)
			return nil
		}))
		return size
	})
	run("kafka-go", func(b *testing.B) (size int) {
		reader := kafkago.NewReader(kafkago.ReaderConfig{
			Brokers: []string{broker}, Topic: topic, IsolationLevel: kafkago.ReadCommitted,
			MaxBytes: defaultFetchBytes, MaxWait: 250 * time.Millisecond, QueueCapacity: 10_000,
		})
		for range records {
			message, err := reader.FetchMessage(ctx)
			check(b, err)
			size += len(message.Value)
		}
		b.StopTimer() // closing waits for a last fetch
		check(b, reader.Close())
		b.StartTimer()
		return size
	})
}
