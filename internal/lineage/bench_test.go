package lineage_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
	"streamer/internal/engine/preview"
	"streamer/internal/lineage"
	"streamer/internal/lineage/otlp"
	"streamer/topology"
)

const benchmarkFeed = `
name: feed
steps:
  - name: SQ_orders
    source: {topic: orders, ports: {id: bigint, unit_price: "decimal(10,2)", quantity: integer, country: string, status: string}}
  - name: FIL_real
    filter: status != 'TEST'
  - name: EXP_total
    expression:
      ports:
        total: unit_price * quantity
        country: UPPER(LTRIM(RTRIM(country)))
  - name: feed
    target: {table: feed}
`

// BenchmarkFlow times the steps alone, with no decoding, encoding or commits, at the default sample.
func BenchmarkFlow(b *testing.B) {
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	file := filepath.Join(b.TempDir(), "feed.yaml")
	must(os.WriteFile(file, []byte(benchmarkFeed), 0o600))
	loaded, err := topology.Load(file, topology.Options{})
	must(err)
	plan, err := loaded.Plan(b.Context(), topology.Catalog{})
	must(err)
	source, values := plan.Sources[0], make([]string, batch.Size)
	for i := range values {
		values[i] = fmt.Sprintf(`{"id":%d, "unit_price":12.50, "quantity":3, "country":" de", "status":%q}`,
			i, []string{"TEST", "PAID"}[min(i%50, 1)])
	}
	rows := batchtest.Rows(b, source.Ports, values...)

	up := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer up.Close()
	down := httptest.NewServer(nil)
	down.Close()
	for _, c := range []struct{ name, collector string }{{"off", ""}, {"collector up", up.URL}, {"collector down", down.URL}} {
		b.Run(c.name, func(b *testing.B) {
			var tracing *flow.Tracing
			if c.collector != "" {
				exporter, sampler := newExporter(b, otlp.Config{URL: c.collector}), lineage.NewSampler(plan.Trace.Sample)
				defer func() { _ = exporter.Close(time.Second) }()
				tracing = &flow.Tracing{
					Pick: sampler.Pick, Failure: sampler.Failure, Traceparent: func(batch.Position) []byte { return nil },
					Send: func(span lineage.Span, _ []batch.Position) { exporter.Send(span) },
				}
			}
			dry, err := preview.NewDry(b.Context(), plan, deployment.RunRecord{}, tracing)
			must(err)
			var offset int64
			for b.Loop() {
				for row := range rows.Meta {
					rows.Meta[row].Position, offset = batch.Position{Source: source.ID, Offset: offset}, offset+1
				}
				must(dry.Feed(source, rows, &batch.Failures{}))
			}
			b.ReportMetric(float64(b.Elapsed())/float64(offset), "ns/row")
		})
	}
}
