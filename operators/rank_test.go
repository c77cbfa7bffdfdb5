package operators_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"streamer/internal/batch"
	"streamer/operators"
	ot "streamer/operators/operatortest"
)

// ranked is the model of a rank over one group, whose rows come in the order that cuts ties.
func ranked[T any](rows []T, limit int, keepsTies bool, order func(a, b T) int) (shown []string) {
	slices.SortStableFunc(rows, order)
	for i, row := range rows {
		if index := 1 + slices.IndexFunc(rows, func(other T) bool { return order(other, row) == 0 }); i < limit || keepsTies && index <= limit {
			shown = append(shown, fmt.Sprint(row, " ", index))
		}
	}
	return shown
}

func TestRankGivesTheBatchAnswer(t *testing.T) {
	nullLast := func(r record) uint { return uint(r.v) }
	for _, c := range []struct {
		config string
		limit  int
		group  func(record) int
		order  func(a, b record) int
	}{
		{"{top: 3, by: v, group_by: [g]}", 3, byG, func(a, b record) int { return cmp.Compare(b.v, a.v) }},
		{"{top: 2, by: v, group_by: [g], ties: keep}", 2, byG, func(a, b record) int { return cmp.Compare(b.v, a.v) }},
		{"{bottom: 1, by: s, ties: keep}", 1, func(record) int { return 0 }, func(a, b record) int { return cmp.Compare(a.s, b.s) }},
		{"{top: 1, by: s, then_by: [v], group_by: [g]}", 1, byG,
			func(a, b record) int { return cmp.Or(cmp.Compare(b.s, a.s), cmp.Compare(nullLast(a), nullLast(b))) }},
		{"{bottom: 9, by: v, then_by: [s desc]}", 9, func(record) int { return 0 }, func(a, b record) int {
			return cmp.Or(cmp.Compare(nullLast(a), nullLast(b)), cmp.Compare(b.s, a.s))
		}},
	} {
		for _, changes := range []bool{false, true} {
			forSeeds(t, fmt.Sprint(c.config, " changes ", changes), 40, func(t *testing.T, random *rand.Rand, p *pipeline) {
				in, want := drawFeed(t, random, changes), []string(nil)
				for _, rows := range groupBy(in.live(), c.group) {
					want = append(want, ranked(rows, c.limit, strings.Contains(c.config, "keep"), c.order)...)
				}
				p.check(random, then[operators.Rank](p, in.Stream, c.config), true, want, in)
			})
		}
	}
}

// The model's batches are too small to crowd a group.
func TestRankOfLargeBatches(t *testing.T) {
	for _, ties := range []string{"cut", "keep"} {
		forSeeds(t, ties, 10, func(t *testing.T, random *rand.Rand, p *pipeline) {
			in, limit, want := &feed{Stream: timedSource(t, recordPorts, false)}, 1+random.IntN(12), []string(nil)
			for i, version := range random.Perm(600) {
				in.records = append(in.records, record{id: version, g: random.IntN(1+i%40) - 1, v: random.IntN(50) - 1, s: "a", version: version + 1})
			}
			for _, rows := range groupBy(in.live(), byG) {
				want = append(want, ranked(rows, limit, ties == "keep", func(a, b record) int { return cmp.Compare(b.v, a.v) })...)
			}
			top := then[operators.Rank](p, in.Stream, fmt.Sprintf("{top: %d, by: v, group_by: [g], ties: %s}", limit, ties))
			cluster := p.start(1)
			table := cluster.Table(top)
			for records := range slices.Chunk(in.records, 300) {
				cluster.Feed(in.Stream, recordBatch(t, in.Ports, records...))
			}
			cluster.Commit(batch.EndOfTime)
			slices.Sort(want)
			expect(t, table, want...)
		})
	}
}

type windowCount struct {
	s          string
	start, end int
	n          int
}

func (w windowCount) String() string {
	return fmt.Sprint(w.s, " ", at(w.start), " ", at(w.end), " ", w.n)
}

func countsIn(bounds [2]int, rows []record) (counts []windowCount) {
	for s, group := range groupBy(rows, func(r record) string { return r.s }) {
		counts = append(counts, windowCount{s, bounds[0], bounds[1], len(group)})
	}
	return counts
}

func TestRankOfWindows(t *testing.T) {
	for _, emit := range []string{"updates", "final"} {
		forSeeds(t, emit, 40, func(t *testing.T, random *rand.Rand, p *pipeline) {
			in, want := drawFeed(t, random, false), []string(nil)
			for bounds, rows := range hopping(10, 10)(in.live()) {
				want = append(want, ranked(countsIn(bounds, rows), 2, false,
					func(a, b windowCount) int { return cmp.Or(cmp.Compare(b.n, a.n), cmp.Compare(a.s, b.s)) })...)
			}
			counts := then[operators.Aggregator](p, in.Stream, "{group_by: [s], window: {tumbling: 10s}, ports: {n: COUNT(*)}, emit: "+emit+"}")
			top := then[operators.Rank](p, counts, "{top: 2, by: n, then_by: [s], group_by: [window_start]}")
			p.check(random, p.keyedBy(top, "window_start", "RANKINDEX"), true, want, in)
		})
	}
}

