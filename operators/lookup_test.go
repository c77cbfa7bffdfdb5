package operators

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
	"streamer/internal/expr"
	"streamer/internal/spec"
	"streamer/lookup"
)

// lookupRig runs a lookup step on Redis hashes, and records what comes out of it.
type lookupRig struct {
	*testing.T
	server   *miniredis.Miniredis
	services lookup.Services
	runtime  *Runtime
	in       Stream
	rows     []string
	counts   map[string]int
}

func newLookupRig(t *testing.T) *lookupRig {
	server := miniredis.RunT(t)
	server.HSet("p:1", "name", "Tea")
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	t.Cleanup(func() { client.Close() })
	return &lookupRig{
		T: t, server: server, services: lookup.Services{Redis: client}, counts: map[string]int{},
		runtime: &Runtime{Context: t.Context(), Expr: &expr.Runtime{}, Commit: func() int64 { return 1 }},
		in:      Stream{From: &Node{}, Ports: batchtest.Ports(t, "id string, n integer")},
	}
}

func (r *lookupRig) decode(fields string, into any) {
	r.Helper()
	if err := spec.Decode("t.yaml", []byte("redis: p:{id}\nmatch:\n  id: TO_INTEGER(id)\n"+fields), into, nil); err != nil {
		r.Fatal(err)
	}
}

func (r *lookupRig) plan(fields string) (Stream, error) {
	var cfg Lookup
	r.decode(fields, &cfg)
	return cfg.Plan(r.Context(), &Planner{Step: spec.Text{Value: "LKP"}}, r.in, r.services)
}

func (r *lookupRig) process(fields string, in *batch.Batch) error {
	r.Helper()
	out, err := r.plan(fields)
	if err != nil {
		r.Fatal(err)
	}
	step, err := out.From.New(r.runtime)
	if err != nil {
		r.Fatal(err)
	}
	return step.Process(in, r)
}

func (r *lookupRig) expect(fields string, in *batch.Batch, want ...string) {
	r.Helper()
	r.rows = nil
	if err := r.process(fields, in); err != nil || !slices.Equal(r.rows, want) {
		r.Errorf("got %v and\n%s\nwant\n%s", err, strings.Join(r.rows, "\n"), strings.Join(want, "\n"))
	}
}

func (r *lookupRig) Emit(_ int, rows *batch.Batch) error {
	r.rows = append(r.rows, batchtest.JSON(rows)...)
	return nil
}

func (r *lookupRig) Reject(_ *batch.Batch, failures *batch.Failures) error {
	for _, f := range failures.List() {
		text := fmt.Sprintf("row %d %s", f.Row, f.Code)
		if f.Code == batch.CodeLookupMiss {
			text += ": " + f.Message
		}
		r.rows = append(r.rows, text)
	}
	return nil
}

func (r *lookupRig) Count(outcome string, rows int) { r.counts[outcome] += rows }

func TestLookupMisses(t *testing.T) {
	r := newLookupRig(t)
	in := batchtest.Rows(t, r.in.Ports, `{"id":"1","n":0}`, `{"id":"2","n":0}`, `{"id":"x"}`, `{"n":2}`)
	const hit = `{"id":"1","n":0,"name":"Tea"}`
	r.expect("ports: [name]", in, "row 2 conversion", hit, `{"id":"2","n":0,"name":null}`, `{"id":null,"n":2,"name":null}`)
	if got := fmt.Sprint(r.counts); got != "map[cache_hits:0 hits:1 misses:2]" {
		t.Errorf("counts are %s", got)
	}
	r.expect("ports: [name]\ndefault:\n  name: TO_CHAR(4 / n)", in, "row 1 argument", "row 2 conversion", hit, `{"id":null,"n":2,"name":"2"}`)
	r.expect("ports: {n: name}\non_miss: error", in,
		"row 1 lookup_miss: the Redis hash p:{id} has no row with id = 2", "row 2 conversion",
		"row 3 lookup_miss: the Redis hash p:{id} has no row with id = NULL", `{"id":"1","n":"Tea"}`)
}

