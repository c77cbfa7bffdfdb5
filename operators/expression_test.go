package operators_test

import (
	"testing"

	"streamer/operators"
	ot "streamer/operators/operatortest"
)

func TestExpression(t *testing.T) {
	numbers := ot.Growing(t, "id integer, n integer", `{"id":1,"n":10}`, `{"id":2,"n":0}`, `{"id":3}`, `{"id":4,"n":5}`)
	changes := ot.Changing(t, "id integer not null, n integer", `{"id":1,"n":10}`, `-{"id":1}`, `-{"id":2,"n":0}`, `{"id":3,"n":0}`)
	ot.Run[operators.Expression](t, []ot.Case{
		{
			Name: "ports add and replace, and see the input", Config: "ports: {N: n + 1, was: n}", In: numbers,
			Want: []string{`{"id":1,"N":11,"was":10}`, `{"id":2,"N":1,"was":0}`, `{"id":3,"N":null,"was":null}`, `{"id":4,"N":6,"was":5}`},
		},
		{
			Name: "vars run in order and stay inside", Config: "vars: {a: n + id, b: a * 2}\nports: {n: {value: b, type: string}}", In: numbers,
			Want: []string{`{"id":1,"n":"22"}`, `{"id":2,"n":"4"}`, `{"id":3,"n":null}`, `{"id":4,"n":"18"}`},
		},
		{
			Name: "a failed row leaves alone", Config: "ports:\n  n: IIF(n = 0, ERROR('zero'), n)\n  b: IIF(id = 2, ABORT('reached'), TRUE)",
			In:       numbers,
			Want:     []string{`{"id":1,"n":10,"b":true}`, `{"id":3,"n":null,"b":true}`, `{"id":4,"n":5,"b":true}`},
			Rejected: []string{"1 error: zero"},
		},
		{Name: "ABORT stops the run", Config: "ports:\n  x: IIF(n = 5, ABORT('five'), 1)", In: numbers, Err: "ABORT: five"},
		{
			Name: "a delete never fails, and each port stands alone", In: changes, Key: "id",
			Config: "ports:\n  a: IIF(n = 0, ERROR('zero'), 1)\n  b: IIF(ISNULL(n), ABORT('null'), 2)\n  c: id + 1",
			Want: []string{`{"id":1,"n":10,"a":1,"b":2,"c":2}`,
				`-{"id":1,"n":null,"a":1,"b":null,"c":2}`, `-{"id":2,"n":0,"a":null,"b":2,"c":3}`},
			Rejected: []string{"3 error: zero"},
		},
		{Name: "an upsert still aborts", Config: "ports:\n  x: IIF(id = 3, ABORT('three'), 1)", In: changes, Key: "id", Err: "ABORT: three"},
		{
			Name: "a flagged delete is a whole row, and can fail", Config: "ports:\n  x: IIF(n = 0, ERROR('zero'), n)",
			In: ot.Growing(t, "n integer", `-{"n":0}`, `-{"n":1}`), Want: []string{`-{"n":1,"x":1}`}, Rejected: []string{"0 error: zero"},
		},
		{
			Name: "a replaced key stays hidden", Config: "ports: {id: 7}", In: ot.Changing(t, "id integer", `{"id":1}`, `-{"id":2}`),
			Key: "_key_id", Want: []string{`{"id":7,"_key_id":1}`, `-{"id":7,"_key_id":2}`},
		},
		{
			Name: "a port cannot take a hidden key's place", Config: "ports: {id: 7, _key_id: 8}", In: ot.Changing(t, "id integer", `{"id":1}`),
			Key: "_key_id_", Want: []string{`{"id":7,"_key_id":8,"_key_id_":1}`},
		},
		{
			Name: "ports do not see each other", Config: "ports: {a: n, b: 1 + a}", In: numbers,
			Problem: `step.yaml:1:22: "a" is computed by this step, and ports do not see each other; compute it under vars`,
		},
		{
			Name: "a var may not hide a port", Config: "vars: {N: 1}\nports: {a: 1, A: 2}", In: numbers,
			Problem: `step.yaml:1:8: "N" already names an input port or a var; give this var another name, such as v_N` + "\n" +
				`step.yaml:2:15: "A" differs from another port only in letter case; rename one`,
		},
		{
			Name: "NULL needs a type", Config: "ports: {a: NULL}", In: numbers,
			Problem: "step.yaml:1:12: NULL alone has no type; write {value: NULL, type: string}, or another type",
		},
		{
			Name: "YAML's words are expressions", Config: "ports: {a: {value: NULL, type: date}, b: TRUE, c: 1.50}",
			In:   ot.Growing(t, "id integer", `{"id":1}`),
			Want: []string{`{"id":1,"a":null,"b":true,"c":1.50}`},
		},
		{
			Name: "eaten quotes that would compile", Config: "ports: {day: '2026-01-31'}", In: numbers,
			Problem: `step.yaml:1:14: YAML removes these quotes; for the text write "'2026-01-31'", and otherwise leave them out`,
		},
	})
}
