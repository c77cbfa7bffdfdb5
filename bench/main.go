// Command bench times streamer and its peers on the same Kafka and ClickHouse.
// Run it on Linux, from the root of the repository, with `make bench`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"streamer/internal/embedded"
)

type options struct {
	orders    int
	runs      int
	workloads []workload
	flink     bool
	binary    string
	dir       string
	serve     bool
}

func main() {
	embedded.ServeIfChild()
	log.SetFlags(0)
	debug.SetGCPercent(800) // Filling a topic makes much garbage and keeps little.
	opts, err := parseFlags()
	if err != nil {
		log.Print("bench: ", err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, opts)
	stop()
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func parseFlags() (options, error) {
	var opts options
	var known []string
	for _, w := range workloads {
		known = append(known, w.name)
	}
	flag.IntVar(&opts.orders, "orders", 10_000_000, "records in each topic")
	flag.IntVar(&opts.runs, "runs", 3, "timed runs of each engine on each workload")
	names := flag.String("workloads", strings.Join(known, ","), "the workloads to run")
	peers := flag.String("peers", "flink", "flink, or none")
	flag.StringVar(&opts.binary, "streamer", "bin/streamer", "the binary to time, or none")
	flag.StringVar(&opts.dir, "keep", "", "keep the topics and logs in this `folder`, and use them again")
	flag.BoolVar(&opts.serve, "serve", false, "time nothing: fill the topics and leave the services up for runs with the same -keep")
	flag.Parse()

	for name := range strings.SplitSeq(*names, ",") {
		i := slices.Index(known, name)
		if i < 0 {
			return opts, fmt.Errorf("no workload %q: choose from %s", name, strings.Join(known, ", "))
		}
		opts.workloads = append(opts.workloads, workloads[i])
	}
	opts.flink = *peers == "flink"
	switch {
	case flag.NArg() > 0:
		return opts, fmt.Errorf("unexpected argument %q: see -help", flag.Arg(0))
	case !opts.flink && *peers != "none":
		return opts, fmt.Errorf("no peer %q: choose flink or none", *peers)
	case opts.orders < 100 || opts.runs < 1:
		return opts, errors.New("-orders must be at least 100, and -runs at least 1")
	case opts.serve && opts.dir == "":
		return opts, errors.New("-serve needs -keep FOLDER")
	}
	return opts, nil
}

func run(ctx context.Context, opts options) (err error) {
	if opts.dir == "" {
		if opts.dir, err = os.MkdirTemp("", "streamer-bench-"); err != nil {
			return err
		}
		defer os.RemoveAll(opts.dir)
	}
	if opts.dir, err = filepath.Abs(opts.dir); err != nil {
		return err
	}
	s, err := openStack(ctx, opts.dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()

	if err := s.loadInput(ctx, opts.orders, opts.workloads); err != nil {
		return err
	}
	if opts.serve {
		return s.serve(ctx)
	}
	var results []result
	for _, w := range opts.workloads {
		// One workload's failure should not cost the figures of the others.
		measured, failure := compare(ctx, s, w, opts)
		results = append(results, measured...)
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", w.name, failure))
		}
		if ctx.Err() != nil {
			break
		}
	}
	return errors.Join(err, report(os.Stdout, results))
}