func TestLookupPortsAreNullableOnlyWhenAMissLeavesThemNull(t *testing.T) {
	r := newLookupRig(t)
	for fields, want := range map[string]string{
		"": "string", "on_miss: error": "string not null", `default: {name: "'?'"}`: "string not null", "default: {name: id}": "string",
	} {
		if out, err := r.plan("ports: [name]\ntypes: {name: string not null}\n" + fields); err != nil || out.Ports[2].Type.String() != want {
			t.Errorf("with %q: %v, %v; want %s", fields, out.Ports, err, want)
		}
	}
	if _, err := r.plan("ports: [name]\ndefault: {nam: id}"); err == nil || !strings.Contains(err.Error(), `did you mean "name"`) {
		t.Errorf("a default for no port gives %v", err)
	}
}

func recordedAt(b *batch.Batch, at time.Time) *batch.Batch {
	for i := range b.Meta {
		b.Meta[i].Version = batch.SourceVersion(at.UnixMilli(), 0, int64(i))
	}
	return b
}

func TestLookupPassesDeletesAtOnce(t *testing.T) {
	r := newLookupRig(t)
	r.in.Changes, r.in.Key = true, []int{1}
	in := recordedAt(batchtest.Rows(t, r.in.Ports, `{"n":1}`, `{"id":"x","n":2}`, `{"id":"2","n":3}`), time.Now())
	for i := range in.Meta {
		in.Meta[i].Change = batch.Delete
	}
	r.expect("ports: [name]\non_miss: error\nwait: 1h", in, `{"id":null,"n":1,"name":null}`,
		`{"id":"x","n":2,"name":null}`, `{"id":"2","n":3,"name":null}`)
}

func TestLookupWaits(t *testing.T) {
	r := newLookupRig(t)
	row := func(id string, age time.Duration) *batch.Batch {
		return recordedAt(batchtest.Rows(t, r.in.Ports, `{"id":`+id+`}`), time.Now().Add(-age))
	}
	const missed = `{"id":"2","n":null,"name":null}`
	r.expect("ports: [name]\nwait: 1h", row(`"2"`, 2*time.Hour), missed)
	r.expect("ports: [name]\nwait: 1h", row("null", 0), `{"id":null,"n":null,"name":null}`)
	r.expect("ports: [name]\nwait: 20ms", row(`"2"`, -time.Hour), missed)

	time.AfterFunc(100*time.Millisecond, func() { r.server.HSet("p:2", "name", "Late") })
	r.expect("ports: [name]\nwait: 1h", row(`"2"`, 0), `{"id":"2","n":null,"name":"Late"}`)

	stopping, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	r.runtime.Context = stopping
	if err := r.process("ports: [name]\nwait: 1h", row(`"3"`, 0)); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a stopped shard gives %v", err)
	}
}

func TestUnconnectedLookup(t *testing.T) {
	r := newLookupRig(t)
	var cfg UnconnectedLookup
	r.decode("args: {id: string}\nports: [name]\ndefault: {name: id}", &cfg)
	callable, err := cfg.Plan(t.Context(), nil, r.services)
	if err != nil {
		t.Fatal(err)
	}
	r.runtime.Expr.Lookup = func(string) (expr.Lookup, error) { return callable.New(r.runtime) }
	env := &expr.Env{Lookups: map[string]expr.LookupSignature{"product": callable.Signature}}
	program, err := expr.Compile("IIF(n > 0, :LKP.product(id) || :LKP.product('1'), 'none')", expr.Scope{Ports: r.in.Ports, Env: env})
	if err != nil {
		t.Fatal(err)
	}
	var failures batch.Failures
	in := batchtest.Rows(t, r.in.Ports, `{"id":"x","n":0}`, `{"id":"2","n":1}`, `{"id":"x","n":1}`, `{"id":"1","n":1}`)
	values, err := program.Evaluator(r.runtime.Expr).Eval(in, &failures)
	if err != nil {
		t.Fatal(err)
	}
	if got := strings.Join(batchtest.Values(values), " "); got != `"none" "2Tea" null "TeaTea"` || failures.Len() != 1 {
		t.Errorf("got %s and %v", got, failures.List())
	}

	for fields, want := range map[string]string{"ports: [a, b]": "returns one value", "ports: [a]\nwait: 1s": "cannot wait"} {
		var cfg UnconnectedLookup
		r.decode("args: {id: string}\n"+fields, &cfg)
		if _, err := cfg.Plan(t.Context(), nil, r.services); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", fields, err, want)
		}
	}
}
