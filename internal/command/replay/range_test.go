package replay_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/command/replay"
	"streamer/internal/engine"
	"streamer/test/enginetest"
)

// logic is an expression and a filter, in words that both streamer and ClickHouse read.
type logic struct {
	value, keeps string
	failsAt      int // a row fails if its id is 1 past a multiple of this
}

var (
	oldLogic = logic{"id * 2", "id % 5 != 0", 97}
	// It fails other rows, and drops the last change of many keys, all changes of some, and a whole group of each window.
	newLogic  = logic{"id * 3", "id % 3 != 2 AND id % 60 >= 12 AND id % 4 != 3", 89}
	nextLogic = logic{"id + 7", "id % 7 != 5", 83}
)

// Most keys have six records in a row. A few negative ones change all the time.
func (l logic) topology() string {
	return eventSource + fmt.Sprintf(`
  - name: computed
    expression:
      ports:
        k: IIF(id %% 50 = 1, -1 - id %% 3, id - id %% 6)
        g: id %% 4
        v: IIF(id %% %d = 1, ERROR('unlucky'), %s)
  - name: kept
    filter: %s
  - name: appended
    target: {table: appended}
  - name: keyed
    from: kept
    target: {table: keyed, key: [k]}
  - name: copied
    from: kept
    target: {topic: "${NAME}-copy"}
  - name: minutes
    from: kept
    aggregator: {group_by: [g], window: {tumbling: 1m}, ports: {total: SUM(v)}}
  - name: windowed
    target: {table: windowed}
  - name: best
    from: minutes
    rank: {top: 1, by: total, then_by: [g], group_by: [window_start]}
  - name: ranked
    target: {table: ranked}
  - name: hops
    from: kept
    aggregator: {window: {hopping: 2m, every: 1m}, emit: final, ports: {total: SUM(v)}}
  - name: finals
    target: {table: finals}
`, l.failsAt, l.value, l.keeps)
}

// rows is the batch SQL for the records that meet a condition.
func (l logic) rows(records int, where string) string {
	return fmt.Sprintf(`SELECT toInt64(number) AS id, toInt64(if(id %% 50 = 1, -1 - id %% 3, id - id %% 6)) AS k, toInt64(id %% 4) AS g, toInt64(%s) AS v
		FROM numbers(%d) WHERE id %% %d != 1 AND %s AND (%s)`, l.value, records, l.failsAt, l.keeps, where)
}

// The range is cut in the middle of two minutes.
const rangeFrom, rangeTo = 630, 1470

// expectRange compares every table with batch SQL that has one logic inside the range, and the old one outside.
func expectRange(f feed, inside logic, records int) {
	f.T.Helper()
	mixed := func(from, to int) string {
		within := fmt.Sprintf("id >= %d AND id < %d", from, to)
		return "(" + inside.rows(records, within) + " UNION ALL " + oldLogic.rows(records, "NOT ("+within+")") + ")"
	}
	second := fmt.Sprintf("toInt64(toUnixTimestamp(window_start) - %d)", epoch.Unix())
	f.same("SELECT id, k, g, v FROM appended", "SELECT * FROM "+mixed(rangeFrom, rangeTo))
	f.same("SELECT k, v FROM keyed", "SELECT k, argMax(v, id) FROM "+mixed(rangeFrom, rangeTo)+" GROUP BY k")
	minutes := "SELECT toInt64(id - id % 60) AS start, g, sum(v) AS total FROM " + mixed(600, 1500) + " GROUP BY start, g"
	f.same("SELECT "+second+", g, total FROM windowed", minutes)
	f.same("SELECT "+second+", g, total FROM ranked", minutes+" ORDER BY total DESC, g LIMIT 1 BY start")
	hops := func(l logic, where string) string {
		return "SELECT toInt64(id - id % 60 - arrayJoin([0, 60])) AS start, sum(v) FROM (" +
			l.rows(records, "1") + ") GROUP BY start HAVING start < 1700 AND " + where
	}
	f.same("SELECT "+second+" AS start, total FROM finals WHERE start < 1700",
		"SELECT * FROM ("+hops(inside, "start BETWEEN 540 AND 1440")+" UNION ALL "+hops(oldLogic, "NOT (start BETWEEN 540 AND 1440)")+")")
	var letters []string
	for id := range records {
		if l := map[bool]logic{true: inside, false: oldLogic}[rangeFrom <= id && id < rangeTo]; id%l.failsAt == 1 {
			letters = append(letters, "computed "+event(id))
		}
	}
	f.expectLetters(letters...)
	if got, want := fmt.Sprint(len(f.Records(f.Name+"-copy"))), f.Query("SELECT count() FROM ("+oldLogic.rows(records, "1")+")"); got != want {
		f.T.Errorf("the target topic has %s records, want %s", got, want)
	}
}

// liveRange is a running feed of the old logic.
type liveRange struct {
	feed
	events  *enginetest.Topic
	records int
}

