package operators_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
	"streamer/operators"
	ot "streamer/operators/operatortest"
)

const everyAggregate = `
ports:
  rows: COUNT(*)
  some: COUNT(*, s = 'a')
  values: COUNT(v)
  kinds: COUNT(DISTINCT s)
  total: SUM(v) + 1
  halves: SUM(TO_FLOAT(v) / 2)
  mean: AVG(v)
  variance: VARIANCE(v)
  median: MEDIAN(v)
  quartile: PERCENTILE(v, 25)
  least: MIN(v)
  greatest: MAX(s, v >= 0)
  low: MIN_BY(id, v)
  high: MAX_BY(s, v)
  first: FIRST(v)
  last: LAST(v)
`

// aggregates is the model of everyAggregate.
func aggregates(rows []record) string {
	valued := slices.DeleteFunc(slices.Clone(rows), func(r record) bool { return r.v < 0 })
	byS := groupBy(rows, func(r record) string { return r.s })
	counts := fmt.Sprint(len(rows), len(byS["a"]), len(valued), len(byS))
	if len(valued) == 0 {
		return counts + strings.Repeat(" null", 12)
	}
	n, sum, squares := float64(len(valued)), 0.0, 0.0
	for _, r := range valued {
		sum, squares = sum+float64(r.v), squares+float64(r.v*r.v)
	}
	double := func(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) }
	variance := "null"
	if n > 1 {
		variance = double((n*squares - sum*sum) / (n * (n - 1)))
	}
	slices.SortFunc(valued, func(a, b record) int { return cmp.Or(cmp.Compare(a.v, b.v), cmp.Compare(a.id, b.id)) })
	percentile := func(fraction float64) string {
		place := fraction * (n - 1)
		below := int(place)
		return double(float64(valued[below].v) + (place-float64(below))*float64(valued[min(below+1, len(valued)-1)].v-valued[below].v))
	}
	byVersion := func(a, b record) int { return cmp.Compare(a.version, b.version) }
	return strings.TrimSpace(fmt.Sprintln(counts, sum+1, sum/2, double(sum/n), variance, percentile(0.5), percentile(0.25), valued[0].v,
		slices.MaxFunc(valued, func(a, b record) int { return cmp.Compare(a.s, b.s) }).s, valued[0].id,
		slices.MaxFunc(valued, func(a, b record) int { return cmp.Or(cmp.Compare(a.v, b.v), cmp.Compare(a.s, b.s)) }).s,
		slices.MinFunc(valued, byVersion).v, slices.MaxFunc(valued, byVersion).v))
}

// cutter is the model of a window: it gives one group's rows by their bounds.
type cutter func(rows []record) map[[2]int][]record

func hopping(size, every int) cutter {
	return func(rows []record) map[[2]int][]record {
		windows := map[[2]int][]record{}
		for _, r := range rows {
			for start := r.second / every * every; start+size > r.second; start -= every {
				windows[[2]int{start, start + size}] = append(windows[[2]int{start, start + size}], r)
			}
		}
		return windows
	}
}

func sessions(gap int) cutter {
	return func(rows []record) map[[2]int][]record {
		slices.SortFunc(rows, func(a, b record) int { return cmp.Compare(a.second, b.second) })
		windows, start := map[[2]int][]record{}, 0
		for i, r := range rows {
			if i+1 == len(rows) || rows[i+1].second-r.second >= gap {
				windows[[2]int{rows[start].second, r.second + gap}], start = rows[start:i+1], i+1
			}
		}
		return windows
	}
}

func TestAggregatorGivesTheBatchAnswer(t *testing.T) {
	windows := map[string]cutter{
		"{tumbling: 10s}": hopping(10, 10), "{hopping: 10s, every: 4s}": hopping(10, 4), "{session: 4s}": sessions(4), "{session: 11s}": sessions(11),
	}
	for _, changes := range []bool{false, true} {
		forSeeds(t, fmt.Sprint("totals, changes ", changes), 25, func(t *testing.T, random *rand.Rand, p *pipeline) {
			in := drawFeed(t, random, changes)
			p.check(random, then[operators.Aggregator](p, in.Stream, everyAggregate), true, []string{aggregates(in.live())}, in)
		})
		forSeeds(t, fmt.Sprint("groups, changes ", changes), 25, func(t *testing.T, random *rand.Rand, p *pipeline) {
			in, want := drawFeed(t, random, changes), []string(nil)
			for g, rows := range groupBy(in.live(), byG) {
				want = append(want, nullable(g)+" "+aggregates(rows))
			}
			p.check(random, then[operators.Aggregator](p, in.Stream, "group_by: [g]"+everyAggregate), true, want, in)
		})
		for window, cut := range windows {
			for _, emit := range []string{"updates", "final"} {
				forSeeds(t, fmt.Sprint(window, emit, " changes ", changes), 25, func(t *testing.T, random *rand.Rand, p *pipeline) {
					in, want := drawFeed(t, random, changes), []string(nil)
					for g, group := range groupBy(in.live(), byG) {
						for bounds, rows := range cut(group) {
							want = append(want, strings.Join([]string{nullable(g), at(bounds[0]), at(bounds[1]), aggregates(rows)}, " "))
						}
					}
					out := then[operators.Aggregator](p, in.Stream,
						fmt.Sprintf("group_by: [g]\nwindow: %s\nemit: %s%s", window, emit, everyAggregate))
					// A final window cannot take the retraction of an old row.
					p.check(random, out, !changes || emit == "updates", want, in)
				})
			}
		}
	}
}

