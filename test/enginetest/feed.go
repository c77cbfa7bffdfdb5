// Package enginetest runs topologies on the test services. Kafka is written and read
// with franz-go, as a witness that shares no code with the product.
package enginetest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"streamer/internal/connect"
	"streamer/internal/engine"
	"streamer/internal/engine/deployment"
	"streamer/sinks/kinds"
	"streamer/test/testenv/services"
	"streamer/topology"
)

// Patience bounds every wait, so that a hang fails its own test. It is no measure of speed.
const Patience = 2 * time.Minute

// Feed is one topology with a database of its own. In its file, ${NAME} is a name that no other test has.
type Feed struct {
	T         testing.TB
	Name, Dir string
	Path      string
	// Env holds NAME and the STREAMER_* variables. A test may change them between runs.
	Env map[string]string
	// Database is the URL of the database, whatever Env says.
	Database string
}

// New writes a topology. Its name field is added.
func New(t testing.TB, yaml string) *Feed {
	t.Helper()
	f := &Feed{T: t, Name: services.Name(t), Dir: t.TempDir(), Env: map[string]string{}}
	f.Path, f.Env["NAME"] = filepath.Join(f.Dir, "topology.yaml"), f.Name
	for _, line := range services.Env(t) {
		name, value, _ := strings.Cut(line, "=")
		f.Env[name] = value
	}
	f.Database = f.Env["STREAMER_CLICKHOUSE"]
	f.Edit(yaml)
	return f
}

// Edit replaces the topology.
func (f *Feed) Edit(yaml string) { f.WriteFile(filepath.Base(f.Path), "name: ${NAME}\n"+yaml) }

// WriteFile puts a file beside the topology.
func (f *Feed) WriteFile(name, text string) {
	f.T.Helper()
	f.Must(os.WriteFile(filepath.Join(f.Dir, name), []byte(text), 0o600))
}

// Must ends the test on an error.
func (f *Feed) Must(err error) {
	f.T.Helper()
	if err != nil {
		f.T.Fatal(err)
	}
}

// Open loads the topology, and connects until the test ends.
func (f *Feed) Open() (*topology.Topology, *connect.Services) {
	f.T.Helper()
	t, err := topology.Load(f.Path, topology.Options{Getenv: func(name string) string { return f.Env[name] }})
	f.Must(err)
	connected, err := connect.Open(t.Connections)
	f.Must(err)
	f.T.Cleanup(connected.Close)
	return t, connected
}

// Running is a run in this process.
type Running struct {
	cancel func()
	done   chan struct{}
	report engine.Report
	err    error

	mu     sync.Mutex
	latest engine.Report
}

// Start runs the topology in the background, until the test ends at the latest.
func (f *Feed) Start(options engine.Options) *Running {
	f.T.Helper()
	t, connected := f.Open()
	ctx, cancel := context.WithCancel(context.Background())
	r := &Running{cancel: cancel, done: make(chan struct{})}
	if options.Log == nil {
		options.Log = slog.New(slog.NewTextHandler(f.T.Output(), nil))
	}
	options.Progress = func(report engine.Report) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.latest = report
	}
	go func() {
		defer close(r.done)
		if r.report, r.err = engine.Run(ctx, t, connected, options); r.err != nil {
			f.T.Log("the run ended:", r.err) // a test that waits for it would not say why that is in vain
		}
	}()
	f.T.Cleanup(func() { _, _ = r.Stop() })
	return r
}

// Latest returns the last progress report.
func (r *Running) Latest() engine.Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.latest
}

// Stop ends the run as SIGTERM does.
func (r *Running) Stop() (engine.Report, error) {
	r.cancel()
	return r.Wait()
}

// Wait returns when the run has ended.
func (r *Running) Wait() (engine.Report, error) {
	select {
	case <-r.done:
		return r.report, r.err
	case <-time.After(Patience):
		return engine.Report{}, fmt.Errorf("the run did not end; it was waiting for %q", r.Latest().Waiting)
	}
}

// Try runs the topology to the end of its sources.
func (f *Feed) Try() (engine.Report, error) {
	f.T.Helper()
	return f.Start(engine.Options{UntilEnd: true}).Wait()
}

// Run is Try for a run that must succeed.
func (f *Feed) Run() engine.Report {
	f.T.Helper()
	report, err := f.Try()
	f.Must(err)
	return report
}

// Fails checks that a run fails with a message that holds every part.
func (f *Feed) Fails(parts ...string) {
	f.T.Helper()
	_, err := f.Try()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			f.T.Fatalf("the run gave %v, want an error with %q", err, part)
		}
	}
}

// RunWith is Run with more options.
func (f *Feed) RunWith(options engine.Options) {
	f.T.Helper()
	options.UntilEnd = true
	_, err := f.Start(options).Wait()
	f.Must(err)
}

// Refuses checks that a run is refused with a message that holds every part.
func (f *Feed) Refuses(parts ...string) {
	f.T.Helper()
	_, err := f.Try()
	f.IsRefusal(err, parts...)
}

// IsRefusal checks that an error is a refusal whose message holds every part.
func (f *Feed) IsRefusal(err error, parts ...string) {
	f.T.Helper()
	if !errors.Is(err, deployment.ErrRefused) || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(err.Error(), part) }) {
		f.T.Fatalf("got %v, want a refusal with %q", err, parts)
	}
}

// Query returns a statement's tab-separated result.
func (f *Feed) Query(sql string) string {
	f.T.Helper()
	return services.Query(f.T, f.Database, sql)
}

// Expect checks a query's result.
func (f *Feed) Expect(sql, want string) {
	f.T.Helper()
	if got := f.Query(sql); got != want {
		f.T.Errorf("%s\ngot:\n%s\nwant:\n%s", sql, got, want)
	}
}

// AwaitRows waits until a table exists and a query on it gives the wanted result.
func (f *Feed) AwaitRows(table, sql, want string) {
	f.T.Helper()
	f.Await(sql+" to give "+want, func() bool { return f.Query("EXISTS "+table) == "1" && f.Query(sql) == want })
}

// Await waits until a condition holds.
func (f *Feed) Await(what string, holds func() bool) {
	f.T.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.T.Fatalf("waited in vain for %s", what)
		}
	}
}

// Reset forgets the feed's offsets and state.
func (f *Feed) Reset(options deployment.ResetOptions) error {
	f.T.Helper()
	t, connected := f.Open()
	deployed, err := deployment.Find(f.T.Context(), connected.Kafka, t.Name)
	f.Must(err)
	reset, err := deployed.PlanReset(f.T.Context(), t, kinds.Stores(connected), options)
	if err != nil {
		return err
	}
	return reset.Do(f.T.Context())
}
