package engine_test

import (
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"streamer/internal/engine"
	"streamer/internal/engine/deployment"
	"streamer/test/enginetest"
)

const factsOnly = `
commit_every: 50ms
steps:
  - name: orders
    source: {topic: "${NAME}-orders", format: json, ports: {id: bigint not null}}
  - name: all_orders
    target: {table: all_orders}
`

const factsAndCount = factsOnly + `
  - name: counting
    from: orders
    aggregator: {ports: {n: COUNT(*)}}
  - name: total
    target: {table: total}
`

func idRecords(first, end int) []string { return enginetest.Numbered(`{"id":%d}`, first, end) }

func TestAnotherDefinitionStandsBy(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, factsOnly)
	topic := f.Topic("orders", 2)
	f.Run()
	f.Edit(factsAndCount)
	live := f.Start(engine.Options{})
	topic.Send(idRecords(0, 10)...)
	f.AwaitRows("total", "SELECT n FROM total", "10")

	f.Edit(factsOnly)
	old := f.Start(engine.Options{})
	f.Edit(strings.Replace(factsAndCount, "{n: COUNT(*)}", "{n: COUNT(*)}}\n  - name: doubled\n    expression: {ports: {twice: 2 * n}", 1))
	next := f.Start(engine.Options{})
	f.Await("both to stand by", func() bool { return old.Latest().Standby != "" && next.Latest().Standby != "" })
	if old, next := old.Latest().Waiting, next.Latest().Waiting; !strings.Contains(old, "--roll-back") || next != "" {
		t.Errorf("the old version waits for %q, and the next for %q", old, next)
	}
	topic.Send(idRecords(10, 20)...)
	f.AwaitRows("total", "SELECT n FROM total", "20")
	f.Expect("SELECT count() FROM system.columns WHERE database = currentDatabase() AND name = 'twice'", "0")

	_, err := old.Stop()
	f.Must(err)
	_, err = live.Stop()
	f.Must(err)
	f.Await("the next version to take over", func() bool { return len(next.Latest().Shards) == 2 })
	topic.Send(idRecords(20, 30)...)
	f.AwaitRows("total", "SELECT n, twice FROM total", "30\t60")
	f.AwaitRows("all_orders", "SELECT count(), uniqExact(id) FROM all_orders", "30\t30")
}

func TestRunWithAnEndDoesNotWaitForEver(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, factsOnly)
	f.Topic("orders", 1).Send(idRecords(0, 1)...)
	f.Start(engine.Options{})
	f.AwaitRows("all_orders", "SELECT count() FROM all_orders", "1")
	f.Edit(factsAndCount)
	_, err := f.Start(engine.Options{UntilEnd: true, Session: time.Millisecond}).Wait()
	f.IsRefusal(err, "is running in", "stop that first")
}

func TestStateIsDroppedOnlyOnRequest(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, factsAndCount)
	topic := f.Topic("orders", 2)
	topic.Send(idRecords(0, 100)...)
	f.Run()
	f.Edit(factsOnly)
	_, err := f.Start(engine.Options{UntilEnd: true, AcceptLoss: true}).Wait()
	f.IsRefusal(err, "step counting would lose its state", "100 rows", "--drop-state counting")
	f.RunWith(engine.Options{DropState: []string{"counting"}})

	topic.Send(idRecords(100, 105)...)
	f.Edit(factsAndCount)
	f.Refuses("--roll-back", "step counting would start with no state", "--rebuild")
	_, err = f.Start(engine.Options{UntilEnd: true, RollBack: true}).Wait()
	f.IsRefusal(err, "--drop-state counting")
	f.Expect("SELECT n FROM total", "100")
}

func TestSupersededDefinitionNeedsARollBack(t *testing.T) {
	t.Parallel()
	even := strings.Replace(factsOnly, "  - name: all_orders", "  - {name: even, filter: \"MOD(id, 2) = 0\"}\n  - name: all_orders", 1)
	f := enginetest.New(t, factsOnly)
	topic := f.Topic("orders", 1)
	topic.Send(idRecords(0, 2)...)
	f.Run()
	f.Edit(even)
	f.Run()
	f.Edit("# The first version again.\n" + factsOnly)
	topic.Send(idRecords(2, 4)...)
	f.Refuses("replaced by a later one", "--roll-back")
	f.RunWith(engine.Options{RollBack: true})
	f.Run()
	f.Expect(allIDs, "[0,1,2,3]")
}

const deduplicated = `
commit_every: 20ms
steps:
  - name: orders
    source: {topic: "${NAME}-orders", format: json, ports: {id: bigint not null}}
  - {name: once, deduplicate: {key: [id]}}
  - name: all_orders
    target: {table: all_orders}
`

