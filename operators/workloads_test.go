package operators_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"streamer/internal/batch"
	"streamer/operators"
)

const orderPorts = "id bigint not null, product integer not null, city string not null, total decimal(18,2) not null"

// orders makes batches of orders that are a millisecond apart.
type orders struct {
	operators.Stream
	rows   *batch.Batch
	random *rand.Rand
	cities []string
	next   int64
}

func newOrders(t testing.TB, changes bool) *orders {
	o := &orders{Stream: timedSource(t, orderPorts, changes), random: rand.New(rand.NewPCG(1, 2))}
	o.rows = batch.New(o.Ports)
	for i := range 300 {
		o.cities = append(o.cities, fmt.Sprint("City ", i))
	}
	return o
}

func (o *orders) now() int64 { return o.next * 1000 }

// batch returns the next orders. If they change, a million ids come round again, and a tenth of the changes are deletes.
func (o *orders) batch(delay int64) *batch.Batch {
	o.rows.Reset()
	for c := o.rows.Columns; o.rows.Len() < batch.Size; o.next++ {
		id, m := o.next, batch.Meta{Version: batch.Wide(o.next), Position: batch.Position{Source: 1, Offset: o.next},
			Time: o.now() + o.random.Int64N(delay+1)}
		if o.Changes {
			if id = o.random.Int64N(1_000_000); o.next%10 == 0 {
				m.Change = batch.Delete
			}
		}
		c[0].Ints, c[1].Ints, c[3].Ints = append(c[0].Ints, id), append(c[1].Ints, o.random.Int64N(5000)), append(c[3].Ints, o.random.Int64N(100_000))
		c[2].AppendString(o.cities[o.random.IntN(len(o.cities))])
		o.rows.Meta = append(o.rows.Meta, m)
	}
	return o.rows
}

// workloads plan a job over two feeds of orders. The second stands for payments, and only the join reads it.
var workloads = map[string]func(p *pipeline, first, second operators.Stream){
	"window": func(p *pipeline, in, _ operators.Stream) {
		minutes := then[operators.Aggregator](p, in, "{group_by: [product], window: {tumbling: 1m}, ports: {revenue: SUM(total), n: COUNT(*)}}")
		then[operators.Rank](p, minutes, "{top: 10, by: revenue, group_by: [window_start]}")
	},
	"sessions": func(p *pipeline, in, _ operators.Stream) {
		then[operators.Aggregator](p, in, "{group_by: [product], window: {session: 2s}, ports: {cities: COUNT(DISTINCT city)}}")
	},
	"distinct": func(p *pipeline, in, _ operators.Stream) {
		then[operators.Aggregator](p, in, "{group_by: [product], ports: {totals: COUNT(DISTINCT total), usual: MEDIAN(id % 9)}}")
	},
	"join": func(p *pipeline, in, payments operators.Stream) { p.join(in, payments, "match: {id: id}, within: 1m") },
	"upsert": func(p *pipeline, in, _ operators.Stream) {
		then[operators.Aggregator](p, in, "{group_by: [city], ports: {revenue: SUM(total), n: COUNT(*)}}")
	},
}

// startWorkload returns a function that runs some batches and commits them, and gives the rows read and the state's size.
func startWorkload(t testing.TB, name string) func(batches int) (rows, stateBytes int64) {
	p, first, second := &pipeline{t: t}, newOrders(t, name == "upsert"), newOrders(t, false)
	workloads[name](p, first.Stream, second.Stream)
	cluster := p.start(1)
	return func(batches int) (int64, int64) {
		for range batches {
			if cluster.Feed(first.Stream, first.batch(0)); name == "join" {
				cluster.Feed(second.Stream, second.batch(30*batch.Second))
			}
		}
		cluster.Commit(first.now() - 30*batch.Second)
		expectRejected(t, cluster)
		return first.next + second.next, cluster.StateBytes()
	}
}

func TestStateStaysFlatWithLateness(t *testing.T) {
	for _, name := range []string{"window", "sessions", "join"} {
		run := startWorkload(t, name)
		var early, late int64
		for commit := range 18 {
			if _, size := run(6); commit < 10 {
				early = max(early, size)
			} else {
				late = max(late, size)
			}
		}
		if late > early*5/4 {
			t.Errorf("%s: state grew from %d to %d bytes", name, early, late)
		}
	}
}

// BenchmarkWorkloads includes making the rows and logging the state, but no exchange.
func BenchmarkWorkloads(b *testing.B) {
	for name := range workloads {
		b.Run(name, func(b *testing.B) {
			run := startWorkload(b, name)
			var rows, size int64
			for b.Loop() {
				rows, size = run(100)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(rows), "ns/row")
			b.ReportMetric(float64(size>>20), "MB-state")
		})
	}
}

// The time a row must not grow with the rows of its key or group.
func BenchmarkHotKey(b *testing.B) {
	for name, plan := range map[string]func(p *pipeline, in operators.Stream){
		"join": func(p *pipeline, in operators.Stream) { p.join(in, in, "match: {product: product}, within: 0s") },
		"median": func(p *pipeline, in operators.Stream) {
			then[operators.Aggregator](p, in, "ports: {m: MEDIAN(id), x: MAX(id)}")
		},
		"rank": func(p *pipeline, in operators.Stream) { then[operators.Rank](p, in, "{top: 10, by: total}") },
	} {
		for _, batches := range []int{10, 100} {
			b.Run(fmt.Sprint(name, " ", batches*batch.Size), func(b *testing.B) {
				for b.Loop() {
					p, in := &pipeline{t: b}, newOrders(b, true)
					plan(p, in.Stream)
					cluster := p.start(1)
					for range batches {
						rows := in.batch(0)
						clear(rows.Columns[1].Ints)
						cluster.Feed(in.Stream, rows)
						cluster.Commit(batch.NoTime)
					}
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*batches*batch.Size), "ns/row")
			})
		}
	}
}
