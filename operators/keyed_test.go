package operators_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"streamer/operators"
)

func (p *pipeline) keyedBy(in operators.Stream, names ...string) operators.Stream {
	var key []int
	for _, name := range names {
		key = append(key, in.Ports.Index(name))
	}
	return p.step(func(planner *operators.Planner) (operators.Stream, error) { return operators.KeyedBy(planner, in, key) })
}

func TestKeyedByShowsTheNewestLiveRow(t *testing.T) {
	forSeeds(t, "", 60, func(t *testing.T, random *rand.Rand, p *pipeline) {
		in, want := drawFeed(t, random, true), []string(nil)
		for _, rows := range groupBy(in.live(), func(r record) int { return r.v }) {
			want = append(want, slices.MaxFunc(rows, func(a, b record) int { return cmp.Compare(a.version, b.version) }).String())
		}
		p.check(random, p.keyedBy(in.Stream, "v"), true, want, in)
	})
}

func TestKeyedByPlansNothingNeedless(t *testing.T) {
	p := &pipeline{t: t}
	p.keyedBy(timedSource(t, recordPorts, false), "v")
	if p.keyedBy(timedSource(t, recordPorts, true), "id"); len(p.nodes) > 0 {
		t.Errorf("planned %d nodes", len(p.nodes))
	}
}
