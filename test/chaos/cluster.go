package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/embedded"
)

// patience bounds every wait for something that should happen by itself.
const patience = 6 * time.Minute

// A cluster is the services that all feeds share.
type cluster struct {
	dir        string
	brokers    []*server
	redis      *server
	postgres   *server
	clickHouse *embedded.ClickHouse
	admin      *kadm.Client
	trouble    trouble
}

// A server is a broker, Redis or PostgreSQL.
type server struct {
	name, address string
	command       []string
	logPath       string
	busy          sync.Mutex // held by a fault
	*child
}

func (c *cluster) start(ctx context.Context) error {
	log.Print("Starting three brokers, Redis, PostgreSQL and ClickHouse")
	format := exec.CommandContext(ctx, "compose/cluster.sh", "format", c.dir)
	format.Stderr = os.Stderr
	addresses, err := format.Output()
	if err != nil {
		return fmt.Errorf("%s: %w", format, err)
	}
	for i, address := range strings.Fields(string(addresses)) {
		node := strconv.Itoa(i + 1)
		c.brokers = append(c.brokers, c.newServer("kafka-"+node, address, "compose/cluster.sh", "run", c.dir, node))
	}
	address, err := freeAddress()
	if err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(address)
	c.redis = c.newServer("redis", address, "redis-server", "--bind", host, "--port", port, "--dir", c.dir, "--save", "")
	if c.postgres, err = c.newPostgres(ctx); err != nil {
		return err
	}
	if c.clickHouse, err = embedded.StartClickHouse(ctx, embedded.Options{Dir: c.dir, Progress: os.Stderr}); err != nil {
		return err
	}
	if err := sideBySide(c.servers(), func(s *server) error { return s.start(ctx) }); err != nil {
		return err
	}
	client, err := c.client()
	if err == nil {
		c.admin = kadm.NewClient(client)
	}
	return err
}

func (c *cluster) newServer(name, address string, command ...string) *server {
	return &server{name: name, address: address, command: command, logPath: filepath.Join(c.dir, name+".log")}
}

func (c *cluster) servers() []*server {
	return slices.DeleteFunc(append([]*server{c.redis, c.postgres}, c.brokers...), func(s *server) bool { return s == nil })
}

// client returns a Kafka client that shares no code with streamer's, and goes through no proxy.
func (c *cluster) client(options ...kgo.Opt) (*kgo.Client, error) {
	var addresses []string
	for _, broker := range c.brokers {
		addresses = append(addresses, broker.address)
	}
	return kgo.NewClient(append(options, kgo.SeedBrokers(addresses...),
		kgo.MetadataMinAge(500*time.Millisecond), kgo.MetadataMaxAge(5*time.Second))...)
}

func (c *cluster) close() {
	if c.admin != nil {
		c.admin.Close()
	}
	c.crashPostgres()
	for _, s := range c.servers() {
		s.kill()
	}
	if c.clickHouse != nil {
		c.clickHouse.Kill()
	}
}

// start returns once the server listens, which a broker does only when it has joined the cluster.
func (s *server) start(ctx context.Context) error {
	return eventually(ctx, 250*time.Millisecond, func() (err error) {
		// A broker gives up if it finds no quorum for a minute.
		if s.child == nil || isClosed(s.exited) {
			if s.child, err = spawn(exec.Command(s.command[0], s.command[1:]...), s.logPath, false); err != nil {
				return err
			}
		}
		conn, err := net.Dial("tcp", s.address)
		if err != nil {
			return fmt.Errorf("%s did not start; see %s: %w", s.name, s.logPath, err)
		}
		return conn.Close()
	})
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func listen() (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") }

func freeAddress() (string, error) {
	listener, err := listen()
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// post sends SQL, with any data behind it, and returns the answer.
func post(ctx context.Context, url, sql string) (string, error) {
	return fetch(ctx, http.MethodPost, url, sql)
}

func fetch(ctx context.Context, method, url, body string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Close = true // the server may have been restarted since the last request
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", reply.Status, text)
	}
	return strings.TrimSpace(string(text)), err
}

// trouble remembers when faults were at work.
type trouble struct {
	mu     sync.Mutex
	active int
	ended  time.Time
}

func (t *trouble) begin() (end func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.active++
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.active, t.ended = t.active-1, time.Now()
	}
}

func (t *trouble) since(start time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.active > 0 || t.ended.After(start)
}
