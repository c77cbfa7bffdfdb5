package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

const streamerName = "streamer"

// streamer is the real binary with its default settings, timed from start to exit.
type streamer struct {
	stack    *stack
	workload workload
	binary   string
}

func (s streamer) run(ctx context.Context, db clickHouse, begin func()) (usage, error) {
	c := s.stack.call(ctx, s.binary, db, "run", "test/bench/topologies/"+s.workload.name+".yaml", "--until-end")
	if s.workload.stateMB > 0 {
		c.Env = append(c.Env, s.workload.stateEnv(revisions)...)
	}
	if s.workload.postgres != nil {
		address, err := s.stack.postgresOf(db)
		if err != nil {
			return usage{}, err
		}
		c.Env = append(c.Env, "POSTGRES="+address.String())
	}
	begin()
	u, err := c.run()
	if err != nil {
		return u, err
	}
	return u, os.WriteFile(s.stack.path(filepath.Base(s.workload.name)+".log"), c.output.Bytes(), 0o644)
}

// A call is one process of streamer.
type call struct {
	*exec.Cmd
	output  bytes.Buffer
	started time.Time
}

func (s *stack) call(ctx context.Context, binary string, db clickHouse, args ...string) *call {
	c := &call{Cmd: exec.CommandContext(ctx, binary, args...)}
	c.Stdout, c.Stderr = &c.output, &c.output
	c.Env = slices.Concat(os.Environ(), s.env(db), []string{
		// A topology's name ends in ${RUN}, so no run finds the offsets or state of another.
		"RUN=" + db.Database,
		// Tracing is on, as by default. Spans are thrown away, unless STREAMER_OTLP names a collector or says off.
		"STREAMER_OTLP=" + cmp.Or(os.Getenv("STREAMER_OTLP"), s.collector),
	})
	return c
}

func (c *call) run() (usage, error) {
	if err := c.start(); err != nil {
		return usage{}, err
	}
	return c.wait()
}

func (c *call) start() error {
	if err := forgetOwnPeak(); err != nil {
		return err
	}
	c.started = time.Now()
	return c.Start()
}

func (c *call) wait() (usage, error) {
	if err := c.Wait(); err != nil {
		return usage{}, fmt.Errorf("%s: %w\n%s", c.Cmd, err, &c.output)
	}
	return usage{
		elapsed:   time.Since(c.started),
		cpu:       c.ProcessState.UserTime() + c.ProcessState.SystemTime(),
		peakBytes: c.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10,
	}, nil
}
