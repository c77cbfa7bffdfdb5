package kafka

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestCommitIsReadByAnotherClient(t *testing.T) {
	const partitions = 3
	r := newRig(t, partitions, nil)
	random := rand.New(rand.NewPCG(1, 2))
	some := func() []byte {
		if random.IntN(5) == 0 {
			return nil
		}
		return bytes.Repeat([]byte{byte(random.Int())}, random.IntN(3)*random.IntN(200))
	}
	transactor := r.fence()
	var o Outgoing
	var want [partitions][]plainRecord
	var ends [partitions]int64
	for range 5 {
		firsts := ends
		for range 300 {
			p := random.Int32N(partitions)
			record := Record{Time: time.Now().UnixMilli() - random.Int64N(1e6), Key: some(), Value: some(), Offset: ends[p]}
			for range random.IntN(3) {
				record.Headers = record.Headers.Add("name", some())
			}
			o.Add(Destination{Topic: r.name, Partition: p, MaxBatchBytes: 4000, Compress: p != 0, Tight: p == 2}, record)
			want[p] = append(want[p], fromOurs(record))
			ends[p]++
		}
		var points []string
		check(t, transactor.Commit(r.ctx, &o, func(point string) { points = append(points, point) }))
		same(t, "points", points, []string{"enlisted", "produced", "ended"})
		for p := range int32(partitions) {
			first, next, ok := o.Range(r.name, p)
			same(t, "range", fmt.Sprint(first, next, ok), fmt.Sprint(firsts[p], ends[p], true))
			ends[p]++ // the marker
		}
		o.Reset()
		_, _, ok := o.Range(r.name, 0)
		same(t, "after Reset", fmt.Sprint(o.Empty(), o.Bytes(), ok), "true 0 false")
	}
	for p := range int32(partitions) {
		same(t, "records", fromWitness(r.witnessed(p, len(want[p]))), want[p])
	}
}

func TestLargeCommitFitsADefaultBroker(t *testing.T) {
	const partitions, perPartition = 10, 1500
	r := newRig(t, partitions, nil)
	second := TopicSpec{Name: r.name + "-second", Partitions: 1}
	check(t, r.client.EnsureTopics(r.ctx, second))
	defer func() { check(t, r.client.DeleteTopics(r.ctx, second.Name)) }()
	var o Outgoing
	for i := range int32(partitions * perPartition) {
		o.Add(Destination{Topic: r.name, Partition: i % partitions}, Record{Value: make([]byte, 1000)})
		o.Add(Destination{Topic: second.Name}, Record{})
	}
	check(t, r.fence().Commit(r.ctx, &o, nil))
	same(t, "records", len(r.values()), perPartition)
	_, next, _ := o.Range(second.Name, 0)
	same(t, "records in the second topic", next, partitions*perPartition)
}

func TestFencing(t *testing.T) {
	for _, at := range []string{"start", "enlisted", "produced"} {
		t.Run(at, func(t *testing.T) {
			r := newRig(t, 1, nil)
			old := r.fence()
			check(t, old.Commit(r.ctx, r.outgoing("before"), nil))
			takeOver := func(point string) {
				if point == at {
					check(t, r.fence().Commit(r.ctx, r.outgoing("heir"), nil))
				}
			}
			takeOver("start")
			err := old.Commit(r.ctx, r.outgoing("zombie"), takeOver)
			// To a write after a finished takeover, kfake says only that no transaction is open.
			if at != "enlisted" || onRealBroker() || !errors.Is(err, kafkago.InvalidTransactionState) {
				is(t, err, ErrFenced)
				final(t, err, r.name)
			}
			is(t, old.Commit(r.ctx, r.outgoing("again"), nil), err)
			same(t, "values", r.values(), []string{"before", "heir"})
		})
	}
}

func TestCommitRefusals(t *testing.T) {
	r := newRig(t, 1, map[string]string{"max.message.bytes": "2000"})
	final(t, r.fence().Commit(r.ctx, r.outgoing("small", string(make([]byte, 3000))), nil), "max.message.bytes")
	o := r.outgoing("small")
	o.Add(Destination{Topic: r.name + "-missing"}, Record{})
	is(t, r.fence().Commit(r.ctx, o, nil), ErrNoTopic)
	r.fence()
	same(t, "values", r.values(), nil)
}

