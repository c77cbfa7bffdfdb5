package topology

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"streamer/internal/connect"
	"streamer/internal/spec"
	"streamer/operators"
	"streamer/test/testenv"
)

func planFiles(t *testing.T, text string, more ...string) (*Plan, error) {
	t.Helper()
	loaded, err := loadFiles(t, Options{}, text, more...)
	if err != nil {
		return nil, err
	}
	return loaded.Plan(t.Context(), Catalog{})
}

// requireSound checks what the engine relies on.
func requireSound(t *testing.T, plan *Plan) {
	t.Helper()
	placed := map[string]*operators.Node{}
	for _, node := range plan.Nodes {
		for _, in := range node.Inputs {
			if placed[in.From.Name] != in.From {
				t.Errorf("%s comes before its input %s", node.Name, in.From.Name)
			}
		}
		if placed[node.Name] != nil {
			t.Errorf("two nodes are named %s", node.Name)
		}
		placed[node.Name] = node
	}
	for _, step := range plan.Steps {
		if red := step.Errors; placed[red.From.Name] != red.From || red.Changes || red.Flagged {
			t.Errorf("the red link of %s is %+v", step.Name, red)
		}
	}
}

const branching = `name: t
steps:
  - {name: rejects, from: [SQ.errors, exp.ERRORS], target: {table: rejects, ports: [id, error_code]}}
  - {name: SQ, source: {topic: in, format: json, key: id, ports: {id: bigint, amount: integer not null, kind: string}}}
  - {name: EXP, expression: {ports: {big: SQ.amount > 10}}, drop: id}
  - {name: RTR, router: {big: big}, drop: big}
  - {name: both, from: [RTR.big, RTR.default], filter: amount > 0}
  - {name: by_stream, target: {table: a}, drop: kind}
  - {name: by_kind, from: both, target: {table: b, key: kind}}
`

