// Package metrics serves a running process's health and its metrics, in Prometheus's format.
package metrics

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"

	"streamer/internal/engine"
	"streamer/internal/engine/deployment"
	"streamer/internal/kafka"
)

// lagTimeout bounds a scrape's question to Kafka. Without an answer the scrape has no lag or watermark.
const lagTimeout = 2 * time.Second

// Monitor keeps what a run reports. It is safe for concurrent use.
type Monitor struct {
	kafka    *kafka.Client
	topology attribute.KeyValue
	latest   atomic.Pointer[engine.Report]
	registry *prometheus.Registry
	timings  map[engine.Work]metric.Float64Histogram

	rows                                            metric.Int64ObservableCounter
	lag, state, shards, waiting, undelivered, short metric.Int64ObservableGauge
	watermark                                       metric.Float64ObservableGauge
}

// New returns the monitor of one topology's run.
func New(topology string, client *kafka.Client) (*Monitor, error) {
	m := &Monitor{kafka: client, topology: attribute.String("topology", topology), registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collectors.NewGoCollector())
	reader, err := exporter.New(exporter.WithRegisterer(m.registry), exporter.WithoutScopeInfo(), exporter.WithoutTargetInfo())
	if err != nil {
		return nil, err
	}
	// Steps times outcomes is bounded by the topology, but may pass the SDK's default limit.
	return m, m.declare(sdk.NewMeterProvider(sdk.WithReader(reader), sdk.WithCardinalityLimit(0)).Meter("streamer"))
}

func (m *Monitor) declare(meter metric.Meter) (err error) {
	var all []metric.Observable
	gauge := func(name, unit, description string) metric.Int64ObservableGauge {
		made, failure := meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
		all, err = append(all, made), errors.Join(err, failure)
		return made
	}
	timing := func(name, description string) metric.Float64Histogram {
		made, failure := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description),
			metric.WithExplicitBucketBoundaries(.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60))
		err = errors.Join(err, failure)
		return made
	}
	m.lag = gauge("streamer.lag", "{offset}", "Offsets of this process's partitions that are unread, or whose rows are undelivered.")
	m.state = gauge("streamer.state", "By", "The state that this process holds.")
	m.shards = gauge("streamer.shards", "{shard}", "Shards that this process runs.")
	m.waiting = gauge("streamer.waiting", "", "1 while a service fails or is overdue.")
	m.undelivered = gauge("streamer.undelivered", "", "1 while committed rows are not known to be in ClickHouse.")
	m.short = gauge("streamer.table.short", "", "1 for a table that lacks rows, or may.")
	m.timings = map[engine.Work]metric.Float64Histogram{
		engine.Committing: timing("streamer.commit.duration", "How long a shard's Kafka transaction took."),
		engine.Delivering: timing("streamer.delivery.duration", "How long one commit's inserts took, with any waiting."),
	}
	var rowsErr, watermarkErr error
	m.rows, rowsErr = meter.Int64ObservableCounter("streamer.rows", metric.WithDescription("Committed rows, by step and outcome."))
	m.watermark, watermarkErr = meter.Float64ObservableGauge("streamer.watermark",
		metric.WithUnit("s"), metric.WithDescription("A source's watermark, as Unix time."))
	_, failure := meter.RegisterCallback(m.observe, append(all, m.rows, m.watermark)...)
	return errors.Join(err, rowsErr, watermarkErr, failure)
}

// Report is for engine.Options.Progress.
func (m *Monitor) Report(report engine.Report) { m.latest.Store(&report) }

// Timed is for engine.Options.Timed.
func (m *Monitor) Timed(work engine.Work, took time.Duration) {
	m.timings[work].Record(context.Background(), took.Seconds(), m.with())
}

func (m *Monitor) with(labels ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributes(append(labels, m.topology)...)
}

func (m *Monitor) observe(ctx context.Context, o metric.Observer) error {
	report := m.latest.Load()
	if report == nil {
		return nil
	}
	for step, outcomes := range report.Counts {
		for outcome, rows := range outcomes {
			o.ObserveInt64(m.rows, rows, m.with(attribute.String("step", step), attribute.String("outcome", outcome)))
		}
	}
	state, short := int64(0), map[string]bool{}
	for _, c := range report.Checkpoints {
		state += c.StateBytes
		for table, record := range c.Tables {
			short[table] = short[table] || record.Short != "" || record.Doubt != ""
		}
	}
	for table, is := range short {
		o.ObserveInt64(m.short, one(is), m.with(attribute.String("table", table)))
	}
	o.ObserveInt64(m.state, state, m.with())
	o.ObserveInt64(m.shards, int64(len(report.Shards)), m.with())
	o.ObserveInt64(m.waiting, one(report.Waiting != ""), m.with())
	o.ObserveInt64(m.undelivered, one(report.Undelivered), m.with())

	// A feed that is stuck commits nothing, so only Kafka knows how its lag grows.
	ctx, cancel := context.WithTimeout(ctx, lagTimeout)
	defer cancel()
	sources, _ := deployment.SourcesOf(ctx, m.kafka, report.Checkpoints)
	for _, source := range sources {
		labels := m.with(attribute.String("source", source.Source), attribute.String("topic", source.Topic))
		if source.Lag != nil {
			o.ObserveInt64(m.lag, *source.Lag, labels)
		}
		if !source.Watermark.IsZero() {
			o.ObserveFloat64(m.watermark, float64(source.Watermark.UnixMicro())/1e6, labels)
		}
	}
	return nil
}

func one(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

// Handle adds /metrics, /healthz and /livez to a server.
func (m *Monitor) Handle(mux *http.ServeMux) {
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { answer(w, http.StatusOK, "ok") })
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		switch report := m.latest.Load(); {
		case report == nil:
			answer(w, http.StatusServiceUnavailable, "starting")
		case report.Waiting != "":
			// The cause may quote a row, and this page asks for no login.
			service, _, _ := strings.Cut(report.Waiting, ":")
			answer(w, http.StatusServiceUnavailable, "waiting for "+service)
		default:
			answer(w, http.StatusOK, "ok")
		}
	})
}

func answer(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(status)
	fmt.Fprintln(w, text)
}
