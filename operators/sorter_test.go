package operators_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"streamer/internal/batch"
	"streamer/internal/engine/preview"
)

const sortedPorts = "ports: {id: bigint, k: integer, name: string, at: timestamp}"

type sortedRow struct {
	id, k, at int // a k of 0 is NULL
	name      string
}

func (r sortedRow) key() string {
	if r.k == 0 {
		return "null"
	}
	return fmt.Sprint(r.k)
}

// sortedRows returns rows in bursts, a little out of order in time, whose names differ only far from their start.
func sortedRows(n, partitions int) (rows []sortedRow, texts [][]string) {
	random := rand.New(rand.NewPCG(3, 4))
	texts = make([][]string, partitions)
	for id := range n {
		r := sortedRow{id, random.IntN(4), 100 + id/40*30 + random.IntN(15), fmt.Sprint("a-long-common-start-", random.IntN(3))}
		rows = append(rows, r)
		texts[id*partitions/n] = append(texts[id*partitions/n], fmt.Sprintf(`{"id":%d,"k":%s,"name":%q,"at":%q}`, id, r.key(), r.name, second(r.at)))
	}
	return rows, texts
}

// byKeyDescAndName sorts as `by: [k desc, name]` does, with ties in source order.
func byKeyDescAndName(rows []sortedRow) []sortedRow {
	return slices.SortedStableFunc(slices.Values(rows), func(a, b sortedRow) int { return cmp.Or(b.k-a.k, cmp.Compare(a.name, b.name)) })
}

func TestSorterOrdersBoundedInput(t *testing.T) {
	rows, texts := sortedRows(2500, 3)
	var ids, distinct []string
	for _, r := range byKeyDescAndName(rows) {
		ids, distinct = append(ids, fmt.Sprint(r.id)), append(distinct, r.key()+" "+r.name)
	}
	source := "file: FILE, " + sortedPorts
	trial{source, []string{"{name: it, sorter: {by: [k desc, name]}}"}, texts}.each(t, func(t *testing.T, r *preview.Results) {
		sameOrder(t, valuesOf(r.Rows["it"], "id"), ids...)
	})
	distinct = slices.Compact(distinct)
	steps := []string{"{name: less, filter: id >= 0, drop: [id, at]}", "{name: it, sorter: {by: [k desc, name], distinct: true}}"}
	trial{source, steps, texts}.each(t, func(t *testing.T, r *preview.Results) {
		sameOrder(t, valuesOf(r.Rows["it"]), distinct...)
		if filtered := r.Counts["it"]["filtered"]; int(filtered) != len(rows)-len(distinct) {
			t.Errorf("%d rows counted as filtered", filtered)
		}
	})
}

func TestSorterOrdersEachWindow(t *testing.T) {
	rows, texts := sortedRows(300, 2)
	fixed := func(size, every int) (windows [][2]int) {
		for start := 0; start < 400; start += every {
			windows = append(windows, [2]int{start, start + size})
		}
		return windows
	}
	var sessions [][2]int
	for _, r := range slices.SortedFunc(slices.Values(rows), func(a, b sortedRow) int { return a.at - b.at }) {
		if len(sessions) == 0 || r.at >= sessions[len(sessions)-1][1] {
			sessions = append(sessions, [2]int{r.at, 0})
		}
		sessions[len(sessions)-1][1] = r.at + 2
	}
	for window, spans := range map[string][][2]int{"tumbling: 20s": fixed(20, 20),
		"hopping: 30s, every: 10s": fixed(30, 10), "session: 2s": sessions} {
		var want []string
		for _, span := range spans {
			for _, r := range byKeyDescAndName(rows) {
				if span[0] <= r.at && r.at < span[1] {
					want = append(want, fmt.Sprint(second(span[0]), " ", second(span[1]), " ", r.id))
				}
			}
		}
		steps := []string{
			"{name: it, sorter: {by: [k desc, name], window: {" + window + "}}}",
			"{name: after, aggregator: {window: {tumbling: 1s}, emit: final, ports: {n: COUNT(*)}}}", // rejects rows behind the sorter's watermark
		}
		trial{"topic: t, format: json, event_time: at, lateness: 35s, " + sortedPorts, steps, texts}.each(t, func(t *testing.T, r *preview.Results) {
			sameOrder(t, valuesOf(r.Rows["it"], "window_start", "window_end", "id"), want...)
			sameLines(t, rejectedOf(r))
		})
	}
}

