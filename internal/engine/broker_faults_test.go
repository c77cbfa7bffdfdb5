package engine_test

import (
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"streamer/internal/engine"
	"streamer/internal/engine/ledger"
	"streamer/internal/kafka"
	"streamer/test/enginetest"
)

// onOwnBroker gives a feed a broker that the test can steer, with the topic of orders.
func onOwnBroker(t *testing.T, yaml string, partitions int, options ...kfake.Opt) (*enginetest.Feed, *kfake.Cluster, *enginetest.Topic) {
	t.Parallel()
	broker, err := kfake.NewCluster(append(options, kfake.NumBrokers(1))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(broker.Close)
	f := enginetest.New(t, yaml)
	f.Env["STREAMER_KAFKA"] = broker.ListenAddrs()[0]
	return f, broker, f.Topic("orders", partitions)
}

// intercept shows answer each request of a kind. If that returns nil, the broker replies as usual.
func intercept[R kmsg.Request](broker *kfake.Cluster, key kmsg.Key, answer func(R) kmsg.Response) {
	broker.ControlKey(key.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		reply := answer(request.(R))
		return reply, nil, reply != nil
	})
}

func TestQuietProcessesDoNotPollForCheckpoints(t *testing.T) {
	f, broker, topic := onOwnBroker(t, everything, 2)
	var polls, beats atomic.Int64
	intercept(broker, kmsg.ListOffsets, func(r *kmsg.ListOffsetsRequest) kmsg.Response {
		if r.Topics[0].Topic == f.Name+".checkpoints" {
			polls.Add(1)
		}
		return nil
	})
	intercept(broker, kmsg.Heartbeat, func(*kmsg.HeartbeatRequest) kmsg.Response { beats.Add(1); return nil })
	topic.Send(orders(0, 10)...)
	first, second := f.Start(engine.Options{}), f.Start(engine.Options{})
	f.Await("a shard each", func() bool { return len(first.Latest().Shards) == 1 && len(second.Latest().Shards) == 1 })
	polls.Store(0)
	beats.Store(0)
	f.Await("some heartbeats", func() bool { return beats.Load() >= 12 })
	// Each may have to find the start of a partition that was trimmed.
	if polls.Load() > 4 {
		t.Errorf("the checkpoints' offsets were asked for %d times", polls.Load())
	}
}

func TestUnreachablePartitionIsNotIdle(t *testing.T) {
	f, broker, topic := onOwnBroker(t, `
shards: 1
commit_every: 100ms
steps:
  - name: orders
    source: {topic: "${NAME}-orders", format: json, ports: {at: timestamp}, event_time: at, lateness: 1s, idle_after: 2s}
  - name: counted
    aggregator: {window: {tumbling: 1m}, ports: {orders: COUNT(*)}}
  - name: minutes
    target: {table: minutes}
`, 2)
	var unreachable, refused atomic.Bool
	intercept(broker, kmsg.Fetch, func(r *kmsg.FetchRequest) kmsg.Response {
		if !unreachable.Load() || r.Topics[0].Topic != topic.Name || r.Topics[0].Partitions[0].Partition != 1 {
			return nil
		}
		refused.Store(true)
		reply := r.ResponseKind().(*kmsg.FetchResponse)
		reply.ErrorCode = kerr.NotLeaderForPartition.Code
		return reply
	})
	const early, later = `{"at":"2026-01-01T00:00:00Z"}`, `{"at":"2026-01-01T01:00:00Z"}`
	const counts = "SELECT groupArray(orders) FROM (SELECT orders FROM minutes ORDER BY window_start)"
	topic.Send(early, early)
	running := f.Start(engine.Options{})
	f.AwaitRows("minutes", counts, "[2]")
	unreachable.Store(true)
	f.Await("a fetch to fail", refused.Load)
	topic.Send(later, early)
	f.AwaitRows("minutes", counts, "[2,1]")
	time.Sleep(3 * time.Second) // past idle_after
	unreachable.Store(false)
	f.Await("the last record", func() bool { return running.Latest().Read() == 4 })
	_, err := running.Stop()
	f.Must(err)
	f.Expect(counts, "[3,1]")
}

// understateEnd makes the broker answer as one that has lost the lead, and has missed all of a topic's records.
// The function that it returns tells how often it has.
func understateEnd(broker *kfake.Cluster, topic string, times int64) func() int64 {
	var asked atomic.Int64
	intercept(broker, kmsg.ListOffsets, func(r *kmsg.ListOffsetsRequest) kmsg.Response {
		if r.Topics[0].Topic != topic || r.Topics[0].Partitions[0].Timestamp != -1 || asked.Add(1) > times {
			return nil
		}
		reply := r.ResponseKind().(*kmsg.ListOffsetsResponse)
		reply.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: topic, Partitions: make([]kmsg.ListOffsetsResponseTopicPartition, 1)}}
		return reply
	})
	return asked.Load
}

func TestAnswersOfADeposedLeaderDoubleNothing(t *testing.T) {
	for suffix, times := range map[string]int64{".checkpoints": math.MaxInt64, ".state": 1} {
		t.Run(suffix, func(t *testing.T) {
			f, broker, topic := onOwnBroker(t, `
shards: 1
steps:
  - name: orders
    source: {topic: "${NAME}-orders", format: json, ports: {id: bigint}}
  - name: once
    deduplicate: {key: [id]}
  - name: all_orders
    target: {table: all_orders}
`, 1)
			topic.Send(enginetest.Numbered(`{"id":%d}`, 0, 10)...)
			f.Run()
			asked := understateEnd(broker, f.Name+suffix, times)
			topic.Send(enginetest.Numbered(`{"id":%d}`, 5, 15)...)
			f.Run()
			if asked() == 0 {
				t.Fatal("no old answer was given")
			}
			f.Expect("SELECT count(), uniqExact(id) FROM all_orders", "15\t15")
		})
	}
}

func TestLedgerLosesNoUpdateToADeposedLeader(t *testing.T) {
	f, broker, _ := onOwnBroker(t, plainFeed, 1)
	client := kafka.NewClient(kafka.Config{Brokers: broker.ListenAddrs()})
	defer client.Close()
	store := ledger.Store{Kafka: client, Name: f.Name}
	f.Must(store.Create(t.Context()))
	understateEnd(broker, f.Name+".ledger", math.MaxInt64)
	for want := 1; want <= 3; want++ {
		l, err := store.Update(t.Context(), func(l *ledger.Ledger) error { l.Numbers++; return nil })
		if f.Must(err); l.Numbers != want {
			t.Fatalf("update %d left the count at %d", want, l.Numbers)
		}
	}
}
