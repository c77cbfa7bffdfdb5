// Chaos runs streamer on a replicated cluster, breaks things, and compares every output with batch SQL.
// docs/guarantees.md describes the modes. Run it from the repository's root.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"streamer/internal/embedded"
)

var (
	streamer = flag.String("streamer", "bin/streamer", "the binary to test")
	keep     = flag.String("keep", "", "a new `folder` for logs and data; by default a temporary one, which stays after a failure")
	seed     = flag.Uint64("seed", 1, "the first seed")
	seeds    = flag.Int("seeds", 1, "faults: how many seeds to run")
	together = flag.Int("together", 3, "faults: how many seeds share the cluster at a time")
	count    = flag.Int("faults", 20, "faults: how many for each seed, beside those of the services")
	only     = flag.String("only", "", "faults, controls: only the faults or safeguards whose name has this `text`")
	pace     = flag.Duration("pace", 4*time.Second, "faults: the mean time between a seed's faults")
	rounds   = flag.Int("rounds", 3, "takeover: how many kills, and how many clean stops")
	away     = flag.Duration("away", 5*time.Minute, "outage: how long ClickHouse is down")
	soakFor  = flag.Duration("soak", 20*time.Minute, "soak: how long it lasts")
)

var modes = map[string]func(context.Context, *cluster) error{
	"faults": runFaults, "controls": runControls, "takeover": runTakeover, "outage": runOutage, "soak": runSoak,
}

func main() {
	embedded.ServeIfChild()
	log.SetFlags(log.Ltime)
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: chaos [flags] faults|controls|takeover|outage|soak...\nThe modes run side by side, on one cluster.")
		flag.PrintDefaults()
	}
	flag.Parse()
	valid := flag.NArg() > 0 && min(*seeds, *together, *rounds) > 0 && *pace > 0
	for _, name := range flag.Args() {
		valid = valid && modes[name] != nil
	}
	if !valid {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(); err != nil {
		log.Fatal("FAILED\n", err)
	}
	log.Print("Passed")
}

func run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir := *keep
	if dir == "" {
		dir, err = os.MkdirTemp("", "streamer-chaos-")
	} else {
		err = os.Mkdir(dir, 0o755)
	}
	if err != nil {
		return err
	}
	log.Print("Logs and data are in ", dir)
	c := &cluster{dir: dir}
	if err = c.start(ctx); err == nil {
		err = sideBySide(flag.Args(), func(name string) error { return labelled(name, modes[name](ctx, c)) })
	}
	if c.close(); err == nil && *keep == "" {
		return os.RemoveAll(dir)
	}
	return err
}

// sideBySide calls do for all items at once, and returns all their errors.
func sideBySide[T any](items []T, do func(T) error) error {
	errs := make([]error, len(items))
	var group sync.WaitGroup
	for i, item := range items {
		group.Go(func() { errs[i] = do(item) })
	}
	group.Wait()
	return errors.Join(errs...)
}

// labelled logs a failure at once, since other work may go on for long.
func labelled(label string, err error) error {
	if err == nil {
		return nil
	}
	log.Printf("%s failed: %v", label, err)
	return fmt.Errorf("%s: %w", label, err)
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// eventually repeats try until it succeeds, and returns its last error if that takes too long.
func eventually(ctx context.Context, pause time.Duration, try func() error) error {
	for giveUp := time.Now().Add(patience); ; sleep(ctx, pause) {
		if err := try(); err == nil || ctx.Err() != nil || time.Now().After(giveUp) {
			return err
		}
	}
}
