package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A node is the place of one streamer process, with its own network. It restarts a process that exits by itself.
type node struct {
	feed    *feed
	name    string
	network *network
	env     []string
	metrics string
	trouble trouble
	// fullDisk excuses a process that stops for want of room.
	fullDisk trouble

	// busy is held by a fault of the process itself.
	busy sync.Mutex
	// joined is set once the process has asked to join the group, which ends its start.
	joined atomic.Bool

	mu      sync.Mutex // guards process
	process *child     // nil while it is meant to be down
}

func (f *feed) newNode(ctx context.Context, number int) (*node, error) {
	n := &node{feed: f, name: fmt.Sprintf("%s-%c", f.name, 'a'+number)}
	n.network = &network{ctx: ctx, without: f.without, conditions: map[string]condition{}}
	kafka, err := n.network.proxyKafka(f.cluster.brokers, number, n.observe, n.meddle)
	if err != nil {
		return nil, err
	}
	redis, err := n.network.proxyBytes(toRedis, f.cluster.redis.address)
	if err != nil {
		return nil, err
	}
	postgres, err := n.network.proxyBytes(toPostgres, f.cluster.postgres.address)
	if err != nil {
		return nil, err
	}
	clickHouse, err := n.network.proxyClickHouse(f.clickHouse.URL)
	n.env = append(os.Environ(), "CHAOS_NAME="+f.name, "CHAOS_COMMIT_EVERY="+f.commitEvery.String(),
		"CHAOS_POSTGRES="+postgresURL(postgres, f.name), "CHAOS_STATE_MEMORY="+f.stateMemory(), "STREAMER_STATE_DIR="+n.stateDir(),
		"STREAMER_KAFKA="+kafka, "STREAMER_REDIS="+redis, "STREAMER_CLICKHOUSE="+clickHouse+"/"+f.name,
		"STREAMER_REGISTRY="+f.sink.URL, "OTEL_EXPORTER_OTLP_ENDPOINT="+f.sink.URL)
	return n, err
}

func (n *node) observe(key kmsg.Key) {
	if key == kmsg.JoinGroup {
		n.joined.Store(true)
	}
}

func (n *node) command(verb string, args ...string) *exec.Cmd {
	cmd := exec.Command(*streamer, append([]string{verb, "test/chaos/topology.yaml"}, args...)...)
	cmd.Env = n.env
	return cmd
}

func (n *node) logPath() string { return filepath.Join(n.feed.cluster.dir, n.name+".log") }

func (n *node) start() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.launch()
}

func (n *node) launch() {
	cmd := n.command("run")
	if n.metrics != "" {
		cmd.Args = append(cmd.Args, "--listen", n.metrics)
	}
	n.joined.Store(false)
	started := time.Now()
	process, err := spawn(cmd, n.logPath(), true)
	if n.process = process; err != nil {
		n.feed.find(err)
		return
	}
	go func() {
		<-process.exited
		if n.current() != process {
			return
		}
		excused := n.lackedRoom(started)
		if !excused && (n.joined.Load() || !n.trouble.since(started) && !n.feed.cluster.trouble.since(started)) {
			n.feed.find(fmt.Errorf("%s exited by itself (%w): %s", n.name, process.err, n.lastWords()))
		}
		time.Sleep(2 * time.Second)
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.process == process {
			n.launch()
		}
	}()
}

func (n *node) lastWords() string {
	text, _ := os.ReadFile(n.logPath())
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return lines[len(lines)-1]
}

func (n *node) current() *child {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.process
}

// release returns the process, whose exit is expected from now on.
func (n *node) release() *child {
	n.mu.Lock()
	defer n.mu.Unlock()
	process := n.process
	n.process = nil
	return process
}

func (n *node) kill() { n.release().kill() }

// stop asks the process to stop cleanly, and waits until it has.
func (n *node) stop() {
	const limit = time.Minute
	joined, process := n.joined.Load(), n.release()
	if process == nil {
		return
	}
	process.signal(syscall.SIGTERM)
	select {
	case <-process.exited:
		if process.err != nil && joined && !n.lackedRoom(time.Time{}) {
			n.feed.find(fmt.Errorf("%s did not stop cleanly (%w): %s", n.name, process.err, n.lastWords()))
		}
	case <-time.After(limit):
		n.feed.find(fmt.Errorf("%s had not stopped after %v; its goroutines are in %s", n.name, limit, n.logPath()))
		process.signal(syscall.SIGQUIT)
		<-process.exited
	}
}

func (n *node) freeze(ctx context.Context, d time.Duration) {
	if process := n.current(); process != nil {
		defer n.trouble.begin()()
		process.signal(syscall.SIGSTOP)
		sleep(ctx, d)
		process.signal(syscall.SIGCONT)
	}
}