func TestRankKeepsTiesOfWindows(t *testing.T) {
	for _, emit := range []string{"updates", "final"} {
		forSeeds(t, emit, 40, func(t *testing.T, random *rand.Rand, p *pipeline) {
			in, want := drawFeed(t, random, false), []string(nil)
			for bounds, rows := range hopping(10, 5)(in.live()) {
				want = append(want, ranked(countsIn(bounds, rows), 1, true, func(a, b windowCount) int { return cmp.Compare(b.n, a.n) })...)
			}
			counts := then[operators.Aggregator](p, in.Stream,
				"{group_by: [s], window: {hopping: 10s, every: 5s}, ports: {n: COUNT(*)}, emit: "+emit+"}")
			p.check(random, then[operators.Rank](p, counts, "{top: 1, by: n, group_by: [window_start], ties: keep}"), true, want, in)
		})
	}
}

// A count only grows, so the least of an open window keeps losing its place to rows that were behind it.
func TestRankOfWindowsWhoseLeadersFallBack(t *testing.T) {
	forSeeds(t, "bottom", 60, func(t *testing.T, random *rand.Rand, p *pipeline) {
		in, want := drawFeed(t, random, false), []string(nil)
		for bounds, rows := range hopping(20, 10)(in.live()) {
			want = append(want, ranked(countsIn(bounds, rows), 1, true, func(a, b windowCount) int { return cmp.Compare(a.n, b.n) })...)
		}
		counts := then[operators.Aggregator](p, in.Stream, "{group_by: [s], window: {hopping: 20s, every: 10s}, ports: {n: COUNT(*)}}")
		p.check(random, then[operators.Rank](p, counts, "{bottom: 1, by: n, group_by: [window_start], ties: keep}"), true, want, in)
	})
}

type windowedRecord struct {
	record
	start, end int
}

func (w windowedRecord) String() string {
	return fmt.Sprint(w.record, " ", at(w.start), " ", at(w.end))
}

func TestRankCutsWindows(t *testing.T) {
	for window, every := range map[string]int{"{tumbling: 12s}": 12, "{hopping: 12s, every: 5s}": 5} {
		forSeeds(t, window, 40, func(t *testing.T, random *rand.Rand, p *pipeline) {
			in, want := drawFeed(t, random, false), []string(nil)
			for bounds, rows := range hopping(12, every)(in.live()) {
				for _, group := range groupBy(rows, byG) {
					var members []windowedRecord
					for _, r := range group {
						members = append(members, windowedRecord{r, bounds[0], bounds[1]})
					}
					want = append(want, ranked(members, 2, false, func(a, b windowedRecord) int { return cmp.Compare(b.v, a.v) })...)
				}
			}
			p.check(random, then[operators.Rank](p, in.Stream, "{top: 2, by: v, group_by: [g], window: "+window+"}"), true, want, in)
		})
	}
}

func TestRankRejectsRowsOfClosedWindows(t *testing.T) {
	p, in := &pipeline{t: t}, timedSource(t, recordPorts, false)
	top := then[operators.Rank](p, in, "{top: 1, by: v, window: {tumbling: 10s}}")
	cluster := p.start(2)
	table := cluster.Table(top)
	first, open := record{id: 1, v: 1, s: "a", second: 3, version: 1}, record{id: 3, v: 1, s: "a", second: 11, version: 3}
	cluster.Feed(in, recordBatch(t, in.Ports, first))
	cluster.Commit(15 * batch.Second)
	cluster.Restart()
	cluster.Feed(in, recordBatch(t, in.Ports, record{id: 2, v: 9, s: "a", second: 4, version: 2}, open))
	cluster.Commit(15 * batch.Second)
	expect(t, table, fmt.Sprint(windowedRecord{first, 0, 10}, " 1"), fmt.Sprint(windowedRecord{open, 10, 20}, " 1"))
	expectRejected(t, cluster, "late")
}

func TestRankWindowProblems(t *testing.T) {
	for _, c := range []struct {
		in           operators.Stream
		window, want string
	}{
		{timedSource(t, "v integer", true), "{tumbling: 1m}", "only grows"},
		{timedSource(t, "v integer", false), "{session: 1m}", "tumbling or hopping"},
		{timedSource(t, "v integer, window_end timestamp", false), "{tumbling: 1m}", "the input has already"},
	} {
		_, err := ot.Config[operators.Rank](t, "{top: 1, by: v, window: "+c.window+"}").Plan(ot.Planner(), c.in)
		expectProblem(t, c.window, err, c.want)
	}
}

func TestRankProblems(t *testing.T) {
	for config, want := range map[string]string{
		"{by: v}":                            "either `top` or `bottom`",
		"{top: 1, bottom: 1, by: v}":         "either `top` or `bottom`",
		"{top: 0, by: v}":                    "keeps from 1 to",
		"{top: 1, by: tags}":                 "has no order",
		"{top: 1, by: v, then_by: [w desc]}": `no port "w"`,
	} {
		_, err := ot.Config[operators.Rank](t, config).Plan(ot.Planner(), timedSource(t, "v integer, tags array<string>", false))
		expectProblem(t, config, err, want)
	}
}
