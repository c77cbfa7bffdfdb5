package operators_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"streamer/internal/batch/batchtest"
	"streamer/internal/engine/preview"
	"streamer/operators"
	"streamer/topology"
)

const (
	factSource = `{name: facts, source: {topic: f, format: json, ports: {id: integer, k: bigint, sold: timestamp}%s}}`
	dimension  = "{name: dim, dimension: {" + memberFields + "}}"
	findMember = "table: d, match: {k: k}, as_of: sold, ports: [sk, city]"
)

type factRow struct{ id, k, at int }

// star is a dimension and its facts. The lookup "it" sees an empty table, and waits for nothing, so they race.
type star struct {
	members []memberRow
	facts   []factRow
	keyed   bool
	steps   []string // after the facts' source
}

func drawStar(seed uint64, keyed bool, steps ...string) star {
	random := rand.New(rand.NewPCG(seed, 5))
	s := star{members: drawMembers(random, 150, 12, false), keyed: keyed, steps: steps}
	for id := range 300 {
		if keyed {
			id = random.IntN(100)
		}
		s.facts = append(s.facts, factRow{id, random.IntN(15), random.IntN(170)})
	}
	return s
}

func (s star) trial() trial {
	key := map[bool]string{true: ", key: [id]"}[s.keyed]
	return trial{memberTopic, slices.Concat([]string{flagDeletes, dimension, fmt.Sprintf(factSource, key)}, s.steps), partitioned(s.members, 2)}
}

func (s star) each(t *testing.T, check func(*testing.T, *preview.Results), show ...string) {
	t.Helper()
	empty := filepath.Join(t.TempDir(), "empty.csv")
	if err := os.WriteFile(empty, []byte("k,sk,city,valid_from,valid_to\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	c, files := s.trial(), map[string]string{}
	for _, step := range s.steps {
		if name, _, looksUp := strings.Cut(strings.TrimPrefix(step, "{name: "), ", lookup:"); looksUp {
			files[name] = empty
		}
	}
	plan, err := c.load(t, topology.Catalog{Inputs: files})
	if err != nil {
		t.Fatal(err)
	}
	inputs := c.inputs(t, plan)
	for part := range slices.Chunk(s.facts, 100) {
		var rows []string
		for _, f := range part {
			rows = append(rows, fmt.Sprintf(`{"id":%d,"k":%d,"sold":%q}`, f.id, f.k, second(f.at)))
		}
		inputs["facts"] = append(inputs["facts"], batchtest.Rows(t, plan.Sources[1].Ports, rows...))
	}
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			results, err := preview.Run(t.Context(), plan, preview.Options{
				Show: append(show, "dim.table"), Inputs: inputs, Shards: 1 + int(seed%4),
				BatchSize: 2 + int(seed%3)*5, Chance: rand.New(rand.NewPCG(seed, 0)),
			})
			if err != nil {
				t.Fatal(err)
			}
			check(t, results)
		})
	}
}

// lastFacts returns the last fact of each id.
func (s star) lastFacts() map[int]factRow {
	last := map[int]factRow{}
	for _, f := range s.facts {
		last[f.id] = f
	}
	return last
}

// versionOf returns the surrogate and city that a table has for a fact, or "".
func versionOf(r *preview.Results, f factRow) string {
	for _, line := range valuesOf(r.Rows["dim.table"], "k", "valid_from", "valid_to", "sk", "city") {
		if v := strings.Fields(line); v[0] == fmt.Sprint(f.k) && v[1] <= second(f.at) && second(f.at) < v[2] {
			return v[3] + " " + v[4]
		}
	}
	return ""
}

func TestInferredMembersAreFilledIn(t *testing.T) {
	s := drawStar(1, false, "{name: it, lookup: {"+findMember+", on_miss: infer}}",
		"{name: again, lookup: {table: d, match: {k: k + 1}, as_of: sold, ports: {next_sk: sk}, on_miss: infer}}")
	s.members = slices.DeleteFunc(s.members, func(row memberRow) bool { return row.city == "" })
	model, _ := modelOf(s.members)
	want := model.table()
	for k := 12; k < 16; k++ {
		want = append(want, fmt.Sprintf("%d null null null %s %s true 1 null", k, firstValid, lastValid))
	}
	s.each(t, func(t *testing.T, r *preview.Results) {
		sameLines(t, valuesOf(r.Rows["dim.table"], versionPorts...), want...)
		sameLines(t, rejectedOf(r))
		keyOf := map[string]int{}
		for _, line := range valuesOf(r.Rows["dim.table"], "sk", "k", "is_inferred") {
			var sk string
			var k int
			var inferred bool
			if _, err := fmt.Sscan(line, &sk, &k, &inferred); err != nil || inferred != (model[k] == nil) {
				t.Errorf("the table has %s", line)
			}
			keyOf[sk] = k
		}
		if len(keyOf) != len(want) || r.Rows["again"].Len() != len(s.facts) ||
			r.Counts["it"][operators.Inferred]+r.Counts["again"][operators.Inferred] < 4 {
			t.Errorf("%d surrogates for %d versions, %d facts, and the counts %v", len(keyOf), len(want), r.Rows["again"].Len(), r.Counts)
		}
		for _, line := range valuesOf(r.Rows["again"], "k", "sk", "next_sk") {
			if v := strings.Fields(line); fmt.Sprint(keyOf[v[1]]) != v[0] || keyOf[v[2]] != keyOf[v[1]]+1 {
				t.Fatalf("the fact %s has the surrogate of another key", line)
			}
		}
	}, "again")
}

