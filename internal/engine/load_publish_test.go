package engine_test

import (
	"strings"
	"testing"

	"streamer/internal/engine"
	"streamer/test/enginetest"
)

const nightlySource = "steps:\n  - {name: orders, source: {file: orders.csv, ports: {id: bigint not null}}}\n"

func withBadLines(good, bad int) string { return ids(good) + strings.Repeat("bad\n", bad) }

func TestLoadThatLostMostRowsReplacesNothing(t *testing.T) {
	t.Parallel()
	const table = "  - {name: t, target: {table: t, mode: replace}}\n"
	for name, c := range map[string]struct{ steps, rows string }{
		"rows":     {table, "SELECT count() FROM t"},
		"totals":   {"  - {name: s, aggregator: {ports: {n: COUNT(*)}}}\n" + table, "SELECT sum(n) FROM t"},
		"red link": {table + "  - {name: e, from: orders.errors, target: {table: e, mode: replace}}\n", "SELECT count() FROM t"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := enginetest.New(t, nightlySource+c.steps)
			for _, text := range []string{withBadLines(100, 3), withBadLines(10, 1), ids(9)} {
				f.WriteFile("orders.csv", text)
				f.Run()
			}
			for text, want := range map[string]string{ids(0): "step orders read no rows", withBadLines(2, 8): "8 of 10 rows failed at step orders"} {
				f.WriteFile("orders.csv", text)
				f.Refuses(want)
				f.Expect(c.rows, "9")
				f.Expect("SHOW TABLES LIKE '%loading%'", "")
			}
			f.WriteFile("orders.csv", withBadLines(2, 8))
			f.RunWith(engine.Options{AcceptTables: []string{"t"}})
			f.Expect(c.rows, "2")
			// So many bad rows are usual now.
			f.WriteFile("orders.csv", withBadLines(3, 9))
			f.Run()
			f.Expect(c.rows, "3")
		})
	}
}

func TestFilterMayEmptyAReplacedTable(t *testing.T) {
	t.Parallel()
	const steps = "  - {name: kept, filter: id >= 0}\n  - {name: t, target: {table: t, mode: replace}}\n"
	f := enginetest.New(t, nightlySource+steps)
	f.WriteFile("orders.csv", withBadLines(10, 1))
	f.Run()
	f.Edit(nightlySource + strings.Replace(steps, ">=", "<", 1))
	f.Run()
	f.Expect("SELECT count() FROM t", "0")
}

func TestRefusedLoadAppendsNothingTwice(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, nightlySource+"  - {name: t, target: {table: t, mode: append}}\n  - {name: c, from: orders, target: {file: copy.csv}}\n")
	f.WriteFile("orders.csv", ids(10))
	f.Run()
	f.WriteFile("orders.csv", withBadLines(2, 8))
	for range 2 {
		f.Refuses("copy.csv has 10 rows, which the load would replace with 2")
	}
	expectFile(f, "copy.csv", ids(10))
	f.RunWith(engine.Options{AcceptTables: []string{"copy.csv"}})
	expectFile(f, "copy.csv", ids(2))
	f.Expect("SELECT count() FROM t", "12")
}

func TestEmptyLookupEmptiesNoTable(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, nightlySource+`  - {name: l, lookup: {file: known.csv, match: {k: id}, ports: [w]}}
  - {name: kept, filter: NOT ISNULL(w)}
  - {name: t, target: {table: t, mode: replace}}
`)
	f.WriteFile("orders.csv", ids(4))
	f.WriteFile("known.csv", "k,w\n1,a\n2,b\n")
	f.Run()
	f.WriteFile("known.csv", "k,w\n")
	f.Refuses("the lookup of step l found no row")
	f.Expect("SELECT count() FROM t", "2")
}

func TestFileOfOtherRecordsReplacesNoTable(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `steps:
  - {name: orders, source: {file: orders.jsonl, ports: {id: bigint, v: bigint}}}
  - {name: t, target: {table: t, mode: replace}}
`)
	f.WriteFile("orders.jsonl", `{"id":1,"v":1}`+"\n"+`{"id":2,"other":2}`)
	f.Run()
	f.WriteFile("orders.jsonl", `{"error":"rate limited"}`)
	f.Refuses("none of the ports")
	f.Expect("SELECT sum(id) FROM t", "3")
}

func TestShareOfGoodRowsCannotSlideAway(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, nightlySource+"  - {name: t, target: {table: t, mode: replace}}\n")
	for _, good := range []int{16, 9} {
		f.WriteFile("orders.csv", withBadLines(good, 16-good))
		f.Run()
	}
	f.WriteFile("orders.csv", withBadLines(5, 11))
	f.Refuses("11 of 16 rows failed")
}

func TestRestartAddsNoRowTwice(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, nightlySource+"  - {name: t, target: {table: t, mode: append}}\n  - {name: c, from: orders, target: {file: copy.csv}}\n")
	f.WriteFile("orders.csv", ids(10))
	f.Run()
	f.WriteFile("orders.csv", withBadLines(2, 8))
	f.Refuses("--restart")
	f.WriteFile("orders.csv", ids(9))
	_, err := f.Start(engine.Options{Restart: true}).Wait()
	f.IsRefusal(err, "table t has 2 rows of the last load")
	_, removal, _ := strings.Cut(err.Error(), "with: ")
	f.Query(removal)
	f.RunWith(engine.Options{Restart: true})
	f.Expect("SELECT count() FROM t", "19")
}

func TestRepeatedLoadAddsNoRowTwice(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `steps: [{name: in, source: {file: in.csv}}, {name: out, target: {table: out, mode: append}}]`)
	f.WriteFile("in.csv", "a\n1\n")
	f.Run()
	_, err := f.Start(engine.Options{Repeats: true}).Wait()
	f.IsRefusal(err, "1 rows of the last load", "DELETE FROM")
	_, rest, _ := strings.Cut(err.Error(), "DELETE FROM")
	f.Query("DELETE FROM" + rest)
	f.RunWith(engine.Options{Repeats: true})
	f.Expect("SELECT a FROM out", "1")
}
