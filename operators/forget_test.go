package operators_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"streamer/internal/batch"
	"streamer/operators"
	ot "streamer/operators/operatortest"
	"streamer/topology"
)

// forgetting is a step with a source, on a cluster whose clock is moved by hand.
type forgetting struct {
	*ot.Cluster
	t       *testing.T
	in      operators.Stream
	table   *ot.Table
	version int
}

type forgettingPlan func(*pipeline, operators.Stream) operators.Stream

func one[T any, P ot.Transformer[T]](yaml string) forgettingPlan {
	return func(p *pipeline, in operators.Stream) operators.Stream { return then[T, P](p, in, yaml) }
}

func startForgetting(t *testing.T, in operators.Stream, plan forgettingPlan) *forgetting {
	p := &pipeline{t: t}
	out := plan(p, in)
	f := &forgetting{Cluster: p.start(1), t: t, in: in}
	f.table = f.Table(out)
	return f
}

func untimedSource(t *testing.T, changes bool) operators.Stream {
	in := timedSource(t, recordPorts, changes)
	in.Timed = false
	return in
}

// after lets time pass, restarts, and feeds records.
func (f *forgetting) after(d time.Duration, records ...record) {
	f.Wait(d)
	f.Restart()
	for i := range records {
		f.version++
		records[i].version = f.version
	}
	f.Feed(f.in, recordBatch(f.t, f.in.Ports, records...))
	f.Commit(batch.NoTime)
}

const sumByG = "{group_by: [g], ports: {total: SUM(v)}"

func TestQuietGroupsStartAnew(t *testing.T) {
	for name, c := range map[string]struct {
		plan forgettingPlan
		want []string
	}{
		"aggregator":  {one[operators.Aggregator](sumByG + ", forget_after: 1h}"), []string{"1 15", "2 1"}},
		"deduplicate": {one[operators.Deduplicate]("{key: [g], forget_after: 1h}"), []string{"1 1 9 ", "2 2 9 ", "5 2 1 "}},
		"rank":        {one[operators.Rank]("{top: 1, by: v, group_by: [g], forget_after: 1h}"), []string{"1 1 9  1", "5 2 1  1"}},
		"expression": {one[operators.Expression]("{group_by: [g], ports: {v: CUME(v)}, forget_after: 1h}"),
			[]string{"1 1 9 ", "2 2 9 ", "3 1 14 ", "4 1 15 ", "5 2 1 "}},
	} {
		t.Run(name, func(t *testing.T) {
			f := startForgetting(t, untimedSource(t, false), c.plan)
			f.after(0, record{id: 1, g: 1, v: 9}, record{id: 2, g: 2, v: 9})
			f.after(59*time.Minute, record{id: 3, g: 1, v: 5})
			f.after(59*time.Minute, record{id: 4, g: 1, v: 1}, record{id: 5, g: 2, v: 1})
			expect(t, f.table, c.want...)
			expectRejected(t, f.Cluster)
		})
	}
}

func TestForgottenKeyIsNotCountedTwice(t *testing.T) {
	in := timedSource(t, recordPorts, true)
	in.ForgetAfter = time.Hour
	f := startForgetting(t, in, one[operators.Aggregator](sumByG+"}"))
	f.after(0, record{id: 1, v: 10, second: 1}, record{id: 2, v: 20, second: 2}, record{id: 3, v: 40, second: 3})
	f.after(50*time.Minute, record{id: 3, v: 40, second: 3})
	f.after(50*time.Minute, record{id: 1, v: 11, second: 1}, record{id: 2, deleted: true}, record{id: 3, v: 400, second: 3},
		record{id: 4, v: 1000, second: 4})
	expect(t, f.table, "0 1430")
	expectRejected(t, f.Cluster, "late: this may change a key", "late: this may change a key")
}

func TestGroupOutlivesTheKeysInIt(t *testing.T) {
	f := startForgetting(t, untimedSource(t, true), one[operators.Aggregator](sumByG+", forget_after: 1h}"))
	for range 6 {
		f.after(50*time.Minute, record{id: 1, v: 10}, record{id: 2, v: 20})
	}
	f.after(50*time.Minute, record{id: 1, deleted: true})
	expect(t, f.table, "0 20")
	expectRejected(t, f.Cluster)
}

func TestForgottenWindowKeepsItsTotal(t *testing.T) {
	for window, first := range map[string]string{"tumbling: 10s": at(0) + " " + at(10), "session: 10s": at(1) + " " + at(12)} {
		for _, changes := range []bool{false, true} {
			f := startForgetting(t, timedSource(t, recordPorts, changes),
				one[operators.Aggregator]("{window: {"+window+"}, ports: {total: SUM(v)}, forget_after: 1h}"))
			f.after(0, record{id: 1, v: 1, second: 1}, record{id: 2, v: 2, second: 2})
			f.after(2*time.Hour, record{id: 3, v: 4, second: 3}, record{id: 4, v: 8, second: 20})
			expect(t, f.table, first+" 3", at(20)+" "+at(30)+" 8")
			expectRejected(t, f.Cluster, "late: changes that come to +1 rows")
		}
	}
}

func TestForgottenLeaderStaysUntilItIsBeaten(t *testing.T) {
	for _, group := range []string{"[]", "[g]"} {
		f := startForgetting(t, untimedSource(t, true), one[operators.Rank]("{top: 1, by: v, group_by: "+group+", forget_after: 1h}"))
		f.after(0, record{id: 1, v: 9})
		for range 8 {
			f.after(50*time.Minute, record{id: 2, v: 1})
		}
		expect(t, f.table, "1 0 9  1")
		f.after(0, record{id: 3, v: 10})
		expect(t, f.table, "3 0 10  1")
	}
}

