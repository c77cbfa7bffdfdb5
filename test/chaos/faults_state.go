package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// lackedRoom reports whether the process has stopped because its folder was filled after some time.
func (n *node) lackedRoom(since time.Time) bool {
	return n.fullDisk.since(since) && strings.Contains(n.lastWords(), "cannot go to disk")
}

// stateDir is a folder of the node's own, so that a fault in it has one victim.
func (n *node) stateDir() string { return filepath.Join(n.feed.cluster.dir, n.name+".state") }

func (n *node) stateFiles() []string {
	files, _ := filepath.Glob(filepath.Join(n.stateDir(), "*", "*", "*", "*"))
	return files
}

// whileDown does a fault between a clean stop, which leaves a snapshot of each shard, and the next start.
func whileDown(do nodeFault) nodeFault {
	return func(ctx context.Context, n *node, d time.Duration) bool {
		n.stop()
		defer n.start()
		return do(ctx, n, d)
	}
}

func wipeState(_ context.Context, n *node, _ time.Duration) bool {
	had := len(n.stateFiles()) > 0
	_ = os.RemoveAll(n.stateDir()) // a file that comes meanwhile may stay
	return had
}

// corruptState cuts some files short, and changes a byte in every 16 KB of the others. The time is its seed.
func corruptState(_ context.Context, n *node, d time.Duration) (happened bool) {
	r := rand.New(rand.NewPCG(uint64(d), 3))
	for _, path := range n.stateFiles() {
		// A damaged snapshot is found at once, so most are spared, to let the pages be read.
		if filepath.Base(path) == "pages" || r.IntN(4) == 0 {
			happened = corrupt(path, r) || happened
		}
	}
	return happened
}

func corrupt(path string, r *rand.Rand) (happened bool) {
	const every = 16 << 10
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.Size() == 0 {
		return false
	}
	if r.IntN(4) == 0 {
		return file.Truncate(r.Int64N(info.Size())) == nil
	}
	one := make([]byte, 1)
	for at := r.Int64N(min(every, info.Size())); at < info.Size(); at += every {
		if _, err := file.ReadAt(one, at); err == nil {
			_, err = file.WriteAt([]byte{^one[0]}, at)
			happened = happened || err == nil
		}
	}
	return happened
}

// fillState makes the process's writes to files fail past their first 48 KB, so one of them in the middle of a page.
// Unlike a small file system, that limit needs no root. The process may stop, and its successor has room again.
func fillState(ctx context.Context, n *node, d time.Duration) bool {
	process := n.current()
	if process == nil {
		return false
	}
	limit := func(bytes string) bool {
		return !isClosed(process.exited) && exec.Command("prlimit", fmt.Sprint("--pid=", process.Pid), "--fsize="+bytes+":").Run() == nil
	}
	defer n.fullDisk.begin()()
	if !limit(fmt.Sprint(48 << 10)) {
		return false
	}
	sleep(ctx, d)
	limit("unlimited")
	return true
}
