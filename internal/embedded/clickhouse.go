package embedded

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

//go:embed clickhouse.xml
var clickHouseConfig []byte

//go:embed confined.xml
var confinedConfig []byte

// ClickHouse is the real engine in a child process, which ends when this
// process does. It has no authentication. Its methods must not overlap.
type ClickHouse struct {
	URL string // http://host:port, with no database

	spec    childSpec
	process *os.Process
	exited  chan struct{}
}

// StartClickHouse starts ClickHouse alone, fetching it first if this user never
// has. The context bounds only the start. The program must have called ServeIfChild.
func StartClickHouse(ctx context.Context, opts Options) (*ClickHouse, error) {
	if os.Getenv(childVariable) != "" {
		// Without this, each child would run the program again and start another.
		return nil, errors.New("embedded.ServeIfChild must be called first in main and in TestMain")
	}
	library, err := findLibrary(ctx, opts.Progress)
	if err != nil {
		return nil, err
	}
	addr, err := opts.freeAddr("ClickHouse", 8123)
	if err != nil {
		return nil, err
	}
	c := &ClickHouse{
		URL:  "http://" + addr.String(),
		spec: childSpec{Library: library, Port: addr.Port, Temporary: opts.Dir == "", Confined: opts.confined},
	}
	if c.spec.Temporary {
		c.spec.Dir, err = os.MkdirTemp("", "streamer-clickhouse-")
	} else {
		c.spec.Dir, err = filepath.Abs(filepath.Join(opts.Dir, "clickhouse"))
	}
	if err != nil {
		return nil, err
	}
	if err := c.Restart(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// PID returns the id of the process that was started last.
func (c *ClickHouse) PID() int { return c.process.Pid }

// Kill ends the process as kill -9 does, and waits until it is gone.
// Acknowledged inserts survive that.
func (c *ClickHouse) Kill() {
	if c.process != nil {
		_ = c.process.Kill() // It fails only if the process has ended already.
		<-c.exited
	}
}

// Restart kills the process if it runs, starts another on the same port and
// folder, and waits until that answers.
func (c *ClickHouse) Restart(ctx context.Context) error {
	c.Kill()
	var output bytes.Buffer
	if err := c.spawn(&output); err != nil {
		return fmt.Errorf("starting ClickHouse: %w", err)
	}
	for !c.answers(ctx) {
		select {
		case <-c.exited:
			return fmt.Errorf("ClickHouse stopped while starting: %s", bytes.TrimSpace(output.Bytes()))
		case <-ctx.Done():
			c.Kill()
			return fmt.Errorf("starting ClickHouse: %w", context.Cause(ctx))
		case <-time.After(20 * time.Millisecond):
		}
	}
	return nil
}

// Close stops ClickHouse, and removes its data unless Options.Dir was set.
func (c *ClickHouse) Close() error {
	c.Kill()
	if c.spec.Temporary {
		return os.RemoveAll(c.spec.Dir)
	}
	return nil
}

func (c *ClickHouse) writeConfig() error {
	files := map[string][]byte{configFile: clickHouseConfig}
	if c.spec.Confined {
		files[confinedFile] = confinedConfig
	}
	for name, text := range files {
		path := filepath.Join(c.spec.Dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, text, 0o644); err != nil {
			return err
		}
	}
	return nil
}

func (c *ClickHouse) spawn(output *bytes.Buffer) error {
	if err := c.writeConfig(); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	spec, err := json.Marshal(c.spec)
	if err != nil {
		return err
	}
	childEnd, lifeline, err := os.Pipe()
	if err != nil {
		return err
	}
	defer childEnd.Close()

	child := exec.Command(self)
	child.Dir = c.spec.Dir
	child.Env = append(os.Environ(), childVariable+"="+string(spec), "TZ=UTC")
	child.Stdout, child.Stderr = output, output
	child.ExtraFiles = []*os.File{childEnd}
	// In a group of its own it outlives Ctrl-C, so that a feed can finish its last inserts.
	child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := child.Start(); err != nil {
		lifeline.Close()
		return err
	}
	exited := make(chan struct{})
	c.process, c.exited = child.Process, exited
	go func() {
		fmt.Fprintf(output, "\n(%v)", child.Wait())
		lifeline.Close()
		close(exited)
	}()
	return nil
}

func (c *ClickHouse) answers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL+"/ping", nil)
	if err != nil {
		return false
	}
	request.Close = true
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	reply.Body.Close()
	return reply.StatusCode == http.StatusOK
}
