package engine_test

import (
	"strings"
	"testing"

	"streamer/internal/command/replay"
	"streamer/internal/engine"
	"streamer/internal/engine/ledger"
	"streamer/test/enginetest"
)

func TestRowsThatTheTableRefusesCountAgainstALoad(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, nightlySource+"  - {name: t, target: {table: t, mode: replace}}\n")
	f.Query("CREATE TABLE t (id Int64, x Int64 DEFAULT intDiv(1, id + 1)) ENGINE = MergeTree ORDER BY id" + window)
	f.WriteFile("orders.csv", ids(4))
	f.Run()
	f.WriteFile("orders.csv", "id\n-1\n-1\n-1\n4\n")
	f.Refuses("3 of 4 rows failed at step t")
	f.Expect("SELECT count() FROM t", "4")
}

func TestLoadGoesOnBehindMaxErrors(t *testing.T) {
	t.Parallel()
	const steps = nightlySource + "  - {name: t, target: {table: t, mode: append}}\n"
	f := enginetest.New(t, "max_errors: 1\n"+steps)
	f.WriteFile("orders.csv", withBadLines(2, 1))
	f.Fails("goes on behind them")
	f.Run()
	f.Expect("SELECT count() FROM t", "2")
	f.Fails("goes on behind them")
	f.WriteFile("orders.csv", ids(3))
	f.Refuses("--restart")
	f.Expect("SELECT count() FROM t", "4")
}

func TestTotalsKeepGroupsThatAreGoneOnlyIfAsked(t *testing.T) {
	t.Parallel()
	const steps = nightlySource + "  - {name: s, aggregator: {group_by: [id], ports: {n: COUNT(*)}}}\n  - {name: t, target: {table: t}}\n"
	f := enginetest.New(t, steps)
	for _, rows := range []int{2, 3} {
		f.WriteFile("orders.csv", ids(rows))
		f.Run()
	}
	f.WriteFile("orders.csv", "id\n0\n0\n2\n")
	for range 2 {
		f.Refuses("still 1 of groups", "mode: replace")
	}
	for _, c := range [][2]string{{"upsert", "4"}, {"replace", "3"}} {
		f.Edit(strings.Replace(steps, "table: t", "table: t, mode: "+c[0], 1))
		f.Run()
		f.Expect("SELECT sum(n) FROM t", c[1])
	}
}

const incrementalLoad = `variables: {LAST: {type: bigint, initial: 0}}
steps:
  - {name: SQ, source: {query: "SELECT * FROM items WHERE id > $$LAST ORDER BY id", ports: {id: bigint, v: integer}}}
  - {name: mark, expression: {ports: {newest: "SETMAXVARIABLE($$LAST, id)"}}}
  - {name: t, target: {table: t, mode: append, ports: [id, v]}}
`

func TestIncrementalLoadLosesAndDoublesNoRow(t *testing.T) {
	t.Parallel()
	f := &tabled{Feed: enginetest.New(t, incrementalLoad)}
	const loaded = "SELECT groupArray(id) FROM (SELECT id FROM t ORDER BY id)"
	f.Query("CREATE TABLE items (id Int64, v String) ENGINE = Memory")
	f.Query("INSERT INTO items VALUES (1, '1'), (2, 'x'), (3, '3')")
	f.Run()

	renamed := strings.ReplaceAll(incrementalLoad, "LAST", "LAST_ID")
	f.Edit(renamed)
	f.Refuses("variable LAST is gone", `initial: "3"`)
	f.Edit(strings.Replace(renamed, "initial: 0", `initial: "3"`, 1))
	f.Query("INSERT INTO items VALUES (4, '4')")
	f.Run()
	f.Edit(renamed)
	f.Run()
	f.Expect(loaded, "[1,3,4]")

	f.Query("ALTER TABLE items UPDATE v = '2' WHERE id = 2")
	topology, services := f.Open()
	options := f.replayOptions()
	done, err := replay.Redrive(t.Context(), topology, services, ledger.Filter{}, options)
	if len(done.Unfit) != 1 || !strings.Contains(done.Unfit[0].Reason, "--rebuild --accept-loss") {
		t.Errorf("the redrive gave %v, %v", done, err)
	}
	options.AcceptLoss = true
	_, err = replay.Rebuild(t.Context(), topology, services, options)
	f.Must(err)
	f.Run()
	f.Expect(loaded, "[1,2,3,4]")

	f.Query("TRUNCATE TABLE t")
	f.Query("INSERT INTO items VALUES (5, '5')")
	f.refuses("truncated")
	f.rebuild()
	f.Expect(loaded, "[1,2,3,4,5]")
}

func TestVariableThatOnlyCountsMakesNoLoadIncremental(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, "variables: {n: bigint}\n"+nightlySource+
		"  - {name: e, expression: {ports: {n: SETCOUNTVARIABLE($$n)}}}\n  - {name: t, target: {table: t, mode: append}}\n")
	f.WriteFile("orders.csv", ids(2))
	f.Run()
	f.Query("TRUNCATE TABLE t")
	f.Run()
	f.Expect("SELECT count() FROM t", "2")
}

func TestWrittenColumnDoesNotComeBackEmpty(t *testing.T) {
	f := newTabled(t, "")
	f.load(2)
	f.Query("ALTER TABLE t RENAME COLUMN n TO m")
	f.Refuses("its column n", "--rebuild")
	f.Query("ALTER TABLE t RENAME COLUMN m TO n")
	f.load(1)
	f.Query("ALTER TABLE t DROP COLUMN n")
	f.RunWith(engine.Options{AcceptTables: []string{"t"}})
	f.statusSays("its column n")
	f.rebuild()
	f.Expect("SELECT sum(n) FROM t", "3")
	f.statusSays()
}

func TestColumnWidenedDuringARunTakesTheNextRow(t *testing.T) {
	f := newTabled(t, "", "CREATE TABLE t (id Int64, n Int8) ENGINE = MergeTree ORDER BY id"+window)
	f.send(1)
	running := f.Start(engine.Options{})
	f.AwaitRows("t", "SELECT count() FROM t", "1")
	f.Query("ALTER TABLE t MODIFY COLUMN n Int64")
	f.in.Send(`{"id":1,"n":300}`)
	f.AwaitRows("t", "SELECT sum(n) FROM t", "300")
	_, err := running.Stop()
	f.Must(err)
}
