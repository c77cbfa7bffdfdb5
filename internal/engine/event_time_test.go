package engine_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/engine"
	"streamer/internal/engine/deployment"
	"streamer/test/enginetest"
)

var lastYear = time.Date(time.Now().Year()-1, time.March, 1, 0, 0, 0, 0, time.UTC)

// event is a record whose event time is some way into lastYear.
func event(partition, id int, after time.Duration) *kgo.Record {
	return &kgo.Record{Partition: int32(partition), Value: fmt.Appendf(nil, `{"id":%d,"at":%q}`, id, lastYear.Add(after).Format(time.RFC3339Nano))}
}

// events spreads n records evenly over a span of time. Their ids count up from 0.
func events(partition, n int, from, span time.Duration) []*kgo.Record {
	records := make([]*kgo.Record, n)
	for id := range records {
		records[id] = event(partition, id, from+span/time.Duration(n)*time.Duration(id))
	}
	return records
}

func eventSource(name, timing string) string {
	return fmt.Sprintf(`
  - name: %s
    source: {topic: "${NAME}-%[1]s", format: json, ports: {id: bigint, at: timestamp}, event_time: at, %s}`, name, timing)
}

func windowCounts(timing, window, emit string) string {
	return "commit_every: 100ms\nsteps:" + eventSource("events", timing) + fmt.Sprintf(`
  - name: counted
    aggregator:
      window: {tumbling: %s}
      emit: %s
      ports:
        events: COUNT(*)
  - name: counts
    target: {table: counts}
`, window, emit)
}

// countsBySecond gives each window as its start, in seconds into lastYear, and its count.
var countsBySecond = fmt.Sprintf("SELECT arraySort(groupArray((toUnixTimestamp(window_start) - %d, events))) FROM counts", lastYear.Unix())

func expectNoDeadLetters(f *enginetest.Feed) {
	f.T.Helper()
	if letters := f.DeadLetters(); len(letters) > 0 {
		f.T.Errorf("got %d dead letters, the first for: %s", len(letters), enginetest.Header(letters[0], "streamer.error"))
	}
}

func TestWindowsFollowEventTime(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, windowCounts("lateness: 0s", "1s", "updates"))
	f.Topic("events", 1).SendRecords(event(0, 1, 0), event(0, 2, 9*time.Second))
	f.Run()
	f.Expect(countsBySecond, "[(0,1),(9,1)]")
}

func TestIdlePartitionStopsHoldingWindows(t *testing.T) {
	t.Parallel()
	tests := map[string]func(*testing.T){}
	for _, shards := range []string{"shards: 1", "shards: 2"} {
		tests[shards] = func(t *testing.T) {
			f := enginetest.New(t, shards+"\n"+windowCounts("lateness: 0s, idle_after: 1h", "1m", "final"))
			f.Topic("events", 2).SendRecords(append(events(0, 13, 0, 130*time.Second), event(1, 0, 0))...)
			f.Run()
			f.Expect(countsBySecond, "[]")
			f.Edit(shards + "\n" + windowCounts("lateness: 0s, idle_after: 500ms", "1m", "final"))
			f.Start(engine.Options{})
			f.AwaitRows("counts", countsBySecond, "[(0,7),(60,6)]")
		}
		tests[shards+", never used"] = func(t *testing.T) {
			f := enginetest.New(t, shards+"\n"+windowCounts("lateness: 0s, idle_after: 1h", "1m", "final"))
			f.Topic("events", 2).SendRecords(events(0, 13, 0, 130*time.Second)...)
			f.Run()
			f.Expect(countsBySecond, "[]")
			f.Edit(shards + "\n" + windowCounts("lateness: 0s, idle_after: 1ms", "1m", "final"))
			f.Run()
			f.Expect(countsBySecond, "[(0,6),(60,6)]")
		}
	}
	enginetest.Together(t, tests)
}

