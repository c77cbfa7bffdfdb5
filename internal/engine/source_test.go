package engine_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/linkedin/goavro/v2"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/engine"
	"streamer/internal/engine/flow"
	"streamer/sinks"
	"streamer/test/enginetest"
)

const allIDs = "SELECT groupArray(id) FROM (SELECT id FROM all_orders ORDER BY id)"

func TestAbortedRecordsAreNotRead(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, plainFeed)
	topic := f.Topic("orders", 1)
	producer := f.Client(kgo.TransactionalID(f.Name + "-producer"))
	for id, outcome := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort, kgo.TryCommit} {
		f.Must(producer.BeginTransaction())
		f.Must(producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic.Name, Value: fmt.Appendf(nil, `{"id":%d}`, id)}).FirstErr())
		f.Must(producer.EndTransaction(t.Context(), outcome))
	}
	f.Records(topic.Name) // waits for the last marker
	f.Run()
	f.Expect(allIDs, "[0,2]")
	if letters := f.DeadLetters(); len(letters) > 0 {
		t.Errorf("got %d dead letters", len(letters))
	}
}

func TestEveryCompressionCodec(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, plainFeed)
	topic := f.Topic("orders", 1)
	for id, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		value := fmt.Appendf(nil, `{"id":%d,"padding":"%s"}`, id, strings.Repeat("x", 1000))
		f.Must(f.Client(kgo.ProducerBatchCompression(codec)).ProduceSync(t.Context(), &kgo.Record{Topic: topic.Name, Value: value}).FirstErr())
	}
	f.Run()
	f.Expect(allIDs, "[0,1,2,3]")
}

func TestExpiredOffsetsStopTheRun(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, plainFeed)
	topic := f.Topic("orders", 1)
	topic.Send(enginetest.Numbered(`{"id":%d}`, 0, 10)...)
	f.Run()
	topic.Send(enginetest.Numbered(`{"id":%d}`, 10, 30)...)
	_, err := f.Admin().DeleteRecords(t.Context(), kadm.OffsetsList{{Topic: topic.Name, At: 20}}.Offsets())
	f.Must(err)
	f.Fails("offsets 10-19", "--accept-loss")
	f.Expect("SELECT count() FROM all_orders", "10")
	_, err = f.Start(engine.Options{UntilEnd: true, AcceptLoss: true}).Wait()
	f.Must(err)
	f.Expect("SELECT count(), minIf(id, id >= 10) FROM all_orders", "20\t20")
}

func TestStart(t *testing.T) {
	t.Parallel()
	for start, want := range map[string]string{"earliest": "[0,1,2]", "latest": "[2]", "2024-01-02 00:00:00": "[1,2]"} {
		t.Run(start, func(t *testing.T) {
			f := enginetest.New(t, strings.Replace(plainFeed, "format: json", "format: json, start: "+start, 1))
			topic := f.Topic("orders", 1)
			for id := range 2 {
				topic.SendRecords(&kgo.Record{Value: fmt.Appendf(nil, `{"id":%d}`, id), Timestamp: time.Date(2024, 1, 1+2*id, 0, 0, 0, 0, time.UTC)})
			}
			f.Run()
			topic.Send(`{"id":2}`)
			f.Run()
			f.Expect(allIDs, want)
		})
	}
}

func TestNewPartitionIsReadWhole(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, strings.Replace(plainFeed, "format: json", "format: json, start: latest", 1))
	topic := f.Topic("orders", 1)
	live := f.Start(engine.Options{})
	f.Await("the shard", func() bool { return len(live.Latest().Shards) == 1 })
	topic.Grow(2)
	topic.SendRecords(&kgo.Record{Partition: 1, Value: []byte(`{"id":1}`)})
	f.AwaitRows("all_orders", allIDs, "[1]")
}

func TestRenamedSourceGoesOn(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, plainFeed)
	topic := f.Topic("orders", 2)
	topic.Send(`{"id":0}`, `{"id":1}`)
	f.Run()
	f.Edit(strings.Replace(plainFeed, "name: orders", "name: SQ_orders", 1))
	topic.Send(`{"id":2}`)
	f.Run()
	f.Expect(allIDs, "[0,1,2]")
}

