// Command bench times streamer, alone and beside its peers, on a real Kafka and ClickHouse.
// Run it on Linux, from the root of the repository, with `make bench`.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"streamer/internal/embedded"
)

const help = `Usage: bench [SUITE] [FLAGS]

  compare     the workloads, by streamer and by its peers (the default)
  freshness   the time from produce to visible
  recovery    the time until a feed with much state writes again, after a stop or a kill
  queries     dashboard queries on the tables that streamer creates, and on tables tuned by hand
  quiet       what a feed of one record a second, or of none, writes to Kafka and ClickHouse
  wide        every operator, source, target and command
  publish     time nothing: write docs/speed.md and its chart from ` + publishedResults + `

`

// A suite gives each figure to the book as soon as it has it.
type suite func(ctx context.Context, s *stack, opts options, b *book) error

var suites = map[string]suite{
	"compare": runComparisons, "freshness": runFreshness, "recovery": runRecovery, "queries": runQueries, "quiet": runQuiet, "wide": runWide,
}

// brokerSettings is by suite. Recovery trims its source, which a broker would else take five minutes to free.
var brokerSettings = map[string]string{"recovery": "log.retention.check.interval.ms=5000"}

type options struct {
	suite     string
	orders    int
	events    int
	stateMB   int
	rate      int
	runs      int
	warmUps   int
	workloads []workload
	peers     []string
	binary    string
	baseline  string
	dir       string
	serve     bool
	save      string
	rows      *regexp.Regexp
	full      bool
	profile   bool
	lasting   time.Duration
}

func main() {
	embedded.ServeIfChild()
	log.SetFlags(0)
	debug.SetGCPercent(800) // Filling a topic makes much garbage and keeps little.
	opts, err := parseFlags(os.Args[1:])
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

func parseFlags(args []string) (opts options, err error) {
	opts.suite = "compare"
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		opts.suite, args = args[0], args[1:]
	}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), help)
		flags.PrintDefaults()
	}
	flags.IntVar(&opts.orders, "orders", 10_000_000, "records in each topic")
	flags.IntVar(&opts.events, "events", defaultEvents, "compare: records in the topic of Nexmark")
	flags.IntVar(&opts.stateMB, "state", 0, fmt.Sprintf(
		"the `MB` of state, a tenth of which may be in memory (default %d for large-state, %d for recovery)", largeState.stateMB, recoveryMB))
	flags.IntVar(&opts.rate, "rate", 20_000, "recovery: records that come in a second")
	flags.IntVar(&opts.runs, "runs", 0, "timed runs of each figure (default 3 for compare, 21 for queries, 1 for wide)")
	flags.IntVar(&opts.warmUps, "warm-ups", 6, "compare: the most untimed runs of Flink, which gets them until two in a row agree within 5%")
	names := flags.String("workloads", "*",
		"compare: the workloads to run, as names or patterns with *; * leaves out postgres/* and nexmark, which is all its queries")
	peerNames := flags.String("peers", strings.Join(engineOrder[1:], ","), "compare: the peers to run, or none")
	flags.StringVar(&opts.binary, "streamer", "bin/streamer", "the binary to time, or none")
	flags.StringVar(&opts.baseline, "baseline", "", "compare: another `binary` of streamer, to time in turns with this one")
	flags.StringVar(&opts.dir, "keep", "", "keep the topics and logs in this `folder`, and use them again")
	flags.BoolVar(&opts.serve, "serve", false, "time nothing: fill the workloads' topics and leave the services up for runs with the same -keep")
	flags.StringVar(&opts.save, "save", "", "add the figures to this `file`, in place of earlier ones of the same name")
	rows := flags.String("rows", "", "wide: only the rows whose GROUP/NAME matches this `regexp`, in any letter case")
	flags.BoolVar(&opts.full, "full", false, "wide: give every row all of -orders, however long that takes")
	flags.BoolVar(&opts.profile, "profile", false, "wide: write each row's CPU profile into the -keep folder")
	flags.DurationVar(&opts.lasting, "for", 50*time.Second, "freshness, quiet: how long each setting is measured")
	_ = flags.Parse(args) // It exits on an error.

	if opts.workloads, err = chooseWorkloads(*names); err != nil {
		return opts, err
	}
	for i, w := range opts.workloads {
		if w.stateMB > 0 {
			opts.workloads[i].stateMB = cmp.Or(opts.stateMB, w.stateMB)
		}
	}
	if opts.rows, err = regexp.Compile("(?i)" + *rows); err != nil {
		return opts, fmt.Errorf("-rows: %w", err)
	}
	if *peerNames != "none" {
		opts.peers = strings.Split(*peerNames, ",")
	}
	switch {
	case suites[opts.suite] == nil && opts.suite != "publish":
		return opts, fmt.Errorf("no suite %q: see -help", opts.suite)
	case flags.NArg() > 0:
		return opts, fmt.Errorf("unexpected argument %q: see -help", flags.Arg(0))
	case slices.ContainsFunc(opts.peers, func(name string) bool { return !slices.Contains(engineOrder[1:], name) }):
		return opts, fmt.Errorf("-peers takes some of %s, or none", strings.Join(engineOrder[1:], ","))
	case min(opts.orders, opts.events) < 100 || opts.runs < 0 || opts.lasting < time.Second:
		return opts, errors.New("-orders and -events must be at least 100, -runs at least 1, and -for at least 1s")
	case opts.stateMB != 0 && opts.stateMB < 100 || opts.rate < 100:
		return opts, errors.New("-state and -rate must be at least 100")
	case (opts.serve || opts.profile) && opts.dir == "":
		return opts, errors.New("-serve and -profile need -keep FOLDER")
	case opts.binary == "none" && opts.suite != "compare":
		return opts, errors.New("only compare can do without streamer")
	case opts.baseline != "" && (opts.binary == "none" || opts.suite != "compare"):
		return opts, errors.New("-baseline needs the suite compare, and a binary to time beside it")
	case opts.binary != "none":
		opts.binary, err = filepath.Abs(opts.binary)
	}
	return opts, err
}

func chooseWorkloads(patterns string) (chosen []workload, err error) {
	var known []string
	for _, w := range workloads {
		known = append(known, w.name)
	}
	for pattern := range strings.SplitSeq(patterns, ",") {
		before := len(chosen)
		for _, w := range workloads {
			if matches, _ := filepath.Match(pattern, w.name); matches || pattern == nexmarkFolder && w.inNexmark() {
				chosen = append(chosen, w)
			}
		}
		if len(chosen) == before {
			return nil, fmt.Errorf("no workload %q: choose from %s", pattern, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}

func run(ctx context.Context, opts options) (err error) {
	if opts.suite == "publish" {
		return publish()
	}
	b, err := openBook(opts.save)
	if err != nil {
		return err
	}
	if opts.dir == "" {
		if opts.dir, err = os.MkdirTemp("", "streamer-bench-"); err != nil {
			return err
		}
		defer os.RemoveAll(opts.dir)
	}
	if opts.dir, err = filepath.Abs(opts.dir); err != nil {
		return err
	}
	s, err := openStack(ctx, opts.dir, brokerSettings[opts.suite])
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()

	if opts.serve {
		if err := s.loadChosen(ctx, opts); err != nil {
			return err
		}
		return s.serve(ctx)
	}
	err = suites[opts.suite](ctx, s, opts, b)
	return errors.Join(err, report(os.Stdout, b.taken))
}

func (o options) runsOr(usual int) int { return cmp.Or(o.runs, usual) }
