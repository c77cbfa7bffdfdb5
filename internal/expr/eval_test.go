package expr

import (
	"errors"
	"maps"
	"math"
	"strings"
	"testing"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
)

// outcomes evaluates a batch into a JSON value or "!code message" for each row.
func outcomes(t batchtest.T, e *Evaluator, in *batch.Batch) []string {
	t.Helper()
	var failures batch.Failures
	column, err := e.Eval(in, &failures)
	if err != nil {
		t.Fatalf("%v", err)
	}
	values := batchtest.Values(column)
	for _, failure := range failures.List() {
		if values[failure.Row] != "null" {
			t.Fatalf("row %d failed, but has the value %s", failure.Row, values[failure.Row])
		}
		values[failure.Row] = "!" + string(failure.Code) + " " + failure.Message
	}
	return values
}

func checkOutcomes(t *testing.T, program *Program, rt *Runtime, in *batch.Batch, want ...string) {
	t.Helper()
	got := outcomes(t, program.Evaluator(rt), in)
	for row := range want {
		if got[row] != want[row] && (want[row][0] != '!' || !strings.HasPrefix(got[row], want[row])) {
			t.Errorf("%s: row %d is %s, want %s", program.Fingerprint(), row, got[row], want[row])
		}
	}
}

func testRows(t *testing.T) *batch.Batch {
	return batchtest.Rows(t, testScope(t).Ports,
		`{"id":1,"quantity":4,"price":10,"status":"7","tags":["a","b"],"counts":{"a":1},"at":"2026-01-31T10:00:00Z"}`,
		`{"id":2,"quantity":0,"price":5,"status":"x(","tags":[],"counts":{"a":null}}`,
		`{"id":3,"quantity":2000000000,"price":9999999999.99}`)
}

func TestRowsAreIndependent(t *testing.T) {
	for text, want := range map[string][]string{
		"TO_CHAR(price / quantity)":                    {`"2.5"`, "!argument /: division by zero: 5.00", `"4.999999999995"`},
		"IIF(quantity = 0, 0, id % quantity)":          {"1", "0", "3"},
		"quantity != 0 AND id % quantity = 1":          {"true", "false", "false"},
		"IIF(id > 1, IIF(id < 3, TO_INTEGER(status)))": {"0", `!conversion TO_INTEGER: "x(" is not a number`, "0"},
		"DECODE(quantity, 0, 0, 16 / quantity, 4, -1)": {"4", "0", "-1"},
		"IIF(id = 2, ERROR('bad ' || id), id)":         {"1", "!error bad 2", "3"},
		"REG_MATCH('7', status)":                       {"true", `!argument REG_MATCH: "x(" is not a pattern`, "null"},
		"IIF(id > 1, Twice(Twice(status)), 'a')":       {`"a"`, `"x(x(x(x("`, "null"},
		"IIF(id > 1, Strict(quantity * 2))":            {"0", "0", "!overflow"},
		"Strict(counts['a'])":                          {"1", "!null", "!null"},
		"upper(status) || :UDF.upper(status)":          {`"7own"`, `"X(own"`, `"own"`},
		"COALESCE(tags[2], status, 'neither')":         {`"b"`, `"x("`, `"neither"`},
		"IIF(id = 2, SPLIT('c', ','), tags)":           {`["a","b"]`, `["c"]`, "null"},
		"CONTAINS(MAP_VALUES(counts), 1.0)":            {"true", "false", "null"},
		"id * $$LEAST":                                 {"10", "20", "30"},
	} {
		checkOutcomes(t, mustCompile(t, text, testScope(t)), nil, testRows(t), want...)
	}
}

func TestAs(t *testing.T) {
	for _, c := range []struct {
		text, as string
		want     []string
	}{
		{"price * quantity", "decimal(18,2)",
			[]string{"40.00", "0.00", "!overflow *: the result for (9999999999.99, 2000000000) does not fit decimal(18,2)"}},
		{"price / 4", "integer", []string{"3", "1", "!overflow"}},
		{"status", "integer not null", []string{"7", "!conversion", "!null"}},
		{"status", "string(1)", []string{`"7"`, "!overflow", "null"}},
		{"at", "string", []string{`"01/31/2026 10:00:00.000000"`, "null", "null"}},
		{"'01/31/2026 10:00:00.000000'", "timestamp", []string{`"2026-01-31T10:00:00Z"`}},
		{"NULL", "array<date>", []string{"null", "null", "null"}},
	} {
		program, err := mustCompile(t, c.text, testScope(t)).As(batchtest.Type(t, c.as))
		if err != nil || program.Type().String() != c.as {
			t.Fatalf("%s as %s: %v", c.text, c.as, err)
		}
		checkOutcomes(t, program, nil, testRows(t), c.want...)
	}
	if _, err := mustCompile(t, "at", testScope(t)).As(batch.Of(batch.Double)); err == nil {
		t.Error("a timestamp converts to a double")
	}
}

func TestADeleteMayHoldNullAnywhere(t *testing.T) {
	in := batchtest.Rows(t, testScope(t).Ports, `{}`, `{}`)
	in.Meta[0].Change = batch.Delete
	program, _ := mustCompile(t, "id / quantity", testScope(t)).As(batch.Of(batch.Bigint).Required())
	checkOutcomes(t, program, nil, in, "null", "!null")
}

