package operators_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"streamer/operators"
	ot "streamer/operators/operatortest"
)

// ranked is the model of a rank over one group, whose rows come in the order that cuts ties.
func ranked[T any](rows []T, limit int, order func(a, b T) int) (shown []string) {
	slices.SortStableFunc(rows, order)
	for _, row := range rows[:min(limit, len(rows))] {
		shown = append(shown, fmt.Sprint(row, " ", 1+slices.IndexFunc(rows, func(other T) bool { return order(other, row) == 0 })))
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
		{"{top: 1, by: s, then_by: [v], group_by: [g]}", 1, byG, func(a, b record) int { return cmp.Or(cmp.Compare(b.s, a.s), cmp.Compare(nullLast(a), nullLast(b))) }},
		{"{bottom: 9, by: v, then_by: [s desc]}", 9, func(record) int { return 0 }, func(a, b record) int {
			return cmp.Or(cmp.Compare(nullLast(a), nullLast(b)), cmp.Compare(b.s, a.s))
		}},
	} {
		for _, changes := range []bool{false, true} {
			forSeeds(t, fmt.Sprint(c.config, " changes ", changes), 40, func(t *testing.T, random *rand.Rand, p *pipeline) {
				in, want := drawFeed(t, random, changes), []string(nil)
				for _, rows := range groupBy(in.live(), c.group) {
					want = append(want, ranked(rows, c.limit, c.order)...)
				}
				p.check(random, then[operators.Rank](p, in.Stream, c.config), true, want, in)
			})
		}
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

func TestRankOfWindows(t *testing.T) {
	for _, emit := range []string{"updates", "final"} {
		forSeeds(t, emit, 40, func(t *testing.T, random *rand.Rand, p *pipeline) {
			in, want := drawFeed(t, random, false), []string(nil)
			for bounds, rows := range hopping(10, 10)(in.live()) {
				var counts []windowCount
				for s, group := range groupBy(rows, func(r record) string { return r.s }) {
					counts = append(counts, windowCount{s, bounds[0], bounds[1], len(group)})
				}
				want = append(want, ranked(counts, 2, func(a, b windowCount) int { return cmp.Or(cmp.Compare(b.n, a.n), cmp.Compare(a.s, b.s)) })...)
			}
			counts := then[operators.Aggregator](p, in.Stream, "{group_by: [s], window: {tumbling: 10s}, ports: {n: COUNT(*)}, emit: "+emit+"}")
			top := then[operators.Rank](p, counts, "{top: 2, by: n, then_by: [s], group_by: [window_start]}")
			p.check(random, p.keyedBy(top, "window_start", "RANKINDEX"), true, want, in)
		})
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
