package flow

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
	"streamer/internal/expr"
	"streamer/operators"
	"streamer/state"
	"streamer/topology"
)

const rehearsed = `
name: rehearsed
variables: {seen: {type: bigint, initial: 0}}
steps:
  - {name: orders, source: {topic: orders, ports: {id: bigint, note: string, tags: "array<string>"}}}
  - {name: kept, filter: id % 11 != 0}
  - name: priced
    expression: {ports: {twice: "IIF(id % 97 = 0, ERROR('unlucky'), id * 2)", note: UPPER(note)}}
  - {name: routed, router: {small: id % 3 = 0, odd: id % 2 = 1}}
  - {name: small, from: routed.small, target: {table: small}}
  - {name: counted, from: routed.odd, expression: {ports: {n: "SETCOUNTVARIABLE($$seen)"}}}
  - {name: odd, target: {table: odd}}
  - name: copied
    from: routed.default
    script:
      code: |
        def transform(row):
            return [row] * (9 if row["id"] < 1500 else 0 if row["id"] < 2500 else 1)
  - {name: rest, target: {table: rest}}
`

// outcome is all that comes out of a flow, and how often each step has run by itself.
type outcome struct {
	rows   map[string][]string
	counts Counts
	ran    map[string]int
}

type countedOperator struct {
	operators.Operator
	ran func()
}

func (c countedOperator) Process(in *batch.Batch, out operators.Output) error {
	c.ran()
	return c.Operator.Process(in, out)
}

func runRehearsed(t *testing.T, cores int) outcome {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	path := filepath.Join(t.TempDir(), "t.yaml")
	must(os.WriteFile(path, []byte(rehearsed), 0o600))
	file, err := topology.Load(path, topology.Options{})
	must(err)
	plan, err := file.Plan(t.Context(), topology.Catalog{})
	must(err)
	got := outcome{rows: map[string][]string{}, ran: map[string]int{}}
	f, err := New(Config{
		Plan: plan, Shards: 1, Runtime: NewRuntime(t.Context(), plan, state.NewStore(), new(Versions), new(expr.Runtime)),
		Target: func(target *topology.Target) (operators.Operator, error) {
			step := target.Node.Step
			return watcher(func(rows *batch.Batch) { got.rows[step] = append(got.rows[step], batchtest.JSON(rows)...) }), nil
		},
		DeadLetters: func(step *topology.Step, rows *batch.Batch, failures []batch.Failure) error {
			for _, failure := range failures {
				got.rows[step.Name] = append(got.rows[step.Name], fmt.Sprint(rows.Meta[failure.Row].Offset, failure.Message))
			}
			return nil
		},
	})
	must(err)
	for _, n := range f.nodes {
		if n.plan.New != nil {
			n.operator = countedOperator{n.operator, func() { got.ran[n.plan.Step]++ }}
		}
	}
	var values []string
	for id := range 3 * batch.Size {
		values = append(values, []string{`{"id":%d}`, `{"id":%d,"note":"n%[1]d","tags":["a",null,"%[1]d"]}`}[min(id%5, 1)])
		values[id] = fmt.Sprintf(values[id], id)
	}
	for range 2 {
		must(f.Feed(plan.Sources[0], batchtest.Rows(t, plan.Sources[0].Ports, values...), new(batch.Failures)))
		slices.Reverse(values)
	}
	got.counts = f.TakeCounts()
	return got
}

func TestRehearsedStepsGiveWhatTheyGiveOnOneCore(t *testing.T) {
	want, got := runRehearsed(t, 1), runRehearsed(t, 3)
	for _, step := range []string{"priced", "small", "odd", "rest"} {
		if len(want.rows[step]) == 0 || !slices.Equal(got.rows[step], want.rows[step]) {
			t.Errorf("%s has %d rows, which are not the %d of one core", step, len(got.rows[step]), len(want.rows[step]))
		}
	}
	if !reflect.DeepEqual(got.counts, want.counts) {
		t.Errorf("the counts are %v, and on one core %v", got.counts, want.counts)
	}
	// A variable is not pure. The script emits twice for the batches with the least ids, whose understudies then give it up.
	if ran := map[string]int{"counted": 6, "copied": 3}; !reflect.DeepEqual(got.ran, ran) || want.ran["kept"] != 6 {
		t.Errorf("the steps that ran by themselves are %v, want %v; on one core %v", got.ran, ran, want.ran)
	}
}