func TestRecordMetadata(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `
steps:
  - name: orders
    source: {topic: "${NAME}-orders", format: json, ports: {id: bigint}}
  - name: audit
    expression:
      ports: {k: kafka.key, p: kafka.partition, o: kafka.offset, at: kafka.timestamp, h: kafka.headers}
  - name: all_orders
    target: {table: all_orders}
`)
	at := time.Date(2025, 3, 4, 5, 6, 7, 0, time.UTC)
	f.Topic("orders", 2).SendRecords(
		&kgo.Record{Partition: 1, Value: []byte(`{"id":1}`), Timestamp: at},
		&kgo.Record{Partition: 1, Key: []byte("k2"), Value: []byte(`{"id":2}`), Timestamp: at,
			Headers: []kgo.RecordHeader{{Key: "from", Value: []byte("shop")}}})
	f.Run()
	f.Expect("SELECT id, k, p, o, toUnixTimestamp(at), h FROM all_orders ORDER BY id",
		fmt.Sprintf("1\t\\N\t1\t0\t%d\t{}\n2\tk2\t1\t1\t%[1]d\t{'from':'shop'}", at.Unix()))
}

func TestTombstones(t *testing.T) {
	t.Parallel()
	keyed := strings.Replace(plainFeed, "format: json", "format: json, key: [id]", 1)
	keys := [][]byte{[]byte("1"), []byte(`{"id":2}`), binary.BigEndian.AppendUint64(nil, 3), binary.BigEndian.AppendUint32(nil, 4)}
	for yaml, want := range map[string]string{keyed: "[0,5]", plainFeed: "[0,1,2,3,4,5]"} {
		f := enginetest.New(t, yaml)
		topic := f.Topic("orders", 1)
		topic.Send(enginetest.Numbered(`{"id":%d}`, 0, 6)...)
		for _, key := range keys {
			topic.SendRecords(&kgo.Record{Key: key})
		}
		counts := f.Run().Counts
		f.Expect(allIDs, want)
		if got := counts.Total(flow.Skipped) + counts.Total(flow.Deleted); got != 4 || counts.Total(flow.Rejected) > 0 {
			t.Errorf("the four tombstones are not accounted for: %v", counts)
		}
	}
}

// avroWriter registers a schema under a subject, and frames records with its id.
func avroWriter(f *enginetest.Feed, subject, fields string) func(map[string]any) []byte {
	schema := `{"type":"record","name":"Order","fields":[` + fields + `]}`
	_, services := f.Open()
	id, err := services.Registry.Register(f.T.Context(), subject, []byte(schema))
	f.Must(err)
	codec, err := goavro.NewCodec(schema)
	f.Must(err)
	return func(record map[string]any) []byte {
		value, err := codec.BinaryFromNative(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), record)
		f.Must(err)
		return value
	}
}

const avroFeed = `
steps:
  - name: orders
    source: {topic: "${NAME}-orders", format: avro}
  - name: all_orders
    target: {table: all_orders}
`

func TestUnframedRecordAmongAvro(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, avroFeed)
	topic := f.Topic("orders", 1)
	write := avroWriter(f, topic.Name+"-value", `{"name":"id","type":"long"},{"name":"note","type":["null","string"]}`)
	own := kgo.RecordHeader{Key: "origin", Value: []byte{0xff, 0}}
	topic.SendRecords(
		&kgo.Record{Value: write(map[string]any{"id": 1, "note": goavro.Union("string", "x")})},
		&kgo.Record{Key: []byte{1, 2}, Value: []byte("hello"), Headers: []kgo.RecordHeader{own}},
		&kgo.Record{Value: write(map[string]any{"id": 2, "note": nil})})
	f.Run()
	f.Expect("SELECT * FROM all_orders ORDER BY id", "1\tx\n2\t\\N")
	letters := f.DeadLetters()
	if len(letters) != 1 {
		t.Fatalf("got %d dead letters", len(letters))
	}
	letter := letters[0]
	if string(letter.Value) != "hello" || string(letter.Key) != "\x01\x02" || enginetest.Header(letter, own.Key) != string(own.Value) {
		t.Errorf("the record was not kept byte for byte: %+v", letter)
	}
	for name, want := range map[string]string{"step": "orders", "code": "decode", "topic": topic.Name, "partition": "0", "offset": "1", "row": ""} {
		if got := enginetest.Header(letter, "streamer."+name); got != want {
			t.Errorf("streamer.%s is %q, want %q", name, got, want)
		}
	}
	if got := enginetest.Header(letter, "traceparent"); len(got) != 55 {
		t.Errorf("traceparent is %q", got)
	}
}

