package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/time/rate"

	"streamer/internal/connect"
	"streamer/internal/console"
	"streamer/internal/engine"
	"streamer/internal/lineage"
	"streamer/internal/lineage/metrics"
	"streamer/internal/lineage/otlp"
	"streamer/topology"
)

const (
	// lastSpans is the most that a collector may delay the exit by.
	lastSpans      = 250 * time.Millisecond
	requestTimeout = 10 * time.Second
)

var goodToken = regexp.MustCompile(`^[!-~]{16,}$`)

// observers is what watches a run from outside: a collector of traces, and whoever asks at --listen.
type observers struct {
	address string

	exporter *otlp.Exporter   // nil if tracing is off
	monitor  *metrics.Monitor // nil without --listen
	console  *console.Console // likewise
	server   *http.Server
	url      string
}

func (o *observers) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.address, "listen", "", "serve the console, /metrics and /healthz at this `address`: a port on loopback, or HOST:PORT")
}

// start must be followed by stop, unless it fails.
func (o *observers) start(a *app, t *topology.Topology, services *connect.Services) (err error) {
	if o.exporter, err = newExporter(t, a.collectorNews(t)); err != nil || o.address == "" {
		return err
	}
	if o.monitor, err = metrics.New(t.Name, services.Kafka); err != nil {
		return err
	}
	token := strings.TrimSpace(os.Getenv(console.TokenVariable))
	if token != "" && !goodToken.MatchString(token) {
		return wrongCall{fmt.Errorf("%s must be at least 16 ASCII characters, with no spaces; make one with: openssl rand -hex 16",
			console.TokenVariable)}
	}
	listener, err := listen(o.address)
	if err != nil {
		return err
	}
	loopback := listener.Addr().(*net.TCPAddr).IP.IsLoopback()
	o.console = console.New(t, services, console.Options{
		Token: token, Loopback: loopback,
		SendTrace: func(spans []lineage.Span) (string, error) { return sendTraces(t, spans) },
	})
	mux := http.NewServeMux()
	o.console.Handle(mux)
	o.monitor.Handle(mux)
	o.server = &http.Server{Handler: mux, ReadHeaderTimeout: requestTimeout, IdleTimeout: 10 * requestTimeout}
	go func() { _ = o.server.Serve(listener) }()
	o.url = "http://" + listener.Addr().String()
	if a.log.Info("serving the console, /metrics and /healthz", "url", o.url); !loopback && token == "" {
		a.log.Info("other machines can reach the console, so it shows no rows or expressions; to see them, set " + console.TokenVariable)
	}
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
			o.console.Report(report)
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
		o.console.Close()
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
