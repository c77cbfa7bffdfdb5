package engine

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"streamer/internal/engine/flow"
)

// monitor is how a process's goroutines tell what they do. It is safe for concurrent use.
type monitor struct {
	log     *slog.Logger
	started time.Time
	waits   waits
	timer   func(Work, time.Duration)
	reached func(point string)

	trimWarning sync.Once

	mu     sync.Mutex // guards counts
	counts flow.Counts
}

func newMonitor(options Options) *monitor {
	return &monitor{
		log: options.Log, started: time.Now(), waits: waits{log: options.Log}, timer: options.Timed, reached: options.Reached, counts: flow.Counts{},
	}
}

// count adds a commit's rows, and returns how many dead letters there have been.
func (m *monitor) count(counts flow.Counts) (letters int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counts.Add(counts)
	return m.counts.Total(flow.DeadLetters)
}

func (m *monitor) counted() flow.Counts {
	m.mu.Lock()
	defer m.mu.Unlock()
	counts := flow.Counts{}
	counts.Add(m.counts)
	return counts
}

func (m *monitor) reach(point string) {
	if m.reached != nil {
		m.reached(point)
	}
}

// Work is what Options.Timed is told of.
type Work int

// A Kafka transaction, and the delivery of its blocks.
const (
	Committing Work = iota
	Delivering
)

func (m *monitor) timed(work Work, began time.Time) {
	if m.timer != nil {
		m.timer(work, time.Since(began))
	}
}

const (
	remindEvery = time.Minute
	// overdueAfter is how long a call may take before the process counts as waiting for it.
	overdueAfter = 5 * time.Second
)

// waits knows which services the process is waiting for. It logs an outage once, however many calls it holds up.
type waits struct {
	log *slog.Logger

	mu        sync.Mutex
	byService map[string]outage
	// overdue holds the calls that have neither failed nor ended.
	overdue []*call
	warned  time.Time // of an overdue call
}

type call struct{ service, what string }

type outage struct {
	cause           string
	since, reported time.Time
}

// watch is a retry.Watcher.
func (w *waits) watch(service string, cause error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	current, down := w.byService[service]
	if cause == nil {
		if down {
			w.log.Info("no longer waiting for "+service, "after", time.Since(current.since).Round(time.Millisecond))
		}
		delete(w.byService, service)
		return nil
	}
	if current.cause = cause.Error(); !down {
		current.since = time.Now()
	}
	if time.Since(current.reported) > remindEvery {
		current.reported = time.Now()
		w.log.Warn("waiting for "+service, "cause", cause)
	}
	if w.byService == nil {
		w.byService = map[string]outage{}
	}
	w.byService[service] = current
	return nil
}

// expect counts a call as a wait if it is not done in time. The function that it returns says that it is.
func (w *waits) expect(service, what string) (done func()) {
	c, ended := &call{service, fmt.Sprintf("%s has taken more than %s", what, overdueAfter)}, false
	timer := time.AfterFunc(overdueAfter, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if ended {
			return
		}
		w.overdue = append(w.overdue, c)
		if _, failing := w.byService[service]; !failing && (len(w.overdue) == 1 || time.Since(w.warned) > remindEvery) {
			w.warned = time.Now()
			w.log.Warn("waiting for "+service, "cause", c.what)
		}
	})
	return func() {
		if timer.Stop() {
			return
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		ended, w.overdue = true, slices.DeleteFunc(w.overdue, func(other *call) bool { return other == c })
	}
}

// String says what is being waited for and why, or nothing.
func (w *waits) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	var reasons []string
	for _, service := range slices.Sorted(maps.Keys(w.byService)) {
		reasons = append(reasons, service+": "+w.byService[service].cause)
	}
	for _, c := range w.overdue {
		if !slices.ContainsFunc(reasons, func(reason string) bool { return strings.HasPrefix(reason, c.service+": ") }) {
			reasons = append(reasons, c.service+": "+c.what)
		}
	}
	return strings.Join(reasons, "; ")
}
