package engine_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/operators"
	"streamer/test/enginetest"
)

// keyedRecord makes a tombstone of an empty value.
func keyedRecord(key, value string) *kgo.Record {
	if value == "" {
		return &kgo.Record{Key: []byte(key)}
	}
	return &kgo.Record{Key: []byte(key), Value: []byte(value)}
}

func expectLetters(t *testing.T, f *enginetest.Feed, causes ...string) {
	t.Helper()
	letters := f.DeadLetters()
	for i, letter := range letters {
		if got := enginetest.Header(letter, "streamer.error"); i >= len(causes) || !strings.Contains(got, causes[i]) {
			t.Errorf("dead letter %d says: %s", i, got)
		}
	}
	if len(letters) < len(causes) {
		t.Errorf("got %d dead letters, want %d", len(letters), len(causes))
	}
}

func TestInsertThatWaitedForADeleteApplies(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, changeFeed)
	event := func(op string, previousCommit, lsn int) *kgo.Record {
		r := change(op, lsn, 1, lsn, "a")
		r.Value = []byte(strings.Replace(string(r.Value), `"lsn"`, fmt.Sprintf(`"sequence":"[\"%d\",\"%d\"]","lsn"`, previousCommit, lsn), 1))
		return r
	}
	topic := f.Topic("items", 1)
	topic.SendRecords(event("u", 300, 344), event("d", 300, 488), tombstone(1), event("c", 600, 424))
	expectCount(t, f.Run(), operators.Repeated, 0)
	topic.SendRecords(event("u", 300, 344), event("d", 300, 488), tombstone(1))
	expectCount(t, f.Run(), operators.Repeated, 2)
	f.Expect(allItems, "1\t424\ta")
	f.Expect("SELECT items, total FROM totals", "1\t424")
}

func TestChangesFromAnotherReplicaApplyAndOutliveAnOlderTruncate(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, strings.Replace(changeFeed, "format: debezium", "format: debezium, key: [id]", 1))
	event := func(op string, id, gtid, file int) string {
		return fmt.Sprintf(`{"after":{"id":%d,"n":%d,"body":"a"},"op":%q,"source":{"connector":"mysql","server_id":1,`+
			`"ts_ms":170000000%[2]d000,"gtid":"3e11fa47-71ca:%[2]d","file":"bin.00000%[4]d","pos":%[2]d00}}`, id, gtid, op, file)
	}
	topic := f.Topic("items", 1)
	topic.Send(event("t", 0, 1, 9), event("c", 1, 2, 9))
	f.Run()
	topic.Send(event("u", 1, 3, 2), event("c", 2, 4, 2))
	f.Run()
	f.Expect(allItems, "1\t3\ta\n2\t4\ta")
}

func TestKeyThatIsNotThePrimaryKey(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, strings.Replace(changeFeed, "format: debezium", "format: debezium, key: [body]", 1))
	deletion := func(lsn, id int) *kgo.Record {
		r := change("d", lsn, id, 0, "")
		r.Value = []byte(strings.Replace(string(r.Value), `"before":null`, fmt.Sprintf(`"before":{"id":%d,"n":0,"body":""}`, id), 1))
		return r
	}
	topic := f.Topic("items", 1)
	topic.SendRecords(change("c", 1, 1, 1, "a"), change("c", 2, 2, 2, "b"), change("c", 3, 3, 4, ""), change("c", 4, 4, 8, "d"))
	f.Run()
	topic.SendRecords(deletion(5, 1), tombstone(1), change("u", 6, 2, 16, "a"), tombstone(4), deletion(7, 9), change("c", 2, 2, 2, "b"))
	f.Run()
	f.Expect(allItems, "2\t16\ta\n3\t4\t")
	f.Expect("SELECT items, total FROM totals", "2\t20")
	expectLetters(t, f, "names no row")
}

func TestChangeTombstonesOfAnyKeyConverter(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, strings.Replace(changeFeed, "format: debezium", "format: debezium, key: [id]", 1))
	f.Topic("items", 1).SendRecords(keyedRecord("Struct{id=0}", string(change("c", 1, 0, 1, "a").Value)),
		keyedRecord("Struct{id=2}", string(change("c", 2, 2, 2, "b").Value)), keyedRecord("Struct{id=0}", ""))
	f.Run()
	f.Expect(allItems, "2\t2\tb")
	expectLetters(t, f)
}