func TestAsCondition(t *testing.T) {
	program, err := mustCompile(t, "quantity * LENGTH(status)", testScope(t)).AsCondition()
	if err != nil {
		t.Fatal(err)
	}
	checkOutcomes(t, program, nil, testRows(t), "true", "false", "null")
	if _, err := mustCompile(t, "status", testScope(t)).AsCondition(); err == nil {
		t.Error("text is a condition")
	}
}

func TestNaNComparesAsItSorts(t *testing.T) {
	in := batchtest.Rows(t, testScope(t).Ports, `{"weight":0}`)
	weight := in.Columns[3]
	weight.Floats[0] = math.NaN()
	below := batch.Compare(weight, 0, batchtest.Column(t, weight.Type, "1"), 0) < 0
	want := map[bool]string{true: `"110"`, false: `"101"`}[below]
	checkOutcomes(t, mustCompile(t, "(weight = weight) || (weight < 1) || (weight >= 1)", testScope(t)), nil, in, want)
}

func TestAbort(t *testing.T) {
	e := mustCompile(t, "IIF(quantity = 0, ABORT('order ' || id), 1)", testScope(t)).Evaluator(nil)
	var failures batch.Failures
	if _, err := e.Eval(testRows(t), &failures); err == nil || err.Error() != "ABORT: order 2" {
		t.Errorf("got %v", err)
	}
	failures.Add(1, batch.CodeDecode, "earlier")
	if _, err := e.Eval(testRows(t), &failures); err != nil {
		t.Errorf("a failed row raised %v", err)
	}
}

// echoLookup finds "<key>" for each key but 3, and reuses its column as real lookups do.
type echoLookup struct {
	out   *batch.Column
	asked []string
	err   error
}

func (l *echoLookup) Find(args []*batch.Column, rows int, failures *batch.Failures) (*batch.Column, error) {
	l.out.Reset()
	for row := range rows {
		key := string(args[0].Bytes(row))
		if !failures.Has(row) {
			l.asked = append(l.asked, key)
		}
		if l.out.AppendString("<" + key + ">"); key == "3" {
			failures.Add(row, batch.CodeLookupMiss, "no match")
		}
	}
	return l.out, l.err
}

func TestLookups(t *testing.T) {
	lookup := &echoLookup{out: batch.NewColumn(batch.Of(batch.String))}
	rt := &Runtime{Lookup: func(name string) (Lookup, error) {
		if name != "Region" {
			t.Errorf("asked for %q", name)
		}
		return lookup, nil
	}}
	checkOutcomes(t, mustCompile(t, "IIF(id > 1, :LKP.region(id) || :lkp.REGION(-id), '')", testScope(t)), rt, testRows(t),
		`""`, `"<2><-2>"`, "!lookup_miss Region: no match")
	if asked := strings.Join(lookup.asked, " "); asked != "2 3 -2" {
		t.Errorf("asked for %s", asked)
	}
	lookup.err = errors.New("down")
	if _, err := EvalJSON("UPPER(:LKP.region('a'))", testScope(t).Env, rt); !errors.Is(err, lookup.err) {
		t.Errorf("got %v", err)
	}
}

func TestVariables(t *testing.T) {
	env := testScope(t).Env
	checkValues(t, env, `$$last_id : '|' : $$note : '|' : $$since → "0||1753-01-01"`)
	newStore := func() *VariableStore {
		store, err := NewVariableStore(env.Variables, map[string]string{"LAST_ID": "2"}, nil)
		if err != nil {
			t.Fatal(err)
		}
		return store
	}
	for _, c := range []struct {
		text   string
		want   []string
		merged string // of two shards that each saw the rows
	}{
		{"SETMAXVARIABLE($$last_id, id) * 10 + $$last_id", []string{"22", "22", "32"}, "3"},
		{"SETMINVARIABLE($$last_id, id)", []string{"1", "1", "1"}, "1"},
		{"SETVARIABLE($$last_id, TO_INTEGER(status))", []string{"7", "!conversion", "7"}, "7"},
		{"SETCOUNTVARIABLE($$last_id)", []string{"3", "4", "5"}, "8"},
		{"$$last_id", []string{"2", "2", "2"}, "2"},
	} {
		shard, all := newStore(), newStore()
		checkOutcomes(t, mustCompile(t, c.text, testScope(t)), &Runtime{Variables: shard}, testRows(t), c.want...)
		if err := errors.Join(all.Merge(shard.Changes()), all.Merge(shard.Changes())); err != nil {
			t.Fatal(err)
		}
		if want := map[string]string{"last_id": c.merged, "note": "", "since": "1753-01-01"}; !maps.Equal(all.Values(), want) {
			t.Errorf("%s saves %v, want %v", c.text, all.Values(), want)
		}
	}
	if err := newStore().Merge(`{"version":2}`); err == nil {
		t.Error("merged an unknown format")
	}
	if _, err := NewVariableStore(env.Variables, map[string]string{"since": "soon"}, nil); err == nil {
		t.Error("a date starts as \"soon\"")
	}
}