func startLiveRange(t *testing.T) *liveRange {
	f := newFeed(t, oldLogic.topology())
	l := &liveRange{feed: f, events: f.Topic("events", 2)}
	l.send(2000)
	f.Start(quick)
	l.await()
	return l
}

func (l *liveRange) send(more int) {
	sendEvents(l.events, l.records, l.records+more)
	l.records += more
}

func (l *liveRange) await() {
	newest := "(" + oldLogic.rows(l.records, "id >= 1800") + ")"
	l.AwaitRows("finals", fmt.Sprintf("SELECT toUnixTimestamp(max(window_end)) - %d >= 1980 FROM finals", epoch.Unix()), "1")
	l.AwaitRows("appended", "SELECT count() FROM appended WHERE id >= 1800", l.Query("SELECT count() FROM "+newest))
	l.AwaitRows("keyed", "SELECT sum(v) FROM keyed WHERE id >= 1800",
		l.Query("SELECT sum(last) FROM (SELECT argMax(v, id) AS last FROM "+newest+" GROUP BY k)"))
	recent := fmt.Sprintf(" WHERE toUnixTimestamp(window_start) >= %d", epoch.Unix()+1800)
	l.AwaitRows("windowed", "SELECT sum(total) FROM windowed"+recent, l.Query("SELECT sum(v) FROM "+newest))
	l.AwaitRows("ranked", "SELECT sum(total) FROM ranked"+recent,
		l.Query("SELECT sum(top) FROM (SELECT max(total) AS top FROM windowed"+recent+" GROUP BY window_start)"))
}

var byTime = []string{"range", stampOf(rangeFrom), stampOf(rangeTo)}

const rangeTables = "appended finals keyed keyed__versions ranked ranked__versions windowed windowed__versions"

func TestRangeBesideTheLiveFeed(t *testing.T) {
	t.Parallel()
	l := startLiveRange(t)
	l.Edit(newLogic.topology())

	var outline replay.Outline
	dry := l.options()
	dry.DryRun, dry.AcceptLoss, dry.Outlined = true, true, func(o replay.Outline) { outline = o }
	l.Must(l.try(dry, byTime...))
	if p := outline.Partitions; len(p) != 2 || p[0].From != rangeFrom/2 || p[0].To != rangeTo/2 ||
		len(outline.Tables) != 5 || !strings.Contains(fmt.Sprint(outline.Notes), "another version") {
		t.Errorf("the dry run found %+v", outline)
	}
	expectRange(l.feed, oldLogic, l.records)

	byOffsets := []string{"range", fmt.Sprintf("0:%[1]d,1:%[1]d", rangeFrom/2), fmt.Sprintf("0:%[1]d,1:%[1]d", rangeTo/2)}
	for _, round := range []struct {
		logic logic
		args  []string
	}{{newLogic, byTime}, {newLogic, byTime}, {nextLogic, byOffsets}} {
		l.Edit(round.logic.topology())
		// Merges must make no difference, and nor must records that arrive meanwhile.
		l.Query("OPTIMIZE TABLE keyed__versions FINAL")
		options := l.options()
		options.AcceptLoss, options.Outlined = true, func(replay.Outline) { l.send(100) }
		l.Must(l.try(options, round.args...))
		l.await()
		expectRange(l.feed, round.logic, l.records)
	}
	l.expectClean(rangeTables, "")
}

func TestRangeIsResumed(t *testing.T) {
	t.Parallel()
	l := startLiveRange(t)
	l.Edit(newLogic.topology())
	l.kill("inserted", 5, byTime...)
	l.refused("has not ended", "range", "earliest", "")
	l.refused("has not ended", "redrive")
	l.send(100)
	l.kill("replaced", 2, append(byTime, acceptLoss)...)
	l.kill("cleaning", 1, byTime...)
	l.do(byTime...)
	l.await()
	expectRange(l.feed, newLogic, l.records)
	l.expectClean(rangeTables, "")
}

func TestRangeIsCancelled(t *testing.T) {
	t.Parallel()
	l := startLiveRange(t)
	l.Edit(nextLogic.topology())
	l.kill("inserted", 8, byTime...)
	l.do("cancel")
	expectRange(l.feed, oldLogic, l.records)

	// The same command starts again if the file has changed meanwhile.
	l.kill("inserted", 8, byTime...)
	l.Edit(newLogic.topology())
	l.accepting(byTime...)
	expectRange(l.feed, newLogic, l.records)
	l.expectClean(rangeTables, "")
}

func TestRangeLeavesOpenWindows(t *testing.T) {
	t.Parallel()
	const steps = `
  - {name: scaled, expression: {ports: {v: id * %d}}}
  - {name: minutes, aggregator: {window: {tumbling: 1m}, ports: {total: SUM(v)}}}
  - {name: windowed, target: {table: windowed}}
`
	f := newFeed(t, eventSource+fmt.Sprintf(steps, 1))
	sendEvents(f.Topic("events", 2), 0, 150)
	f.Run()
	f.Edit(eventSource + fmt.Sprintf(steps, 2))
	f.refused("closed no window", "range", "0:65", "")
	f.do("range", "0:35", "") // the window also has records of the other partition
	f.same("SELECT total FROM windowed", "SELECT toInt64(sum(number) * if(intDiv(number, 60) AS minute = 1, 2, 1)) FROM numbers(150) GROUP BY minute")
}

