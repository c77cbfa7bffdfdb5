package engine_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/engine"
	"streamer/internal/engine/flow"
	"streamer/operators"
	"streamer/test/enginetest"
)

const changeFeed = `steps:
  - name: SQ
    source: {topic: "${NAME}-items", format: debezium, ports: {id: integer, n: integer, body: string}}
  - name: items
    target: {table: items}
  - name: AGG
    from: SQ
    aggregator: {ports: {items: "COUNT(*)", total: "SUM(n)"}}
  - name: totals
    target: {table: totals}
`

const (
	allItems  = "SELECT id, n, body FROM items ORDER BY id"
	unchanged = "__debezium_unavailable_value"
)

// change returns an event of PostgreSQL's. A delete has no before, and a truncate no key.
func change(op string, lsn, id, n int, body string) *kgo.Record {
	after := fmt.Sprintf(`{"id":%d,"n":%d,"body":%q}`, id, n, body)
	if op == "d" || op == "t" {
		after = "null"
	}
	r := &kgo.Record{Value: fmt.Appendf(nil, `{"before":null,"after":%s,"source":{"connector":"postgresql","ts_ms":1700000000000,"lsn":%d},"op":%q}`,
		after, lsn, op)}
	if op != "t" {
		r.Key = tombstone(id).Key
	}
	return r
}

func tombstone(id int) *kgo.Record { return &kgo.Record{Key: fmt.Appendf(nil, `{"id":%d}`, id)} }

func on(partition int32, r *kgo.Record) *kgo.Record { r.Partition = partition; return r }

func expectCount(t *testing.T, report engine.Report, outcome string, want int64) {
	t.Helper()
	if got := report.Counts["SQ"][outcome]; got != want {
		t.Errorf("%d rows are %s, want %d", got, outcome, want)
	}
}

func TestRedeliveredDeleteLoses(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, changeFeed)
	topic := f.Topic("items", 1)
	topic.SendRecords(change("c", 10, 1, 10, "a"), change("d", 20, 1, 0, ""), tombstone(1), change("c", 30, 1, 30, "b"), change("d", 20, 1, 0, ""))
	expectCount(t, f.Run(), operators.Repeated, 1)
	topic.SendRecords(tombstone(1)) // in another run than its delete
	expectCount(t, f.Run(), flow.Skipped, 1)
	f.Expect(allItems, "1\t30\tb")
	f.Expect("SELECT items, total FROM totals", "1\t30")
}

func TestTombstonesAndDeletesWithOnlyAKey(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, changeFeed)
	keyless := change("d", 60, 3, 0, "")
	keyless.Key = nil
	f.Topic("items", 1).SendRecords(change("r", 5, 1, 1, "a"), change("r", 5, 2, 2, "b"), change("r", 5, 3, 3, "c"),
		change("d", 20, 1, 0, ""), tombstone(1), tombstone(2), keyless, &kgo.Record{Value: []byte(`{"id":4}`)})
	report := f.Run()
	f.Expect(allItems, "3\t3\tc")
	if deleted := report.Counts["items"][flow.Deleted]; deleted != 2 {
		t.Errorf("the table took %d deletes, want 2", deleted)
	}
	letters := f.DeadLetters()
	if len(letters) != 2 || string(letters[0].Value) != string(keyless.Value) ||
		!strings.Contains(enginetest.Header(letters[0], "streamer.error"), "names no row") ||
		!strings.Contains(enginetest.Header(letters[1], "streamer.error"), "format: json") {
		t.Errorf("got the dead letters %v", letters)
	}
}

func TestDeleteFindsARowThatIsOrderedByMoreThanItsKey(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, strings.Replace(changeFeed, "{table: items}", "{table: items, key: [n, id]}", 1))
	topic := f.Topic("items", 1)
	topic.SendRecords(change("c", 10, 1, 7, "a"), change("c", 11, 2, 7, "b"))
	f.Run()
	topic.SendRecords(change("d", 20, 1, 0, ""))
	f.Run()
	f.Expect(allItems, "2\t7\tb")
}

func TestUnchangedLargeValuesKeepTheirLastValue(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, changeFeed)
	topic := f.Topic("items", 1)
	topic.SendRecords(change("c", 10, 1, 1, "long"), change("c", 11, 2, 2, "other"), change("u", 12, 1, 2, unchanged))
	f.Run()
	topic.SendRecords(change("u", 20, 3, 3, unchanged), change("u", 21, 1, 3, unchanged), change("u", 22, 2, 4, "new"))
	f.Run()
	f.Expect(allItems, "1\t3\tlong\n2\t4\tnew")
	if letters := f.DeadLetters(); len(letters) != 1 ||
		!strings.Contains(enginetest.Header(letters[0], "streamer.error"), "unchanged large value of body") {
		t.Errorf("got the dead letters %v", letters)
	}
}

func TestTruncateReachesEveryPartition(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, changeFeed)
	topic := f.Topic("items", 3)
	topic.SendRecords(on(0, change("c", 10, 1, 1, "a")), on(1, change("c", 11, 2, 2, "b")), on(2, change("c", 30, 3, 4, "newer")))
	f.Run()
	topic.SendRecords(on(0, change("t", 20, 0, 0, "")))
	f.Run()
	topic.SendRecords(on(1, change("c", 12, 4, 8, "older")), on(1, change("c", 31, 2, 16, "again")), on(2, change("t", 20, 0, 0, "")))
	f.Run()
	f.Expect(allItems, "2\t16\tagain\n3\t4\tnewer")
	f.Expect("SELECT items, total FROM totals", "2\t20")
}

