package enginetest

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"streamer/internal/connect"
	"streamer/internal/engine"
	"streamer/test/testenv/services"
	"streamer/topology"
)

const childVariable = "STREAMER_TEST_CHILD"

// The shortest session that a broker allows by default, and a lease to match, so that takeovers are quick.
const (
	Session = 6 * time.Second
	Lease   = 3 * time.Second
)

// Child says how a process of its own runs the topology.
type Child struct {
	UntilEnd bool
	// The process sends itself Signal when it reaches Point for the Nth time.
	Point  string
	Nth    int64
	Signal syscall.Signal
	Path   string
	// Args, if there are any, go to the Command in place of a run.
	Args []string
}

// Command is what a package's processes do other than run the topology. Set it before Main.
var Command func(ctx context.Context, t *topology.Topology, connected *connect.Services, options engine.Options, args []string) error

// Main is the body of TestMain in a package that spawns processes.
func Main(m *testing.M) {
	if text := os.Getenv(childVariable); text != "" {
		if err := runChild(text); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}
	services.Main(m)
}

func runChild(text string) error {
	var child Child
	if err := json.Unmarshal([]byte(text), &child); err != nil {
		return err
	}
	t, err := topology.Load(child.Path, topology.Options{})
	if err != nil {
		return err
	}
	connected, err := connect.Open(t.Connections)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	var reached atomic.Int64
	options := engine.Options{
		UntilEnd: child.UntilEnd, Session: Session, Lease: Lease, Log: slog.New(slog.NewTextHandler(os.Stderr, nil)),
		Reached: func(point string) {
			if point == child.Point && reached.Add(1) == child.Nth {
				_ = syscall.Kill(os.Getpid(), child.Signal)
				time.Sleep(100 * time.Millisecond) // the signal takes a moment to reach every thread
			}
		},
	}
	if len(child.Args) > 0 {
		return Command(ctx, t, connected, options, child.Args)
	}
	_, err = engine.Run(ctx, t, connected, options)
	return err
}

// Process is a run in a process of its own.
type Process struct {
	feed *Feed
	cmd  *exec.Cmd
	wait func() error
}

// Spawn starts a process, which is killed when the test ends.
func (f *Feed) Spawn(child Child) *Process {
	f.T.Helper()
	child.Path = f.Path
	text, err := json.Marshal(child)
	f.Must(err)
	self, err := os.Executable()
	f.Must(err)
	ctx, cancel := context.WithTimeout(context.Background(), 2*Patience)
	cmd := exec.CommandContext(ctx, self)
	cmd.Env, cmd.Stderr = append(os.Environ(), childVariable+"="+string(text)), f.T.Output()
	for name, value := range f.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	f.Must(cmd.Start())
	p := &Process{feed: f, cmd: cmd, wait: sync.OnceValue(cmd.Wait)}
	f.T.Cleanup(func() {
		cancel()
		_ = p.wait()
	})
	return p
}

// Signal sends a signal.
func (p *Process) Signal(signal syscall.Signal) {
	p.feed.T.Helper()
	p.feed.Must(p.cmd.Process.Signal(signal))
}

// Wait checks that the process ends with status 0.
func (p *Process) Wait() {
	p.feed.T.Helper()
	p.feed.Must(p.wait())
}

// WaitFailed checks that the process ends by itself, with an error.
func (p *Process) WaitFailed() {
	p.feed.T.Helper()
	if _ = p.wait(); p.cmd.ProcessState.ExitCode() != 1 {
		p.feed.T.Fatalf("the process did not fail: %v", p.cmd.ProcessState)
	}
}

// WaitStopped returns once the process has been stopped by a signal.
func (p *Process) WaitStopped() {
	p.feed.T.Helper()
	_, err := syscall.Wait4(p.cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
	p.feed.Must(err)
}

// WaitKilled checks that the process ends by SIGKILL.
func (p *Process) WaitKilled() {
	p.feed.T.Helper()
	_ = p.wait()
	if status, _ := p.cmd.ProcessState.Sys().(syscall.WaitStatus); !status.Signaled() || status.Signal() != syscall.SIGKILL {
		p.feed.T.Fatalf("the process was not killed: %v", p.cmd.ProcessState)
	}
}

// Together runs subtests all at once, as they mostly wait for timeouts.
func Together(t *testing.T, tests map[string]func(*testing.T)) {
	var all sync.WaitGroup
	for name, test := range tests {
		all.Go(func() { t.Run(name, test) })
	}
	all.Wait()
}
