package engine_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/command/replay"
	"streamer/internal/embedded"
	"streamer/internal/engine"
	"streamer/internal/engine/deployment"
	"streamer/sinks/kinds"
	"streamer/test/enginetest"
)

// tabled is a feed of numbered records into the table t.
type tabled struct {
	*enginetest.Feed
	in   *enginetest.Topic
	sent int
	// stored is the table that holds the rows.
	stored string
}

const (
	numberSource = "steps:\n  - {name: in, source: {topic: \"${NAME}-in\", ports: {id: bigint not null, n: bigint}}}\n"
	window       = " SETTINGS non_replicated_deduplication_window = 1000"
	usersTable   = "CREATE TABLE t (id Int64, n Nullable(Int64)) ENGINE = MergeTree ORDER BY id" + window
)

func newTabled(t *testing.T, fields string, statements ...string) *tabled {
	t.Parallel()
	f := &tabled{Feed: enginetest.New(t, numberSource+"  - {name: out, target: {table: t"+fields+"}}\n"), stored: "t"}
	for _, statement := range statements {
		f.Query(statement)
	}
	if f.in = f.Topic("in", 1); strings.Contains(fields, "key") {
		f.stored = "t__versions"
	}
	return f
}

func (f *tabled) send(rows int) {
	f.in.Send(enginetest.Numbered(`{"id":%[1]d,"n":%[1]d}`, f.sent, f.sent+rows)...)
	f.sent += rows
}

func (f *tabled) load(rows int) {
	f.T.Helper()
	f.send(rows)
	f.Run()
}

func (f *tabled) status() deployment.Status {
	f.T.Helper()
	_, services := f.Open()
	d, err := deployment.Find(f.T.Context(), services.Kafka, f.Name)
	f.Must(err)
	status, err := d.Status(f.T.Context(), f.Path)
	f.Must(err)
	return status
}

// statusSays checks what status says of the tables. With no parts, it must say nothing.
func (f *tabled) statusSays(parts ...string) {
	f.T.Helper()
	_, services := f.Open()
	ctx := f.T.Context()
	tables, err := f.status().Tables(ctx, kinds.Stores(services), "feed.yaml")
	for errors.Is(err, context.DeadlineExceeded) {
		tables, err = f.status().Tables(ctx, kinds.Stores(services), "feed.yaml")
	}
	f.Must(err)
	said := ""
	for _, table := range tables {
		said += table.Problem + "\n"
	}
	if len(parts) == 0 && said != "" {
		f.T.Errorf("status says: %s", said)
	}
	for _, part := range parts {
		if !strings.Contains(said, part) {
			f.T.Errorf("status says %q, want %q", said, part)
		}
	}
}

func (f *tabled) refuses(parts ...string) {
	f.T.Helper()
	_, err := f.Try()
	f.isRefusal(err, parts...)
	f.statusSays(parts...)
}

func (f *tabled) isRefusal(err error, parts ...string) {
	f.T.Helper()
	for _, part := range append(parts, "--rebuild", "--accept-table t") {
		if !errors.Is(err, deployment.ErrRefused) || !strings.Contains(err.Error(), part) {
			f.T.Fatalf("the run gave %v, want a refusal with %q", err, part)
		}
	}
}

func (f *tabled) replayOptions() replay.Options {
	return replay.Options{Engine: engine.Options{Log: slog.New(slog.NewTextHandler(f.T.Output(), nil))}}
}

func (f *tabled) rebuild() {
	f.T.Helper()
	t, services := f.Open()
	_, err := replay.Rebuild(f.T.Context(), t, services, f.replayOptions())
	f.Must(err)
}

// dropPart removes the part that holds a row, as a power cut would.
func (f *tabled) dropPart(id string) {
	f.Query("ALTER TABLE " + f.stored + " DROP PART '" + f.Query("SELECT _part FROM "+f.stored+" WHERE id = "+id) + "'")
}

const idCounts = "SELECT count(), uniqExact(id) FROM t"

