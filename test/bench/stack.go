package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/embedded"
)

// A stack is the services that all engines share. Its exported fields are what
// -serve passes on to later runs.
type stack struct {
	Kafka, Redis, Registry  string
	ClickHouse              clickHouse
	KafkaPID, ClickHousePID int

	dir       string
	collector string // takes spans, and throws them away
	admin     *kadm.Client
	stops     []func() error
}

const servedFile = "served.v1.json"

// openStack joins the services that -serve keeps up in dir, or else starts its own, whose broker may have one more setting.
func openStack(ctx context.Context, dir, brokerSetting string) (*stack, error) {
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	s := &stack{dir: dir, collector: collector.URL, stops: []func() error{collector.Config.Close}}
	served, err := os.ReadFile(s.path(servedFile))
	if err == nil {
		log.Printf("Using the services named in %s; delete it if they are gone", s.path(servedFile))
		err = json.Unmarshal(served, s)
	} else {
		err = s.start(ctx, brokerSetting)
	}
	if err == nil {
		s.admin, err = kadm.NewOptClient(kgo.SeedBrokers(s.Kafka), kgo.MetadataMinAge(10*time.Millisecond))
	}
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (s *stack) start(ctx context.Context, brokerSetting string) error {
	log.Print("Starting Kafka, Redis, the registry and ClickHouse")
	script := exec.Command("compose/real.sh", "start", s.dir)
	script.Env = append(os.Environ(), "KAFKA_SETTING="+brokerSetting)
	if err := command(script); err != nil {
		return err
	}
	s.stops = append(s.stops, func() error { return command(exec.Command("compose/real.sh", "stop", s.dir)) })
	if err := errors.Join(
		s.scan("env", "STREAMER_TEST_KAFKA=%s\nSTREAMER_TEST_REDIS=%s", &s.Kafka, &s.Redis),
		s.scan("kafka.pid", "%d", &s.KafkaPID),
	); err != nil {
		return err
	}

	opts := embedded.Options{Dir: s.dir, Progress: os.Stderr}
	registry, err := embedded.StartRegistry(opts)
	if err != nil {
		return err
	}
	s.Registry, s.stops = registry.URL, append(s.stops, registry.Close)
	server, err := embedded.StartClickHouse(ctx, opts)
	if err != nil {
		return err
	}
	s.ClickHouse, s.ClickHousePID = clickHouse{Server: server.URL, Database: "default"}, server.PID()
	s.stops = append(s.stops, server.Close)
	return nil
}

// serve keeps the services up, for other runs and for runs by hand, until interrupted.
func (s *stack) serve(ctx context.Context) error {
	served, err := json.Marshal(s)
	if err != nil {
		return err
	}
	defer os.Remove(s.path(servedFile))
	if err := os.WriteFile(s.path(servedFile), served, 0o644); err != nil {
		return err
	}
	if err := os.WriteFile(s.path("streamer.env"), []byte(strings.Join(s.env(s.ClickHouse), "\n")+"\n"), 0o644); err != nil {
		return err
	}
	log.Printf("Ready. The addresses are in %s. Ctrl-C stops the services.", s.path("streamer.env"))
	<-ctx.Done()
	return nil
}

func (s *stack) close() (err error) {
	if s.admin != nil {
		s.admin.Close()
	}
	for _, stop := range s.stops {
		err = errors.Join(err, stop())
	}
	return err
}

func (s *stack) env(db clickHouse) []string {
	return []string{
		"STREAMER_KAFKA=" + s.Kafka,
		"STREAMER_REGISTRY=" + s.Registry,
		"STREAMER_REDIS=" + s.Redis,
		"STREAMER_CLICKHOUSE=" + db.Server + "/" + db.Database,
		"STREAMER_OTLP=off",
		"STREAMER_STATE_DIR=" + filepath.Join(s.dir, "state"),
	}
}

func (s *stack) path(name string) string { return filepath.Join(s.dir, name) }

func (s *stack) scan(name, format string, values ...any) error {
	text, err := os.ReadFile(s.path(name))
	if err == nil {
		_, err = fmt.Sscanf(string(text), format, values...)
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", s.path(name), err)
	}
	return nil
}

// command runs a set-up tool, whose output is progress.
func command(cmd *exec.Cmd) error {
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", cmd, err)
	}
	return nil
}

// readTemplate reads a file, whose path starts at bench/ if it is relative, and fills in each ${NAME}.
func readTemplate(name string, values map[string]string) (string, error) {
	if !filepath.IsAbs(name) {
		name = filepath.Join("test/bench", name)
	}
	text, err := os.ReadFile(name)
	return os.Expand(string(text), func(key string) string { return values[key] }), err
}
