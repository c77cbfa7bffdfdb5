package guardtest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"streamer/internal/embedded"
	"streamer/test/enginetest"
	"streamer/test/testenv/services"
)

// Every password and token in these tests has this in it, so that any output can be searched for it.
const secret = "-secret"

var program = os.Getenv("STREAMER_TEST_BINARY")

func TestMain(m *testing.M) {
	embedded.ServeIfChild()
	os.Exit(runTests(m))
}

func runTests(m *testing.M) int {
	dir, err := os.MkdirTemp("", "streamer-guardtest-")
	defer os.RemoveAll(dir)
	if program == "" && err == nil {
		program = filepath.Join(dir, "streamer")
		build := exec.Command("go", "build", "-o", program, "streamer/cmd/streamer")
		build.Stderr = os.Stderr
		err = build.Run()
	}
	if secureDir != "" && err == nil {
		err = useSecureBroker()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return services.Run(m)
}

// process is the binary at work on a feed's topology.
type process struct {
	t      testing.TB
	cmd    *exec.Cmd
	output strings.Builder // to be read after done
	done   chan struct{}
}

// start runs a command. Its environment is the feed's and no more.
func start(f *enginetest.Feed, command string, flags ...string) *process {
	f.T.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 2*enginetest.Patience)
	p := &process{t: f.T, cmd: exec.CommandContext(ctx, program, append([]string{command, f.Path}, flags...)...), done: make(chan struct{})}
	p.cmd.Env = []string{"AWS_EC2_METADATA_DISABLED=true", "STREAMER_OTLP=off"}
	for name, value := range f.Env {
		p.cmd.Env = append(p.cmd.Env, name+"="+value)
	}
	p.cmd.Stdout, p.cmd.Stderr = &p.output, &p.output
	f.Must(p.cmd.Start())
	go func() {
		defer close(p.done)
		_ = p.cmd.Wait() // exits looks at the status
	}()
	f.T.Cleanup(func() {
		cancel()
		<-p.done
	})
	return p
}

func runToEnd(f *enginetest.Feed, flags ...string) *process {
	f.T.Helper()
	return start(f, "run", append(flags, "--until-end")...)
}

// exits waits for the end, and checks the status, and that the output has every part and no secret.
func (p *process) exits(status int, parts ...string) string {
	p.t.Helper()
	<-p.done
	output := p.output.String()
	if got := p.cmd.ProcessState.ExitCode(); got != status || strings.Contains(output, secret) || strings.Contains(output, "goroutine ") {
		p.t.Fatalf("exit status %d, want %d, no secret and no panic:\n%.3000s", got, status, output)
	}
	for _, part := range parts {
		if !strings.Contains(output, part) {
			p.t.Errorf("the output lacks %q:\n%.3000s", part, output)
		}
	}
	return output
}

// refused checks that the run fails, and says why once.
func (p *process) refused(why string) {
	p.t.Helper()
	output := p.exits(1)
	if p.t.Log(output); strings.Count(output, why) != 1 {
		p.t.Errorf("want %q once in the output", why)
	}
}

// stop ends a run as an operator would, and returns its output.
func (p *process) stop() string {
	p.t.Helper()
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // if it has ended already, exits tells
	return p.exits(0)
}

// await waits until a table gives a result, and fails at once if the process ends first.
func (p *process) await(f *enginetest.Feed, table, sql, want string) {
	p.t.Helper()
	f.Await(sql+" to give "+want, func() bool {
		select {
		case <-p.done:
			p.t.Fatalf("the run has ended:\n%s", &p.output)
		case <-time.After(200 * time.Millisecond):
		}
		return f.Query("EXISTS "+table) == "1" && f.Query(sql) == want
	})
}

// together runs a few subtests at a time, as they mostly wait.
func together[T any](t *testing.T, cases map[string]T, test func(*testing.T, T)) {
	var all sync.WaitGroup
	turns := make(chan struct{}, 3)
	for name, c := range cases {
		all.Go(func() {
			turns <- struct{}{}
			defer func() { <-turns }()
			t.Run(name, func(t *testing.T) { test(t, c) })
		})
	}
	all.Wait()
}
