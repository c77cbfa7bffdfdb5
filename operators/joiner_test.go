package operators_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
	"streamer/operators"
	ot "streamer/operators/operatortest"
)

// joined is the model of a joiner.
func joined[T any](kind string, masters, details []T, absent string, match func(master, detail T) bool) (rows []string) {
	matched := map[int]bool{}
	for _, d := range details {
		before := len(rows)
		for i, m := range masters {
			if match(m, d) {
				rows, matched[i] = append(rows, fmt.Sprint(d, " ", m)), true
			}
		}
		if len(rows) == before && (kind == "master_outer" || kind == "full_outer") {
			rows = append(rows, fmt.Sprint(d, " ", absent))
		}
	}
	for i, m := range masters {
		if !matched[i] && (kind == "detail_outer" || kind == "full_outer") {
			rows = append(rows, absent+" "+fmt.Sprint(m))
		}
	}
	return rows
}

func TestJoinerGivesTheBatchAnswer(t *testing.T) {
	conditions := map[string]func(m, d record) bool{
		"match: {v: v, g: g}": func(m, d record) bool { return m.v == d.v && m.g == d.g && m.v >= 0 && m.g >= 0 },
		"match: {id: v}":      func(m, d record) bool { return m.id == d.v },
		"match: {id: id}":     func(m, d record) bool { return m.id == d.id },
		"match: {s: s}, within: 3s, where: M.v > D.v": func(m, d record) bool {
			return m.s == d.s && max(m.second-d.second, d.second-m.second) <= 3 && m.v > d.v && d.v >= 0
		},
	}
	for condition, match := range conditions {
		for _, kind := range []string{"normal", "master_outer", "detail_outer", "full_outer"} {
			for changes := range 4 {
				forSeeds(t, fmt.Sprint(condition, " ", kind, " changes ", changes), 6, func(t *testing.T, random *rand.Rand, p *pipeline) {
					master, detail := drawFeed(t, random, changes&1 != 0), drawFeed(t, random, changes&2 != 0)
					out := p.join(master.Stream, detail.Stream, condition+", type: "+kind)
					if out.Changes == (changes == 0 && kind == "normal") {
						t.Fatalf("Changes is %t", out.Changes)
					}
					p.check(random, out, true, joined(kind, master.live(), detail.live(), "null null null null", match), master, detail)
				})
			}
		}
	}
}

// Both sides have a group whose key is NULL, which only the hidden port of the sides tells apart.
func TestFullOuterJoinOfGroups(t *testing.T) {
	forSeeds(t, "", 30, func(t *testing.T, random *rand.Rand, p *pipeline) {
		var feeds [2]*feed
		var streams [2]operators.Stream
		var groups [2][]string
		for i := range feeds {
			feeds[i] = drawFeed(t, random, true)
			streams[i] = then[operators.Aggregator](p, feeds[i].Stream, "{group_by: [v], ports: {n: COUNT(*)}}")
			for v, rows := range groupBy(feeds[i].live(), func(r record) int { return r.v }) {
				groups[i] = append(groups[i], fmt.Sprint(nullable(v), " ", len(rows)))
			}
		}
		want := joined("full_outer", groups[0], groups[1], "null null", func(m, d string) bool { return m[0] == d[0] && m[0] != 'n' })
		p.check(random, p.join(streams[0], streams[1], "match: {v: v}, type: full_outer"), true, want, feeds[:]...)
	})
}

func TestWindowsOfAJoin(t *testing.T) {
	forSeeds(t, "", 40, func(t *testing.T, random *rand.Rand, p *pipeline) {
		master, detail, want := drawFeed(t, random, false), drawFeed(t, random, false), []string(nil)
		for bounds, details := range hopping(5, 5)(detail.live()) {
			pairs := joined("master_outer", master.live(), details, "", func(m, d record) bool {
				return m.s == d.s && max(m.second-d.second, d.second-m.second) <= 4
			})
			want = append(want, fmt.Sprint(at(bounds[0]), " ", at(bounds[1]), " ", len(pairs)))
		}
		pairs := p.join(master.Stream, detail.Stream, "match: {s: s}, within: 4s, type: master_outer")
		p.check(random, then[operators.Aggregator](p, pairs, "{window: {tumbling: 5s}, emit: final, ports: {n: COUNT(*)}}"),
			true, want, master, detail)
	})
}

