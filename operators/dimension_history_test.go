package operators_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"streamer/internal/engine/preview"
	"streamer/operators"
)

// memberRow is a row of memberTopic. One with no city is a delete.
type memberRow struct {
	k, at            int
	city, name, born string
}

func (r memberRow) json() string {
	if r.city == "" {
		return fmt.Sprintf(`{"k":%d,"at":%q}`, r.k, second(r.at))
	}
	return fmt.Sprintf(`{"k":%d,"city":%q,"name":%q,"born":%q,"at":%q}`, r.k, r.city, r.name, r.born, second(r.at))
}

const flagDeletes = `{name: flag, update_strategy: "IIF(ISNULL(city), DD_DELETE, DD_UPDATE)"}`

// drawMembers returns rows in no order. Unless they tie, no two have the same time.
func drawMembers(random *rand.Rand, count, keys int, tie bool) (rows []memberRow) {
	for _, at := range random.Perm(count) {
		if tie {
			at /= 2 * keys
		}
		row := memberRow{random.IntN(keys), 10 + at, fmt.Sprint("city", random.IntN(5)/2), fmt.Sprint("name", random.IntN(4)/3),
			fmt.Sprint("2000-01-1", random.IntN(10))}
		if random.IntN(6) == 0 {
			row.city = ""
		}
		rows = append(rows, row)
	}
	return rows
}

// partitioned deals rows out so that their source order is their order in the list.
func partitioned(rows []memberRow, partitions int) [][]string {
	dealt := make([][]string, partitions)
	for i, row := range rows {
		dealt[i*partitions/len(rows)] = append(dealt[i*partitions/len(rows)], row.json())
	}
	return dealt
}

type modelVersion struct {
	since, to, stamp int // to is 0 while it is current
	city             string
}

type modelMember struct {
	name, born string
	versions   []*modelVersion
}

// dimensionModel is the batch answer: the rules of a type 2 dimension, for rows that are sorted by time.
type dimensionModel map[int]*modelMember

func modelOf(rows []memberRow) (model dimensionModel, counts map[string]int64) {
	model, counts = dimensionModel{}, map[string]int64{}
	for _, row := range inOrder(rows) {
		counts[model.apply(row)]++
	}
	return model, counts
}

func inOrder(rows []memberRow) []memberRow {
	return slices.SortedStableFunc(slices.Values(rows), func(a, b memberRow) int { return cmp.Compare(a.at, b.at) })
}

func (d dimensionModel) apply(r memberRow) (outcome string) {
	m, opened := d[r.k], &modelVersion{r.at, 0, r.at, r.city}
	if m == nil && r.city == "" {
		return operators.Unchanged
	} else if m == nil {
		d[r.k] = &modelMember{r.name, r.born, []*modelVersion{opened}}
		return operators.Inserted
	}
	last := m.versions[len(m.versions)-1]
	switch current := last.to == 0; {
	case r.city == "" && !current, current && last.city == r.city && m.name == r.name:
		return operators.Unchanged
	case r.city == "":
		last.to = r.at
		return operators.Closed
	case current:
		outcome = operators.Updated
	default:
		outcome = operators.Inserted
	}
	switch m.name = r.name; {
	case r.at == last.since, last.city == r.city && last.to == 0:
		last.city, last.to, last.stamp = r.city, 0, r.at
	default:
		last.to, m.versions = cmp.Or(last.to, r.at), append(m.versions, opened)
	}
	return outcome
}

var versionPorts = []string{"k", "city", "name", "born", "valid_from", "valid_to", "is_current", "version", "at"}

func (d dimensionModel) table() (lines []string) {
	for k, m := range d {
		for i, v := range m.versions {
			from, to := second(v.since), second(v.to)
			if i == 0 {
				from = firstValid
			}
			if v.to == 0 {
				to = lastValid
			}
			lines = append(lines, fmt.Sprintf("%d %s %s %s %s %s %t %d %s", k, v.city, m.name, m.born, from, to, v.to == 0, i+1, second(v.stamp)))
		}
	}
	return lines
}

func memberTrial(fields string, rows [][]string) trial {
	return trial{memberTopic, []string{flagDeletes, "{name: it, dimension: {" + fields + "}}"}, rows}
}

func TestDimensionCountsAndNumbersRowsInOrder(t *testing.T) {
	rows := inOrder(drawMembers(rand.New(rand.NewPCG(7, 8)), 600, 12, false))
	model, counts := modelOf(rows)
	var passed []string
	replay, surrogates := dimensionModel{}, map[*modelVersion]int{}
	for _, row := range rows {
		if replay.apply(row); row.city != "" {
			versions := replay[row.k].versions
			last := versions[len(versions)-1]
			surrogates[last] = cmp.Or(surrogates[last], len(surrogates)+1)
			passed = append(passed, fmt.Sprint(row.k, " ", surrogates[last]))
		}
	}
	memberTrial(memberFields, partitioned(rows, 1)).each(t, func(t *testing.T, r *preview.Results) {
		sameLines(t, valuesOf(r.Rows["it.table"], versionPorts...), model.table()...)
		sameOrder(t, valuesOf(r.Rows["it"], "k", "sk"), passed...)
		got := maps.Clone(r.Counts["it"])
		if maps.DeleteFunc(got, func(outcome string, _ int64) bool { return counts[outcome] == 0 }); len(counts) != 4 || !maps.Equal(got, counts) {
			t.Errorf("counted %v, want %v", got, counts)
		}
	}, "it.table")
}

