package engine_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"streamer/internal/command/replay"
	"streamer/internal/engine"
	"streamer/internal/engine/flow"
	"streamer/internal/engine/ledger"
	"streamer/test/enginetest"
)

func (f *tabled) expectLetters(count int, part string) {
	f.T.Helper()
	letters := f.DeadLetters()
	if len(letters) != count {
		f.T.Fatalf("there are %d dead letters, want %d", len(letters), count)
	}
	for _, letter := range letters {
		if cause := enginetest.Header(letter, "streamer.error"); !strings.Contains(cause, part) {
			f.T.Fatalf("a dead letter says %q, want %q", cause, part)
		}
	}
	if counts := f.status().Counts["out"]; counts[flow.DeadLetters] != int64(count) || counts[flow.Written] != int64(f.sent-count) {
		f.T.Errorf("status counts %v", counts)
	}
}

func (f *tabled) redrive() {
	f.T.Helper()
	t, services := f.Open()
	_, err := replay.Redrive(f.T.Context(), t, services, ledger.Filter{}, f.replayOptions())
	f.Must(err)
}

// alterMidway runs the feed, and changes the table between the commit of its rows and their insert.
func (f *tabled) alterMidway(statements ...string) error {
	var done atomic.Bool
	_, err := f.Start(engine.Options{UntilEnd: true, Reached: func(point string) {
		for i := 0; point == "inserting" && i < len(statements) && (i > 0 || !done.Swap(true)); i++ {
			f.Query(statements[i])
		}
	}}).Wait()
	return err
}

func TestSignOfZeroTakesTheRedLink(t *testing.T) {
	f := newTabled(t, "", "CREATE TABLE t (id Int64, n Int8) ENGINE = CollapsingMergeTree(n) ORDER BY id"+window)
	f.load(3)
	f.Expect("SELECT id FROM t", "1")
	f.expectLetters(2, "a sign of 1 or -1")
	if offset := enginetest.Header(f.DeadLetters()[1], "streamer.offset"); offset != "2" {
		t.Errorf("the last letter has the offset %q", offset)
	}
}

func TestRefusedRowsBecomeDeadLettersOnce(t *testing.T) {
	t.Parallel()
	copyTable := strings.Replace(usersTable, " t ", " copy ", 1)
	const throwing = "CREATE MATERIALIZED VIEW w TO copy AS SELECT -1 - t.id AS id, intDiv(1, n % 50) AS n FROM t"
	views := []string{copyTable, "CREATE MATERIALIZED VIEW v TO copy AS SELECT * FROM t", throwing}
	for name, c := range map[string]struct {
		fields         string
		before, midway []string
		refused        int
		cause, mend    string
	}{
		"a narrowed column": {"", nil, []string{"ALTER TABLE t MODIFY COLUMN n Nullable(Int8)"}, 72, `"n" has become a Nullable(Int8)`,
			"ALTER TABLE t MODIFY COLUMN n Nullable(Int64)"},
		"a retyped column": {", key: [id], version: id", nil, []string{"ALTER TABLE t__versions MODIFY COLUMN n Nullable(Decimal(2, 0))"}, 100, "",
			"ALTER TABLE t__versions MODIFY COLUMN n Nullable(Int64)"},
		"a constraint": {", key: [id]", nil, []string{"ALTER TABLE t__versions ADD CONSTRAINT small CHECK n < 197"}, 3, "constraint small",
			"ALTER TABLE t__versions DROP CONSTRAINT small"},
		"an expression": {"", []string{usersTable, "ALTER TABLE t ADD COLUMN x Nullable(Int64) MATERIALIZED intDiv(1, n % 50)"}, nil, 4,
			"Division by zero", "ALTER TABLE t DROP COLUMN x"},
		"a view":     {"", append([]string{usersTable}, views...), nil, 4, "materialized view", "DROP VIEW w"},
		"a new view": {", partition_by: id % 3", nil, views, 4, "materialized view", "DROP VIEW w"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newTabled(t, c.fields, c.before...)
			f.send(200)
			f.Must(f.alterMidway(c.midway...))
			f.expectLetters(c.refused, c.cause)
			f.Expect("SELECT count() + "+strconv.Itoa(c.refused)+", count() = uniqExact(id), countIf(id != n) FROM t", "200\t1\t0")
			f.Query(c.mend)
			f.redrive()
			f.Expect("SELECT count(), uniqExact(id), countIf(id != n) FROM t", "200\t200\t0")
			if strings.Contains(name, "view") {
				f.Expect("SELECT countIf(id >= 0), countIf(id < 0), uniqExact(id) FROM copy", "200\t196\t396")
			}
			f.statusSays()
		})
	}
}

