package engine_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"streamer/internal/engine"
	"streamer/internal/engine/deployment"
	"streamer/test/enginetest"
	"streamer/test/testenv/services"
)

func TestTooManyPartsIsWaitedOut(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, "commit_rows: 10"+plainFeed)
	topic := f.Topic("orders", 1)
	topic.Send(`{"id":0}`)
	f.Run()
	f.Query("SYSTEM STOP MERGES all_orders")
	f.Query("ALTER TABLE all_orders MODIFY SETTING parts_to_throw_insert = 1, parts_to_delay_insert = 1")
	topic.Send(enginetest.Numbered(`{"id":%d}`, 1, 100)...)
	run := f.Start(engine.Options{UntilEnd: true})
	f.Await("the run to say why it waits", func() bool { return strings.Contains(strings.ToLower(run.Latest().Waiting), "too many parts") })
	f.Query("ALTER TABLE all_orders RESET SETTING parts_to_throw_insert, parts_to_delay_insert")
	f.Query("SYSTEM START MERGES all_orders")
	_, err := run.Wait()
	f.Must(err)
	f.Expect("SELECT count(), uniqExact(id) FROM all_orders", "100\t100")
	if letters := f.DeadLetters(); len(letters) > 0 {
		t.Errorf("got %d dead letters", len(letters))
	}
}

func TestLostReplyReachesAViewOnce(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, plainFeed)
	topic := f.Topic("orders", 1)
	f.Run()
	f.Query("CREATE TABLE sums (k UInt8, total Int64) ENGINE SummingMergeTree ORDER BY k SETTINGS non_replicated_deduplication_window = 1000")
	f.Query("CREATE MATERIALIZED VIEW summing TO sums AS SELECT 0 AS k, sum(id) AS total FROM all_orders")
	database, err := url.Parse(f.Database)
	f.Must(err)
	var lost atomic.Bool
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: database.Host})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("insert_deduplication_token") && !lost.Swap(true) {
			forward.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		forward.ServeHTTP(w, r)
	}))
	defer proxy.Close()
	f.Env["STREAMER_CLICKHOUSE"] = proxy.URL + database.Path
	topic.Send(`{"id":5}`)
	f.Run()
	if !lost.Load() {
		t.Fatal("no reply was lost")
	}
	f.Expect("SELECT count(), (SELECT sum(total) FROM sums) FROM all_orders", "1\t5")
}

func TestMaxErrorsStopsBehindTheDeadLetters(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, "max_errors: 2\ncommit_rows: 1"+plainFeed)
	f.Topic("orders", 1).Send(append([]string{`{"id":0}`, "bad", "worse"}, enginetest.Numbered(`{"id":%d}`, 1, 40)...)...)
	f.Fails("max_errors is 2")
	if got := f.Query("SELECT count() FROM all_orders"); got == "40" {
		t.Error("the run went on to the end")
	}
	f.Run()
	f.Expect("SELECT count(), uniqExact(id) FROM all_orders", "40\t40")
	if letters := f.DeadLetters(); len(letters) != 2 {
		t.Errorf("got %d dead letters", len(letters))
	}
}

func TestOnErrorFailLosesNothing(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, strings.Replace(plainFeed, "    source:", "    on_error: fail\n    source:", 1))
	topic := f.Topic("orders", 1)
	topic.Send(`{"id":0}`, "bad", `{"id":2}`)
	f.Fails("step orders", topic.Name+":0:1", "on_error")
	f.Edit(plainFeed)
	f.Run()
	f.Expect(allIDs, "[0,2]")
}

func TestEveryRowFailed(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, plainFeed)
	f.Topic("orders", 1).Send("bad", "worse")
	f.Fails("every row failed")
}

