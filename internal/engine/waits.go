package engine

import (
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

const remindEvery = time.Minute

// waits knows which services the process is waiting for. It logs an outage once, however many calls it holds up.
type waits struct {
	log *slog.Logger

	mu        sync.Mutex
	byService map[string]outage
}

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

// String says what is being waited for and why, or nothing.
func (w *waits) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	var reasons []string
	for _, service := range slices.Sorted(maps.Keys(w.byService)) {
		reasons = append(reasons, service+": "+w.byService[service].cause)
	}
	return strings.Join(reasons, "; ")
}