func TestStopUnderLoadLeavesNoRowBetweenShards(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, "commit_rows: 50"+deduplicated)
	f.Topic("orders", 2).Send(idRecords(0, 20_000)...)
	var commits atomic.Int64
	live := f.Start(engine.Options{Timed: func(engine.Work, time.Duration) { commits.Add(1) }})
	f.Await("some commits", func() bool { return commits.Load() > 10 })
	report, err := live.Stop()
	if f.Must(err); report.Read() == 20_000 {
		t.Fatal("the stop did not come under load")
	}
	f.Edit(factsOnly)
	f.RunWith(engine.Options{DropState: []string{"once"}})
	f.Expect("SELECT count(), uniqExact(id) FROM all_orders", "20000\t20000")
}

func TestRowsBetweenShardsAreNotDroppedWithTheirStep(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, "commit_rows: 50"+deduplicated)
	topic := f.Topic("orders", 2)
	// Only rows between two processes wait in Kafka. One dies early, and the other goes on sending to it.
	early, late := f.Spawn(enginetest.Child{}), f.Spawn(enginetest.Child{})
	_, services := f.Open()
	f.Await("a shard each", func() bool {
		members, err := services.Kafka.GroupMembers(t.Context(), f.Name)
		return err == nil && len(members) == 2 && len(members[0].Shards) == 1 && len(members[1].Shards) == 1
	})
	topic.Send(idRecords(0, 100)...)
	f.AwaitRows("all_orders", "SELECT count() FROM all_orders", "100")
	early.Signal(syscall.SIGKILL)
	early.WaitKilled()
	topic.Send(idRecords(100, 5000)...)
	f.AwaitRows("all_orders", "SELECT count() > 200 FROM all_orders", "1")
	late.Signal(syscall.SIGKILL)
	late.WaitKilled()
	f.Edit(factsOnly)
	_, err := f.Start(engine.Options{UntilEnd: true, DropState: []string{"once"}}).Wait()
	f.IsRefusal(err, "rows are still on their way to step once", "--until-end", "--drop-queued once")
	f.Edit(deduplicated)
	f.Run()
	f.Edit(factsOnly)
	f.RunWith(engine.Options{DropState: []string{"once"}})
	f.Expect("SELECT count(), uniqExact(id) FROM all_orders", "5000\t5000")
}

func TestEditsThatPutAnotherThingBehindAName(t *testing.T) {
	t.Parallel()
	const steps = `steps:
  - {name: s1, source: {topic: "${NAME}-one", format: json, event_time: t, lateness: 1h, ports: {id: bigint, t: timestamp, u: timestamp}}}
  - {name: s2, source: {topic: "${NAME}-two", format: json, event_time: t, lateness: 1h, ports: {id: bigint, t: timestamp, u: timestamp}}}
  - {name: a1, from: s1, aggregator: {window: {tumbling: 1m}, emit: final, ports: {n: COUNT(*)}}}
  - {name: counts, target: {table: counts}}
  - {name: w1, from: s1, target: {table: x}}
  - {name: w2, from: s2, target: {table: y}}
`
	f := enginetest.New(t, steps)
	for _, name := range []string{"one", "two"} {
		f.Topic(name, 1).Send(`{"id":1,"t":"2026-01-01","u":"2026-01-02"}`, `{"id":2,"t":"2026-01-03","u":"2026-01-04"}`)
	}
	f.Run()
	for want, edit := range map[string][]string{
		"step a1 now reads":                 {"a1, from: s1", "a1, from: s2"},
		"by the event time t, and not by u": {"event_time: t", "event_time: u"},
		"x would be fed from":               {"table: x", "table: y", "table: y", "table: x"},
		"that step s3 is about to read": {"  - {name: w1, from: s1,",
			`  - {name: s3, source: {topic: "${NAME}-one", format: json, ports: {id: bigint, t: timestamp, u: timestamp}}}` +
				"\n  - {name: w1, from: s3,"},
	} {
		f.Edit(strings.NewReplacer(edit...).Replace(steps))
		f.Refuses(want)
	}
	f.Edit(steps)
	f.Must(f.Reset(deployment.ResetOptions{}))
	f.Refuses("table counts has 1 rows", "a second time")
}

func TestResetAndEditLeaveNoOldKeys(t *testing.T) {
	t.Parallel()
	byID := strings.Replace(factsAndCount, "aggregator: {ports", "aggregator: {group_by: [id], ports", 1)
	f := enginetest.New(t, byID)
	f.Topic("orders", 1).Send(idRecords(0, 4)...)
	f.Run()
	f.Must(f.Reset(deployment.ResetOptions{}))
	f.Query("TRUNCATE TABLE all_orders")
	f.Edit(strings.Replace(byID, "  - name: counting\n    from: orders", "  - {name: few, from: orders, filter: id < 2}\n  - name: counting", 1))
	f.Refuses("table total has 4 rows", "keys that it no longer gives")
	f.Edit(byID)
	f.Run()
	f.Expect("SELECT count(), sum(n) FROM total", "4\t4")
}

