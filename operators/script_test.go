package operators_test

import (
	"strings"
	"testing"

	"streamer/operators"
	ot "streamer/operators/operatortest"
)

func transforming(ports string, body ...string) string {
	return "ports: {" + ports + "}\ncode: |\n  def transform(row):\n    " + strings.Join(body, "\n    ")
}

func TestScript(t *testing.T) {
	numbers := ot.Growing(t, "n integer not null", `{"n":0}`, `{"n":1}`, `{"n":2}`)
	const everyType = `{"b":true,"i":1,"d":12345678901234567890.12,"w":12345678901234567890,"f":0.5,"s":"é","y":"AAE=","day":"2026-01-31",` +
		`"at":"2026-01-31T08:00:00Z","u":"00000000-0000-0000-0000-000000000001","a":[1,null],"m":{"k":["v"]}}`
	ot.Run[operators.Script](t, []ot.Case{
		{
			Name: "no, one or several rows", Config: transforming("i: integer", `return [{"i": i} for i in range(row["n"])]`), In: numbers,
			Want: []string{`{"n":1,"i":0}`, `{"n":2,"i":0}`, `{"n":2,"i":1}`}, Filtered: 1,
		},
		{
			Name: "every type passes unharmed", Config: transforming("", "return row"), Want: []string{everyType},
			In: ot.Growing(t, "b boolean, i bigint, d decimal(30,2), w decimal(30,0), f double, s string, y binary, day date, at timestamp, "+
				"u uuid, a array<integer>, m map<array<string>>", everyType),
		},
		{
			Name: "results convert to their ports' types", In: ot.Growing(t, "n integer, a array<integer>", `{"n":1,"a":[1]}`),
			Config: transforming("day: date, p: 'decimal(5,2)', j: string, left: string", `row["a"].append(2)`, `row["n"] += 1`,
				`return dict(row, day="2026-01-31", p=0.1 + 0.2, j=json.encode(row["a"]))`),
			Want: []string{`{"n":2,"a":[1,2],"day":"2026-01-31","p":0.30,"j":"[1,2]","left":null}`},
		},
		{
			Name: "a failure is a row error, and leaves none of its rows", In: numbers,
			Config:   transforming("", `return [{"n": 9}, {"n": 2 // row["n"] if row["n"] < 2 else None}]`),
			Want:     []string{`{"n":9}`, `{"n":2}`},
			Rejected: []string{"0 script: line 2: floored division by zero", "2 null: port n: None does not fit integer not null"},
		},
		{
			Name: "wrong results", Config: transforming("total: integer", `return [{"totl": 1}, 5, {"total": [1]}][row["n"]]`), In: numbers,
			Rejected: []string{
				`0 script: transform returned "totl", which is not declared under ports; did you mean "total"?`,
				"1 script: transform must return None, a dict or a list of dicts, but gave a row of type int",
				"2 conversion: port total: a list does not fit integer",
			},
		},
		{
			Name: "a changing stream", Config: transforming("x: integer not null", `return [{"x": 1}, None, [row, row], {"id": 9}][row["id"]]`),
			Key:  "id",
			In:   ot.Changing(t, "id integer", `{"id":0}`, `{"id":1}`, `{"id":2}`, `{"id":3}`, `-{"id":4}`),
			Want: []string{`{"id":0,"x":1}`, `-{"id":1,"x":null}`, `-{"id":4,"x":null}`}, Filtered: 1,
			Rejected: []string{
				"2 script: transform returned 2 rows, but a changing stream has one row a key",
				"3 script: port id: it is part of the stream's key, so to change it, declare it under ports",
			},
		},
		{Name: "a mistake points into the YAML", Config: transforming("", `return {"é": roww}`),
			In: numbers, Problem: "step.yaml:4:18: undefined: roww (did you mean row?)"},
		{Name: "no code", Config: "ports: {}", In: numbers, Problem: "give either file or code"},
	})
}