// With so short an idle_after, only its backlog keeps the full partition from being idle while the other has ended.
func TestUnevenPartitionsMakeNoLateRows(t *testing.T) {
	t.Parallel()
	tests := map[string]func(*testing.T){}
	for _, shards := range []string{"shards: 1", "shards: 2"} {
		tests[shards] = func(t *testing.T) {
			f := enginetest.New(t, shards+"\ncommit_rows: 5000\n"+windowCounts("lateness: 0s, idle_after: 1ms", "15m", "updates"))
			topic := f.Topic("events", 2)
			f.Run() // which leaves both partitions idle
			topic.SendRecords(slices.Concat(events(0, 100, 0, time.Hour), events(1, 100_000, 0, time.Hour))...)
			f.Run()
			f.Expect(countsBySecond, "[(0,25025),(900,25025),(1800,25025),(2700,25025)]")
			expectNoDeadLetters(f)
		}
	}
	enginetest.Together(t, tests)
}

func TestFutureRowLeavesTheWatermark(t *testing.T) {
	t.Parallel()
	const future = 10 * 365 * 24 * time.Hour
	f := enginetest.New(t, windowCounts("lateness: 0s", "1m", "updates"))
	topic := f.Topic("events", 1)
	topic.SendRecords(event(0, 1, 0), event(0, 2, future))
	f.Run()
	topic.SendRecords(event(0, 3, time.Second))
	f.Run()
	f.Expect(countsBySecond, fmt.Sprintf("[(0,2),(%d,1)]", future/time.Second))
	expectNoDeadLetters(f)
}

func TestLateRowTakesTheRedLink(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, windowCounts("lateness: 10s", "1m", "updates")+`
  - name: all_events
    from: events
    target: {table: all_events}
`)
	late := event(0, 3, 19*time.Second)
	late.Key, late.Headers = []byte("key"), []kgo.RecordHeader{{Key: "origin", Value: []byte("till 7")}}
	topic := f.Topic("events", 1)
	topic.SendRecords(event(0, 1, 30*time.Second), event(0, 2, 110*time.Second))
	f.Run()
	topic.SendRecords(late, event(0, 4, 61*time.Second)) // which is as far behind the watermark, but in an open window
	f.Run()
	f.Expect(countsBySecond, "[(0,1),(60,2)]")
	f.Expect("SELECT count() FROM all_events", "4")
	letters := f.DeadLetters()
	if len(letters) != 1 {
		t.Fatalf("got %d dead letters, want 1", len(letters))
	}
	got := []string{string(letters[0].Key), string(letters[0].Value)}
	for _, name := range []string{"origin", "streamer.step", "streamer.code", "streamer.offset"} {
		got = append(got, enginetest.Header(letters[0], name))
	}
	if want := []string{"key", string(late.Value), "till 7", "counted", "late", "2"}; !slices.Equal(got, want) {
		t.Errorf("got the dead letter %q, want %q", got, want)
	}
}

func TestWrongYearMakesNoRowLate(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, "commit_rows: 100\n"+windowCounts("lateness: 1m", "10m", "final"))
	topic, history := f.Topic("events", 1), events(0, 1000, -400*24*time.Hour, 1000*time.Second)
	topic.SendRecords(append(history[:10:10], event(0, 0, 0))...)
	f.Run()
	topic.SendRecords(history[10:]...)
	f.Run()
	f.Expect("SELECT groupArray(events) FROM counts", "[600]")
	expectNoDeadLetters(f)
}