func TestEmptiedTableIsRefusedUntilRebuilt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fields, cause string
		before        []string
		accident      string
	}{
		"truncated":            {"", "truncated", nil, "TRUNCATE t"},
		"keyed, truncated":     {", key: [id]", "truncated", nil, "TRUNCATE t__versions"},
		"a user's, truncated":  {"", "truncated", []string{usersTable}, "TRUNCATE t"},
		"with a TTL":           {", ttl: toDateTime(4000000000 + id)", "truncated", nil, "TRUNCATE t"},
		"dropped":              {"", "dropped", nil, "DROP TABLE t SYNC"},
		"a user's, made again": {"", "another table", []string{usersTable}, strings.Replace(usersTable, "CREATE", "REPLACE", 1)},
	} {
		t.Run(name, func(t *testing.T) {
			f := newTabled(t, c.fields, c.before...)
			f.load(100)
			f.statusSays()
			for range 2 { // the second time in the generation that a rebuild has made
				f.Query(c.accident)
				f.refuses("table t lacks", " 100 ", c.cause)
				if name == "dropped" {
					f.Expect("EXISTS t", "0")
				}
				f.rebuild()
				f.statusSays()
				f.Expect(idCounts, "100\t100")
			}
			f.load(10)
			f.Expect(idCounts, "110\t110")
		})
	}
}

func TestAcceptedTableStaysShortInStatus(t *testing.T) {
	f := newTabled(t, "")
	f.load(100)
	f.Query("TRUNCATE t")
	f.send(5)
	f.RunWith(engine.Options{AcceptTables: []string{"t"}})
	f.load(5)
	f.Expect(idCounts, "10\t10")
	f.statusSays("table t lacks 100 of its rows", "--rebuild")
}

func TestTruncationStopsARun(t *testing.T) {
	f := newTabled(t, ", key: [id]")
	f.load(100)
	running := f.Start(engine.Options{})
	f.send(1)
	f.AwaitRows("t", "SELECT count() FROM t", "101")
	f.Query("TRUNCATE t__versions")
	f.send(1)
	_, err := running.Wait()
	f.isRefusal(err, "truncated")
}

func TestOlderCopyIsRefusedAndWholeCopyIsNot(t *testing.T) {
	f := newTabled(t, "")
	copyTo := func(name string) {
		f.Query("CREATE TABLE " + name + " AS t")
		f.Query("ALTER TABLE " + name + " ATTACH PARTITION tuple() FROM t")
	}
	f.load(200)
	copyTo("older")
	f.load(100)
	copyTo("whole")
	f.Query("EXCHANGE TABLES t AND older")
	f.refuses("table t lacks 100 of its rows")
	f.Query("EXCHANGE TABLES t AND whole")
	f.load(1)
	f.Expect(idCounts, "301\t301")
	f.statusSays()
}

func TestOrdinaryWorkOnATableIsNotRefusedOrUndone(t *testing.T) {
	t.Parallel()
	const byTens = ", partition_by: 'intDiv(id, 10)'"
	for name, c := range map[string]struct {
		fields, work, left string
		doubted            bool
	}{
		"merges":               {", key: [id]", "OPTIMIZE TABLE t__versions FINAL", "31", false},
		"DELETE of all":        {"", "DELETE FROM t WHERE 1; OPTIMIZE TABLE t FINAL", "1", false},
		"DELETE of the newest": {", key: [id]", "ALTER TABLE t__versions DELETE WHERE id >= 20 SETTINGS mutations_sync = 1", "21", false},
		"an old partition":     {byTens, "ALTER TABLE t DROP PARTITION 0", "21", false},
		"the newest partition": {byTens, "ALTER TABLE t DROP PARTITION 2", "21", true},
		"all partitions":       {byTens, "ALTER TABLE t DROP PARTITION ALL", "1", true},
		"a detached part":      {"", "ALTER TABLE t DETACH PARTITION tuple()", "1", true},
		"another type":         {"", "ALTER TABLE t MODIFY COLUMN n Nullable(Decimal(18, 0))", "31", false},
		"a TTL":                {", ttl: 'toDateTime(if(id < 30, 1000, 4000000000))'", "OPTIMIZE TABLE t FINAL", "1", false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newTabled(t, c.fields)
			f.load(20)
			f.load(10)
			for statement := range strings.SplitSeq(c.work, "; ") {
				f.Query(statement)
			}
			f.load(1)
			if f.Expect("SELECT count() FROM t", c.left); c.doubted {
				f.statusSays("table t may lack")
				f.RunWith(engine.Options{AcceptTables: []string{"t"}})
			}
			f.statusSays()
		})
	}
}

