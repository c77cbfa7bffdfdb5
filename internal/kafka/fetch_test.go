package kafka

import (
	"bytes"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// plainRecord is a record in a form that both clients' can be turned into.
type plainRecord struct {
	Offset, Time int64
	Key, Value   []byte
	Headers      []kgo.RecordHeader
}

func fromOurs(r Record) plainRecord {
	p := plainRecord{Offset: r.Offset, Time: r.Time, Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value)}
	for name, value := range r.Headers.All() {
		p.Headers = append(p.Headers, kgo.RecordHeader{Key: string(name), Value: bytes.Clone(value)})
	}
	return p
}

func fromWitness(records []*kgo.Record) (plain []plainRecord) {
	for _, r := range records {
		plain = append(plain, plainRecord{r.Offset, r.Timestamp.UnixMilli(), r.Key, r.Value, append([]kgo.RecordHeader(nil), r.Headers...)})
	}
	return plain
}

func (r *rig) scanned() (records []plainRecord) {
	check(r, r.client.Scan(r.ctx, r.name, 0, 0, r.end(false), func(record Record) error {
		records = append(records, fromOurs(record))
		return nil
	}))
	return records
}

func TestFetchReadsEveryCodec(t *testing.T) {
	r := newRig(t, 1, nil)
	var sent []*kgo.Record
	now := time.Now()
	for _, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		records := []*kgo.Record{
			{Timestamp: now},
			{Timestamp: now.Add(-time.Minute), Key: []byte{}, Value: []byte{}},
			{Timestamp: now, Key: []byte("k"), Value: bytes.Repeat([]byte("value "), 200),
				Headers: []kgo.RecordHeader{{Key: "a", Value: []byte("1")}, {Key: "null"}}},
		}
		check(t, r.witness(kgo.ProducerBatchCompression(codec)).ProduceSync(r.ctx, records...).FirstErr())
		sent = append(sent, records...)
	}
	same(t, "records", r.scanned(), fromWitness(sent))
}

// A real broker compresses these again, with the Java clients' framing.
func TestFetchReadsWhatTheBrokerRewrote(t *testing.T) {
	for _, codec := range []string{"gzip", "snappy", "lz4", "zstd"} {
		t.Run(codec, func(t *testing.T) {
			r := newRig(t, 1, map[string]string{"compression.type": codec, "message.timestamp.type": "LogAppendTime"})
			var o Outgoing
			for i := range 200 {
				o.Add(Destination{Topic: r.name}, Record{Time: int64(1 + i), Value: fmt.Appendf(nil, "%500d", i)})
			}
			check(t, r.client.Produce(r.ctx, &o))
			same(t, "records", r.scanned(), fromWitness(r.witnessed(0, 200)))
		})
	}
}

func TestFetchSkipsAbortedRecordsAndMarkers(t *testing.T) {
	r := newRig(t, 1, nil)
	a, b := r.witness(kgo.TransactionalID(r.name+"a")), r.witness(kgo.TransactionalID(r.name+"b"))
	write := func(k *kgo.Client, value string) {
		check(t, k.ProduceSync(r.ctx, kgo.StringRecord(value)).FirstErr())
	}
	for round := range 4 { // every mix of commit and abort, interleaved
		check(t, a.BeginTransaction())
		check(t, b.BeginTransaction())
		write(a, fmt.Sprint("a", round))
		write(b, fmt.Sprint("b", round))
		check(t, r.client.Produce(r.ctx, r.outgoing(fmt.Sprint("p", round))))
		write(a, fmt.Sprint("A", round))
		check(t, a.EndTransaction(r.ctx, round&1 == 0))
		check(t, b.EndTransaction(r.ctx, round&2 == 0))
	}
	r.eventually("the markers are written", func() bool { return r.end(true) == 24 })
	want := r.witnessed(0, 10)
	same(t, "values", r.values(), []string{"a0", "b0", "p0", "A0", "b1", "p1", "a2", "p2", "A2", "p3"})

	// From every offset, in fetches of one batch, of cut batches, and of all.
	var f Fetched
	for from := range int64(24) {
		if len(want) > 0 && want[0].Offset < from {
			want = want[1:]
		}
		for _, maxBytes := range []int{1, 200, 0} {
			var got []plainRecord
			for offset := from; offset < 24; offset = f.Next() {
				check(t, r.client.Fetch(r.ctx, FetchRequest{Topic: r.name, Offset: offset, MaxBytes: maxBytes}, &f))
				records, err := readAll(t, &f, 2)
				check(t, err)
				got = append(got, records...)
			}
			same(t, fmt.Sprint("from ", from, " by ", maxBytes), got, fromWitness(want))
		}
	}
	same(t, "marks", []int64{f.LogStart, f.LastStable, f.HighWatermark}, []int64{0, 24, 24})
}

func TestScanWaitsForAnOpenTransaction(t *testing.T) {
	r := newRig(t, 1, nil)
	scanned := make(chan string, 1)
	check(t, r.fence().Commit(r.ctx, r.outgoing("late"), func(point string) {
		if point != "produced" {
			return
		}
		same(t, "ends", []int64{r.end(true), r.end(false)}, []int64{0, 1})
		go func() {
			defer close(scanned)
			_ = r.client.Scan(r.ctx, r.name, 0, 0, 1, func(record Record) error { scanned <- string(record.Value); return nil })
		}()
		select {
		case <-scanned:
			t.Fatal("Scan did not wait for the commit")
		case <-time.After(300 * time.Millisecond):
		}
	}))
	same(t, "scanned", <-scanned, "late")
}

func TestCancelledFetchLeavesItsBufferAlone(t *testing.T) {
	r := newRig(t, 2, nil)
	check(t, r.client.Produce(r.ctx, r.outgoing("mine")))
	var f Fetched
	check(t, r.client.Fetch(r.ctx, FetchRequest{Topic: r.name}, &f))

	ctx, cancel := context.WithCancel(r.ctx)
	time.AfterFunc(50*time.Millisecond, cancel)
	err := r.client.Fetch(ctx, FetchRequest{Topic: r.name, Partition: 1, MaxWait: time.Hour}, &f)
	is(t, err, context.Canceled)
	same(t, "size", f.Size(), 0)

	check(t, r.client.Fetch(r.ctx, FetchRequest{Topic: r.name}, &f))
	var o Outgoing // answers the cancelled fetch, if anyone still listens
	o.Add(Destination{Topic: r.name, Partition: 1}, Record{Key: []byte("o"), Value: []byte("ours")})
	check(t, r.client.Produce(r.ctx, &o))
	r.witnessed(1, 1)
	records, err := f.Read(nil, 9)
	check(t, err)
	same(t, "value", string(records[0].Value), "mine")
}

func TestScanCrossesCompactedGaps(t *testing.T) {
	r := newFakeRig(t, map[string]string{"cleanup.policy": "compact"})
	transactor := r.fence()
	for _, values := range [][]string{{"a1", "b1"}, {"c1", "b2"}, {"b3"}, {"c2"}} {
		check(t, transactor.Commit(r.ctx, r.outgoing(values...), nil))
	}
	r.fake.Compact()
	same(t, "values", r.values(), []string{"a1", "b3", "c2"})
}
