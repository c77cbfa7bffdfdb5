package embedded

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sr/srfake"
)

// Registry is a schema registry with Confluent's HTTP API.
type Registry struct {
	URL string // http://host:port

	server  *http.Server
	journal *journal
}

// StartRegistry starts the registry alone.
func StartRegistry(opts Options) (*Registry, error) {
	listener, err := opts.listen("the schema registry", 8081)
	if err != nil {
		return nil, err
	}
	r := &Registry{
		URL:    "http://" + listener.Addr().String(),
		server: &http.Server{Handler: srfake.NewRegistry().Handler(), ReadHeaderTimeout: time.Minute},
	}
	if opts.Dir != "" {
		if r.journal, err = openJournal(opts.Dir, r.server.Handler); err != nil {
			listener.Close()
			return nil, err
		}
		r.server.Handler = r.journal
	}
	r.server.Handler = http.NewCrossOriginProtection().Handler(r.server.Handler)
	go r.server.Serve(listener) //nolint:errcheck // It returns only when closed.
	return r, nil
}

// Close stops the registry.
func (r *Registry) Close() error {
	err := r.server.Close()
	if r.journal != nil {
		err = errors.Join(err, r.journal.file.Close())
	}
	return err
}

// A journal makes the in-memory registry last. It records each request that may
// have changed something; played again in order, they give each schema its old id.
type journal struct {
	registry http.Handler
	mu       sync.Mutex // keeps the file in the order that the registry saw
	file     *os.File
}

type journalEntry struct {
	Method string `json:"method"`
	Target string `json:"target"`
	Body   string `json:"body"`
}

func openJournal(dir string, registry http.Handler) (*journal, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, "registry.v1.jsonl"), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	j := &journal{registry: registry, file: file}
	if err := j.replay(); err != nil {
		file.Close()
		return nil, fmt.Errorf("reading the saved schemas in %s: %w; mend that file, or start with an empty folder", file.Name(), err)
	}
	return j, nil
}

func (j *journal) replay() error {
	for entries := json.NewDecoder(j.file); entries.More(); {
		var entry journalEntry
		if err := entries.Decode(&entry); err != nil {
			return err
		}
		if _, err := j.apply(entry); err != nil {
			return err
		}
	}
	return nil
}

func (j *journal) apply(entry journalEntry) (*httptest.ResponseRecorder, error) {
	request, err := http.NewRequest(entry.Method, entry.Target, strings.NewReader(entry.Body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/vnd.schemaregistry.v1+json")
	reply := httptest.NewRecorder()
	j.registry.ServeHTTP(reply, request)
	return reply, nil
}

// record applies a request, and saves it before the client can learn a new id.
func (j *journal) record(request *http.Request) (*httptest.ResponseRecorder, error) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}
	entry := journalEntry{Method: request.Method, Target: request.URL.RequestURI(), Body: string(body)}
	j.mu.Lock()
	defer j.mu.Unlock()
	reply, err := j.apply(entry)
	if err != nil || reply.Code >= http.StatusBadRequest {
		return reply, err
	}
	return reply, json.NewEncoder(j.file).Encode(entry)
}

func (j *journal) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if request.Method == http.MethodGet {
		j.registry.ServeHTTP(w, request)
		return
	}
	reply, err := j.record(request)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = reply.Body.WriteTo(w)
}