func TestRedLinkIntoATable(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `
steps:
  - name: orders
    source: {topic: "${NAME}-orders", format: json, ports: {id: bigint not null}}
  - name: flag
    update_strategy: DECODE(id, 1, DD_REJECT, 2, DD_DELETE, DD_UPDATE)
  - name: all_orders
    target: {table: all_orders, key: [id]}
  - name: rejects
    from: [flag.errors, orders.errors]
    target: {table: rejects}
`)
	f.Topic("orders", 2).Send(`{"id":0}`, `{"id":1}`, `{"id":2}`, "bad")
	f.Run()
	f.Expect(allIDs, "[0]")
	f.Expect("SELECT id, error_step, error_code FROM rejects ORDER BY error_step", "1\tflag\trejected\n\\N\torders\tdecode")
	if letters := f.DeadLetters(); len(letters) > 0 {
		t.Errorf("got %d dead letters", len(letters))
	}
}

func TestWrongVersionPortIsRefusedBeforeAnyRecord(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `
steps:
  - name: orders
    source: {topic: "${NAME}-orders", format: json, ports: {id: bigint, updated_at: timestamp}}
  - name: all_orders
    target: {table: all_orders, key: [id], version: updated}
`)
	f.Topic("orders", 1).Send(`{"id":0}`)
	f.Fails(`"updated"`, "updated_at")
	if all := checkpoints(f); len(all) > 0 {
		t.Error("the topology was deployed")
	}
}

func TestVersionUnderAnotherKeyIsRefusedForARank(t *testing.T) {
	t.Parallel()
	const source = `
steps:
  - {name: orders, source: {topic: "${NAME}-orders", key: [id], ports: {id: bigint, u: bigint, v: bigint}}}
`
	f := enginetest.New(t, source+"  - {name: last, target: {table: last, key: [u], version: v}}")
	f.Topic("orders", 1).Send(`{"id":1,"u":1,"v":90}`, `{"id":2,"u":1,"v":10}`)
	const rank = "rank: {top: 1, by: v, group_by: [u]}"
	f.Fails(rank)
	f.Edit(source + "  - {name: greatest, " + rank + "}\n  - {name: last, target: {table: last, key: [u]}}")
	f.Run()
	f.Expect("SELECT id, v FROM last", "1\t90")
}

func TestEditsAndDeployments(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, everything)
	topic := f.Topic("orders", 2)
	topic.Send(orders(0, 200)...)
	f.Run()
	for _, refused := range []struct{ yaml, want, way string }{
		{strings.Replace(everything, "SUM(twice)", "MAX(twice)", 1), "step totals has changed", "--rebuild"},
		{strings.Replace(everything, "name: totals", "name: sums", 1), "totals is gone and sums is new", "--rebuild"},
		{"shards: 3" + everything, "it has 2 shards", "streamer deploy"},
	} {
		f.Edit(refused.yaml)
		if _, err := f.Try(); !errors.Is(err, deployment.ErrRefused) || !strings.Contains(err.Error(), refused.want) ||
			!strings.Contains(err.Error(), refused.way) {
			t.Errorf("got %v, want a refusal with %q", err, refused.want)
		}
	}
	f.Edit(strings.Replace(everything, "    aggregator:", "    description: An edit that leaves the state valid.\n    aggregator:", 1))
	f.Env["STREAMER_CLICKHOUSE"] = services.ClickHouse(t)
	f.Fails("another ClickHouse database")
	f.Env["STREAMER_CLICKHOUSE"] = f.Database
	topic.Send(orders(200, 400)...)
	f.Run()
	expectEverything(f, 400)
}

func TestLostStateIsNoticed(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, everything)
	f.Topic("orders", 1).Send(orders(0, 10)...)
	f.Run()
	_, err := f.Admin().DeleteRecords(t.Context(), kadm.OffsetsList{{Topic: f.Name + ".state", At: -1}}.Offsets())
	f.Must(err)
	f.Fails(f.Name+".state", "--rebuild")
}

func TestStateLimit(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, "state_limit: 64KB"+strings.Replace(everything, "group_by: [bucket]", "group_by: [id]", 1))
	f.Topic("orders", 1).Send(orders(0, 20_000)...)
	f.Fails("state_limit", "step totals")
}

