// Package engine runs a planned topology: live, exactly once, over any number of processes; or in memory.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"streamer/internal/connect"
	"streamer/internal/engine/flow"
	"streamer/internal/engine/ledger"
	"streamer/internal/lineage"
	"streamer/internal/retry"
	"streamer/schemas"
	"streamer/topology"
)

// DefaultSession is how long a silent process keeps its shards.
const DefaultSession = 10 * time.Second

// Options is how a topology is run.
type Options struct {
	// UntilEnd stops at the offsets that were last at the start, once all their results are delivered.
	UntilEnd bool
	// AcceptLoss goes on past offsets that retention has removed.
	AcceptLoss bool
	// Restart reads bounded sources from their start, although their last load was interrupted.
	Restart bool
	// Detour, if set, makes the run part of a replay. Idle reads no source, and only serves a redrive.
	Detour *Detour
	Idle   bool
	Log    *slog.Logger
	// Progress, if set, is called about once a second.
	Progress func(Report)
	// Spans, if set, takes the spans of traced rows. Timed, if set, hears how long each commit and delivery took.
	// Both are called from several goroutines, and must not block.
	Spans func(lineage.Span)
	Timed func(work Work, took time.Duration)

	// Session is how long a silent process keeps its shards, and Lease how long its inserts stay valid. Zero is 10 s.
	Session, Lease time.Duration
	// Reached, if set, is called at each point of commit and delivery, so that a test can crash there.
	Reached func(point string)
}

// Report is what this process has committed so far.
type Report struct {
	Plan    *topology.Plan // nil if the topology was never planned
	Counts  flow.Counts
	Elapsed time.Duration
	Shards  []int
	Lag     int64
	Waiting string
	// Checkpoints holds the last one of each of the Shards.
	Checkpoints []*Checkpoint
	// Loaded is the share of the bounded sources that has been read, from 0 to 1, or -1 if it is not known.
	Loaded float64
	// Offsets is how many offsets of the topics all known shards have passed, since their first run.
	Offsets int64
	// Undelivered is true if committed rows were left in the outbox for the next run.
	Undelivered bool
}

// Read returns how many records the sources gave.
func (r Report) Read() (rows int64) {
	for _, source := range r.Plan.Sources {
		rows += r.Counts[source.Step][flow.In]
	}
	return rows
}

// process is what lasts while a topology is planned anew for a changed schema.
type process struct {
	services *connect.Services
	options  Options
	started  time.Time
	waits    waits
	sampler  *lineage.Sampler
	// ends holds the offsets to stop at, by topic. It is nil for a run with no end.
	ends map[string][]int64
	// current is the run that this process is part of.
	current RunRecord
	// generation is the one that it runs, or nil before it has found any.
	generation *int
	throttle   throttle

	mu     sync.Mutex // guards counts
	counts flow.Counts
}

// run is one plan being run by this process.
type run struct {
	*process
	*Deployment
	plan         *topology.Plan
	fingerprints map[string]string
	warehouse    string
	clock        serverClock
	letterTopic  outputTopic
	targetTopics map[string]outputTopic
	changes      *changes
	stateful     bool
	// stages is how many times a row may cross the exchange, and interval the time between commits.
	stages     int
	interval   time.Duration
	fetchBytes int
	rowsAhead  int64
	partitions map[string]*atomic.Int64 // by source topic

	ledger      atomic.Pointer[ledger.Ledger]
	board       *board
	local       atomic.Int64 // shards that run here
	stateBytes  atomic.Int64
	trimWarning sync.Once
	// stop asks all shards to stop cleanly. The first cause that is not nil is the run's error.
	stop func(cause error)
	// ending is set when the whole process stops with no error, which ends its shards' part in the run.
	ending atomic.Bool
}

// Run runs a topology until it ends or fails, or until ctx ends, which is a clean stop.
// Services must answer at the start; later failures are waited out.
func Run(ctx context.Context, t *topology.Topology, services *connect.Services, options Options) (Report, error) {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	options.Session, options.Lease = cmp.Or(options.Session, DefaultSession), cmp.Or(options.Lease, defaultLease)
	p := &process{services: services, options: options, started: time.Now(), counts: flow.Counts{}, waits: waits{log: options.Log}}
	p.sampler = lineage.NewSampler(t.Trace.Sample)
	var report Report
	for startCtx := ctx; ; startCtx = retry.Watch(ctx, p.waits.watch) {
		r, err := p.start(startCtx, t)
		if err != nil && ctx.Err() != nil {
			return report, nil
		} else if err != nil {
			return report, err
		}
		t, err = r.plan.Topology, r.supervise(ctx)
		if report = r.report(); p.replaced(ctx, t.Name, err) {
			continue
		} else if err == nil && p.ordinary() && report.AllFailed() {
			return report, fmt.Errorf("every row failed; to see why, run: streamer dlq list %s", t.Path)
		} else if !errors.Is(err, schemas.ErrSchemaChanged) {
			return report, err
		}
		options.Log.Info("a source's schema has changed, so the topology is planned again")
	}
}

// AllFailed reports whether rows were read, and all of them became dead letters.
func (r Report) AllFailed() bool { return Tally{}.plus(r).allFailed() }

// Tally is what became of the rows that were read, over all steps.
type Tally struct {
	Read        int64 `json:"read"`
	DeadLetters int64 `json:"dead_letters"`
	Written     int64 `json:"written"` // deletes too
}

func (t Tally) plus(r Report) Tally {
	return Tally{
		Read:        t.Read + r.Read(),
		DeadLetters: t.DeadLetters + r.Counts.Total(flow.DeadLetters),
		Written:     t.Written + r.Counts.Total(flow.Written) + r.Counts.Total(flow.Deleted),
	}
}

func (t Tally) allFailed() bool { return t.Read > 0 && t.DeadLetters >= t.Read && t.Written == 0 }

// count adds a commit's rows to the report.
func (r *run) count(counts flow.Counts) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts.Add(counts)
	if letters := r.counts.Total(flow.DeadLetters); r.plan.MaxErrors > 0 && letters >= r.plan.MaxErrors {
		r.stop(fmt.Errorf("stopped after %d dead letters, as max_errors is %d; they are in %s, and the next run goes on behind them",
			letters, r.plan.MaxErrors, r.plan.DeadLetters))
	}
}

func (r *run) report() Report {
	report := Report{Plan: r.plan, Counts: flow.Counts{}, Elapsed: time.Since(r.started), Waiting: r.waits.String(), Loaded: -1}
	checkpoints, _ := r.board.view()
	for shard, c := range checkpoints {
		report.Offsets += c.passed()
		if c != nil && r.board.isLocal(shard) {
			report.Shards, report.Lag = append(report.Shards, shard), report.Lag+c.Lag
			report.Loaded = max(report.Loaded, c.loaded())
			report.Checkpoints = append(report.Checkpoints, c)
			report.Undelivered = report.Undelivered || c.Delivered < c.Outboxed
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	report.Counts.Add(r.counts)
	return report
}

func (r *run) shardOf(partition int) int { return partition % r.Shards }

func (r *run) partitionsOf(topic string) int {
	if count := r.partitions[topic]; count != nil {
		return int(count.Load())
	}
	return 0
}

// A process's shards together fill about commitBudget bytes for one commit.
const commitBudget, leastCommit, largestCommit = 48 << 20, 4 << 20, 24 << 20

// budget is how many bytes a shard collects before it commits early, and how many may wait for delivery.
func (r *run) budget() int {
	return min(max(commitBudget/max(int(r.local.Load()), 1), leastCommit), largestCommit)
}
