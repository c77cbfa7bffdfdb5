package lineage_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/engine"
	"streamer/internal/lineage"
	"streamer/internal/lineage/rerun"
	"streamer/test/enginetest"
)

func TestMain(m *testing.M) { enginetest.Main(m) }

// traced runs a feed to its end, and returns its spans.
func traced(f *enginetest.Feed) (spans []lineage.Span) {
	var mu sync.Mutex
	_, err := f.Start(engine.Options{UntilEnd: true, Spans: func(span lineage.Span) {
		mu.Lock()
		defer mu.Unlock()
		spans = append(spans, span)
	}}).Wait()
	f.Must(err)
	return spans
}

// path spells the way from the start of a trace to a span.
func path(spans []lineage.Span, span lineage.Span) string {
	text := span.Step + ":" + strings.Join(append([]string{span.Outcome}, span.Routes...), "/")
	if i := slices.IndexFunc(spans, func(s lineage.Span) bool { return s.TraceID == span.TraceID && s.SpanID == span.ParentID }); i >= 0 {
		return path(spans, spans[i]) + " " + text
	}
	return text
}

// ends counts the paths to the spans that have no children.
func ends(spans []lineage.Span) map[string]int {
	counts := map[string]int{}
	for _, span := range spans {
		if !slices.ContainsFunc(spans, func(s lineage.Span) bool { return s.ParentID == span.SpanID }) {
			counts[path(spans, span)]++
		}
	}
	return counts
}

func expectEnds(t *testing.T, spans []lineage.Span, want map[string]int) {
	t.Helper()
	if got := ends(spans); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("traces end in\n%v\nwant\n%v", got, want)
	}
}

const producer = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

const routed = `
steps:
  - name: SQ
    source: {topic: "${NAME}-in", ports: {id: integer}}
  - name: RTR
    router: {low: id < 10, odd: "MOD(id, 2) = 1"}
  - name: UPS
    from: RTR.low
    update_strategy: DECODE(id, 0, DD_INSERT, 1, DD_UPDATE, 2, DD_DELETE, DD_REJECT)
  - name: out
    target: {topic: "${NAME}-out", key: [id]}
`

func TestOutcomesAndTheProducersTrace(t *testing.T) {
	for _, sample := range []string{"0", "1"} {
		t.Run("sample "+sample, func(t *testing.T) {
			f := enginetest.New(t, "trace: {sample: "+sample+"}"+routed)
			in, header := f.Topic("in", 1), []kgo.RecordHeader{{Key: lineage.Header, Value: []byte(producer)}}
			in.SendRecords(&kgo.Record{Value: []byte(`{"id":0}`), Headers: header}, &kgo.Record{Value: []byte(`{"id":4}`), Headers: header})
			in.Send(`{"id":1}`, `{"id":2}`, `{"id":20}`, `garbage`)
			spans := traced(f)
			want := map[string]int{"SQ:error": 1, "SQ:passed RTR:routed/low UPS:error": 1}
			if sample == "1" {
				want["SQ:passed RTR:routed/low UPS:DD_INSERT out:written"] = 1
				want["SQ:passed RTR:routed/low/odd UPS:DD_UPDATE out:written"] = 1
				want["SQ:passed RTR:routed/low UPS:DD_DELETE out:deleted"] = 1
				want["SQ:passed RTR:routed/default"] = 1
			}
			expectEnds(t, spans, want)

			passedOn := map[string]string{"0 out": producer}
			for _, span := range spans {
				var given []byte
				if span.Record.Offset < 2 {
					given = []byte(producer)
				}
				parent := lineage.Parent(in.Name, 0, span.Record.Offset, given)
				if span.TraceID != parent.TraceID().String() || span.Step == "SQ" &&
					span.SpanID != parent.SpanID().String() && span.ParentID != parent.SpanID().String() {
					t.Errorf("%+v does not continue %s", span, lineage.Traceparent(parent))
				}
				if span.Error != "" || span.Rows != nil {
					t.Errorf("%+v has values", span)
				}
				passedOn[fmt.Sprint(span.Record.Offset, " ", span.Step)] = span.Traceparent()
			}
			written, letters := f.Records(f.Name+"-out"), f.DeadLetters()
			if len(written) != 3 || len(letters) != 2 {
				t.Fatalf("%d records and %d dead letters", len(written), len(letters))
			}
			for i, name := range []string{"0 out", "2 out", "3 out", "5 SQ", "1 UPS"} {
				if got := enginetest.Header(append(written, letters...)[i], lineage.Header); got != passedOn[name] {
					t.Errorf("record %s has the traceparent %q, want %q", name, got, passedOn[name])
				}
			}
		})
	}
}

