package engine_test

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/engine"
	"streamer/internal/engine/deployment"
	"streamer/test/enginetest"
)

const quietShards = 8

const quietWindow = `
steps:
  - name: events
    source: {topic: "${NAME}-events", format: json, event_time: at, lateness: 1s, idle_after: 1h, ports: {id: bigint, at: timestamp}}
  - name: counted
    aggregator: {group_by: [id], window: {tumbling: 1h}, ports: {n: COUNT(*)}}
  - name: counts
    target: {table: counts}
`

var quietStart = time.Date(2024, 1, 1, 0, 10, 0, 0, time.UTC)

// sendQuietly sends the events up to end in one go, a second apart and to the partitions in turn, and waits for their rows.
func sendQuietly(f *enginetest.Feed, topic *enginetest.Topic, first, end int) {
	var records []*kgo.Record
	for id := first; id < end; id++ {
		at := quietStart.Add(time.Duration(id) * time.Second).Format(time.RFC3339)
		records = append(records, &kgo.Record{Partition: int32(id % quietShards), Value: fmt.Appendf(nil, `{"id":%d,"at":%q}`, id, at)})
	}
	topic.SendRecords(records...)
	f.AwaitRows("counts", "SELECT sum(n) FROM counts", fmt.Sprint(end))
}

// awaitClosed returns once every shard's checkpoint has the watermark that the events up to end give.
func awaitClosed(f *enginetest.Feed, end int) {
	want := quietStart.Add(time.Duration(end-quietShards-1) * time.Second).UnixMicro()
	f.Await("the watermark in every checkpoint", func() bool {
		return !slices.ContainsFunc(checkpoints(f), func(c *deployment.Checkpoint) bool { return c == nil || c.Closed["counts"] != want })
	})
}

func TestOneRecordCommitsOnlyTheShardsThatItTouches(t *testing.T) {
	t.Parallel()
	const records = 12
	f := enginetest.New(t, quietWindow)
	topic := f.Topic("events", quietShards)
	f.Start(engine.Options{})
	sendQuietly(f, topic, 0, quietShards)
	awaitClosed(f, quietShards)
	written := func(suffix string) (records int64) {
		ends, err := f.Admin().ListEndOffsets(t.Context(), f.Name+suffix)
		f.Must(err)
		ends.Each(func(end kadm.ListedOffset) { records += end.Offset })
		return records / 2 // each has its marker
	}
	commits, states, began := written(".checkpoints"), written(".state"), time.Now()
	for id := quietShards; id < quietShards+records; id++ {
		sendQuietly(f, topic, id, id+1)
	}
	// One shard reads a record and one counts it, which then notes its delivery and its table. Each may also commit a
	// watermark every 8 s, and confirm its ownership after 10 s.
	most := 4*records + int64(time.Since(began)/time.Second)*3/2
	if commits = written(".checkpoints") - commits; commits > most {
		t.Errorf("%d records have made %d checkpoints, and not %d at most", records, commits, most)
	}
	if states = written(".state") - states; states > records {
		t.Errorf("%d records have made %d records of state", records, states)
	}
	awaitClosed(f, quietShards+records)
}

func TestWatermarksThatWereNotCommittedComeAgainAfterACrash(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, quietWindow)
	topic := f.Topic("events", quietShards)
	first := f.Spawn(enginetest.Child{})
	sendQuietly(f, topic, 0, quietShards)
	sendQuietly(f, topic, quietShards, quietShards+1)
	sendQuietly(f, topic, quietShards+1, quietShards+2)
	first.Signal(syscall.SIGKILL)
	first.WaitKilled()
	f.Start(engine.Options{})
	awaitClosed(f, quietShards+2)
	f.Expect("SELECT count(), sum(n) FROM counts", "10\t10")
}
