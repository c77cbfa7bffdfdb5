// Package operatortest plans steps and runs them: those that keep no state on rows written as JSON, the others on a Cluster.
package operatortest

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
	"streamer/internal/expr"
	"streamer/internal/spec"
	"streamer/operators"
)

// Input is a stream with its rows. A row that starts with "-" is a delete.
type Input struct {
	operators.Stream
	Rows []string
}

// Growing returns an input that only grows.
func Growing(t *testing.T, ports string, rows ...string) Input {
	t.Helper()
	return Input{operators.Stream{From: &operators.Node{}, Ports: batchtest.Ports(t, ports)}, rows}
}

// Changing returns an input that changes by its first port.
func Changing(t *testing.T, ports string, rows ...string) Input {
	t.Helper()
	in := Growing(t, ports, rows...)
	in.Changes, in.Key = true, []int{0}
	return in
}

// Planner returns the planner of a step.
func Planner() *operators.Planner {
	return &operators.Planner{Step: spec.Text{Value: "step"}, Env: &expr.Env{Zone: time.UTC}}
}

// Config reads an operator's config, as the file step.yaml.
func Config[T any](t testing.TB, yaml string) *T {
	t.Helper()
	config := new(T)
	if err := spec.Decode("step.yaml", []byte(yaml), config, nil); err != nil {
		t.Fatal(err)
	}
	return config
}

// Result is what a step made of its input.
type Result struct {
	Routes   [][]string // rows as in Input, with their hidden ports
	Rejected []string   // "OFFSET code: message", the offset being the row's index in its Input
	Filtered int
	Err      string
}

// Check runs the planned nodes on batches of one, three and all rows, and requires this result each time.
func Check(t *testing.T, p *operators.Planner, inputs []Input, outputs []operators.Stream, want Result) {
	t.Helper()
	for _, size := range []int{1, 3, batch.Size} {
		r := &run{t: t, nodes: p.Nodes, outputs: outputs, made: map[*operators.Node]operators.Operator{}}
		r.Routes = make([][]string, len(outputs))
		if err := r.feed(inputs, size); err != nil {
			r.Result = Result{Routes: make([][]string, len(outputs)), Err: err.Error()}
		}
		if diff := cmp.Diff(want, r.Result); diff != "" {
			t.Fatalf("in batches of %d (-want +got):\n%s", size, diff)
		}
	}
}

type run struct {
	Result
	t       *testing.T
	nodes   []*operators.Node
	outputs []operators.Stream
	made    map[*operators.Node]operators.Operator
}

func (r *run) feed(inputs []Input, size int) (err error) {
	for _, node := range r.nodes {
		if r.made[node], err = node.New(&operators.Runtime{Context: r.t.Context()}); err != nil {
			return err
		}
	}
	for _, in := range inputs {
		var rows []string
		for _, row := range in.Rows {
			rows = append(rows, strings.TrimPrefix(row, "-"))
		}
		var nullable batch.Schema
		for _, port := range in.Ports {
			port.Type.NotNull = false // a delete may hold NULL anywhere
			nullable = append(nullable, port)
		}
		all, lent := batchtest.Rows(r.t, nullable, rows...), batch.New(in.Ports)
		for i, row := range in.Rows {
			if row != rows[i] {
				all.Meta[i].Change = batch.Delete
			}
		}
		for indexes := batch.Sequence(nil, all.Len()); len(indexes) > 0; indexes = indexes[lent.Len():] {
			lent.Reset()
			lent.AppendRows(all, indexes[:min(size, len(indexes))])
			before := show(lent)
			if err := (output{r, in.From}).Emit(0, lent); err != nil {
				return err
			}
			if diff := cmp.Diff(before, show(lent)); diff != "" {
				r.t.Fatalf("an operator changed the batch that it was lent:\n%s", diff)
			}
		}
	}
	return nil
}

type output struct {
	*run
	node *operators.Node
}

func (o output) Emit(route int, rows *batch.Batch) error {
	if rows.Len() == 0 {
		return nil
	}
	for i, stream := range o.outputs {
		if stream.From == o.node && stream.Route == route {
			if rows.Ports.String() != stream.Ports.String() {
				o.t.Fatalf("planned the ports %s, but emitted %s", stream.Ports, rows.Ports)
			}
			o.Routes[i] = append(o.Routes[i], show(rows)...)
		}
	}
	for _, node := range o.nodes {
		for _, link := range node.Inputs {
			if link.From != o.node || link.Route != route {
				continue
			}
			if err := o.made[node].Process(rows, output{o.run, node}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o output) Reject(rows *batch.Batch, failures *batch.Failures) error {
	for _, failure := range failures.List() {
		o.Rejected = append(o.Rejected, fmt.Sprintf("%d %s: %s", rows.Meta[failure.Row].Offset, failure.Code, failure.Message))
	}
	return nil
}

func (o output) Count(outcome string, rows int) {
	if outcome == operators.Filtered {
		o.Filtered += rows
	}
}

func show(rows *batch.Batch) []string {
	var shown []string
	for row, meta := range rows.Meta {
		var values [][]byte
		for i, column := range rows.Columns {
			values = append(values, column.AppendJSON(fmt.Appendf(nil, "%q:", rows.Ports[i].Name), row))
		}
		text := "{" + string(bytes.Join(values, []byte(","))) + "}"
		if meta.Change == batch.Delete {
			text = "-" + text
		}
		shown = append(shown, text)
	}
	return shown
}

// Transformer is a pointer to the config of an operator with one input and one output.
type Transformer[T any] interface {
	*T
	Plan(*operators.Planner, operators.Stream) (operators.Stream, error)
}

// Case is one test of a Transformer.
type Case struct {
	Name, Config string
	In           Input
	// Problem is the whole error of planning. When there is one, nothing runs.
	Problem string
	// Key names the ports of the output's key.
	Key      string
	Flagged  bool
	Want     []string
	Rejected []string
	Filtered int
	Err      string
}

// Run plans and checks each case.
func Run[T any, P Transformer[T]](t *testing.T, cases []Case) {
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			p := Planner()
			out, err := P(Config[T](t, c.Config)).Plan(p, c.In.Stream)
			if err != nil || c.Problem != "" {
				if fmt.Sprint(err) != c.Problem {
					t.Fatalf("planning gave\n%v\nbut should give\n%s", err, c.Problem)
				}
				return
			}
			if key := Key(out); key != c.Key || out.Flagged != c.Flagged {
				t.Errorf("key %q and flagged %t, want %q and %t", key, out.Flagged, c.Key, c.Flagged)
			}
			Check(t, p, []Input{c.In}, []operators.Stream{out}, Result{[][]string{c.Want}, c.Rejected, c.Filtered, c.Err})
		})
	}
}

// Key names the ports of a stream's key.
func Key(s operators.Stream) string {
	var names []string
	for _, port := range s.Ports.Pick(s.Key) {
		names = append(names, port.Name)
	}
	return strings.Join(names, ", ")
}