func TestHistoryInAnyOrderIsTheBatchAnswer(t *testing.T) {
	for seed := range uint64(4) {
		rows := drawMembers(rand.New(rand.NewPCG(seed, 1)), 500, 4<<seed, false)
		model, _ := modelOf(rows)
		memberTrial(memberFields, partitioned(rows, 3)).each(t, func(t *testing.T, r *preview.Results) {
			sameLines(t, valuesOf(r.Rows["it.table"], versionPorts...), model.table()...)
			sameLines(t, rejectedOf(r))
			// Every surrogate was passed on when it was given, or is that of a version which a late row has cut off.
			table := valuesOf(r.Rows["it.table"], "sk", "k", "city")
			for _, passed := range valuesOf(r.Rows["it"], "sk", "k", "city") {
				if !slices.Contains(table, passed) {
					t.Fatalf("a row was passed on as %s, and that surrogate no longer stands for it", passed)
				}
			}
			var numbers []string
			for n := range table {
				numbers = append(numbers, fmt.Sprint(n+1))
			}
			sameLines(t, valuesOf(r.Rows["it.table"], "sk"), numbers...)
		}, "it.table")
	}
}

// validAt spells what each key was at each second, from lines that start as versionPorts do.
func validAt(table []string, seconds int) (lines []string) {
	for _, line := range table {
		v := strings.Fields(line)
		for at := range seconds {
			if v[4] <= second(at) && second(at) < v[5] {
				lines = append(lines, fmt.Sprint(v[:4], at))
			}
		}
	}
	return lines
}

func TestRowsOfOneTimeCountInSourceOrder(t *testing.T) {
	for seed := range uint64(4) {
		rows := drawMembers(rand.New(rand.NewPCG(seed, 2)), 500, 8<<seed, true)
		model, _ := modelOf(rows)
		want := validAt(model.table(), 50)
		memberTrial(memberFields, partitioned(rows, 4)).each(t, func(t *testing.T, r *preview.Results) {
			sameLines(t, validAt(valuesOf(r.Rows["it.table"], versionPorts...), 50), want...)
			sameLines(t, rejectedOf(r))
		}, "it.table")
	}
}

func TestWithNoHistoryTheNewestRowShows(t *testing.T) {
	rows := drawMembers(rand.New(rand.NewPCG(3, 3)), 400, 60, true)
	newest := map[int]memberRow{}
	for _, row := range inOrder(rows) {
		newest[row.k] = row
	}
	var want []string
	for _, row := range newest {
		if row.city != "" {
			want = append(want, fmt.Sprint(row.k, " ", row.city, " ", row.name))
		}
	}
	memberTrial("table: d, key: [k], surrogate: sk, effective: at", partitioned(rows, 3)).each(t, func(t *testing.T, r *preview.Results) {
		sameLines(t, valuesOf(r.Rows["it.table"], "k", "city", "name"), want...)
		sameLines(t, rejectedOf(r))
	}, "it.table")
}

func TestLateVersions(t *testing.T) {
	for _, c := range []struct {
		name, fields, rows string // a row is a city and a second, and "-" a tombstone
		want, rejected     []string
	}{
		{"the next version starts earlier", "", "a1 c8 c5", []string{"1 1 a 0 5", "2 2 c 5 0"}, nil},
		{"one comes between", "", "a1 c8 b5", []string{"1 1 a 0 5", "3 2 b 5 8", "2 3 c 8 0"}, nil},
		{"one comes first", "", "b5 a1", []string{"2 1 a 0 5", "1 2 b 5 0"}, nil},
		{"a repeat becomes a change", "", "a1 a8 b5", []string{"1 1 a 0 5", "2 2 b 5 8", "3 3 a 8 0"}, nil},
		{"a correction removes no version", "", "a1 b5 a5", []string{"1 1 a 0 5", "2 2 a 5 0"}, nil},
		{"a key comes back from before its tombstone", "", "a1 - b5 c8", []string{"1 1 a 0 5", "2 2 b 5 8", "3 3 c 8 0"}, nil},
		{"repeats are forgotten", ", forget_after: 3s", "a1 a4 a7 a9 b2 a3 b5",
			[]string{"1 1 a 0 5", "2 2 b 5 7", "3 3 a 7 0"}, []string{"4 late"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var rows []string
			for _, row := range strings.Fields(c.rows) {
				if rows = append(rows, `-{"k":1}`); row != "-" {
					rows[len(rows)-1] = memberRow{1, int(row[1] - '0'), row[:1], "n", "2000-01-01"}.json()
				}
			}
			short := strings.NewReplacer(firstValid, "0", lastValid, "0", "2026-01-01T00:00:0", "", "Z", "")
			steps := []string{"{name: it, dimension: {" + memberFields + c.fields + "}}"}
			trial{memberTopic + ", key: [k]", steps, [][]string{rows}}.each(t, func(t *testing.T, r *preview.Results) {
				table := valuesOf(r.Rows["it.table"], "sk", "version", "city", "valid_from", "valid_to")
				sameLines(t, strings.Split(short.Replace(strings.Join(table, "\n")), "\n"), c.want...)
				sameLines(t, rejectedOf(r), c.rejected...)
			}, "it.table")
		})
	}
}