func TestBranchingPlan(t *testing.T) {
	plan := must(planFiles(t, branching))(t)
	requireSound(t, plan)
	description := plan.Describe()
	for i, step := range description.Steps {
		if (step.Operator == "target") != strings.Contains(strings.Join(step.DDL, ""), "CREATE") {
			t.Errorf("%s has the DDL %q", step.Step, step.DDL)
		}
		description.Steps[i].DDL = nil
	}
	var text, lines strings.Builder
	if err := errors.Join(description.WriteText(&text), description.WriteJSON(&lines)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(`rejects: target rejects, from SQ.errors and EXP.errors; only grows
  id          bigint
  error_code  string not null

SQ: source; changes by key (id)
  id      bigint not null
  amount  integer not null
  kind    string

EXP: expression, from SQ; changes by key (_key_id)
  amount   integer not null
  kind     string
  big      boolean not null
  _key_id  bigint not null

RTR: router, from EXP; routes big, default; changes by key (_key_id)
  amount   integer not null
  kind     string
  _key_id  bigint not null

both: filter, from RTR.big and RTR.default; changes by key (_key_id, _key_branch)
  amount       integer not null
  kind         string
  _key_id      bigint not null
  _key_branch  string not null

by_stream: target a, from both; changes by key (_key_id, _key_branch)
  amount       integer not null
  _key_id      bigint not null
  _key_branch  string not null

by_kind: target b, from both; changes by key (kind)
  amount  integer not null
  kind    string
`, text.String()); diff != "" {
		t.Error(diff)
	}
	const last = `{"step":"by_kind","operator":"target","from":["both"],"ports":[{"name":"amount","type":"integer not null"},{"name":"kind","type":"string"}],"changes":true,"key":["kind"],"bounded":false,"table":"b"}`
	if got := strings.Split(strings.TrimSpace(lines.String()), "\n"); len(got) != 7 || got[6] != last {
		t.Errorf("the JSON is\n%s", lines.String())
	}
	if !plan.Steps[1].ErrorsRead || plan.Steps[3].ErrorsRead {
		t.Error("ErrorsRead does not follow the links")
	}
}

func TestRedLinks(t *testing.T) {
	plan := must(planFiles(t, oneSource+"  - {name: A, filter: id > 0, drop: id}\n  - {name: B, from: A.errors, filter: id > 1}\n"))(t)
	const rest = ", amount integer, kind string, error_step string not null, error_code string not null, error_message string not null"
	for i, want := range []string{"id bigint" + rest, "id bigint not null" + rest, "id bigint not null" + rest} {
		if got := plan.Steps[i].Errors.Ports.String(); got != want {
			t.Errorf("%s has %s, want %s", plan.Steps[i].Name, got, want)
		}
	}
}

func TestBadSteps(t *testing.T) {
	const router, target = "{name: R, router: {big: id > 1}}", "{name: T, target: {table: t}}"
	for _, c := range []struct {
		steps []string // from line 4 on, at column 5
		want  string
	}{
		{[]string{"{name: A, filtre: x}"}, `4:15: unknown field "filtre"; did you mean "filter"?`},
		{[]string{"{filter: x}"}, `4:5: an item of steps needs the field "name"`},
		{[]string{"{name: A, filter: x, update_strategy: 1}"},
			`4:12: step "A": a step has one operator, but this has filter and update_strategy; make each a step of its own`},
		{[]string{"{name: A, use: trim}"}, `4:20: step "A": no reusable step "trim"`},
		{[]string{"{name: sq, filter: id}"}, `4:12: there is already a step named "sq", on line 3`},
		{[]string{"{name: a.b, filter: id}"}, `4:12: "a.b" cannot name a step; use up to 128 letters, digits, "_" and "-", starting with a letter`},
		{[]string{"{name: A, from: SQQ, filter: id}"}, `4:21: filter "A": no step "SQQ"; did you mean "SQ"?`},
		{[]string{"{name: A, from: SQ.error, filter: id}"}, `4:24: filter "A": SQ has no route "error"; did you mean "errors"?`},
		{[]string{"{name: A, from: [SQ, sq], filter: id}"}, `4:26: filter "A": from lists sq twice`},
		{[]string{"{name: A, from: SQ, source: {topic: b}}"}, `4:21: source "A": a source reads no other step; remove from`},
		{[]string{"{name: A, from: B, filter: id}", "{name: B, filter: id}"}, `5:12: filter "B": the links form a loop: B reads A reads B`},
		{[]string{"{name: A, from: [SQ, A.errors], filter: id}"}, `4:26: filter "A": the links form a loop: A reads A`},
		{[]string{target, "{name: A, filter: id}"},
			`5:12: filter "A": the step above is a target, which passes no rows on; add from, such as "from: SQ"`},
		{[]string{target, "{name: A, from: T, filter: id}"}, `5:21: filter "A": T is a target, which passes no rows on; read the step that feeds it`},
		{[]string{router, target}, `5:12: target "T": the step above is a router; name one of its routes, such as "from: R.big"`},
		{[]string{router, "{name: A, from: R, filter: id}"}, `5:21: filter "A": R is a router; name one of its routes, such as "R.big"`},
		{[]string{"{name: R, router: {errors: id}}"}, `4:24: router "R": the name "errors" is taken; give this route another`},
		{[]string{"{name: A, filter: id, on_error: fail}", "{name: B, from: A.errors, filter: id}"},
			`5:21: filter "B": A has "on_error: fail", so no row takes its red link; remove one of the two`},
		{
			[]string{"{name: A, filter: 1 + amout}", "{name: B, filter: follows_on}", "{name: C, from: SQ, filter: id, drop: [knd]}"},
			`4:27: filter "A": no port "amout"; did you mean "amount"?` + "\nt.yaml:" + `6:44: filter "C": no port "knd"; did you mean "kind"?`,
		},
		{[]string{"name: A\n    filter: |\n      id > 0\n        AND amout > 0"}, `7:13: filter "A": no port "amout"; did you mean "amount"?`},
		{[]string{"{name: A, expression: {ports: {kind: 'active'}}}"},
			`4:42: expression "A": YAML removes these quotes; for the text write "'active'", and otherwise leave them out`},
		{[]string{`{name: A, expression: {ports: {kind: "amounts"}}}`},
			`4:43: expression "A": no port "amounts"; did you mean "amount"? (YAML removes the quotes around a value; for the text, write "'amounts'")`},
		{[]string{"{name: A, filter: id, drop: [id, amount, kind]}"}, `4:34: filter "A": drop leaves no ports`},
		{[]string{"{name: T, target: {table: t, key: [id, ID]}}"}, `4:44: target "T": port "ID" is listed twice`},
		{[]string{"{name: T, target: {table: t, key: id, ports: kind}}"},
			`4:12: target "T": port "id" is part of the key, so it must be written; add it to ports, or give another key`},
		{[]string{"{name: U, update_strategy: amount}", target},
			`5:12: target "T": an update_strategy upstream may give DD_DELETE, and a table with no key cannot tell which row to delete; add key: [PORT, …]`},
		{[]string{target, "{name: A, from: SQ, target: {table: t}}"},
			`5:41: target "A": step T writes this table too; use one target, with both inputs in its from`},
		{[]string{"{name: A, source: {topic: t.dead-letters, ports: {a: string}}}"},
			`4:31: source "A": this is the topology's own dead-letter topic, so failed rows would circle for ever; set dead_letters to another`},
		{[]string{"{name: A, filter: F(id)}\nroutines: {F: {args: {n: bigint}, value: n + m}}"}, `5:46: routine "F": no port "m"; did you mean "n"?`},
	} {
		_, err := planFiles(t, oneSource+"  - "+strings.Join(c.steps, "\n  - ")+"\n")
		if fmt.Sprint(err) != "t.yaml:"+c.want {
			t.Errorf("%s\ngave\n%v\nbut should give\nt.yaml:%s", c.steps, err, c.want)
		}
	}
}

func TestScriptFile(t *testing.T) {
	_, err := planFiles(t, oneSource+"  - {name: S, script: {file: s.star}}\n", "s.star", "def transform(row):\n  return nothing\n")
	if want := `s.star:2:10: script "S": undefined: nothing`; fmt.Sprint(err) != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestUnknownInput(t *testing.T) {
	_, err := must(loadFiles(t, Options{}, oneSource))(t).Plan(t.Context(), Catalog{Inputs: map[string]string{"SQ_": "rows.csv"}})
	if want := `input "SQ_": t.yaml has no source or lookup of this name; did you mean "SQ"?`; fmt.Sprint(err) != want ||
		!errors.As(err, new(*spec.Problem)) {
		t.Errorf("got %v, want the problem %s", err, want)
	}
}

func TestWarehouseIsDown(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer server.Close()
	options := Options{Getenv: environment("STREAMER_CLICKHOUSE", strings.Replace(server.URL, "//", "//user:hunter2@", 1))}
	loaded := must(loadFiles(t, options, oneSource+"  - {name: T, target: {table: t}}\n"))(t)
	services := must(connect.Open(loaded.Connections))(t)
	defer services.Close()

	_, err := loaded.Plan(t.Context(), Catalog{Services: services})
	if err == nil || errors.As(err, new(*spec.Problem)) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v, want a failed service and no password", err)
	}
	plan := must(loaded.Plan(t.Context(), Catalog{Services: services, Lenient: true}))(t)
	if len(plan.Notes) != 1 || len(plan.Targets[0].Sink.Traits().DDL) == 0 {
		t.Errorf("a lenient plan has the notes %q and the DDL %q", plan.Notes, plan.Targets[0].Sink.Traits().DDL)
	}
}

func TestFlightsJobPlans(t *testing.T) {
	loaded := must(Load(testenv.Shared(t, "jobs/flights.yaml"), Options{Getenv: environment("DATA", testenv.Shared(t, "data"))}))(t)
	plan := must(loaded.Plan(t.Context(), Catalog{}))(t)
	requireSound(t, plan)
	keys := map[string]string{}
	for _, step := range plan.Describe().Steps {
		if step.Table != "" {
			keys[step.Table] = strings.Join(slices.Sorted(slices.Values(step.Key)), " ")
		}
	}
	want := map[string]string{"fact_flights": "carrier day flight month origin year",
		"airport_hourly_delay": "origin window_start", "flight_errors": ""}
	if diff := cmp.Diff(want, keys); diff != "" {
		t.Error(diff)
	}
}

func TestAnInputIsNotOverwritten(t *testing.T) {
	const (
		first  = "\n  - {name: A, source: {file: a.csv, ports: {id: bigint}}}"
		second = "\n  - {name: B, source: {file: b.csv, ports: {id: bigint}}}"
		writer = "\n  - {name: out, from: A, target: {file: b.csv}}"
	)
	for _, steps := range []string{first + second + writer, first + writer + second} {
		_, err := planFiles(t, "name: t\nsteps:"+steps, "a.csv", "id\n1\n", "b.csv", "id\n2\n")
		if err == nil || !strings.Contains(err.Error(), "would be overwritten") {
			t.Errorf("%s\ngave %v", steps, err)
		}
	}
}
