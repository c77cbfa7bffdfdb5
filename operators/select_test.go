package operators_test

import (
	"testing"

	"streamer/internal/spec"
	"streamer/operators"
	ot "streamer/operators/operatortest"
)

func TestDropKeepsTheKeyHidden(t *testing.T) {
	p, in := ot.Planner(), ot.Changing(t, "id integer, a string, b string", `{"id":1,"a":"x","b":"y"}`, `-{"id":2}`)
	out, err := operators.Drop(p, "drop", in.Stream, []spec.Text{{Value: "ID"}, {Value: "a"}})
	if err != nil || ot.Key(out) != "_key_id" || len(out.Ports.Names()) != 1 {
		t.Fatalf("ports %v with key %q, error %v", out.Ports, ot.Key(out), err)
	}
	ot.Check(t, p, []ot.Input{in}, []operators.Stream{out}, ot.Result{Routes: [][]string{{`{"b":"y","_key_id":1}`, `-{"b":null,"_key_id":2}`}}})
}

func TestUnion(t *testing.T) {
	for name, c := range map[string]struct {
		left, right         ot.Input
		ports, key, problem string
		want                []string
	}{
		"ports meet by name": {
			left:  ot.Growing(t, "id integer not null, a string not null", `{"id":1,"a":"x"}`, `{"id":2,"a":"y"}`),
			right: ot.Growing(t, "tags array<string>, ID bigint not null", `{"tags":["t"],"ID":3000000000}`),
			ports: "id bigint not null, a string, tags array<string>",
			want:  []string{`{"id":1,"a":"x","tags":null}`, `{"id":2,"a":"y","tags":null}`, `{"id":3000000000,"a":null,"tags":["t"]}`},
		},
		"changing branches keep their rows apart": {
			left: ot.Changing(t, "id integer", `{"id":1}`), right: ot.Changing(t, "id integer", `-{"id":1}`),
			ports: "id integer, _key_branch string not null", key: "id, _key_branch",
			want: []string{`{"id":1,"_key_branch":"left"}`, `-{"id":1,"_key_branch":"right"}`},
		},
		"no common type": {
			left: ot.Growing(t, "id date"), right: ot.Growing(t, "id integer"),
			problem: `port "id" is integer in right, but date in an earlier input; convert one of them with an expression`,
		},
		"growing with changing": {
			left: ot.Growing(t, "id integer"), right: ot.Changing(t, "id integer"),
			problem: "right changes by (id), but left only grows; the inputs of a union must all grow, or all change by the same ports",
		},
		"different keys": {
			left: ot.Changing(t, "a integer, b integer"), right: ot.Changing(t, "b integer, a integer"),
			problem: "right changes by (b), but left changes by (a); the inputs of a union must all grow, or all change by the same ports",
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := ot.Planner()
			out, err := operators.Union(p, []operators.Branch{{Name: spec.Text{Value: "left"}, Stream: c.left.Stream},
				{Name: spec.Text{Value: "right"}, Stream: c.right.Stream}})
			if err != nil {
				if err.Error() != c.problem {
					t.Fatal(err)
				}
				return
			}
			if out.Ports.String() != c.ports || ot.Key(out) != c.key {
				t.Fatalf("ports %s with key %q", out.Ports, ot.Key(out))
			}
			ot.Check(t, p, []ot.Input{c.left, c.right}, []operators.Stream{out}, ot.Result{Routes: [][]string{c.want}})
		})
	}
}
