package replay_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestCorrectionOfAnOldRowCountsLiveAndInARebuild(t *testing.T) {
	t.Parallel()
	f := newFeed(t, `
steps:
  - name: orders
    source: {topic: "${NAME}-orders", format: json, ports: {id: bigint, total: bigint, at: timestamp}, key: [id], event_time: at, lateness: 1h}
  - {name: daily, aggregator: {window: {tumbling: 1d}, ports: {total: SUM(total)}}}
  - {name: days, target: {table: days}}
`)
	orders := f.Topic("orders", 1)
	orders.Send(`{"id":1,"total":10,"at":"2026-01-05T09:00:00Z"}`, `{"id":2,"total":1,"at":"2026-01-05T12:00:00Z"}`)
	f.Run()
	orders.Send(`{"id":1,"total":500,"at":"2026-01-05T09:00:00Z"}`)
	f.Run()
	f.Expect("SELECT total FROM days", "501")
	f.do("rebuild")
	f.Expect("SELECT total FROM days", "501")
	f.expectLetters()
}

const minuteCounts = "  - {name: s, aggregator: {window: {tumbling: 1m}, ports: {n: COUNT(*)}}}\n  - {name: t, target: {table: t}}\n"

func eventsOf(partition int32, first, end int) (records []*kgo.Record) {
	for id := first; id < end; id++ {
		records = append(records, &kgo.Record{Partition: partition, Value: []byte(event(id)), Timestamp: timeOf(id)})
	}
	return records
}

// The live feed takes the stragglers only because the other partition is slow, which it is not when it is read again.
func TestReplaysTakeTheStragglersThatTheFeedTook(t *testing.T) {
	t.Parallel()
	f := newFeed(t, "shards: 1"+eventSource+minuteCounts)
	events := f.Topic("events", 2)
	events.SendRecords(append(eventsOf(0, 0, 600), eventsOf(0, 0, 5)...)...)
	f.Run()
	events.SendRecords(eventsOf(1, 590, 600)...)
	f.Run()
	for _, args := range [][]string{{"range", "0:0", "0:30"}, rebuild, everything} {
		f.do(args...)
		f.Expect("SELECT n FROM t ORDER BY window_start", "65\n"+strings.Repeat("60\n", 8)+"70")
		f.expectLetters()
	}
}

func TestRangeKeepsTheLetterOfAWindowThatItDoesNotReplace(t *testing.T) {
	t.Parallel()
	f := newFeed(t, eventSource+minuteCounts)
	events := f.Topic("events", 1)
	sendEvents(events, 0, 100)
	f.Run()
	sendEvents(events, 5, 6)
	sendEvents(events, 1000, 1200)
	f.Run()
	f.do("range", "0:100", "")
	f.expectLetters("s " + event(5))
	f.Expect("SELECT sum(n) FROM t", "300")
}