func TestTracesCrossTheExchange(t *testing.T) {
	f := enginetest.New(t, `
shards: 3
trace: {sample: 1, values: true}
steps:
  - name: SQ_a
    source: {topic: "${NAME}-a", ports: {id: integer}, key: [id]}
  - name: SQ_b
    source: {topic: "${NAME}-b", ports: {ref: integer}}
  - name: JNR
    joiner: {master: SQ_a, detail: SQ_b, match: {id: ref}}
  - name: pairs
    target: {table: pairs}
  - name: AGG
    from: SQ_a
    aggregator: {group_by: [id], ports: {n: COUNT(*)}}
  - name: counts
    target: {table: counts}
`)
	f.Topic("a", 3).Send(enginetest.Numbered(`{"id":%d}`, 0, 12)...)
	f.Topic("b", 2).Send(enginetest.Numbered(`{"ref":%d}`, 2, 15)...)
	spans := traced(f)
	got := ends(spans)
	// A master's own trace carries the pair on only if the detail's span has ended.
	if got["SQ_b:passed JNR:joined pairs:written"] != 10 || got["SQ_b:passed JNR:unmatched"] != 3 ||
		got["SQ_a:passed JNR:joined"] != 10 || got["SQ_a:passed JNR:unmatched"] != 2 || got["SQ_a:passed AGG:aggregated counts:written"] != 12 {
		t.Errorf("traces end in %v", got)
	}
	for _, span := range spans {
		if span.Outcome == lineage.Joined && !slices.ContainsFunc(spans, func(s lineage.Span) bool {
			return slices.Equal(s.Links, []lineage.Ref{span.Ref}) && slices.Equal(span.Links, []lineage.Ref{s.Ref})
		}) {
			t.Errorf("%+v and its other side do not link to each other", span)
		}
		if id := span.Record.Offset*3 + int64(span.Record.Partition); span.Step == "counts" &&
			span.Rows[0].String() != fmt.Sprintf("id=%d, n=1", id) {
			t.Errorf("the trace of id %d ends in the row %s", id, span.Rows[0])
		}
	}
}

func TestARerunFindsTheRecordsBehindARow(t *testing.T) {
	f := enginetest.New(t, `
steps:
  - name: SQ_orders
    source: {topic: "${NAME}-orders", ports: {id: integer, shop: integer, at: timestamp}, key: [id], event_time: at, lateness: none}
  - name: SQ_shops
    source: {file: shops.csv, ports: {shop: integer, city: string}, key: [shop]}
  - name: shops
    target: {table: shops}
  - name: AGG_visits
    from: SQ_orders
    aggregator: {group_by: [shop], window: {session: 10m}, ports: {orders: COUNT(*)}}
  - name: visits
    target: {table: visits}
  - name: JNR
    joiner: {master: AGG_visits, detail: SQ_shops, match: {shop: shop}}
  - name: AGG_city
    aggregator: {group_by: [city], ports: {orders: SUM(orders)}}
  - name: cities
    target: {table: cities}
`)
	f.WriteFile("shops.csv", "shop,city\n1,Oslo\n2,Rome\n")
	order := func(id, shop, minute int) string {
		return fmt.Sprintf(`{"id":%d,"shop":%d,"at":"2026-01-31T10:%02d:00Z"}`, id, shop, minute)
	}
	// Order 2 moves to the other shop.
	f.Topic("orders", 1).Send(order(1, 1, 0), order(2, 1, 1), order(3, 1, 5), order(4, 1, 40), order(2, 2, 1))
	f.Run()
	loaded, services := f.Open()
	runner, err := rerun.New(t.Context(), loaded, services, rerun.Options{Records: 10, Scan: 100})
	f.Must(err)
	for _, c := range []struct{ table, where, records string }{
		{"shops", "city = 'Rome'", "SQ_shops:0:3"},
		{"visits", "orders = 2", "orders:0:0 orders:0:2"},
		{"visits", "shop = 2", "orders:0:4"},
		{"cities", "city = 'Oslo'", "SQ_shops:0:2 orders:0:0 orders:0:2 orders:0:3"},
	} {
		rows, _, err := runner.Find(t.Context(), c.table, c.where, 2)
		if f.Must(err); len(rows) != 1 {
			t.Fatalf("%s has %d rows where %s", c.table, len(rows), c.where)
		}
		found, err := runner.Row(t.Context(), rows[0])
		f.Must(err)
		var records []string
		for _, span := range found.Spans {
			if span.Operator == "source" {
				records = append(records, strings.TrimPrefix(span.Record.String(), f.Name+"-"))
			}
		}
		if slices.Sort(records); strings.Join(records, " ") != c.records || found.Notes != nil {
			t.Errorf("%s where %s comes from %v, with the notes %q; want %s", c.table, c.where, records, found.Notes, c.records)
		}
	}
}