func TestSorterWaitsForChangingRowsToSettle(t *testing.T) {
	rows, texts := sortedRows(300, 3)
	counts := map[string]int{}
	for _, r := range rows {
		counts[r.name+" "+r.key()]++
	}
	var want []string
	for group, n := range counts {
		want = append(want, fmt.Sprint(n, " ", group))
	}
	slices.Sort(want) // every count has two digits
	steps := []string{"{name: sums, aggregator: {group_by: [name, k], ports: {n: COUNT(*)}}}", "{name: it, sorter: {by: [n, name, k]}}"}
	trial{"file: FILE, " + sortedPorts, steps, texts}.each(t, func(t *testing.T, r *preview.Results) {
		sameOrder(t, valuesOf(r.Rows["it"], "n", "name", "k"), want...)
	})

	changes := [][]string{{
		`{"id":1,"k":5,"at":"2026-01-01T00:00:01Z"}`, `{"id":2,"k":4,"at":"2026-01-01T00:00:02Z"}`, `{"id":3,"k":3,"at":"2026-01-01T00:00:03Z"}`,
		`{"id":1,"k":1,"at":"2026-01-01T00:00:04Z"}`, `-{"id":3}`, `{"id":4,"k":0,"at":"2026-01-01T00:05:00Z"}`,
		`{"id":2,"k":9,"at":"2026-01-01T00:00:05Z"}`,
	}}
	trial{timedTopic + ", key: [id]", []string{"{name: it, sorter: {by: [k], window: {tumbling: 1m}}}"},
		changes}.each(t, func(t *testing.T, r *preview.Results) {
		sameOrder(t, valuesOf(r.Rows["it"], "id", "k"), "1 1", "2 4", "4 0")
		sameLines(t, rejectedOf(r), "6 late")
	})
}

func TestSorterMistakes(t *testing.T) {
	refuses(t, timedTopic, map[string]string{
		"sorter: {by: [k]}":                               "give the sorter a `window`",
		"sorter: {window: {tumbling: 1m}}":                "needs `by`",
		"sorter: {by: [kk desc], window: {tumbling: 1m}}": `no port "kk"`,
	})
}

// The file is many runs of the sorter and several of its portions, and a preview reads it as it goes.
func TestSorterOrdersMoreThanACommitHolds(t *testing.T) {
	t.Parallel()
	const count, step = 70_000, 7919
	plan := trial{source: "file: FILE, ports: {id: bigint, k: bigint}", steps: []string{
		"{name: long, expression: {ports: {pad: \"RPAD('x', 150, 'x')\"}}}", "{name: sorted, sorter: {by: [k]}}", "{name: it, sequence: {port: n}}",
	}}.plan(t)
	var lines []byte
	for id := range count {
		lines = fmt.Appendf(lines, `{"id":%d,"k":%d}`+"\n", id, id*step%count)
	}
	if err := os.WriteFile(plan.Sources[0].File.Path(0), append(lines, "broken\n"...), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, chance := range []*rand.Rand{nil, rand.New(rand.NewPCG(1, 2))} {
		var printed, largest int64
		results, err := preview.Run(t.Context(), plan, preview.Options{Show: []string{"it"}, Chance: chance, Print: func(rows *batch.Batch) error {
			for row := range rows.Len() {
				id, k, n := rows.Columns[0].Ints[row], rows.Columns[1].Ints[row], rows.Columns[rows.Ports.Index("n")].Ints[row]
				if printed++; k != printed-1 || n != printed || id*step%count != k {
					return fmt.Errorf("row %d is %s", printed, rows.AppendJSON(nil, row))
				}
			}
			largest = max(largest, int64(rows.Len()))
			return nil
		}})
		if err != nil || printed != count || largest == count || results.Failed != 1 {
			t.Fatalf("got %d rows, %d at once, and %+v, %v", printed, largest, results, err)
		}
	}
}
