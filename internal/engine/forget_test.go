package engine_test

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/test/enginetest"
)

// pastSpan is longer than the least forget_after, and its steps.
const pastSpan = 1200 * time.Millisecond

func TestKeysAreForgottenOnlyOnceTheirRecordsAreRead(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `
shards: 2
steps:
  - {name: events, source: {topic: "${NAME}-events", format: json, ports: {id: bigint}}}
  - {name: once, deduplicate: {key: [id], forget_after: 1s}}
  - {name: firsts, target: {table: firsts}}
`)
	topic, ids := f.Topic("events", 2), enginetest.Numbered(`{"id":%d}`, 0, 10)
	sent := time.Now()
	topic.Send(ids...)
	f.Run()
	// The duplicates came in time, though the feed reads them only after the span has passed.
	var duplicates []*kgo.Record
	for i, id := range ids {
		duplicates = append(duplicates, &kgo.Record{Partition: int32(i % 2), Value: []byte(id), Timestamp: sent})
	}
	topic.SendRecords(duplicates...)
	time.Sleep(pastSpan)
	f.Run()
	f.Expect("SELECT count() FROM firsts", "10")

	time.Sleep(pastSpan)
	f.Run()
	topic.Send(ids...)
	f.Run()
	f.Expect("SELECT count() FROM firsts", "20")
}

func TestTruncateSaysThatItMissedForgottenRows(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, "shards: 1\n"+strings.Replace(changeFeed, "format: debezium", "format: debezium, forget_after: 1s", 1))
	topic := f.Topic("items", 1)
	topic.SendRecords(change("c", 100, 1, 1, "a"))
	f.Run()
	time.Sleep(pastSpan)
	f.Run()
	topic.SendRecords(change("c", 200, 2, 2, "b"), change("t", 300, 0, 0, ""), change("c", 400, 3, 4, "c"))
	f.Run()
	f.Expect(allItems, "1\t1\ta\n3\t4\tc")
	f.Expect("SELECT items, total FROM totals", "2\t5")
	expectLetters(t, f, "the truncate has not deleted")
}
