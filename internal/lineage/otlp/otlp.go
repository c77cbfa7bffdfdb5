// Package otlp sends spans to a collector, over OTLP/HTTP. A collector that is dead or slow loses spans, and holds nothing up.
package otlp

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"net/url"
	"os"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

const (
	sendEvery   = time.Second
	sendTimeout = 5 * time.Second
	// queuedSpans is the most that wait in memory. Later ones are dropped.
	queuedSpans = 8192
)

// Config says where spans go.
type Config struct {
	// URL is the collector's, without /v1/traces. A user and password in it are sent as basic authentication.
	URL string
	TLS *tls.Config
	// Service names the spans' origin.
	Service string
	// Values sends lineage.Span.Values too.
	Values bool
	// Changed, if set, hears when the collector starts to fail, and nil when it answers again.
	Changed func(error)
}

// Exporter sends spans in the background. It is safe for concurrent use.
type Exporter struct {
	values    bool
	provider  *sdk.TracerProvider
	tracer    trace.Tracer
	collector *collector
}

// New returns an exporter. It does not connect.
func New(config Config) (*Exporter, error) {
	address, err := url.Parse(config.URL)
	if err != nil {
		return nil, errors.New("the collector's address is no URL") // the parser's message quotes the password
	}
	options := []otlptracehttp.Option{otlptracehttp.WithTimeout(sendTimeout), otlptracehttp.WithRetry(otlptracehttp.RetryConfig{})}
	if user := address.User; user != nil {
		password, _ := user.Password()
		login := base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
		options, address.User = append(options, otlptracehttp.WithHeaders(map[string]string{"Authorization": "Basic " + login})), nil
	}
	if config.TLS != nil {
		options = append(options, otlptracehttp.WithTLSClientConfig(config.TLS))
	}
	client, err := otlptracehttp.New(context.Background(), append(options, otlptracehttp.WithEndpointURL(address.JoinPath("v1/traces").String()))...)
	if err != nil {
		return nil, err
	}
	// Without a host, Jaeger takes a span that starts after its parent's end for a sign of skewed clocks.
	host, _ := os.Hostname()
	e := &Exporter{values: config.Values, collector: &collector{SpanExporter: client, changed: config.Changed}}
	e.provider = sdk.NewTracerProvider(
		sdk.WithBatcher(e.collector, sdk.WithBatchTimeout(sendEvery), sdk.WithMaxQueueSize(queuedSpans)),
		sdk.WithSampler(sdk.AlwaysSample()), sdk.WithIDGenerator(givenIDs{}),
		sdk.WithResource(resource.NewSchemaless(attribute.String("service.name", config.Service), attribute.String("host.name", host))),
	)
	e.tracer = e.provider.Tracer("streamer")
	return e, nil
}

// Close sends what is queued, for no longer than patience, and returns why the last spans did not arrive.
func (e *Exporter) Close(patience time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := e.provider.Shutdown(ctx); err != nil {
		return errors.New("the collector did not answer in time")
	}
	e.collector.mu.Lock()
	defer e.collector.mu.Unlock()
	return e.collector.failure
}

// collector keeps failures from the SDK, which would print each.
type collector struct {
	sdk.SpanExporter
	changed func(error)

	mu      sync.Mutex // guards failure
	failure error
}

func (c *collector) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	err := c.SpanExporter.ExportSpans(ctx, spans)
	c.mu.Lock()
	before := c.failure
	c.failure = err
	c.mu.Unlock()
	if (err == nil) != (before == nil) && c.changed != nil {
		c.changed(err)
	}
	return nil
}