func TestUpdateOfADeclaredKeyMovesTheRow(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, strings.Replace(changeFeed, "format: debezium", "format: debezium, key: [body]", 1))
	f.Topic("items", 1).Send(`{"after":{"id":1,"n":1,"body":"a"},"op":"c"}`,
		`{"before":{"id":1,"n":1,"body":"a"},"after":{"id":1,"n":2,"body":"b"},"op":"u"}`)
	expectCount(t, f.Run(), flow.In, 2)
	f.Expect(allItems, "1\t2\tb")
}

func TestCapturedTableGainsAColumn(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, "steps:\n  - {name: SQ, source: {topic: '${NAME}-items', format: debezium}}\n  - {name: items, target: {table: items}}\n")
	event := func(id int, fields, values string) *kgo.Record {
		return on(int32(id%2), &kgo.Record{
			Key: fmt.Appendf(nil, `{"schema":{"fields":[{"field":"id","type":"int32"}]},"payload":{"id":%d}}`, id),
			Value: fmt.Appendf(nil,
				`{"schema":{"fields":[{"field":"after","type":"struct","fields":[{"field":"id","type":"int32"}%s]}]},"payload":{"after":{"id":%d%s},"op":"c"}}`, fields, id, values),
		})
	}
	const price = `,{"field":"price","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"%d"}}`
	topic := f.Topic("items", 2)
	topic.SendRecords(event(0, "", ""), event(1, "", ""))
	running := f.Start(engine.Options{})
	f.AwaitRows("items", "SELECT count() FROM items", "2")
	topic.SendRecords(event(2, fmt.Sprintf(price, 4), `,"price":"BAg="`))
	f.AwaitRows("items", "SELECT count() FROM items", "3")
	_, err := running.Stop()
	f.Must(err)
	f.Expect("SELECT id, price FROM items ORDER BY id", "0\t\\N\n1\t\\N\n2\t0.1032")
}

// A random history, with the repeats of a connector that restarts, gives the table that the database has.
func TestChangesGiveTheDatabasesTable(t *testing.T) {
	t.Parallel()
	const seed, partitions = 6, 3
	random := rand.New(rand.NewPCG(seed, seed))
	f := enginetest.New(t, changeFeed)
	topic := f.Topic("items", partitions)
	type item struct {
		n    int
		body string
	}
	table := map[int]item{}
	var log []*kgo.Record
	for range 4 {
		sent := len(log)
		for range 150 {
			id, lsn := random.IntN(40), len(log)+1
			partition := int32(id % partitions)
			old, exists := table[id]
			switch roll := random.IntN(100); {
			case roll == 0:
				clear(table)
				log = append(log, on(partition, change("t", lsn, 0, 0, "")))
			case exists && roll < 25:
				delete(table, id)
				log = append(log, on(partition, change("d", lsn, id, 0, "")), on(partition, tombstone(id)))
			case exists && roll < 60:
				table[id] = item{lsn, old.body}
				log = append(log, on(partition, change("u", lsn, id, lsn, unchanged)))
			default:
				table[id] = item{lsn, fmt.Sprint("body", lsn)}
				log = append(log, on(partition, change("c", lsn, id, lsn, table[id].body)))
			}
		}
		again := random.IntN(len(log))
		for log[again].Value == nil {
			again--
		}
		var records []*kgo.Record
		for _, r := range slices.Concat(log[sent:], log[again:again+random.IntN(len(log)-again)]) {
			records = append(records, &kgo.Record{Partition: r.Partition, Key: r.Key, Value: r.Value})
		}
		topic.SendRecords(records...)
		f.Run()
		var rows []string
		total := 0
		for id := range 40 {
			if row, exists := table[id]; exists {
				rows, total = append(rows, fmt.Sprintf("%d\t%d\t%s", id, row.n, row.body)), total+row.n
			}
		}
		f.Expect(allItems, strings.Join(rows, "\n"))
		f.Expect("SELECT items, ifNull(total, 0) FROM totals", fmt.Sprintf("%d\t%d", len(rows), total))
	}
	if letters := f.DeadLetters(); len(letters) > 0 {
		t.Errorf("got %d dead letters, such as: %s", len(letters), enginetest.Header(letters[0], "streamer.error"))
	}
}

func TestHistoryKeepsWhatATruncateHasOvertaken(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `steps:
  - {name: in, source: {topic: "${NAME}-items", format: debezium, key: [id], ports: {id: integer, body: string}}}
  - {name: dim, dimension: {table: dim, key: [id], history: [body]}}`)
	event := func(op string, second int, body string) string {
		return fmt.Sprintf(`{"op":%q,"after":{"id":1,"body":%q},"source":{"connector":"postgresql","lsn":%d,"ts_ms":%d}}`,
			op, body, second, 1_700_000_040_000+1000*second)
	}
	f.Topic("items", 1).Send(event("c", 1, "a"), event("u", 2, "b"), event("t", 3, ""), event("c", 4, "c"))
	f.Run()
	f.Expect("SELECT body, toSecond(valid_from), toSecond(valid_to) FROM dim ORDER BY version", "a\t0\t2\nb\t2\t3\nc\t4\t0")
}
