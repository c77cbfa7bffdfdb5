package operators_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
	"streamer/internal/engine/preview"
	"streamer/internal/expr"
	"streamer/operators"
	"streamer/state"
	"streamer/topology"
)

// A trial is a source named "in" and the steps after it, of which the one under test is named "it".
type trial struct {
	source string   // the source's fields; FILE stands for a file with the rows
	steps  []string // in flow style
	// rows holds JSON by partition. A row that starts with "-" is a delete.
	rows [][]string
}

func (c trial) load(t testing.TB, catalog topology.Catalog) (*topology.Plan, error) {
	t.Helper()
	dir := t.TempDir()
	text := "name: trial\nsteps:\n- {name: in, source: {" + strings.Replace(c.source, "FILE", "rows.jsonl", 1) + "}}\n"
	for _, step := range c.steps {
		text += "- " + step + "\n"
	}
	for name, content := range map[string]string{"trial.yaml": text, "rows.jsonl": ""} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	loaded, err := topology.Load(filepath.Join(dir, "trial.yaml"), topology.Options{})
	if err != nil {
		return nil, err
	}
	return loaded.Plan(t.Context(), catalog)
}

func (c trial) plan(t testing.TB) *topology.Plan {
	t.Helper()
	plan, err := c.load(t, topology.Catalog{})
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func (c trial) inputs(t testing.TB, plan *topology.Plan) map[string][]*batch.Batch {
	ports := slices.Clone(plan.Sources[0].Ports)
	for i := range ports {
		ports[i].Type.NotNull = false
	}
	var partitions []*batch.Batch
	for _, texts := range c.rows {
		plain := make([]string, len(texts))
		for i, text := range texts {
			plain[i] = strings.TrimPrefix(text, "-")
		}
		rows := batchtest.Rows(t, ports, plain...)
		for i := range texts {
			if plain[i] != texts[i] {
				rows.Meta[i].Change = batch.Delete
			}
		}
		partitions = append(partitions, rows)
	}
	return map[string][]*batch.Batch{"in": partitions}
}

// each runs the trial plainly, and then with other batch sizes and shard counts, and with commits and crashes.
func (c trial) each(t *testing.T, check func(*testing.T, *preview.Results), show ...string) {
	t.Helper()
	plan := c.plan(t)
	inputs := c.inputs(t, plan)
	for seed := range 10 {
		options := preview.Options{Show: append(show, "it"), Inputs: inputs, Shards: 1 + seed%4, BatchSize: []int{0, 1, 7}[seed%3]}
		if seed > 0 {
			options.Chance = rand.New(rand.NewPCG(uint64(seed), 0))
		}
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			results, err := preview.Run(t.Context(), plan, options)
			if err != nil {
				t.Fatal(err)
			}
			check(t, results)
		})
	}
}

// valuesOf spells each row as its values, apart by blanks: those of the named ports, or else of all that are visible.
func valuesOf(rows *batch.Batch, names ...string) (lines []string) {
	if len(names) == 0 {
		names = rows.Ports.Names()
	}
	for row := range rows.Meta {
		var values []string
		for _, name := range names {
			values = append(values, strings.Trim(string(rows.Columns[rows.Ports.Index(name)].AppendJSON(nil, row)), `"`))
		}
		lines = append(lines, strings.Join(values, " "))
	}
	return lines
}

// rejectedOf lists dead letters by offset and code.
func rejectedOf(results *preview.Results) (letters []string) {
	for _, letter := range results.DeadLetters {
		letters = append(letters, fmt.Sprint(letter.Offset, " ", letter.Code))
	}
	return letters
}

func sameOrder(t testing.TB, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(want, got) {
		t.Fatalf("(-want +got):\n%s", cmp.Diff(want, got))
	}
}

func sameLines(t testing.TB, got []string, want ...string) {
	t.Helper()
	sameOrder(t, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))...)
}

// refuses requires each operator, in flow style, to be refused after the source with a message that holds the given text.
func refuses(t *testing.T, source string, problems map[string]string) {
	t.Helper()
	for operator, want := range problems {
		_, err := trial{source: source, steps: []string{"{name: it, " + operator + "}"}}.load(t, topology.Catalog{})
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "trial.yaml:4:") {
			t.Errorf("%s\ngave %v\nwant a problem in line 4 with: %s", operator, err, want)
		}
	}
}

func fingerprintOf(t *testing.T, source, operator string) string {
	t.Helper()
	nodes := trial{source: source, steps: []string{"{name: it, " + operator + "}"}}.plan(t).Nodes
	for _, node := range nodes {
		if node.Name == "it" {
			return node.Fingerprint
		}
	}
	t.Fatal("the step has no node of its name")
	return ""
}

// second spells a time that many seconds into 2026.
func second(n int) string {
	return fmt.Sprintf("2026-01-01T%02d:%02d:%02dZ", n/3600, n/60%60, n%60)
}

// discard is an Output that drops all rows.
type discard struct{}

func (discard) Emit(int, *batch.Batch) error               { return nil }
func (discard) Reject(*batch.Batch, *batch.Failures) error { return nil }
func (discard) Count(string, int)                          {}

// startAlone makes the operator of the step under test, with no engine around it.
func (c trial) startAlone(t testing.TB, store *state.Store) (operators.Operator, *batch.Batch) {
	t.Helper()
	plan := c.plan(t)
	node := plan.Nodes[slices.IndexFunc(plan.Nodes, func(n *operators.Node) bool { return n.Name == "it" })]
	operator, err := node.New(&operators.Runtime{Context: t.Context(), State: store,
		Expr: &expr.Runtime{Start: time.Now()}, NextVersion: func() batch.Int128 { return batch.Int128{} }})
	if err != nil {
		t.Fatal(err)
	}
	return operator, batch.New(plan.Sources[0].Ports)
}