func TestEditsThatWouldStrandKeys(t *testing.T) {
	t.Parallel()
	const keyed = `steps:
  - {name: a, source: {topic: "${NAME}-a", format: json, ports: {id: bigint, v: bigint}, key: [id]}}
  - {name: b, source: {topic: "${NAME}-b", format: json, ports: {id: bigint, v: bigint}, key: [id]}}
  - {name: u, from: b, target: {table: u}}
  - {name: low, from: a, filter: v < 100}
`
	for name, c := range map[string]struct{ steps, from, to, want string }{
		"renamed branch": {"  - {name: t, from: [low, b], target: {table: t}}\n", "low", "small", "small in place of low"},
		"added branch":   {"  - {name: t, from: [low], target: {table: t, key: [id]}}\n", "[low]", "[low, b]", "no state"},
		"swapped sides": {"  - {name: j, joiner: {master: low, detail: b, match: {id: id}}}\n  - {name: t, target: {table: t}}\n",
			"master: low, detail: b", "master: b, detail: low", "--rebuild"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := enginetest.New(t, keyed+c.steps)
			f.Topic("a", 1).Send(`{"id":1,"v":1}`)
			f.Topic("b", 1).Send(`{"id":1,"v":2}`)
			f.Run()
			f.Edit(strings.ReplaceAll(keyed+c.steps, c.from, c.to))
			f.Refuses(c.want)
		})
	}
}

func TestResetFeedsNoViewTwice(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, factsOnly)
	topic := f.Topic("orders", 1)
	f.Run()
	f.Query("CREATE MATERIALIZED VIEW seen ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 100 " +
		"AS SELECT id FROM all_orders")
	topic.Send(idRecords(0, 3)...)
	f.Run()
	f.Must(f.Reset(deployment.ResetOptions{}))
	f.Query("TRUNCATE TABLE all_orders")
	f.Refuses("seen would get some of those records a second time")
}

func TestEditsThatKeepRecordsFromTheirKeys(t *testing.T) {
	t.Parallel()
	const steps = `timezone: UTC
steps:
  - {name: a, source: {topic: "${NAME}-a", format: json, ports: {id: bigint, x: bigint, y: bigint, t: timestamp}, key: [id]}}
  - {name: rows, target: {table: rows, key: [id]}}
  - {name: spread, from: a, unpivot: {ports: [x, y]}}
  - {name: cells, target: {table: cells}}
  - {name: b, source: {topic: "${NAME}-b", format: json, ports: {id: bigint, t: timestamp}, key: [id]}}
  - {name: newest, target: {table: newest, key: [id]}}
  - {name: dated, from: a, expression: {ports: {day: TRUNC(t), parity: "MOD(x, 2)", more: y + 1}}}
  - {name: daily, aggregator: {group_by: [day, parity], ports: {total: SUM(more)}}}
  - {name: days, target: {table: days}}
  - {name: coded, from: a, expression: {ports: {code: id + 100}}}
  - {name: members, dimension: {table: members, key: [code], surrogate: sk, overwrite: [x]}}
`
	f := enginetest.New(t, steps)
	for _, name := range []string{"a", "b"} {
		f.Topic(name, 1).Send(`{"id":1,"x":1,"y":2,"t":"2026-01-01T12:00:00Z"}`)
	}
	f.Run()
	for want, edit := range map[string][]string{
		"no unpivot gives rows for y":   {"[x, y]", "[x]"},
		"is no longer read by its key":  {"bigint, t: timestamp}, key: [id]}}\n  - {name: newest", "bigint, t: timestamp}}}\n  - {name: newest"},
		"computed in the time zone UTC": {"UTC", "Asia/Tokyo"},
		"members would have both kinds": {"id + 100", "id + 200"},
		"computed by other expressions": {"MOD(x, 2)", "MOD(x, 3)"},
	} {
		f.Edit(strings.NewReplacer(edit...).Replace(steps))
		f.Refuses(want, "--rebuild")
	}
	f.Edit(strings.NewReplacer("y + 1", "y + 2", "dated", "with_day", "MOD(x, 2)", "MOD( x,2 )").Replace(steps))
	f.Run()
}

func TestOwnerThatSleptThroughTheFirstRunFindsTheLedger(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, factsOnly)
	topic := f.Topic("orders", 1)
	topic.Send(idRecords(0, 10)...)
	frozen := f.Spawn(enginetest.Child{UntilEnd: true, Point: "permitted", Nth: 1, Signal: syscall.SIGSTOP})
	frozen.WaitStopped()
	f.Run()
	topic.Send(idRecords(10, 20)...)
	f.Run() // its checkpoints are sure to name the ledger's entry
	frozen.Signal(syscall.SIGCONT)
	frozen.Wait()
	f.Expect("SELECT count(), uniqExact(id) FROM all_orders", "20\t20")
}