func TestAvroTombstoneKey(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, strings.Replace(avroFeed, "format: avro", "format: avro, key: [id]", 1))
	topic := f.Topic("orders", 1)
	value, key := avroWriter(f, topic.Name+"-value", `{"name":"id","type":"long"},{"name":"n","type":"int"}`), avroWriter(f,
		topic.Name+"-key", `{"name":"id","type":"int"}`)
	for id := range 2 {
		topic.SendRecords(&kgo.Record{Key: key(map[string]any{"id": id}), Value: value(map[string]any{"id": id, "n": 7})})
	}
	topic.SendRecords(&kgo.Record{Key: key(map[string]any{"id": 0})})
	f.Run()
	f.Expect(allIDs, "[1]")
}

func TestRemovedFieldTakesTheColumnsDefault(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, avroFeed)
	f.Query("CREATE TABLE all_orders (id Int64, n Int32 DEFAULT 7) ENGINE MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 1000")
	topic := f.Topic("orders", 1)
	with := avroWriter(f, topic.Name+"-value", `{"name":"id","type":"long"},{"name":"n","type":"int"}`)
	without := avroWriter(f, topic.Name+"-value", `{"name":"id","type":"long"}`)
	topic.SendRecords(&kgo.Record{Value: with(map[string]any{"id": 1, "n": 1})}, &kgo.Record{Value: without(map[string]any{"id": 2})})
	f.Run()
	f.Expect("SELECT id, n FROM all_orders ORDER BY id", "1\t1\n2\t7")
}

func TestNewFieldBecomesAColumnWhileRunning(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, "commit_every: 50ms"+avroFeed)
	topic := f.Topic("orders", 2)
	first := avroWriter(f, topic.Name+"-value", `{"name":"id","type":"long"}`)
	topic.SendRecords(&kgo.Record{Value: first(map[string]any{"id": 1})})
	live := f.Start(engine.Options{})
	f.AwaitRows("all_orders", allIDs, "[1]")
	second := avroWriter(f, topic.Name+"-value", `{"name":"id","type":"long"},{"name":"city","type":["null","string"],"default":null}`)
	topic.SendRecords(&kgo.Record{Value: first(map[string]any{"id": 2})},
		&kgo.Record{Value: second(map[string]any{"id": 3, "city": goavro.Union("string", "Porto")})})
	f.AwaitRows("all_orders", allIDs, "[1,2,3]")
	f.Expect("SELECT id FROM all_orders WHERE city = 'Porto'", "3")
	if report, err := live.Stop(); err != nil || report.Read() != 3 {
		t.Errorf("the run read %d records and gave %v", report.Read(), err)
	}
}

func TestNewFieldDoesNotStopAJoiner(t *testing.T) {
	t.Parallel()
	const yaml = `
commit_every: 50ms
steps:
  - {name: orders, source: {topic: "${NAME}-orders", format: avro}}
  - {name: all_orders, target: {table: all_orders}}
  - {name: payments, source: {topic: "${NAME}-payments", format: json, ports: {order_id: bigint}}}
  - {name: paid, joiner: {master: orders, detail: payments, match: {id: order_id}}}
  - {name: paid_orders, target: {table: paid_orders%s}}
`
	const paidIDs = "SELECT arraySort(groupArray(id)) FROM paid_orders"
	f := enginetest.New(t, fmt.Sprintf(yaml, ""))
	orders, payments := f.Topic("orders", 2), f.Topic("payments", 2)
	first := avroWriter(f, orders.Name+"-value", `{"name":"id","type":"long"}`)
	orders.SendRecords(&kgo.Record{Value: first(map[string]any{"id": 1})})
	live := f.Start(engine.Options{})
	f.AwaitRows("all_orders", allIDs, "[1]")
	second := avroWriter(f, orders.Name+"-value", `{"name":"city","type":["null","string"],"default":null},{"name":"id","type":"long"}`)
	orders.SendRecords(&kgo.Record{Value: second(map[string]any{"id": 2, "city": goavro.Union("string", "Porto")})})
	payments.Send(`{"order_id":1}`, `{"order_id":2}`)
	f.AwaitRows("paid_orders", paidIDs, "[1,2]")
	_, err := live.Stop()
	f.Must(err)
	f.Expect("SELECT id FROM all_orders WHERE city = 'Porto'", "2")

	payments.Send(`{"order_id":2}`)
	if leftOut := fmt.Sprint(f.Run().Plan.LeftOut); !strings.Contains(leftOut, "step paid leaves out city") {
		t.Errorf("the run noted %s", leftOut)
	}
	f.Expect(paidIDs, "[1,2,2]")
	f.Edit(fmt.Sprintf(yaml, ", ports: [id, city]"))
	f.Fails("step paid has changed", "--rebuild")
}

