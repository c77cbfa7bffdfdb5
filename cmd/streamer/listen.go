package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/time/rate"

	"streamer/engine"
	"streamer/internal/connect"
	"streamer/lineage/metrics"
	"streamer/lineage/otlp"
	"streamer/topology"
)

const (
	// lastSpans is the most that a collector may delay the exit by.
	lastSpans      = 250 * time.Millisecond
	requestTimeout = 10 * time.Second
)

// observers is what watches a run from outside: a collector of traces, and whoever asks at --listen.
type observers struct {
	address string

	exporter *otlp.Exporter   // nil if tracing is off
	monitor  *metrics.Monitor // nil without --listen
	server   *http.Server
}

func (o *observers) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.address, "listen", "", "serve /metrics and /healthz at this `address`: a port on loopback, or HOST:PORT")
}

// start must be followed by stop, unless it fails.
func (o *observers) start(a *app, t *topology.Topology, services *connect.Services) (err error) {
	if o.exporter, err = newExporter(t, a.collectorNews(t)); err != nil || o.address == "" {
		return err
	}
	if o.monitor, err = metrics.New(t.Name, services.Kafka); err != nil {
		return err
	}
	listener, err := listen(o.address)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	o.monitor.Handle(mux)
	o.server = &http.Server{Handler: mux, ReadHeaderTimeout: requestTimeout, IdleTimeout: 10 * requestTimeout}
	go func() { _ = o.server.Serve(listener) }()
	a.log.Info("serving /metrics and /healthz", "url", "http://"+listener.Addr().String())
	return nil
}

func listen(address string) (net.Listener, error) {
	// Every interface takes saying so, as 0.0.0.0:PORT.
	if port := strings.TrimPrefix(address, ":"); !strings.Contains(port, ":") {
		address = "127.0.0.1:" + port
	}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil || strings.HasSuffix(address, ":") {
		return nil, wrongCall{errors.New("--listen takes a port such as 9090, or HOST:PORT such as 0.0.0.0:9090")}
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	return listener, nil
}

// run is engine.Run under observation.
func (o *observers) run(ctx context.Context, t *topology.Topology, services *connect.Services, options engine.Options) (engine.Report, error) {
	if o.exporter != nil {
		options.Spans = o.exporter.Send
	}
	if progress := options.Progress; o.monitor != nil {
		options.Timed = o.monitor.Timed
		options.Progress = func(report engine.Report) {
			if o.monitor.Report(report); progress != nil {
				progress(report)
			}
		}
	}
	return engine.Run(ctx, t, services, options)
}

func (o *observers) stop() {
	if o.server != nil {
		_ = o.server.Close()
	}
	if o.exporter != nil {
		_ = o.exporter.Close(lastSpans)
	}
}

// newExporter returns nil if tracing is off.
func newExporter(t *topology.Topology, changed func(error)) (*otlp.Exporter, error) {
	if !t.Connections.Traces() {
		return nil, nil
	}
	collector := t.Connections.OTLP
	certificates, err := collector.TLS.Load()
	if err != nil {
		return nil, err
	}
	return otlp.New(otlp.Config{URL: collector.URL.Value, TLS: certificates, Service: t.Name, Values: t.Trace.Values, Changed: changed})
}

// collectorNews logs the outages of a collector that the user has named, at most one in ten minutes.
func (a *app) collectorNews(t *topology.Topology) func(error) {
	if t.Connections.UsualCollector() {
		return nil
	}
	seldom := rate.Sometimes{Interval: 10 * time.Minute}
	return func(err error) {
		if err != nil {
			seldom.Do(func() { a.log.Warn("traces are dropped until the collector answers", "cause", err) })
		}
	}
}
