package kafka

import (
	"context"
	"crypto/rand"
	"net"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"streamer/test/testenv/services"
)

func TestMain(m *testing.M) { services.Main(m) }

// rig is a cluster, a client and a topic. The topic's name is unique, and also
// serves as group and transactional id.
type rig struct {
	*testing.T
	ctx    context.Context
	broker string
	client *Client
	name   string

	fake      *kfake.Cluster // only from newFakeRig
	loseReply atomic.Bool
}

// newRig runs on the real broker when the tests are given one.
func newRig(t *testing.T, partitions int, config map[string]string) *rig {
	t.Parallel()
	r := &rig{T: t, broker: services.Kafka(t)}
	r.start(partitions, config)
	return r
}

func onRealBroker() bool { return os.Getenv("STREAMER_TEST_KAFKA") != "" }

// newFakeRig is for tests that steer the brokers. Its topic has one partition.
func newFakeRig(t *testing.T, config map[string]string) *rig {
	t.Parallel()
	r := &rig{T: t}
	r.fake = startFake(t, kfake.NumBrokers(3), kfake.GroupMinSessionTimeout(time.Millisecond),
		kfake.ListenFn(func(network, address string) (net.Listener, error) {
			l, err := net.Listen(network, address)
			return lossyListener{l, &r.loseReply}, err
		}))
	r.broker = r.fake.ListenAddrs()[0]
	r.start(1, config)
	return r
}

func startFake(t *testing.T, options ...kfake.Opt) *kfake.Cluster {
	cluster, err := kfake.NewCluster(options...)
	check(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

func (r *rig) start(partitions int, config map[string]string) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	r.Cleanup(cancel)
	r.ctx, r.name, r.client = ctx, "kafka-test-"+rand.Text(), r.newClient()
	check(r, r.client.EnsureTopics(ctx, TopicSpec{r.name, partitions, config}))
	r.Cleanup(func() { check(r, r.client.DeleteTopics(ctx, r.name)) })
}

func (r *rig) newClient() *Client {
	c := NewClient(Config{Brokers: []string{r.broker}})
	r.Cleanup(c.Close)
	return c
}

// witness returns an independent client.
func (r *rig) witness(options ...kgo.Opt) *kgo.Client {
	k, err := kgo.NewClient(append(options, kgo.SeedBrokers(r.broker), kgo.DefaultProduceTopic(r.name),
		kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	check(r, err)
	r.Cleanup(k.Close)
	return k
}

// witnessed returns the first n committed records of a partition, as kgo reads them.
func (r *rig) witnessed(partition int32, n int) (records []*kgo.Record) {
	k := r.witness(kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{r.name: {partition: kgo.NewOffset().AtStart()}}))
	for len(records) < n {
		fetches := k.PollFetches(r.ctx)
		check(r, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

// outgoing holds values for partition 0, each in a batch of its own.
func (r *rig) outgoing(values ...string) *Outgoing {
	o := new(Outgoing)
	for _, v := range values {
		o.Add(Destination{Topic: r.name, MaxBatchBytes: 1}, Record{Key: []byte(v[:1]), Value: []byte(v)})
	}
	return o
}

func (r *rig) fence() *Transactor {
	transactor, err := r.client.Fence(r.ctx, r.name, time.Minute)
	check(r, err)
	return transactor
}

func (r *rig) end(committed bool) int64 {
	ends, err := r.client.EndOffsets(r.ctx, r.name, committed)
	check(r, err)
	return ends[0]
}

// values returns the committed values of partition 0.
func (r *rig) values() []string { return r.valuesIn(0, r.end(false)) }

func (r *rig) valuesIn(from, to int64) (values []string) {
	check(r, r.client.Scan(r.ctx, r.name, 0, from, to, func(record Record) error {
		values = append(values, string(record.Value))
		return nil
	}))
	return values
}

// loseNextReply lets the next request of a kind take effect, then drops its connection.
func (r *rig) loseNextReply(key kmsg.Key) {
	armed := true
	r.fake.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Observe: true, Count: -1, When: func(kmsg.Request) bool {
		if armed {
			armed = false
			r.loseReply.Store(true)
		}
		return false
	}})
	r.Cleanup(func() {
		if armed || r.loseReply.Load() {
			r.Errorf("no %s reply was lost", key.Name())
		}
	})
}

type lossyListener struct {
	net.Listener
	lose *atomic.Bool
}

func (l lossyListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return lossyConn{conn, l.lose}, err
}

type lossyConn struct {
	net.Conn
	lose *atomic.Bool
}

func (c lossyConn) Write(reply []byte) (int, error) {
	if len(reply) >= 8 && be.Uint32(reply[4:]) == correlationID && c.lose.CompareAndSwap(true, false) {
		c.Close()
	}
	return c.Conn.Write(reply)
}

func (r *rig) eventually(what string, done func() bool) {
	r.Helper()
	for !done() {
		if !sleep(r.ctx, 5*time.Millisecond) {
			r.Fatalf("gave up waiting until %s", what)
		}
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}