func TestRefusedRowsKeepEveryValue(t *testing.T) {
	f := newTabled(t, "")
	f.Edit(`steps:
  - name: in
    source:
      topic: ${NAME}-in
      ports: {id: bigint, s: string, at: timestamp, d: date, price: "decimal(9,2)", ok: boolean, tags: array<string>, sizes: map<bigint>}
  - {name: out, from: in, target: {table: t}}
  - {name: witness, from: in, target: {table: witness}}
`)
	f.in.Send(enginetest.Numbered(`{"id":%[1]d,"s":"é%[1]d","at":"2020-01-02T03:04:05.678Z","d":"2020-01-02","price":%[1]d.25,"ok":true,`+
		`"tags":["a",null,"%[1]d"],"sizes":{"k":%[1]d}}`, 0, 10)...)
	f.in.Send(`{"id":10}`, `{"id":11}`)
	f.Must(f.alterMidway("ALTER TABLE t ADD CONSTRAINT even CHECK id % 2 = 0"))
	f.Expect("SELECT * FROM t ORDER BY id", f.Query("SELECT * FROM witness WHERE id % 2 = 0 ORDER BY id"))
	f.Query("ALTER TABLE t DROP CONSTRAINT even")
	f.redrive()
	f.Expect("SELECT *, _source_offset FROM t ORDER BY id", f.Query("SELECT *, _source_offset FROM witness ORDER BY id"))
}

func TestCrashAfterRowsAreSetAside(t *testing.T) {
	t.Parallel()
	for _, point := range []string{"rejected", "inserted"} {
		t.Run(point, func(t *testing.T) {
			f := newTabled(t, "", usersTable, "ALTER TABLE t ADD COLUMN x Nullable(Int64) MATERIALIZED intDiv(1, n % 50)")
			f.send(200)
			f.Spawn(enginetest.Child{Point: point, Nth: 1, Signal: syscall.SIGKILL}).WaitKilled()
			f.Query("ALTER TABLE t DROP COLUMN x") // so that the rows would now be taken
			f.Run()
			f.Expect(idCounts, "196\t196")
			f.expectLetters(4, "Division by zero")
		})
	}
}

func TestFaultOfTheTableHasAWayOut(t *testing.T) {
	t.Parallel()
	fails := func(f *tabled, err error, part string) {
		if f.T.Helper(); err == nil || !strings.Contains(err.Error(), part) {
			f.T.Fatalf("the run gave %v, want %q", err, part)
		}
	}
	const withPorts = numberSource + "  - {name: e, expression: {ports: {m: n}}}\n  - {name: out, target: {table: t, ports: ["
	for name, story := range map[string]func(*tabled){
		"a dropped column": func(f *tabled) {
			fails(f, f.alterMidway("ALTER TABLE t DROP COLUMN n"), "drop the port")
			f.Edit(withPorts + "id]}}\n")
		},
		"a renamed column": func(f *tabled) {
			fails(f, f.alterMidway("ALTER TABLE t RENAME COLUMN n TO m"), `no column for port "n"`)
			f.Edit(withPorts + "id, m]}}\n")
			f.Fails("dropped or renamed", "ADD COLUMN `n` Nullable(Int64)")
			f.Query("ALTER TABLE t ADD COLUMN `n` Nullable(Int64)")
		},
		"a dropped table": func(f *tabled) { f.Must(f.alterMidway("DROP TABLE t SYNC")) },
		"a view that takes no row": func(f *tabled) {
			f.Query("CREATE TABLE other (id Int64) ENGINE = Memory")
			f.Query("CREATE MATERIALIZED VIEW v ENGINE = Null AS SELECT id FROM t WHERE id IN (SELECT id FROM other)")
			fails(f, f.alterMidway("DROP TABLE other SYNC"), "mend the table or its views")
			f.Query("DROP VIEW v")
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newTabled(t, "", usersTable)
			f.send(10)
			story(f)
			f.Run()
			f.Expect(idCounts, "10\t10")
			f.expectLetters(0, "")
		})
	}
}

func TestHungInsertShowsAsWaiting(t *testing.T) {
	f := newTabled(t, "")
	server, err := url.Parse(f.Database)
	f.Must(err)
	proxy, released := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: server.Scheme, Host: server.Host}), make(chan struct{})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("insert_deduplication_token") != "" {
			<-released
		}
		proxy.ServeHTTP(w, r)
	}))
	release := sync.OnceFunc(func() { close(released) })
	t.Cleanup(front.Close)
	defer release()
	f.Env["STREAMER_CLICKHOUSE"] = front.URL + server.Path + "?timeout=10m"
	f.send(5)
	running := f.Start(engine.Options{})
	f.Await("a wait", func() bool {
		shards := f.status().Shards
		return len(shards) > 0 && strings.Contains(shards[0].Waiting, "an insert into table t") && running.Latest().Waiting != ""
	})
	status, report := f.status(), running.Latest()
	release()
	if source := status.Sources[0]; *source.Lag != 5 || !source.Newest.IsZero() || status.Counts["out"][flow.Written] != 0 {
		t.Errorf("status has a lag of %d, the newest record at %s, and %v", *source.Lag, source.Newest, status.Counts)
	}
	if report.Lag != 5 || report.Counts.Total(flow.Written) != 0 {
		t.Errorf("the report has a lag of %d, and %v", report.Lag, report.Counts)
	}
	f.Await("the rows to count", func() bool {
		status, report := f.status(), running.Latest()
		return *status.Sources[0].Lag == 0 && status.Counts["out"][flow.Written] == 5 &&
			report.Counts.Total(flow.Written) == 5 && report.Waiting == ""
	})
}