func TestFlattenedEventsGiveTheTableOfWholeOnes(t *testing.T) {
	t.Parallel()
	const schema = `{"schema":{"type":"struct","fields":[{"field":"id","type":"int32"},{"field":"op","type":"string"},` +
		`{"field":"body","type":"string"},{"field":"at","type":"int64","name":"io.debezium.time.MicroTimestamp"},` +
		`{"field":"__deleted","type":"string"}]},"payload":%s}`
	const ports = `ports: {id: integer, op: string, body: string, at: timestamp}, encodings: {at: micros}`
	for fields, envelope := range map[string]string{"start: earliest": schema, ports: "%s"} {
		f := enginetest.New(t, capturing(fields))
		event := func(id int, body, more string) *kgo.Record {
			value := fmt.Sprintf(`{"id":%d,"op":"d","body":%q,"at":28800000000%s}`, id, body, more)
			return keyedRecord(fmt.Sprintf(`{"id":%d}`, id), fmt.Sprintf(envelope, value))
		}
		const place = `,"__source_ts_ms":1700000000000,"__lsn":`
		f.Topic("items", 1).SendRecords(event(1, "long", ""), event(2, "b", ""), event(3, "c", ""), event(4, "d", ""),
			event(1, unchanged, `,"__deleted":"false"`), event(2, "", `,"__deleted":"true"`), tombstone(2), event(3, "", `,"__op":"d"`), tombstone(4),
			event(5, "new", place+"20"), event(5, "old", place+"10"))
		f.Run()
		f.Expect("SELECT * FROM items ORDER BY id", "1\td\tlong\t1970-01-01 08:00:00.000000\n5\td\tnew\t1970-01-01 08:00:00.000000")
		expectLetters(t, f)
	}
}

func TestRepeatedTombstoneOfAFlattenedDeleteLosesNoLargeValue(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, changeFeed)
	event := func(lsn int, body string) *kgo.Record {
		return keyedRecord(`{"id":1}`, fmt.Sprintf(`{"id":1,"n":%d,"body":%q,"__source_ts_ms":1700000000000,"__lsn":%[1]d}`, lsn, body))
	}
	topic := f.Topic("items", 1)
	for range 2 {
		topic.SendRecords(event(10, "old"), tombstone(1), event(30, "long"), event(40, unchanged))
	}
	f.Run()
	f.Expect(allItems, "1\t40\tlong")
	expectLetters(t, f)
}

func TestFlattenedEventsInAvro(t *testing.T) {
	t.Parallel()
	for fields, want := range map[string]string{"debezium": "2", "avro, ports: {id: integer, n: integer, body: string}": "1"} {
		f := enginetest.New(t, strings.Replace(capturing("key: [id]"), "debezium", fields, 1))
		topic := f.Topic("items", 1)
		write := avroWriter(f, topic.Name+"-value",
			`{"name":"id","type":"int"},{"name":"n","type":"int"},{"name":"body","type":"string"},{"name":"__deleted","type":"string"}`)
		event := func(id, n int, body string, deleted bool) string {
			return string(write(map[string]any{"id": id, "n": n, "body": body, "__deleted": fmt.Sprint(deleted)}))
		}
		topic.Send(event(1, 1, "long", false), event(2, 1, "b", false), event(1, 2, unchanged, false), event(2, 0, "", true))
		f.Run()
		f.Expect("SELECT * FROM items", "1\t"+want+"\tlong")
	}
}

func TestFlattenedEventsReadAsJSON(t *testing.T) {
	t.Parallel()
	feed := strings.Replace(changeFeed, "format: debezium", "format: json, key: [id]", 1)
	for yaml, want := range map[string]string{feed: "long", strings.Replace(feed, "key:", "placeholder: none, key:", 1): unchanged} {
		f := enginetest.New(t, yaml)
		f.Topic("items", 1).Send(`{"id":1,"n":1,"body":"long"}`, `{"id":2,"n":2,"body":"b"}`,
			`{"id":1,"n":1,"body":"`+unchanged+`","__deleted":"false"}`, `{"id":2,"n":0,"body":"","__deleted":"true"}`)
		f.Run()
		if f.Expect(allItems, "1\t1\t"+want); want != unchanged {
			expectLetters(t, f, "format: debezium")
		}
	}
}

func TestPlaceholderIsNotStoredWithoutItsState(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, strings.Replace(changeFeed, "format: debezium", "format: debezium, placeholder: none", 1))
	f.Topic("items", 1).SendRecords(change("c", 1, 1, 1, "long"), change("u", 2, 1, 2, unchanged))
	f.Run()
	f.Expect(allItems, "1\t1\tlong")
	expectLetters(t, f, "remove placeholder: none")
}

const keyedFeed = `steps:
  - {name: SQ, source: {topic: "${NAME}-items", key: [id], ports: {id: integer, n: integer}}}
  - {name: items, target: {table: items}}
`

func TestTombstoneOfAnotherKeyDeletesNothing(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, keyedFeed)
	topic := f.Topic("items", 2)
	topic.SendRecords(keyedRecord("7", `{"id":1,"n":7}`), keyedRecord("8", `{"id":7,"n":8}`))
	f.Run()
	topic.SendRecords(keyedRecord("7", ""), on(1, keyedRecord("1", "")), keyedRecord("9", `{"id":2}`)) // partition 1 has shown nothing
	f.Run()
	f.Expect("SELECT id FROM items ORDER BY id", "1\n2\n7")
	expectLetters(t, f, "key: [kafka.key]", "key: [kafka.key]")
}

func TestKeyingByTheRecordKeyTakesAnyTombstone(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, strings.NewReplacer("key: [id]", "key: [kafka.key]", "table: items", "table: items, key: [id]").Replace(keyedFeed))
	f.Topic("items", 1).SendRecords(keyedRecord("u-7", `{"id":1,"n":7}`), keyedRecord("u-8", `{"id":7,"n":8}`), keyedRecord("u-7", ""))
	f.Run()
	f.Expect("SELECT * FROM items", "7\t8")
	expectLetters(t, f)
}