func TestJoinKeysOfDifferentTypes(t *testing.T) {
	for of, want := range map[string]string{"bigint": "2 2", "decimal(30,0)": "2 2", "decimal(5,2)": "2 2.00", "double": "2 2"} {
		p, master, detail := &pipeline{t: t}, timedSource(t, "k "+of, false), timedSource(t, "k integer", false)
		out := p.join(master, detail, "match: {k: k}")
		cluster := p.start(5)
		table := cluster.Table(out)
		cluster.Feed(master, batchtest.Rows(t, master.Ports, `{"k":2}`, `{"k":3}`))
		cluster.Feed(detail, batchtest.Rows(t, detail.Ports, `{"k":2}`, `{"k":300}`))
		cluster.Commit(batch.NoTime)
		expect(t, table, want)
	}
}

func TestJoinerSpansBatchesAndRejectsPairs(t *testing.T) {
	p, master, detail := &pipeline{t: t}, timedSource(t, recordPorts, true), timedSource(t, recordPorts, false)
	pairs := p.join(master, detail, `match: {g: g}, type: full_outer, where: "MOD(1, id) >= 0"`)
	out := then[operators.Aggregator](p, pairs, "ports: {rows: COUNT(*), masters: COUNT(master.id)}")
	cluster := p.start(1)
	table, many := cluster.Table(out), make([]record, 2*batch.Size+1)
	for i := range many {
		many[i].id = i
	}
	cluster.Feed(detail, recordBatch(t, detail.Ports, many...))
	cluster.Feed(master, recordBatch(t, master.Ports, record{version: 1}))
	cluster.Commit(batch.NoTime)
	expect(t, table, fmt.Sprint(len(many), len(many)-1))
	expectRejected(t, cluster, "argument: ")

	cluster.Feed(master, recordBatch(t, master.Ports, record{version: 2, deleted: true}))
	cluster.Commit(batch.NoTime)
	expect(t, table, fmt.Sprint(len(many), 0))
	expectRejected(t, cluster)
}

func TestJoinerKey(t *testing.T) {
	growing, changing := timedSource(t, recordPorts, false), timedSource(t, recordPorts, true)
	for want, out := range map[string]operators.Stream{
		"id":                       (&pipeline{t: t}).join(changing, changing, "match: {id: id}"),
		"id, master.id":            (&pipeline{t: t}).join(changing, changing, "match: {g: g}"),
		"_detail_row, master.id":   (&pipeline{t: t}).join(changing, growing, "match: {id: g}"),
		"_detail_row, _master_row": (&pipeline{t: t}).join(growing, growing, "match: {g: g}, type: master_outer"),
	} {
		if key := ot.Key(out); key != want {
			t.Errorf("the key is %s, want %s", key, want)
		}
	}
}

func TestJoinerProblems(t *testing.T) {
	master, detail := timedSource(t, recordPorts, true), timedSource(t, recordPorts, false)
	detail.NoLateness = []string{"SQ"}
	for fields, want := range map[string]string{
		"match: {}":                 "needs `match`",
		"match: {g: gg}":            `no port "gg"`,
		"match: {g: s}":             "never equal",
		"match: {g: g}, within: 1m": "give source SQ a `lateness`",
		"match: {g: g}, where: s":   "string",
		"match: {g: g}, where: TO_CHAR(SYSDATE) > s ": "reads the clock",
	} {
		_, err := ot.Config[operators.Joiner](t, "{master: M, detail: D, "+fields+"}").Plan(ot.Planner(), master, detail)
		expectProblem(t, fields, err, want)
	}
}