func TestCommitRidesOutFaults(t *testing.T) {
	fail := func(key kmsg.Key, err *kerr.Error) func(*rig) {
		return func(r *rig) {
			fault := r.fake.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Err: err, Count: 3})
			r.Cleanup(func() { same(r, "faults", fault.Hits(), 3) })
		}
	}
	for name, disturb := range map[string]func(*rig){
		"lost enlist reply":     func(r *rig) { r.loseNextReply(kmsg.AddPartitionsToTxn) },
		"lost produce reply":    func(r *rig) { r.loseNextReply(kmsg.Produce) },
		"timed out but written": fail(kmsg.Produce, kerr.RequestTimedOut),
		"still closing":         fail(kmsg.AddPartitionsToTxn, kerr.ConcurrentTransactions),
		"coordinator loading":   fail(kmsg.EndTxn, kerr.CoordinatorLoadInProgress),
		"leader moves":          func(r *rig) { check(r, r.fake.MoveTopicPartition(r.name, 0, (r.fake.LeaderFor(r.name, 0)+1)%3)) },
		"coordinator moves": func(r *rig) {
			for before := r.fake.CoordinatorFor(r.name); r.fake.CoordinatorFor(r.name) == before; {
				r.fake.RehashCoordinators()
			}
		},
		"the only seed goes": func(r *rig) { check(r, r.fake.RemoveNode(0)) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newFakeRig(t, nil)
			transactor := r.fence()
			check(t, transactor.Commit(r.ctx, r.outgoing("a"), nil))
			disturb(r)
			o := r.outgoing("b", "c")
			check(t, transactor.Commit(r.ctx, o, nil))
			first, next, _ := o.Range(r.name, 0)
			same(t, "range", []int64{first, next}, []int64{2, 4})
			same(t, "values", r.values(), []string{"a", "b", "c"})
		})
	}
}

func TestLostEndReplyNeedsANewEpoch(t *testing.T) {
	r := newFakeRig(t, nil)
	transactor := r.fence()
	r.loseNextReply(kmsg.EndTxn)
	err := transactor.Commit(r.ctx, r.outgoing("a"), nil)
	is(t, err, errOutcomeUnknown)
	retriable(t, err)
	is(t, transactor.Commit(r.ctx, r.outgoing("b"), nil), errOutcomeUnknown)
	check(t, r.fence().Commit(r.ctx, r.outgoing("c"), nil))
	same(t, "values", r.values(), []string{"a", "c"})
}

func TestProduceAfterAFailure(t *testing.T) {
	for name, reset := range map[string]bool{"resumes": false, "starts afresh after Reset": true} {
		t.Run(name, func(t *testing.T) {
			r := newFakeRig(t, nil)
			// The second batch is written, but Produce never hears so.
			ctx, cancel := context.WithCancel(r.ctx)
			defer cancel()
			r.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.RequestTimedOut, When: func(req kmsg.Request) bool {
				second := be.Uint32(req.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records[atSequence:]) == 1
				if second {
					cancel()
				}
				return second
			}})
			o := r.outgoing("a", "b")
			is(t, r.client.Produce(ctx, o), context.Canceled)
			if reset {
				o.Reset()
			}
			o.Add(Destination{Topic: r.name}, Record{Value: []byte("c")})
			check(t, r.client.Produce(r.ctx, o))
			same(t, "values", r.values(), []string{"a", "b", "c"})
		})
	}
}

func TestSequenceWrapsAround(t *testing.T) {
	if !onRealBroker() {
		t.Skip("kfake wraps sequences one step earlier than Kafka; set STREAMER_TEST_KAFKA")
	}
	r := newRig(t, 1, nil)
	o := r.outgoing("a", "b", "c")
	// A broker takes any first sequence from a producer that it does not know.
	o.producer = r.client.newProducer("")
	check(t, persist(r.ctx, func() error { return o.producer.register(r.ctx, r.broker, 0) }))
	partition := topicPartition{r.name, 0}
	check(t, r.client.Produce(r.ctx, r.outgoing("first")))
	o.producer.sequences[partition] = math.MaxInt32 - 1
	check(t, r.client.Produce(r.ctx, o))
	same(t, "next sequence", o.producer.sequences[partition], 1)
	same(t, "values", r.values(), []string{"first", "a", "b", "c"})
}

func TestClosedClientRefuses(t *testing.T) {
	r := newRig(t, 1, nil)
	c := r.newClient()
	c.Close()
	if err := c.Produce(r.ctx, r.outgoing("a")); !errors.Is(err, errClosed) || Retriable(err) {
		t.Fatalf("got %v", err)
	}
}

func TestPartitionForAgreesWithJava(t *testing.T) {
	java := kgo.StickyKeyPartitioner(nil).ForTopic("")
	for i := range 200 {
		key, partitions := bytes.Repeat([]byte{byte(i * 7)}, i%11), 1+i%13
		same(t, "partition", int(PartitionFor(key, partitions)), java.Partition(&kgo.Record{Key: key}, partitions))
	}
}

func TestHeadersAddLeavesTheOriginal(t *testing.T) {
	base := Headers(nil).Add("a", []byte("1"))
	left, right := base.Add("b", []byte("left")), base.Add("a", []byte("right"))
	same(t, "values", fmt.Sprintf("%s,%s,%s,%s,%s", base.Get("a"), base.Get("b"), left.Get("a"), left.Get("b"), right.Get("a")), "1,,1,left,right")
}

func BenchmarkOutgoingAdd(b *testing.B) {
	var o Outgoing
	record := Record{Time: 1, Key: make([]byte, 8), Value: make([]byte, 100)}
	b.ReportAllocs()
	for i := int32(0); b.Loop(); i++ {
		o.Add(Destination{Topic: "orders", Partition: i & 3}, record)
		if o.Bytes() > 4<<20 {
			o.Reset()
		}
	}
}