func TestWindowsOfWindows(t *testing.T) {
	forSeeds(t, "", 40, func(t *testing.T, random *rand.Rand, p *pipeline) {
		in, want := drawFeed(t, random, false), []string(nil)
		for bounds, rows := range hopping(20, 20)(in.live()) {
			most := 0
			for _, small := range groupBy(rows, func(r record) [2]int { return [2]int{r.g, r.second / 5} }) {
				most = max(most, len(small))
			}
			want = append(want, fmt.Sprint(at(bounds[0]), " ", at(bounds[1]), " ", len(rows), " ", most))
		}
		small := then[operators.Aggregator](p, in.Stream, "{group_by: [g], window: {tumbling: 5s}, ports: {n: COUNT(*)}}")
		p.check(random, then[operators.Aggregator](p, small, "{window: {tumbling: 20s}, emit: final, ports: {n: SUM(n), most: MAX(n)}}"),
			true, want, in)
	})
}

func TestAggregatesAtTheirLimits(t *testing.T) {
	const big = "99999999999999999999999999999999999999"
	for _, c := range []struct {
		name, of, call string
		// Each value is committed by itself. One that starts with "~" deletes the row with that index.
		values   []string
		want     []string
		rejected int
	}{
		{"a double sum does not drift", "double", "SUM(x)", []string{"1e200", "0.1", "1e100", "0.2", "~0", "~2"}, []string{"0.30000000000000004"}, 0},
		{"a double sum is rounded once", "double", "SUM(x)", []string{"1e16", "1", "1e-16"}, []string{"10000000000000002"}, 0},
		{"infinity can be retracted", "double", "AVG(x)", []string{`"Infinity"`, `"NaN"`, "3", "~0", "~1"}, []string{"3"}, 0},
		{"a huge double fails until it goes", "double", "SUM(x)", []string{"1", "1e308", "~1"}, []string{"1"}, 1},
		{"variance does not cancel", "double", "STDDEV(x)", []string{"1000000000001", "1000000000002", "1000000000003"}, []string{"1"}, 0},
		{"an overflow withdraws the row", "decimal(38,0)", "SUM(x)", []string{big, "1"}, nil, 1},
		{"a sum comes back from past 128 bits", "decimal(38,0)", "SUM(x)", []string{big, big, big, "~0", "~1"}, []string{big}, 3},
		{"a bigint sum overflows", "bigint", "SUM(x)", []string{"9223372036854775807", "1"}, nil, 1},
		{"a decimal mean is rounded", "decimal(5,2)", "AVG(x)", []string{"-1", "-1", "0"}, []string{"-0.6666666666666667"}, 0},
		{"a mean of a sum past 128 bits", "decimal(38,16)", "AVG(x)",
			[]string{big[:22], big[:22], big[:22]}, []string{big[:22] + ".0000000000000000"}, 0},
		{"a filter spares the argument", "integer", "SUM(MOD(7, x), x != 0)", []string{"0", "4"}, []string{"3"}, 0},
		{"a failed argument never arrives", "integer", "COUNT(*) + SUM(MOD(7, x))", []string{"4", "0"}, []string{"4"}, 1},
		{"a failed result withdraws the row", "integer", "MOD(7, MIN(x))", []string{"4", "0"}, nil, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			p, in := &pipeline{t: t}, timedSource(t, "id integer, x "+c.of, true)
			out := then[operators.Aggregator](p, in, "ports:\n  r: "+c.call)
			cluster := p.start(1)
			table := cluster.Table(out)
			for i, value := range c.values {
				row, change := fmt.Sprintf(`{"id":%d,"x":%s}`, i, value), batch.Upsert
				if id, ok := strings.CutPrefix(value, "~"); ok {
					row, change = `{"id":`+id+`}`, batch.Delete
				}
				rows := batchtest.Rows(t, in.Ports, row)
				rows.Meta[0].Version, rows.Meta[0].Change = batch.Wide(int64(i)), change
				cluster.Feed(in, rows)
				cluster.Commit(batch.NoTime)
			}
			expect(t, table, c.want...)
			expectRejected(t, cluster, make([]string, c.rejected)...)
		})
	}
}