func TestOneBadRowAmongAThousand(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, strings.Replace(plainFeed, "id: bigint not null", "id: bigint, ts: timestamp", 1))
	values := enginetest.Numbered(`{"id":%d,"ts":"2025-01-01T00:00:00Z"}`, 0, 1000)
	values[500] = `{"id":500,"ts":"soon"}`
	f.Topic("orders", 1).Send(values...)
	f.Run()
	f.Expect("SELECT count() FROM all_orders", "999")
	letters := f.DeadLetters()
	if len(letters) != 1 || enginetest.Header(letters[0], "streamer.offset") != "500" {
		t.Fatalf("got the dead letters %v", letters)
	}
	if message := enginetest.Header(letters[0], "streamer.error"); !strings.Contains(message, "ts") || !strings.Contains(message, "soon") {
		t.Errorf("the error names no column or value: %s", message)
	}
}

func TestValuesThatDoNotFitTheirColumns(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t,
		strings.Replace(plainFeed, "id: bigint not null", `id: bigint, at: timestamp, narrow: "decimal(12,2)", wide: "decimal(38,0)"`, 1))
	f.Query("CREATE TABLE all_orders (id Int64, at DateTime('UTC'), narrow Decimal(9,2), " +
		"wide Decimal(38,0)) ENGINE MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 1000")
	row := `{"id":%d,"at":"%s-01-01T00:00:00Z","narrow":%s,"wide":%s}`
	f.Topic("orders", 1).Send(fmt.Sprintf(row, 0, "2020", "1.5", "1"), fmt.Sprintf(row, 1, "1900", "1.5", "1"),
		fmt.Sprintf(row, 2, "2020", "50000000.00", "1"), fmt.Sprintf(row, 3, "2020", "1.5", "1"+strings.Repeat("0", 40)),
		fmt.Sprintf(row, 4, "2020", "1.5", "1"))
	f.Run()
	f.Expect(allIDs, "[0,4]")
	letters := f.DeadLetters()
	if len(letters) != 3 {
		t.Fatalf("got %d dead letters", len(letters))
	}
	for _, letter := range letters {
		if enginetest.Header(letter, "streamer.offset") != "2" {
			continue
		}
		var stored sinks.StoredRow
		f.Must(json.Unmarshal([]byte(enginetest.Header(letter, "streamer.row")), &stored))
		if !strings.Contains(string(stored.Values), `"narrow":50000000.00`) || stored.Ports[2].Type.String() != "decimal(12,2)" {
			t.Errorf("streamer.row holds %s of %s", stored.Values, stored.Ports)
		}
	}
}

func TestLargestRecordBecomesADeadLetter(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `
steps:
  - name: orders
    source: {topic: "${NAME}-orders", format: json, ports: {id: bigint, text: string}}
  - name: refuse
    filter: IIF(id = 1, ERROR('no'), TRUE)
  - name: all_orders
    target: {table: all_orders}
`)
	var noise strings.Builder
	for n := uint64(1); noise.Len() < 990_000; n = n*6364136223846793005 + 1442695040888963407 {
		fmt.Fprintf(&noise, "%x", n)
	}
	values := enginetest.Numbered(`{"id":%d,"text":"`+noise.String()+`"}`, 0, 3)
	f.Topic("orders", 1).Send(values...)
	f.Run()
	f.Expect("SELECT id, length(text) FROM all_orders ORDER BY id", fmt.Sprintf("0\t%d\n2\t%[1]d", noise.Len()))
	if letters := f.DeadLetters(); len(letters) != 1 || string(letters[0].Value) != values[1] ||
		len(enginetest.Header(letters[0], "streamer.row")) < noise.Len() {
		t.Errorf("the dead letter is not whole")
	}
}

func TestDroppedFieldsAreNotChecked(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `
steps:
  - name: SQ
    source: {topic: "${NAME}-orders", format: json, key: [id], ports: {id: bigint, size: integer, name: string}}
    drop: [size, id]
  - name: all_orders
    target: {table: all_orders}
`)
	f.Topic("orders", 1).Send(`{"id":1,"size":"large","name":"a"}`, `{"id":1,"size":2,"name":"b"}`, `{"id":2,"size":"small","name":"c"}`)
	f.Run()
	f.Expect("SELECT * FROM all_orders ORDER BY name", "b\t1\nc\t2") // the table still needs its key
}
