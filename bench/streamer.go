package main

import (
	"context"
	"fmt"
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
	cmd.Env = slices.Concat(os.Environ(), s.stack.env(db), []string{"RUN=" + db.Database})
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