func TestTargetThatWasTakenOutHasAHole(t *testing.T) {
	f := newTabled(t, "")
	other := "  - {name: other, from: in, target: {table: u}}\n"
	both := numberSource + "  - {name: out, target: {table: t}}\n" + other
	for i, rows := range []int{10, 0, 10, 7} {
		if f.Edit([]string{both, numberSource + other}[i%2]); rows > 0 {
			f.send(rows)
		}
		f.RunWith(engine.Options{RollBack: true})
	}
	f.Edit(both)
	_, err := f.Start(engine.Options{UntilEnd: true, RollBack: true}).Wait()
	f.isRefusal(err, "table t lacks the rows of up to 7 records")
	f.rebuild()
	f.Run()
	f.Expect(idCounts, "27\t27")
}

func TestTruncatedDimensionIsWholeAgain(t *testing.T) {
	t.Parallel()
	for name, source := range map[string]string{"a topic": `topic: "${NAME}-in"`, "a file": "file: in.jsonl"} {
		t.Run(name, func(t *testing.T) {
			f := newTabled(t, "")
			f.Edit("steps:\n  - {name: in, source: {" + source + ", ports: {id: bigint, city: string, at: date}}}\n" +
				"  - {name: dim, dimension: {table: t, key: [id], surrogate: sk, history: [city], effective: at}}\n")
			rows := []string{
				`{"id":1,"city":"a","at":"2020-01-01"}`, `{"id":2,"city":"b","at":"2020-01-01"}`, `{"id":1,"city":"c","at":"2021-01-01"}`,
			}
			f.in.Send(rows...)
			f.WriteFile("in.jsonl", strings.Join(rows, "\n"))
			f.Run()
			const all = "SELECT * FROM t ORDER BY sk"
			want := f.Query(all)
			for _, accident := range []string{"TRUNCATE t__versions", "DROP TABLE t__versions SYNC"} {
				f.Query(accident)
				f.statusSays("table t lacks", "writes them again")
				f.Run()
				f.Expect(all, want)
				f.statusSays()
			}
			if name == "a topic" {
				running := f.Start(engine.Options{})
				f.Await("a shard", func() bool { return len(running.Latest().Shards) > 0 })
				f.Query("TRUNCATE t__versions")
				f.AwaitRows("t", all, want)
			}
		})
	}
}

func TestTableOfALoadMayBeEmptied(t *testing.T) {
	f := newTabled(t, "")
	f.Edit("steps:\n  - {name: in, source: {file: in.jsonl, ports: {id: bigint}}}\n  - {name: out, target: {table: t, mode: append}}\n")
	f.WriteFile("in.jsonl", `{"id":1}`)
	f.Run()
	f.Query("TRUNCATE t")
	f.Run()
	f.Expect(idCounts, "1\t1")
	f.statusSays()
}

func TestLostInsertsAreDeliveredAgain(t *testing.T) {
	t.Parallel()
	viewed := []string{usersTable, strings.Replace(usersTable, " t ", " copy ", 1), "CREATE MATERIALIZED VIEW v TO copy AS SELECT * FROM t"}
	for name, c := range map[string]struct {
		fields string
		before []string
	}{
		"append": {}, "keyed": {fields: ", key: [id]"}, "a user's, with a view": {before: viewed},
		"partitions and a TTL": {fields: ", partition_by: id % 2, ttl: toDateTime(4000000000 + id)"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newTabled(t, c.fields, c.before...)
			f.load(10)
			f.Query("SYSTEM STOP MERGES " + f.stored)
			f.load(10)
			f.load(10)
			f.dropPart("11")
			f.dropPart("29")
			f.statusSays("table t lacks", "delivers them again")
			f.Run()
			f.Expect(idCounts, "30\t30")
			f.statusSays()

			f.Start(engine.Options{})
			f.send(10)
			f.AwaitRows("t", idCounts, "40\t40")
			f.dropPart("39")
			f.AwaitRows("t", idCounts, "40\t40")
			if c.before != nil {
				f.Expect("SELECT count() FROM copy", "40")
			}
		})
	}
}