func TestPartialGroupsFitAKafkaRecord(t *testing.T) {
	p, in := &pipeline{t: t}, timedSource(t, recordPorts, false)
	out := then[operators.Aggregator](p, in, "ports: {n: COUNT(DISTINCT s)}")
	cluster := p.start(1)
	table, largest := cluster.Table(out), 0
	cluster.Watch(out.From.Inputs[0].From, func(partials *batch.Batch) { largest = max(largest, len(partials.Encode(nil))) })
	records := make([]record, 2000)
	for i := range records {
		records[i].s = fmt.Sprintf("%01000d", i)
	}
	cluster.Feed(in, recordBatch(t, in.Ports, records...))
	cluster.Commit(batch.NoTime)
	if expect(t, table, "2000"); largest > 900<<10 {
		t.Errorf("a partial group takes %d bytes", largest)
	}
}

// Values that are only counted are kept in another way than those that a result needs in order, as all were at first.
func TestValuesOutliveAnEditOfWhatReadsThem(t *testing.T) {
	in := timedSource(t, "v bigint", false)
	plan := func(second string) (*pipeline, operators.Stream) {
		p := &pipeline{t: t}
		return p, then[operators.Aggregator](p, in, "ports: {n: COUNT(DISTINCT v), m: "+second+"}")
	}
	p, out := plan("MEDIAN(v)")
	cluster := p.start(1)
	table := cluster.Table(out)
	for _, round := range []struct {
		second, want string
		from, to     int
	}{{"MEDIAN(v)", "599 300", 1, 600}, {"TO_FLOAT(COUNT(*))", "699 1298", 1, 700}, {"MEDIAN(v)", "699 325", 699, 700}} {
		edited, _ := plan(round.second)
		cluster.Edit(edited.nodes)
		var rows []string
		for v := round.from; v < round.to; v++ {
			rows = append(rows, fmt.Sprintf(`{"v":%d}`, v))
		}
		cluster.Feed(in, batchtest.Rows(t, in.Ports, rows...))
		cluster.Commit(batch.NoTime)
		expect(t, table, round.want)
	}
}

func TestCalendarWindows(t *testing.T) {
	zone, err := time.LoadLocation("America/New_York")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ window, time, want string }{
		{"{tumbling: 1d}", "2013-11-04T04:30:00Z", "2013-11-03T04:00:00Z 2013-11-04T05:00:00Z"},
		{"{tumbling: 24h}", "2013-11-04T04:30:00Z", "2013-11-04T00:00:00Z 2013-11-05T00:00:00Z"},
		{"{tumbling: 1w}", "2013-03-10T12:00:00Z", "2013-03-04T05:00:00Z 2013-03-11T04:00:00Z"},
		{"{tumbling: 1mo}", "2013-04-01T03:59:59Z", "2013-03-01T05:00:00Z 2013-04-01T04:00:00Z"},
		{"{tumbling: 3mo}", "1969-02-01T00:00:00Z", "1969-01-01T05:00:00Z 1969-04-01T05:00:00Z"},
		{"{hopping: 2mo, every: 1mo}", "2013-01-15T00:00:00Z", "2012-12-01T05:00:00Z 2013-02-01T05:00:00Z,2013-01-01T05:00:00Z 2013-03-01T05:00:00Z"},
	} {
		p, in := &pipeline{t: t, zone: zone}, timedSource(t, recordPorts, false)
		out := then[operators.Aggregator](p, in, "window: "+c.window)
		cluster := p.start(1)
		table := cluster.Table(out)
		instant, _ := time.Parse(time.RFC3339, c.time)
		cluster.Feed(in, recordBatch(t, in.Ports, record{second: int(instant.Unix())}))
		cluster.Commit(batch.NoTime)
		expect(t, table, strings.Split(c.want, ",")...)
	}
}

