package expr

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
)

func benchmarkProgram(b *testing.B, program *Program, in *batch.Batch) {
	e := program.Evaluator(nil)
	var failures batch.Failures
	eval := func() {
		if _, err := e.Eval(in, &failures); err != nil || failures.Len() > 0 {
			b.Fatal(err, failures.List())
		}
	}
	eval() // grows the columns
	b.ReportAllocs()
	best := time.Hour
	for b.Loop() {
		start := time.Now()
		eval()
		best = min(best, time.Since(start))
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*in.Len()), "ns/row")
	// The quickest batch shows the cost on a busy machine too.
	b.ReportMetric(float64(best)/float64(in.Len()), "best-ns/row")
}

// BenchmarkOrders times common expressions on rows that differ. An operation is one batch.
func BenchmarkOrders(b *testing.B) {
	ports := batchtest.Ports(b, "id bigint, quantity integer, unit_price decimal(12,2), total decimal(22,2), weight double, status string, "+
		"country string, day string, at timestamp")
	g := &generator{Rand: rand.New(rand.NewPCG(1, 1))}
	rows := make([]string, batch.Size)
	for i := range rows {
		day := fmt.Sprintf("2026-%02d-%02d", 1+g.IntN(12), 1+g.IntN(28))
		rows[i] = fmt.Sprintf(`{"id":%d,"quantity":%d,"unit_price":%.2f,"total":%.2[3]f,"weight":%g,"status":%q,"country":%q,"day":%q,"at":"%[7]sT10:20:30Z"}`,
			g.IntN(1e9), 1+g.IntN(9), 500*g.Float64(), g.Float64(), pick(g, []string{"NEW", "PAID", "SHIPPED", "TEST"}),
			pick(g, []string{" de", "us ", "fr", " gb "}), day)
	}
	in := batchtest.Rows(b, ports, rows...)
	for _, text := range []string{
		"status != 'TEST'", "unit_price * quantity", "unit_price * quantity AS decimal(18,2)", "UPPER(LTRIM(RTRIM(country)))",
		"id + quantity", "id * quantity", "id % quantity", "unit_price + 1", "total + unit_price", "total * quantity", "unit_price / quantity",
		"weight * 2", "weight / quantity", "id > 5000", "unit_price >= 10", "total >= 10", "weight < 0.5", "unit_price > quantity", "status < 'P'",
		"quantity > 2 AND status != 'TEST'", "IIF(quantity > 4, id, 0)", "IIF(status = 'NEW', 'open', status)",
		"DECODE(status, 'NEW', 1, 'PAID', 2, 0)", "IN(status, 'NEW', 'PAID')", "status || '-' || id", "ROUND(unit_price * 1.19, 2)",
		"SUBSTR(day, 6, 2)", "TO_DATE(day, 'YYYY-MM-DD')", "TO_CHAR(at, 'YYYY-MM-DD HH24:MI:SS')", "TRUNC(at, 'MM')",
	} {
		b.Run(strings.ReplaceAll(text, "/", "÷"), func(b *testing.B) {
			text, as, converted := strings.Cut(text, " AS ")
			program := mustCompile(b, text, Scope{Ports: ports})
			if converted {
				program, _ = program.As(batchtest.Type(b, as))
			}
			benchmarkProgram(b, program, in)
		})
	}
}

// exampleOverPorts compiles a function's example so that it cannot fold: the call's first plain argument is a port.
func exampleOverPorts(t testing.TB, f function) (*Program, *batch.Batch) {
	text, _, _ := strings.Cut(f.example, " → ")
	node, _ := Parse(text)
	scope, in := Scope{Env: testScope(t).Env}, &batch.Batch{Meta: make([]batch.Meta, batch.Size)}
	names := strings.Fields(strings.ToUpper(f.names))
	plain := slices.IndexFunc(parseParams(f.params), func(p param) bool {
		return preparers[p.kind] == nil && p.kind != "variable" && p.name != "case_matters"
	})
	timed := node
	_, _ = Rewrite(node, func(n *Node) (*Node, error) {
		if n.Kind == CallNode && slices.Contains(names, n.Name) && n.Name != "ERROR" && n.Name != "ABORT" {
			timed = n
			return &Node{}, nil
		}
		return nil, nil
	})
	if plain >= 0 {
		argument := mustCompile(t, timed.Args[plain].String(), scope)
		if kind := parseParams(f.params)[plain].kind; (kind == "date" || kind == "timestamp") && argument.Type().Kind == batch.String {
			argument, _ = argument.As(batch.Of(batch.Timestamp))
		}
		column, _ := argument.Evaluator(nil).Eval(in, &batch.Failures{})
		scope.Ports, in.Columns = batch.Schema{{Name: "port", Type: argument.Type()}}, []*batch.Column{column}
		timed.Args[plain] = &Node{Kind: PortNode, Name: "port"}
	}
	return mustCompile(t, timed.String(), scope), in
}

// BenchmarkFunctions times each function on its example. An operation is one batch.
func BenchmarkFunctions(b *testing.B) {
	for _, category := range categories {
		for _, f := range category.functions {
			b.Run(strings.Fields(f.names)[0], func(b *testing.B) {
				program, in := exampleOverPorts(b, f)
				benchmarkProgram(b, program, in)
			})
		}
	}
}