func TestPowerCutLosesNoRow(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, numberSource+`  - {name: a, from: in, target: {table: t}}
  - {name: b, from: in, target: {table: keyed, key: [id]}}
  - {name: c, from: in, target: {table: pruned}}
`)
	dir := t.TempDir()
	start := func() *embedded.ClickHouse {
		server, err := embedded.StartClickHouse(t.Context(), embedded.Options{Dir: dir})
		f.Must(err)
		f.Database, f.Env["STREAMER_CLICKHOUSE"] = server.URL+"/default", server.URL+"/default"
		return server
	}
	server, in := start(), f.Topic("in", 2)
	defer func() { f.Must(server.Close()) }()
	for round := range 3 {
		in.Send(enginetest.Numbered(`{"id":%d}`, 10*round, 10*round+10)...)
		if f.Run(); round == 0 {
			f.Query("SYSTEM STOP MERGES t")
			f.Query("SYSTEM STOP MERGES keyed__versions")
		}
	}
	f.Query("DELETE FROM pruned WHERE id >= 20")
	// The parts go, and the tables' logs of tokens stay.
	lost := f.Query("SELECT path FROM system.parts WHERE database = currentDatabase() AND table != 'pruned' AND min_block_number IN (2, 5, 6)")
	f.Await("a start that can be told from the first", func() bool { return f.Query("SELECT uptime() > 2") == "1" })
	f.Must(server.Close())
	for path := range strings.FieldsSeq(lost) {
		f.Must(os.RemoveAll(path))
	}
	server = start()
	f.Expect("SELECT (SELECT count() FROM t) < 30, (SELECT count() FROM keyed) < 30", "1\t1")
	f.Run()
	f.Expect(idCounts, "30\t30")
	f.Expect("SELECT (SELECT count() FROM keyed), (SELECT count() FROM pruned)", "30\t20")
}

func TestOutboxIsTrimmedOnceItsRowsHaveSettled(t *testing.T) {
	f := newTabled(t, "")
	kept := func() []*kgo.Record { return f.Records(f.Name + ".outbox") }
	f.load(10)
	f.Query("SYSTEM STOP MERGES t")
	f.load(10)
	if len(kept()) != 2 {
		t.Fatalf("the outbox holds %d blocks, want both", len(kept()))
	}
	f.RunWith(engine.Options{Settling: time.Millisecond})
	if len(kept()) != 0 {
		t.Fatalf("the outbox still holds %d blocks", len(kept()))
	}
	f.dropPart("19")
	f.refuses("table t lacks 10 of its rows")
}

func TestTableMayGetAnotherName(t *testing.T) {
	f := newTabled(t, "")
	f.load(10)
	f.Query("RENAME TABLE t TO u")
	for _, name := range []string{"u", f.Query("SELECT currentDatabase()") + ".u"} {
		f.Edit(numberSource + "  - {name: out, target: {table: " + name + "}}\n")
		f.load(10)
		f.statusSays()
	}
	f.Expect("SELECT count(), uniqExact(id) FROM u", "30\t30")
	f.Query("TRUNCATE u")
	f.Query("RENAME TABLE u TO t")
	f.Edit(numberSource + "  - {name: last, target: {table: t}}\n")
	f.Refuses("table t lacks 30 of its rows", "truncated")
}

func TestAddedTargetLacksRowsUntilTheyAreReplayed(t *testing.T) {
	f := newTabled(t, "")
	f.load(10)
	f.Edit(numberSource + "  - {name: out, target: {table: t}}\n  - {name: added, from: in, target: {table: u}}\n")
	backfill := func(from, to string) {
		topology, services := f.Open()
		_, err := replay.Range(t.Context(), topology, services, from, to, f.replayOptions())
		f.Must(err)
	}
	backfill("0:2", "0:5")
	f.load(1)
	f.statusSays("table u lacks the rows of up to 7 records")
	backfill("earliest", "")
	f.statusSays()
	f.Expect("SELECT count() FROM u", "11")
}

func TestAddedTargetLacksTheRowsOfATopicThatWasMadeAnew(t *testing.T) {
	f := newTabled(t, "")
	f.load(10)
	f.DeleteTopics("-in")
	f.in = f.Topic("in", 1)
	f.RunWith(engine.Options{AcceptLoss: true})
	f.Edit(numberSource + "  - {name: out, target: {table: t}}\n  - {name: added, from: in, target: {table: u}}\n")
	f.load(1)
	f.statusSays("table u lacks the rows of up to 10 records")
}
