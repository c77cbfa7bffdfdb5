package replay_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const keyedRows = `
steps:
  - {name: rows, source: {topic: "${NAME}-rows", ports: {k: bigint, v: integer}, key: [k]}}
  - {name: current, target: {table: current}}
`

const valuesByCount = "SELECT v, count() FROM current GROUP BY v ORDER BY v"

// rowsAt returns a record for each of some keys, spread over partitions, with a timestamp that is off the clock.
func rowsAt(off time.Duration, first, end, partitions int, v int64) (records []*kgo.Record) {
	for k := first; k < end; k++ {
		records = append(records, &kgo.Record{Partition: int32(k % partitions), Timestamp: time.Now().Add(off),
			Key: fmt.Append(nil, k), Value: fmt.Appendf(nil, `{"k":%d,"v":%d}`, k, v)})
	}
	return records
}

func TestTimestampAheadDoesNotBeatKeysThatMove(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name          string
		stray, others time.Duration
		runs          bool // after each step, and not only at the end
	}{
		{"far ahead", 50 * time.Minute, 0, true},
		{"far ahead in a backlog", 50 * time.Minute, 0, false},
		{"a little ahead", 2 * time.Minute, 0, true},
		{"ahead long ago", -time.Hour, -2 * time.Hour, false},
		{"every producer fast", 3 * time.Minute, 3 * time.Minute, true},
		{"every producer fast in a backlog", 3 * time.Minute, 3 * time.Minute, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			f := newFeed(t, keyedRows)
			topic := f.Topic("rows", 1)
			for _, records := range [][]*kgo.Record{rowsAt(c.stray, 999, 1000, 1, 0), rowsAt(c.others, 0, 100, 1, 1)} {
				if topic.SendRecords(records...); c.runs {
					f.Run()
				}
			}
			topic.Grow(4)
			topic.SendRecords(rowsAt(c.others+time.Second, 0, 100, 4, 2)...)
			f.Run()
			f.Expect(valuesByCount, "0\t1\n2\t100")
			for _, command := range [][]string{{"range", "0:0", "0:101"}, {"range", "0:50", "0:110"}, {"rebuild"}, {"range", "0:0", "0:60"}} {
				f.do(command...)
				f.Expect(valuesByCount, "0\t1\n2\t100")
			}
		})
	}
}

func TestTimestampAheadDoesNotBeatAnotherTopic(t *testing.T) {
	t.Parallel()
	f := newFeed(t, `
steps:
  - {name: rows, source: {topic: "${NAME}-rows", ports: {k: bigint, v: integer}}}
  - {name: more, source: {topic: "${NAME}-more", ports: {k: bigint, v: integer}}}
  - {name: current, from: [rows, more], target: {table: current, key: [k]}}
`)
	f.Topic("rows", 1).SendRecords(append(rowsAt(4*time.Minute, 999, 1000, 1, 0), rowsAt(0, 0, 10, 1, 1)...)...)
	f.Topic("more", 1).SendRecords(rowsAt(time.Second, 0, 10, 1, 2)...)
	f.Run()
	f.Expect(valuesByCount, "0\t1\n2\t10")
}

func TestRedriveKeepsWhatThePartitionHasShown(t *testing.T) {
	t.Parallel()
	f := newFeed(t, strings.Replace(keyedRows, "v: integer", `v: "decimal(1,0)"`, 1))
	topic := f.Topic("rows", 1)
	topic.SendRecords(rowsAt(time.Hour, 1, 2, 1, 10)...) // too large, and ahead
	topic.SendRecords(&kgo.Record{Key: []byte("2"), Value: []byte(`{"k":0,"v":3}`)})
	topic.SendRecords(append(rowsAt(0, 1, 2, 1, 1), rowsAt(0, 3, 40, 1, 1)...)...)
	topic.SendRecords(&kgo.Record{Key: []byte("x"), Value: []byte(`{"k":2,"v":2}`)}, &kgo.Record{Key: []byte("2")})
	topic.SendRecords(rowsAt(0, 40, 60, 1, 1)...)
	f.Run()
	f.Edit(strings.Replace(keyedRows, "v: integer", `v: "decimal(2,0)"`, 1))
	f.do("redrive")
	f.Expect(valuesByCount, "1\t58\n2\t1\n3\t1")
	f.expectLetters("rows ")
}

func TestRangeIsRefusedWhereCorrectionsAreForgotten(t *testing.T) {
	t.Parallel()
	f := newFeed(t, keyedRows)
	var records []*kgo.Record
	for i := range 70 {
		records = append(append(records, rowsAt(time.Hour, 999, 1000, 1, 0)...), rowsAt(time.Duration(i-99)*time.Minute, 0, 2, 1, int64(i))...)
	}
	f.Topic("rows", 1).SendRecords(records...)
	f.Run()
	f.refused("no longer known", "range", "0:0", "0:9")
	f.do("range", "0:100", "0:209")
	f.Expect(valuesByCount, "0\t1\n69\t2")
}