func TestResetStartsAgain(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, everything)
	f.Topic("orders", 2).Send(orders(0, 3)...)
	live := f.Start(engine.Options{})
	f.AwaitRows("bucket_totals", "SELECT sum(orders) FROM bucket_totals", "3")
	if err := f.Reset(deployment.ResetOptions{}); err == nil || !strings.Contains(err.Error(), "is running") {
		t.Fatalf("resetting a running topology gave %v", err)
	}
	_, err := live.Stop()
	f.Must(err)
	f.Must(f.Reset(deployment.ResetOptions{}))
	f.Edit(strings.Replace(everything, "id * 2", "id * 3", 1))
	f.Refuses("table all_orders has 3 rows", "--accept-table all_orders")
	f.RunWith(engine.Options{AcceptTables: []string{"all_orders", "bucket_totals", "last_in_bucket"}})
	f.Expect("SELECT count() FROM all_orders", "6")
	f.Expect("SELECT sum(orders), sum(total) FROM bucket_totals", "3\t9")
}

func TestOffsetsAreMirroredAndInternalTopicsTrimmed(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, everything)
	topic := f.Topic("orders", 2)
	topic.Send(orders(0, 1000)...)
	f.Run()
	f.RunWith(engine.Options{Settling: time.Millisecond})
	admin := f.Admin()
	mirrored, err := admin.FetchOffsets(t.Context(), f.Name)
	f.Must(err)
	if offset, _ := mirrored.Lookup(topic.Name, 1); offset.At != 500 {
		t.Errorf("the group's offset is %d", offset.At)
	}
	for _, suffix := range []string{".outbox", ".exchange", ".checkpoints"} {
		starts, err := admin.ListStartOffsets(t.Context(), f.Name+suffix)
		f.Must(err)
		ends, err := admin.ListEndOffsets(t.Context(), f.Name+suffix)
		f.Must(err)
		ends.Each(func(end kadm.ListedOffset) {
			if start, _ := starts.Lookup(end.Topic, end.Partition); end.Offset == 0 || end.Offset-start.Offset > 2 {
				t.Errorf("%s holds offsets %d to %d", end.Topic, start.Offset, end.Offset)
			}
		})
	}
}

func TestWaitForATableThatTheSameTopologyFills(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `
commit_every: 50ms
steps:
  - name: names
    source: {topic: "${NAME}-names", format: json, key: [id], ports: {id: bigint, name: string}}
  - name: dim_names
    target: {table: dim_names}
  - name: orders
    source: {topic: "${NAME}-orders", format: json, ports: {id: bigint not null}}
  - name: named
    lookup: {table: dim_names, match: {id: id}, ports: [name], on_miss: error, wait: 1h}
  - name: all_orders
    target: {table: all_orders}
`)
	names, orders := f.Topic("names", 1), f.Topic("orders", 1)
	orders.Send(`{"id":1}`, `{"id":2}`)
	live := f.Start(engine.Options{})
	f.Await("the orders to be read", func() bool { return live.Latest().Counts["orders"]["in"] == 2 })
	_, err := live.Stop()
	f.Must(err)
	names.Send(`{"id":1,"name":"one"}`, `{"id":2,"name":"two"}`)
	orders.Send(`{"id":1}`)
	f.Run()
	f.Expect("SELECT name, count() FROM all_orders GROUP BY 1 ORDER BY 1", "one\t2\ntwo\t1")
}

func TestRestartDoesNotRepeatAFailedTotal(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `
steps:
  - name: orders
    source: {topic: "${NAME}-orders", format: json, ports: {id: bigint not null}}
  - name: all_orders
    target: {table: all_orders}
  - name: totals
    from: orders
    aggregator:
      ports:
        total: IIF(SUM(id) > 5, ERROR('too much'), SUM(id))
  - name: total
    target: {table: total}
`)
	f.Topic("orders", 1).Send(`{"id":7}`)
	f.Run()
	f.Run()
	if letters := f.DeadLetters(); len(letters) != 1 {
		t.Errorf("got %d dead letters", len(letters))
	}
}