func TestLateRows(t *testing.T) {
	p, in := &pipeline{t: t}, timedSource(t, recordPorts, true)
	windowed := then[operators.Aggregator](p, in, "{window: {tumbling: 10s}, emit: final, ports: {n: COUNT(*)}}")
	running := then[operators.Aggregator](p, in, "ports: {n: COUNT(*)}")
	cluster := p.start(1)
	windows, total := cluster.Table(windowed), cluster.Table(running)

	cluster.Feed(in, recordBatch(t, in.Ports, record{id: 1, second: 1, version: 1},
		record{id: 2, second: 11, version: 2}, record{id: 3, second: 12, version: 3}))
	cluster.Commit(15 * batch.Second)
	cluster.Restart()
	cluster.Commit(batch.NoTime) // a restored node may be given an older watermark

	rows := recordBatch(t, in.Ports, record{id: 4, second: 9}, record{id: 5, second: 16}, record{id: 6}, record{id: 7, second: 13},
		record{id: 1, version: 4, deleted: true}, record{id: 2, version: 5, deleted: true}, record{id: 4, version: 6, deleted: true})
	rows.Meta[1].Late, rows.Meta[2].Time, rows.Meta[5].Late = true, batch.NoTime, true
	cluster.Feed(in, rows)
	cluster.Commit(batch.EndOfTime)
	expectRejected(t, cluster, "late: event time "+at(9), "late: event time "+at(16),
		"null: ", "late: changes near event time "+at(0)+", which come to -1 rows")
	expect(t, windows, at(0)+" "+at(10)+" 1", at(10)+" "+at(20)+" 2")
	expect(t, total, "4")
}

func TestAggregatorProblems(t *testing.T) {
	in := timedSource(t, recordPorts, false)
	untimed, unstated, flagged := in, in, in
	untimed.Timed, unstated.NoLateness, flagged.Flagged = false, []string{"SQ"}, true
	joined := (&pipeline{t: t}).join(in, in, "match: {g: g}")
	for _, c := range []struct {
		in           operators.Stream
		config, want string
	}{
		{in, "{}", "needs `ports`"},
		{in, "group_by: [gg]", `1:12: no port "gg"; did you mean "g"?`},
		{in, "ports: {x: SUM(v) + id}", `1:21: port "id" has many values`},
		{in, "ports: {x: SUM(s)}", "SUM needs a number, not string"},
		{in, "ports: {x: SUM(MAX(v))}", "MAX"},
		{in, "ports: {x: SUM(DISTINCT v)}", "DISTINCT works only in"},
		{in, "ports: {x: SUM(*)}", "* works only in"},
		{in, "ports: {x: MAX_BY(v)}", "write MAX_BY(value, by)"},
		{in, `ports: {x: "PERCENTILE(v, id)"}`, "a constant from 0 to 100"},
		{in, "{group_by: [g], ports: {G: COUNT(*)}}", `has a port "G" already`},
		{in, "{group_by: [g], emit: final}", "add a `window`"},
		{in, "window: {hopping: 1m}", "a window is one of"},
		{in, "window: {hopping: 1m, every: 2m}", "in no window"},
		{in, "window: {hopping: 1mo, every: 1d}", "do not measure alike"},
		{in, "window: {hopping: 1d, every: 1s}", "the limit is 10000"},
		{untimed, "window: {tumbling: 1m}", "give the source an `event_time`"},
		{unstated, "window: {tumbling: 1m}", "give source SQ a `lateness`"},
		{flagged, "group_by: [g]", "give the source a `key`"},
		{joined, "{window: {tumbling: 1m}, emit: final}", "no window would ever close"},
	} {
		_, err := ot.Config[operators.Aggregator](t, c.config).Plan(ot.Planner(), c.in)
		expectProblem(t, c.config, err, c.want)
	}
}

func TestAggregatorFingerprint(t *testing.T) {
	fingerprint := func(ports, config string) (all string) {
		p := &pipeline{t: t}
		then[operators.Aggregator](p, timedSource(t, ports, true), config)
		for _, node := range p.nodes {
			all += node.Fingerprint
		}
		return all
	}
	const config = "{group_by: [g], ports: {a: SUM(v), b: MAX(s)}}"
	for _, c := range []struct {
		ports, config string
		kept          bool
	}{
		{recordPorts + ", more string", config, true},
		{recordPorts, "{group_by: [g], ports: {top: max( s ), twice: SUM(v) * 2}}", true},
		{recordPorts, "{group_by: [g], ports: {a: SUM(v + 1), b: MAX(s)}}", false},
		{recordPorts, "{group_by: [id], ports: {a: SUM(v), b: MAX(s)}}", false},
		{strings.Replace(recordPorts, "v integer", "v double", 1), config, false},
	} {
		if kept := fingerprint(c.ports, c.config) == fingerprint(recordPorts, config); kept != c.kept {
			t.Errorf("%s over %s: kept is %t", c.config, c.ports, kept)
		}
	}
}
