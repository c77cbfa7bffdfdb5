package topology

import (
	"strings"
	"testing"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
	"streamer/internal/expr"
	"streamer/operators"
)

func TestUnconnectedLookupsCanBeCalled(t *testing.T) {
	loaded, err := loadFiles(t, Options{}, oneSource+"include: more.yaml\nroutines:\n  label: {args: {n: integer}, value: \":LKP.kinds(n)\"}\n",
		"more.yaml", "lookups:\n  Kinds: {args: {n: bigint}, table: kinds, match: {id: n}, ports: [name]}\n", "kinds.csv", "id,name\n1,one\n")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := loaded.Plan(t.Context(), Catalog{}); err == nil || !strings.Contains(err.Error(), `lookup "Kinds": this run uses no services`) {
		t.Errorf("with no stand-in: %v", err)
	}
	plan, err := loaded.Plan(t.Context(), Catalog{Inputs: map[string]string{"kinds": "kinds.csv"}})
	if err != nil {
		t.Fatal(err)
	}
	in := batchtest.Rows(t, batchtest.Ports(t, "n integer"), `{"n":1}`, `{"n":2}`)
	program, err := expr.Compile("label(n)", expr.Scope{Ports: in.Ports, Env: plan.Env})
	if err != nil {
		t.Fatal(err)
	}
	rt := &operators.Runtime{Context: t.Context(), Expr: &expr.Runtime{}}
	rt.Expr.Lookup = plan.Lookups(rt)
	values, err := program.Evaluator(rt.Expr).Eval(in, &batch.Failures{})
	if err != nil {
		t.Fatal(err)
	}
	if got := strings.Join(batchtest.Values(values), " "); got != `"one" null` {
		t.Errorf("got %s", got)
	}
}

func TestLookupTakesItsTypesFromATargetThatIsNotDownstream(t *testing.T) {
	for from, want := range map[string]string{"SQ": "integer", "LKP": "bigint"} {
		loaded, err := loadFiles(t, Options{}, oneSource+`
  - {name: LKP, lookup: {table: amounts, match: {id: id}, ports: {earlier: amount}}}
  - {name: amounts, from: `+from+`, target: {table: amounts, key: [id]}}
`, "amounts.csv", "id,amount\n1,5\n")
		if err != nil {
			t.Fatal(err)
		}
		plan, err := loaded.Plan(t.Context(), Catalog{Inputs: map[string]string{"LKP": "amounts.csv"}})
		if err != nil {
			t.Fatal(err)
		}
		if ports := plan.Steps[1].Outputs[0].Ports; ports[ports.Index("earlier")].Type.String() != want || len(plan.Targets) != 1 {
			t.Errorf("with the target after %s: %s, want %s", from, ports, want)
		}
	}
}