func TestForgottenRowsDoNotMoveUp(t *testing.T) {
	f := startForgetting(t, untimedSource(t, true), one[operators.Rank]("{top: 1, by: v, forget_after: 1h}"))
	f.after(0, record{id: 1, v: 9}, record{id: 2, v: 8}, record{id: 3, v: 7}, record{id: 4, v: 6})
	for range 3 {
		f.after(50*time.Minute, record{id: 5, v: 1})
	}
	f.after(0, record{id: 1, v: 9})
	expect(t, f.table, "1 0 9  1")
	f.after(0, record{id: 6, v: 10})
	expect(t, f.table, "6 0 10  1")
	f.after(0, record{id: 6, deleted: true}, record{id: 1, deleted: true})
	expect(t, f.table, "5 0 1  1")
}

func TestForgottenRowKeepsItsPairs(t *testing.T) {
	details := untimedSource(t, false)
	f := startForgetting(t, untimedSource(t, true), func(p *pipeline, masters operators.Stream) operators.Stream {
		return p.join(masters, details, "match: {g: id}, forget_after: 1h")
	})
	pay := func(id int) {
		f.Feed(details, recordBatch(t, details.Ports, record{id: id, version: 100 + f.version}))
		f.Commit(batch.NoTime)
	}
	f.after(0, record{id: 1, g: 1, v: 1}, record{id: 2, g: 2, v: 1})
	pay(1)
	f.after(50*time.Minute, record{id: 2, g: 2, v: 2})
	f.after(50*time.Minute, record{id: 1, deleted: true})
	pay(1)
	pay(2)
	expect(t, f.table, "1 0 0  1 1 1 ", "2 0 0  2 2 2 ")
}

func TestForgetAfterComesAndGoesWithNoRebuild(t *testing.T) {
	in := untimedSource(t, false)
	f := startForgetting(t, in, one[operators.Deduplicate]("{key: [g]}"))
	edit := func(fields string) {
		p := &pipeline{t: t}
		then[operators.Deduplicate](p, in, "{key: [g]"+fields+"}")
		f.Edit(p.nodes)
	}
	f.after(0, record{id: 1, g: 1}, record{id: 2, g: 2})
	f.Wait(5 * time.Hour)
	edit(", forget_after: 1h")
	f.after(50*time.Minute, record{id: 3, g: 1})
	f.Wait(50 * time.Minute)
	edit("")
	f.after(5*time.Hour, record{id: 4, g: 1})
	edit(", forget_after: 1h")
	f.after(time.Minute, record{id: 5, g: 1}, record{id: 6, g: 2})
	expect(t, f.table, "1 1 0 ", "2 2 0 ", "6 2 0 ")
}

func TestStateStaysFlatWithForgetAfter(t *testing.T) {
	plans := map[string]forgettingPlan{
		"aggregator": one[operators.Aggregator]("{group_by: [g], ports: {top: MAX(v)}, forget_after: 1h}"),
		"windows":    one[operators.Aggregator]("{group_by: [g], window: {tumbling: 1m}, ports: {top: MAX(v)}, forget_after: 1h}"),
		"sessions":   one[operators.Aggregator]("{group_by: [g], window: {session: 1m}, ports: {top: MAX(v)}, forget_after: 1h}"),
		"rank":       one[operators.Rank]("{top: 2, by: v, group_by: [g], forget_after: 1h}"),
		"one rank":   one[operators.Rank]("{top: 2, by: v, forget_after: 1h}"),
		"joiner": func(p *pipeline, in operators.Stream) operators.Stream {
			return p.join(in, in, "match: {g: id}, type: full_outer, forget_after: 1h")
		},
		"target": func(p *pipeline, in operators.Stream) operators.Stream {
			in.ForgetAfter = time.Hour
			return p.step(func(planner *operators.Planner) (operators.Stream, error) {
				return operators.KeyedBy(planner, in, []int{1})
			})
		},
	}
	for name, plan := range plans {
		for _, changes := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " ", changes), func(t *testing.T) {
				p, in, random := &pipeline{t: t}, timedSource(t, recordPorts, changes), rand.New(rand.NewPCG(1, 2))
				plan(p, in)
				cluster, sizes := p.start(2), []int64{}
				for hour := range 24 {
					var records []record
					for id := hour * 1000; id < hour*1000+1000; id++ {
						records = append(records, record{id: id, g: id, v: random.IntN(1000), second: hour * 3600, version: id + 1})
					}
					cluster.Feed(in, recordBatch(t, in.Ports, records...))
					cluster.Wait(time.Hour)
					sizes = append(sizes, cluster.StateBytes())
				}
				if expectRejected(t, cluster); sizes[23] > sizes[7]*5/4 {
					t.Errorf("state grew: %v", sizes)
				}
			})
		}
	}
}

func TestForgetAfterMistakes(t *testing.T) {
	refuses(t, timedTopic, map[string]string{
		"deduplicate: {forget_after: 0s}":                                 "1s or more",
		"target: {table: t, forget_after: 1h}":                            "another `key` than its stream",
		"deduplicate: {within: 1m, forget_after: 1h}":                     "remove one of the two",
		"aggregator: {ports: {n: COUNT(*)}, forget_after: 1h}":            "only one total",
		"expression: {ports: {n: id}, forget_after: 1h}":                  "remembers nothing",
		"rank: {top: 1, by: k, window: {tumbling: 1m}, forget_after: 1h}": "when it closes",
	})
	_, err := trial{source: timedTopic + ", forget_after: 1h", steps: []string{"{name: it, deduplicate: {}}"}}.load(t, topology.Catalog{})
	expectProblem(t, "a source with no key", err, "only a topic with a `key`")
}