func TestQuietSourceHoldsItsJoin(t *testing.T) {
	t.Parallel()
	tests := map[string]func(*testing.T){}
	for name, c := range map[string]struct{ shards, timing, want string }{
		"one shard":  {"1", "", "3"},
		"two shards": {"2", "", "3"},
		"idle_after": {"2", ", idle_after: 1ms", "2"},
	} {
		tests[name] = func(t *testing.T) {
			f := enginetest.New(t, "shards: "+c.shards+"\nsteps:"+eventSource("orders", "lateness: 0s")+eventSource("payments", "lateness: 0s"+c.timing)+`
  - {name: joined, joiner: {master: orders, detail: payments, match: {id: id}, within: 10m}}
  - {name: pairs, target: {table: pairs}}
`)
			orders, payments := f.Topic("orders", 1), f.Topic("payments", 2)
			orders.SendRecords(events(0, 60, 0, time.Hour)...)
			payments.SendRecords(event(1, 0, 0))
			f.Run()
			ageCheckpoints(f)
			f.Run()
			payments.SendRecords(event(1, 1, time.Minute), event(1, 59, time.Hour))
			f.Run()
			f.Expect("SELECT count() FROM pairs", c.want)
		}
	}
	enginetest.Together(t, tests)
}

func TestQuietPartitionsFollowTheirSource(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, "shards: 3\n"+windowCounts("lateness: 0s", "1m", "final"))
	f.Topic("events", 2).SendRecords(events(1, 13, 0, 130*time.Second)...)
	f.Run()
	f.Expect(countsBySecond, "[]")
	ageCheckpoints(f)
	f.Run()
	f.Expect(countsBySecond, "[(0,6),(60,6)]")
}

// ageCheckpoints makes it an hour since any record was read.
func ageCheckpoints(f *enginetest.Feed) {
	f.T.Helper()
	deployed := findDeployment(f)
	checkpoints, err := deployed.Checkpoints(f.T.Context())
	f.Must(err)
	client := f.Client()
	for shard, c := range checkpoints {
		for _, source := range c.Sources {
			for number, p := range source.Partitions {
				p.Since, p.ReadAt = p.Since-time.Hour.Milliseconds(), max(p.ReadAt-time.Hour.Milliseconds(), 0)
				source.Partitions[number] = p
			}
		}
		value, err := json.Marshal(c)
		f.Must(err)
		record := &kgo.Record{Topic: deployed.Topic(deployment.CheckpointTopic), Partition: int32(shard), Value: value}
		f.Must(client.ProduceSync(f.T.Context(), record).FirstErr())
	}
}

func TestAdviceOnAQuietTopicClosesItsLastWindow(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, "shards: 2\n"+windowCounts("lateness: 10s", "1m", "final"))
	f.Topic("events", 1).SendRecords(events(0, 9, 0, 90*time.Second)...)
	expectHoldup(f, "the watermark of counted is held back", "has had no record since", "set `idle_after`")
	f.Expect(countsBySecond, "[(0,6)]")
	f.Edit("shards: 2\n" + windowCounts("lateness: 10s, idle_after: 1m", "1m", "final"))
	ageCheckpoints(f)
	f.Start(engine.Options{})
	f.AwaitRows("counts", countsBySecond, "[(0,6),(60,3)]")
}

func TestLocalTimesThatAreAheadAreNamed(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, windowCounts("lateness: 10s", "1m", "final"))
	f.Topic("events", 1).Send(fmt.Sprintf(`{"id":1,"at":%q}`, time.Now().UTC().Add(time.Hour).Format(time.DateTime)))
	expectHoldup(f, "ahead of their records' timestamps", "`timezone`")
}

// expectHoldup runs a feed to its end, and requires some words of both the log and the status.
func expectHoldup(f *enginetest.Feed, parts ...string) {
	f.T.Helper()
	var log strings.Builder
	f.RunWith(engine.Options{Log: slog.New(slog.NewTextHandler(&log, nil))})
	status, err := findDeployment(f).Status(f.T.Context(), f.Path)
	f.Must(err)
	for _, part := range parts {
		if !strings.Contains(log.String(), part) || !strings.Contains(status.Sources[0].Holdup, part) {
			f.T.Errorf("want %q in the status %q, and in the log:\n%s", part, status.Sources[0].Holdup, &log)
		}
	}
}

func findDeployment(f *enginetest.Feed) *deployment.Deployment {
	f.T.Helper()
	_, connected := f.Open()
	deployed, err := deployment.Find(f.T.Context(), connected.Kafka, f.Name)
	f.Must(err)
	return deployed
}