func TestRestatedFactsAndTotalsAreTheBatchAnswer(t *testing.T) {
	for _, keyed := range []bool{false, true} {
		for _, onMiss := range []string{"pass", "infer"} {
			t.Run(fmt.Sprint(keyed, " ", onMiss), func(t *testing.T) {
				s := drawStar(2, keyed, "{name: it, lookup: {"+findMember+", restate: 7d, default: {sk: -1}, on_miss: "+onMiss+"}}",
					"{name: sales, target: {table: sales, key: [id]}}",
					`{name: some, from: it, filter: "city = 'city0'"}`, "{name: few, target: {table: few, key: [id]}}",
					"{name: totals, from: it, aggregator: {group_by: [sk], ports: {n: COUNT(*)}}}")
				s.each(t, func(t *testing.T, r *preview.Results) {
					var sales, few, totals []string
					counts := map[string]int{}
					for id, f := range s.lastFacts() {
						version := cmp.Or(versionOf(r, f), "-1 null")
						if sales = append(sales, fmt.Sprint(id, " ", version)); strings.HasSuffix(version, "city0") {
							few = append(few, fmt.Sprint(id, " ", version))
						}
						counts[strings.Fields(version)[0]]++
					}
					for sk, n := range counts {
						totals = append(totals, fmt.Sprint(sk, " ", n))
					}
					sameLines(t, valuesOf(r.Rows["sales"], "id", "sk", "city"), sales...)
					sameLines(t, valuesOf(r.Rows["few"], "id", "sk", "city"), few...)
					sameLines(t, valuesOf(r.Rows["totals"], "sk", "n"), totals...)
					if sameLines(t, rejectedOf(r)); r.Counts["it"][operators.Restated] == 0 {
						t.Error("no fact was restated")
					}
				}, "sales", "few", "totals")
			})
		}
	}
}

func TestFactsInAGapTakeTheRedLink(t *testing.T) {
	s := drawStar(3, false, "{name: it, lookup: {"+findMember+", restate: 7d, on_miss: infer}}", "{name: sales, target: {table: sales, key: [id]}}")
	s.each(t, func(t *testing.T, r *preview.Results) {
		sales := valuesOf(r.Rows["sales"], "id", "sk", "city")
		for id, f := range s.lastFacts() {
			rejected := slices.ContainsFunc(r.DeadLetters, func(l preview.RowFailure) bool {
				return strings.HasPrefix(string(l.Row), fmt.Sprintf(`{"id":%d,`, id))
			})
			written := slices.IndexFunc(sales, func(line string) bool { return strings.HasPrefix(line, fmt.Sprint(id, " ")) })
			if written < 0 && !rejected || written >= 0 && sales[written] != fmt.Sprint(id, " ", versionOf(r, f)) {
				t.Errorf("fact %v has neither its version %q nor a dead letter", f, versionOf(r, f))
			}
		}
	}, "sales")
}

func TestInferringAndRestatingMistakes(t *testing.T) {
	empty := filepath.Join(t.TempDir(), "empty.csv")
	if err := os.WriteFile(empty, []byte("k,sk,city,note,valid_from,valid_to\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	lookup := func(fields string) string { return "{name: it, lookup: {" + fields + "}}" }
	for want, steps := range map[string][]string{
		"move that step and its source here": {lookup("table: other, match: {k: k}, ports: [sk], on_miss: infer")},
		"needs the `table` of a dimension":   {lookup("file: x.csv, match: {k: k}, ports: [sk], on_miss: infer")},
		"reads this step's rows": {lookup("table: e, match: {k: k}, ports: [sk], on_miss: infer"),
			"{name: e, dimension: {table: e, key: [k]}}"},
		"and of nothing else: k":          {lookup("table: d, match: {sk: k}, ports: [city], on_miss: infer")},
		`read "note" with another lookup`: {lookup("table: d, match: {k: k}, ports: [note], on_miss: infer")},
		"restate needs as_of":             {lookup("table: d, match: {k: k}, ports: [sk], restate: 1d")},
		"or leave rows out with a filter": {lookup(findMember + ", restate: 1d"),
			`{name: gone, update_strategy: "IIF(id < 0, DD_DELETE, DD_UPDATE)"}`},
		"add key: [PORT": {lookup(findMember + ", restate: 1d"), "{name: sales, target: {table: sales}}"},
	} {
		_, err := star{steps: steps, members: []memberRow{{}}}.trial().load(t, topology.Catalog{Inputs: map[string]string{"it": empty}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngave %v\nwant: %s", steps, err, want)
		}
	}
}

func TestRestatedFactThatFailsLosesItsEarlierRow(t *testing.T) {
	s := drawStar(5, false, "{name: it, lookup: {"+findMember+", restate: 7d}}", "{name: all, target: {table: all, key: [id]}}",
		`{name: checked, from: it, expression: {ports: {n: "IIF(ISNULL(city), 1, ERROR('found'))"}}}`,
		"{name: missed, target: {table: missed, key: [id]}}")
	s.each(t, func(t *testing.T, r *preview.Results) {
		missed := slices.DeleteFunc(valuesOf(r.Rows["all"], "id", "city"), func(line string) bool { return !strings.HasSuffix(line, " null") })
		sameLines(t, valuesOf(r.Rows["missed"], "id", "city"), missed...)
	}, "all", "missed")
}