// A record with an early timestamp takes its version from the later one before it, which is outside the range.
func TestRangeOfKeyedSourceKeepsVersions(t *testing.T) {
	t.Parallel()
	const steps = `
steps:
  - {name: rows, source: {topic: "${NAME}-rows", format: json, ports: {k: bigint, v: bigint}, key: [k]}}
  - {name: kept, filter: %s}
  - {name: current, target: {table: current%s}}
`
	for name, c := range map[string]struct {
		version string
		replay  func(feed)
	}{
		"source order": {"", func(f feed) { f.do("range", "0:1", "0:4") }},
		"version port": {", version: v", func(f feed) {
			f.refused("--rebuild", "range", "0:1", "0:4")
			f.do("rebuild")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFeed(t, fmt.Sprintf(steps, "v != 2", c.version))
			var records []*kgo.Record
			for i, row := range [][2]int{{1, 1}, {1, 2}, {2, 3}, {3, 3}, {3, 4}} {
				records = append(records, &kgo.Record{Value: fmt.Appendf(nil, `{"k":%d,"v":%d}`, row[0], row[1]), Timestamp: timeOf(100 - i)})
			}
			f.Topic("rows", 1).SendRecords(records...)
			f.Run()
			f.Expect("SELECT k, v FROM current ORDER BY k", "2\t3\n3\t4")
			f.Edit(fmt.Sprintf(steps, "v != 3", c.version))
			c.replay(f)
			f.Expect("SELECT k, v FROM current ORDER BY k", "1\t2\n3\t4")
		})
	}
}

func TestRangeIsRefused(t *testing.T) {
	t.Parallel()
	const table = "  - {name: t, target: {table: t}}\n"
	for name, steps := range map[string]string{
		"running totals": "  - {name: s, aggregator: {ports: {n: COUNT(*)}}}\n" + table,
		"sessions":       "  - {name: s, aggregator: {window: {session: 1m}, ports: {n: COUNT(*)}}}\n" + table,
		"rank":           "  - {name: s, rank: {top: 1, by: id}}\n" + table,
		"join":           "  - {name: f, filter: id > 1}\n  - {name: s, joiner: {master: events, detail: f, match: {id: id}}}\n" + table,
		"sequence":       "  - {name: s, sequence: {port: n}}\n" + table,
		"dimension":      "  - {name: s, dimension: {table: t, key: [id]}}\n",
		"no window port": "  - {name: s, aggregator: {window: {tumbling: 1m}, emit: final, ports: {n: COUNT(*)}}}\n" +
			"  - {name: t, target: {table: t, ports: [n]}}\n",
	} {
		t.Run(name, func(t *testing.T) { newFeed(t, eventSource+steps).refused("--rebuild", "range", "earliest", "") })
	}
	f := newFeed(t, eventSource+table)
	sendEvents(f.Topic("events", 2), 0, 10)
	f.refused("has not run", "range", "earliest", "")
	f.Run()
	f.refused("no record in that range", "range", stampOf(10), "")
	f.refused("partitions 0 to 1", "range", "2:0", "")
	f.refused("takes a time", "range", "yesterday", "")
	f.refused("no replay", "cancel")
	f.Query("CREATE MATERIALIZED VIEW counted ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 100 AS SELECT id FROM t")
	f.refused("materialized view", "range", "earliest", "")
}

func TestRangeKeepsAnotherTopologysRows(t *testing.T) {
	t.Parallel()
	sharing := func(condition string) string {
		return eventSource + fmt.Sprintf(`  - {name: picked, filter: "%s"}
  - {name: plain, target: {table: plain}}
  - {name: keyed, from: picked, target: {table: keyed, key: [id]}}
  - {name: counted, from: picked, aggregator: {window: {tumbling: 1m}, group_by: [id], ports: {n: COUNT(*)}}}
  - {name: windows, target: {table: windows}}
`, condition)
	}
	f := newFeed(t, "")
	sendEvents(f.Topic("events", 1), 0, 100)
	f.WriteFile("topology.yaml", "name: ${NAME}-other"+sharing("id < 3"))
	f.Run()
	f.do("range", "earliest", "")
	f.Edit(sharing("id >= 3 AND id < 6"))
	f.RunWith(engine.Options{AcceptTables: []string{"plain", "keyed", "windows"}})
	// Both replays have the number 1.
	f.kill("inserted", 1, "range", "earliest", "")
	f.do("cancel")
	f.Edit(sharing("id = 4"))
	f.do("range", "earliest", "")
	for _, table := range []string{"plain", "keyed", "windows"} {
		f.Expect("SELECT arraySort(groupArray(id)) FROM "+table, "[0,1,2,4]")
	}
	f.refused("3 rows that were added by hand or by another topology", "rebuild")
}