func TestFinalWindowsStayOpenBetweenRuns(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, windowCounts("lateness: 10s, idle_after: 1h", "1m", "final"))
	topic := f.Topic("events", 2)
	for _, run := range []struct {
		after time.Duration
		want  string
	}{
		{30 * time.Second, "[]"},
		{69 * time.Second, "[]"},
		{59 * time.Second, "[]"},
		{70 * time.Second, "[(0,4)]"},
		{130 * time.Second, "[(0,4),(60,4)]"},
	} {
		topic.SendRecords(event(0, 1, run.after), event(1, 2, run.after))
		f.Run()
		f.Expect(countsBySecond, run.want)
	}
	expectNoDeadLetters(f)
}

func TestJoinFiresForEitherSide(t *testing.T) {
	t.Parallel()
	tests := map[string]func(*testing.T){}
	for _, order := range [][]string{{"orders", "customers"}, {"customers", "orders"}} {
		tests[order[0]+" first"] = func(t *testing.T) {
			f := enginetest.New(t, "steps:"+eventSource("orders", "lateness: 0s")+eventSource("customers", "lateness: 0s")+`
  - name: joined
    joiner: {master: customers, detail: orders, match: {id: id}, within: 1m}
  - name: pairs
    target: {table: pairs}
`)
			first, second := f.Topic(order[0], 2), f.Topic(order[1], 2)
			first.SendRecords(event(0, 7, 0))
			f.Run()
			f.Expect("SELECT count() FROM pairs", "0")
			second.SendRecords(event(1, 7, 5*time.Second))
			f.Run()
			f.Expect("SELECT id, `master.id`, abs(dateDiff('second', at, `master.at`)) FROM pairs", "7\t7\t5")
		}
	}
	enginetest.Together(t, tests)
}

func TestStateStaysFlatWithLateness(t *testing.T) {
	t.Parallel()
	const window = `
  - name: counted
    aggregator: {group_by: [id], window: {tumbling: 1m}, ports: {events: COUNT(*)}}`
	const rank = window + `
  - name: ranked
    rank: {top: 500, by: events, group_by: [window_start]}`
	const join = `
  - name: joined
    joiner: {master: events, detail: events, match: {id: id}, within: 10s, type: full_outer}`
	const perMinute = 1000
	tests := map[string]func(*testing.T){}
	for name, c := range map[string]struct {
		steps string
		rows  int // for each minute
	}{"window": {window, perMinute}, "rank": {rank, 500}, "join": {join, 4 * perMinute}} {
		tests[name] = func(t *testing.T) {
			f := enginetest.New(t, "commit_rows: 1000\nsteps:"+eventSource("events", "lateness: 10s, idle_after: 1h")+c.steps+`
  - name: results
    target: {table: results}
`)
			topic := f.Topic("events", 2)
			var sizes []int64
			for minute := range 20 {
				from := time.Duration(minute) * time.Minute
				topic.SendRecords(slices.Concat(events(0, perMinute, from, time.Minute), events(1, perMinute, from, time.Minute))...)
				if minute%2 == 1 {
					f.Run()
					sizes = append(sizes, stateBytes(f))
				}
			}
			f.Expect("SELECT count() FROM results", fmt.Sprint(20*c.rows))
			// Tables keep their room, and how full they got depends on when the commits fell.
			if t.Log("bytes of state after each run:", sizes); sizes[0] == 0 || slices.Max(sizes) > 2*sizes[0] {
				t.Error("state grew with the input")
			}
		}
	}
	enginetest.Together(t, tests)
}

func stateBytes(f *enginetest.Feed) (total int64) {
	f.T.Helper()
	checkpoints, err := findDeployment(f).Checkpoints(f.T.Context())
	f.Must(err)
	for _, c := range checkpoints {
		total += c.StateBytes
	}
	return total
}
