package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"
)

// streamer is the real binary with its default settings, timed from start to exit.
type streamer struct {
	stack    *stack
	workload workload
	binary   string
}

func (s streamer) run(ctx context.Context, db clickHouse, begin func()) (usage, error) {
	// The topology's name ends in ${RUN}, so no run finds the offsets or state of another.
	cmd := exec.CommandContext(ctx, s.binary, "run", "bench/topologies/"+s.workload.name+".yaml", "--until-end")
	// Tracing is on, as by default. Spans are thrown away, unless STREAMER_OTLP names a collector or says off.
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer collector.Close()
	traces := "STREAMER_OTLP=" + cmp.Or(os.Getenv("STREAMER_OTLP"), collector.URL)
	cmd.Env = slices.Concat(os.Environ(), s.stack.env(db), []string{"RUN=" + db.Database, traces})
	if err := forgetOwnPeak(); err != nil {
		return usage{}, err
	}
	begin()
	start := time.Now()
	output, err := cmd.CombinedOutput()
	elapsed := time.Since(start)
	if err != nil {
		return usage{}, fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	process := cmd.ProcessState
	return usage{
		elapsed:   elapsed,
		cpu:       process.UserTime() + process.SystemTime(),
		peakBytes: process.SysUsage().(*syscall.Rusage).Maxrss << 10,
	}, os.WriteFile(s.stack.path(s.workload.name+".log"), output, 0o644)
}
