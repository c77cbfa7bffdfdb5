package operators_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
	"streamer/internal/expr"
	"streamer/internal/spec"
	"streamer/operators"
	ot "streamer/operators/operatortest"
)

// record is a source row of the model tests. A negative g or v is NULL.
type record struct {
	id, g, v int
	s        string
	second   int
	version  int
	deleted  bool
}

const recordPorts = "id integer not null, g integer, v integer, s string"

func nullable(n int) string {
	if n < 0 {
		return "null"
	}
	return fmt.Sprint(n)
}

func (r record) String() string {
	return fmt.Sprint(r.id, " ", nullable(r.g), " ", nullable(r.v), " ", r.s)
}

func at(second int) string { return time.Unix(int64(second), 0).UTC().Format(time.RFC3339) }

// feed is a source with the records that it has yet to give.
type feed struct {
	operators.Stream
	records []record
}

func timedSource(t testing.TB, ports string, changes bool) operators.Stream {
	source := operators.Stream{From: &operators.Node{}, Ports: batchtest.Ports(t, ports), Timed: true, Changes: changes}
	if changes {
		source.Key = []int{0}
	}
	return source
}

// drawFeed draws records that are a little out of order, in time and in version.
func drawFeed(t *testing.T, random *rand.Rand, changes bool) *feed {
	f := &feed{Stream: timedSource(t, recordPorts, changes)}
	for i := range random.IntN(70) {
		r := record{id: i, g: random.IntN(4) - 1, v: random.IntN(7) - 1,
			s: string(rune('a' + random.IntN(4))), second: i + random.IntN(12), version: i + 1}
		if changes {
			r.id, r.deleted = random.IntN(16), random.IntN(4) == 0
		}
		f.records = slices.Insert(f.records, max(0, i-random.IntN(4)), r)
	}
	return f
}

// live returns the rows that are left once all changes are in, by id.
func (f *feed) live() []record {
	last := map[int]record{}
	for _, r := range f.records {
		if r.version > last[r.id].version {
			last[r.id] = r
		}
	}
	rows := slices.SortedFunc(maps.Values(last), func(a, b record) int { return cmp.Compare(a.id, b.id) })
	return slices.DeleteFunc(rows, func(r record) bool { return r.deleted })
}

func recordBatch(t testing.TB, ports batch.Schema, records ...record) *batch.Batch {
	var rows []string
	for _, r := range records {
		if r.deleted {
			rows = append(rows, fmt.Sprintf(`{"id":%d}`, r.id))
		} else {
			rows = append(rows, fmt.Sprintf(`{"id":%d,"g":%s,"v":%s,"s":%q}`, r.id, nullable(r.g), nullable(r.v), r.s))
		}
	}
	b := batchtest.Rows(t, ports, rows...)
	for i, r := range records {
		// Three rows share a position, as after an unpivot.
		b.Meta[i].Version, b.Meta[i].Offset, b.Meta[i].Time = batch.Wide(int64(r.version)), int64(r.version/3), int64(r.second)*batch.Second
		if r.deleted {
			b.Meta[i].Change, b.Meta[i].Time = batch.Delete, batch.NoTime
		}
	}
	return b
}

// pipeline collects the nodes of several steps.
type pipeline struct {
	t     testing.TB
	zone  *time.Location
	nodes []*operators.Node
}

func (p *pipeline) step(plan func(*operators.Planner) (operators.Stream, error)) operators.Stream {
	p.t.Helper()
	planner := &operators.Planner{Step: spec.Text{Value: fmt.Sprint("step", len(p.nodes))}, Env: &expr.Env{Zone: p.zone}}
	out, err := plan(planner)
	if err != nil {
		p.t.Fatal(err)
	}
	p.nodes = append(p.nodes, planner.Nodes...)
	return out
}

func then[T any, P ot.Transformer[T]](p *pipeline, in operators.Stream, yaml string) operators.Stream {
	p.t.Helper()
	return p.step(func(planner *operators.Planner) (operators.Stream, error) {
		return P(ot.Config[T](p.t, yaml)).Plan(planner, in)
	})
}

func (p *pipeline) join(master, detail operators.Stream, fields string) operators.Stream {
	p.t.Helper()
	config := ot.Config[operators.Joiner](p.t, "{master: M, detail: D, "+fields+"}")
	return p.step(func(planner *operators.Planner) (operators.Stream, error) {
		return config.Plan(planner, master, detail)
	})
}

func (p *pipeline) start(shards int) *ot.Cluster {
	return ot.NewCluster(p.t, rand.New(rand.NewPCG(1, 1)), shards, p.nodes)
}

// check runs the feeds in random batches, with commits and restarts, and compares what the stream ends with.
// If closing is true the watermark follows the feeds, but never makes a row late.
func (p *pipeline) check(random *rand.Rand, out operators.Stream, closing bool, want []string, feeds ...*feed) {
	p.t.Helper()
	cluster := ot.NewCluster(p.t, random, 1+random.IntN(3), p.nodes)
	table := cluster.Table(out)
	for slices.ContainsFunc(feeds, func(f *feed) bool { return len(f.records) > 0 }) {
		f := feeds[random.IntN(len(feeds))]
		n := min(len(f.records), 1+random.IntN(8))
		cluster.Feed(f.Stream, recordBatch(p.t, f.Ports, f.records[:n]...))
		if f.records = f.records[n:]; random.IntN(2) == 0 {
			continue
		}
		watermark := 1000 * batch.Second
		for _, f := range feeds {
			for _, r := range f.records {
				watermark = min(watermark, int64(r.second)*batch.Second)
			}
		}
		if !closing {
			watermark = batch.NoTime
		}
		if cluster.Commit(watermark); random.IntN(3) == 0 {
			cluster.Restart()
		}
	}
	cluster.Commit(batch.EndOfTime)
	slices.Sort(want)
	expect(p.t, table, want...)
	expectRejected(p.t, cluster)
}

func expect(t testing.TB, table *ot.Table, want ...string) {
	t.Helper()
	if diff := gocmp.Diff(strings.Join(want, "\n"), strings.Join(table.Rows(), "\n")); diff != "" {
		t.Fatalf("rows (-want +got):\n%s", diff)
	}
}

// expectRejected requires the red link to hold one row for each of these starts, and empties it.
func expectRejected(t testing.TB, cluster *ot.Cluster, starts ...string) {
	t.Helper()
	if !slices.EqualFunc(cluster.Rejected, starts, strings.HasPrefix) {
		t.Fatalf("rejected %q, want %q", cluster.Rejected, starts)
	}
	cluster.Rejected = nil
}

func forSeeds(t *testing.T, name string, seeds uint64, test func(t *testing.T, random *rand.Rand, p *pipeline)) {
	t.Run(name, func(t *testing.T) {
		for seed := range seeds {
			if !t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { test(t, rand.New(rand.NewPCG(seed, 7)), &pipeline{t: t}) }) {
				return
			}
		}
	})
}

func groupBy[K comparable](rows []record, key func(record) K) map[K][]record {
	groups := map[K][]record{}
	for _, r := range rows {
		groups[key(r)] = append(groups[key(r)], r)
	}
	return groups
}

func byG(r record) int { return r.g }

// expectProblem requires a plan to have failed with these words.
func expectProblem(t *testing.T, config string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s\ngave %v\nwant %s", config, err, want)
	}
}
