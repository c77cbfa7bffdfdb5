// Package console serves a running topology's web page, and the JSON behind it. It changes nothing.
package console

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"streamer/internal/connect"
	"streamer/internal/engine"
	"streamer/internal/lineage"
	"streamer/topology"
)

//go:embed page
var files embed.FS

// policy lets the page load nothing but its own files, and no other page frame it.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// Options is who may see what, and where traces go.
type Options struct {
	// Token, if set, is needed for all but the graph and its counts.
	Token string
	// Loopback is true if only this machine can connect. Then all is shown, unless there is a Token.
	Loopback bool
	// SendTrace passes spans to the collector, and returns the address that shows a trace once its id is added.
	SendTrace func([]lineage.Span) (page string, err error)
}

// Console is the page of one process. It is safe for concurrent use.
type Console struct {
	options  Options
	services *connect.Services
	name     string
	// ctx ends at Close.
	ctx   context.Context
	close func()

	view    atomic.Pointer[view] // nil until the run has a plan
	waiting atomic.Pointer[string]
	watch   watch
	// Each holds a token while its slow work is under way, which must not crowd the feed out.
	scanning, tracing chan struct{}
}

// New starts watching a topology. It must be followed by Close.
func New(t *topology.Topology, services *connect.Services, options Options) *Console {
	c := &Console{options: options, services: services, name: t.Name, scanning: make(chan struct{}, 1), tracing: make(chan struct{}, 1)}
	c.waiting.Store(new(""))
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	c.ctx, c.close = ctx, func() { cancel(); watching.Wait() }
	watching.Go(func() { c.watch.keep(ctx, t, services.Kafka) })
	return c
}

// Close stops the watching.
func (c *Console) Close() { c.close() }

// Report is for engine.Options.Progress.
func (c *Console) Report(report engine.Report) {
	if current := c.view.Load(); current == nil || current.plan != report.Plan {
		c.view.Store(newView(c.ctx, report.Plan))
	}
	c.waiting.Store(&report.Waiting)
}

// Handle adds the page, at /, and its API to a server.
func (c *Console) Handle(mux *http.ServeMux) {
	page, _ := fs.Sub(files, "page")
	mux.Handle("GET /", guarded(http.FileServerFS(page)))
	mux.Handle("GET /api/live", endpoint(c, counts, c.live))
	mux.Handle("GET /api/graph", endpoint(c, counts, c.graph))
	mux.Handle("GET /api/steps", endpoint(c, everything, c.steps))
	mux.Handle("GET /api/causes", endpoint(c, everything, c.causes))
	mux.Handle("GET /api/letters", endpoint(c, everything, c.letters))
	mux.Handle("GET /api/lineage", endpoint(c, everything, c.lineage))
}

func guarded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// request is a call of the API that has been let in.
type request struct {
	*http.Request
	*view
	access access
}

// refusal is an error with an HTTP status of its own.
type refusal struct {
	status int
	error
}

func refuse(status int, message string) error { return refusal{status, errors.New(message)} }

func endpoint[T any](c *Console, needed access, answer func(request) (T, error)) http.Handler {
	return guarded(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		granted, err := c.options.admit(r, needed)
		if err != nil {
			fail(w, err, err.Error())
			return
		}
		view := c.view.Load()
		if view == nil {
			fail(w, refuse(http.StatusServiceUnavailable, ""), c.name+" is starting")
			return
		}
		if reply, err := answer(request{r, view, granted}); err != nil {
			fail(w, err, view.secrets.hide(err.Error()))
		} else {
			_ = json.NewEncoder(w).Encode(reply) // fails only if the browser has left
		}
	}))
}

func fail(w http.ResponseWriter, err error, message string) {
	status := http.StatusInternalServerError
	if refused, ok := errors.AsType[refusal](err); ok {
		status = refused.status
	}
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{"error": message})
}

// alone waits for its turn, and bounds the work that follows. Unless it fails, done must be called.
func alone(r request, turn chan struct{}, limit time.Duration) (ctx context.Context, done func(), err error) {
	select {
	case turn <- struct{}{}:
	case <-r.Context().Done():
		return nil, nil, context.Cause(r.Context())
	}
	ctx, cancel := context.WithTimeout(r.Context(), limit)
	return ctx, func() { cancel(); <-turn }, nil
}
