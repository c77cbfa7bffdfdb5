package engine

import (
	"bytes"
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"streamer/internal/batch"
	"streamer/internal/engine/flow"
	"streamer/internal/expr"
	"streamer/operators"
	"streamer/state"
	"streamer/topology"
)

// PreviewOptions is how a plan is run in memory.
type PreviewOptions struct {
	// Show names the steps, routes (ROUTER.route) and red links (STEP.errors) whose rows are wanted.
	Show []string
	// Inputs gives a source its rows, one batch a partition, in place of its file. Of their Meta, only Change is read.
	Inputs map[string][]*batch.Batch
	// Shards is 1 and BatchSize is batch.Size unless they are set.
	Shards, BatchSize int
	// Chance, if set, decides in which order shards and partitions take turns, and when shards commit and crash.
	Chance *rand.Rand
	// KeepOpen leaves topics' windows open at the end, as a run with --until-end does.
	KeepOpen bool
	// Now, if set, is the time at which the clock stands still.
	Now time.Time
	// Amend, if set, may change the rows of a source's file: set their record metadata, and mark them as deletes.
	Amend func(source *topology.Source, rows *batch.Batch)
}

// Results is what a plan gave in memory.
type Results struct {
	// Rows holds the final rows of each name in Show: for a changing stream or a keyed target, each key's last.
	Rows        map[string]*batch.Batch
	DeadLetters []RowFailure
	Counts      flow.Counts
}

// RowFailure is a row that would have gone to the dead-letter topic.
type RowFailure struct {
	Step string
	batch.RowError
	batch.Position
	Row []byte // as JSON
}

// preview is the in-memory driver. It keeps the live engine's rules: nothing that a shard does is seen before it commits.
type preview struct {
	ctx     context.Context
	plan    *topology.Plan
	options PreviewOptions
	started time.Time
	shards  []*previewShard
	shown   []*shownRows
	results *Results
}

// previewShard has what Kafka would hold of a shard, and what a crash would take from it.
type previewShard struct {
	*preview
	number     int
	partitions []*previewPartition
	inbox      [][]byte
	log        [][]byte
	sweepStart int
	saved      Checkpoint

	flow      *flow.Flow
	store     *state.Store
	versions  versions
	variables *expr.VariableStore
	received  int
	sent      []previewMessage
	letters   []RowFailure
	seen      []*batch.Batch // by index into shown
	dirty     bool
}

type previewMessage struct {
	to    int
	bytes []byte
}

// Preview runs a plan over files or given rows, with no service, and writes nothing.
func Preview(ctx context.Context, plan *topology.Plan, options PreviewOptions) (*Results, error) {
	options.Shards, options.BatchSize = max(options.Shards, 1), cmp.Or(options.BatchSize, batch.Size)
	p := &preview{ctx: ctx, plan: plan, options: options, started: cmp.Or(options.Now, time.Now()),
		results: &Results{Rows: map[string]*batch.Batch{}, Counts: flow.Counts{}}}
	for _, name := range options.Show {
		shown, err := show(plan, name)
		if err != nil {
			return nil, err
		}
		p.shown = append(p.shown, shown)
	}
	for number := range options.Shards {
		p.shards = append(p.shards, &previewShard{preview: p, number: number})
	}
	if err := p.load(); err != nil {
		return nil, err
	}
	for _, s := range p.shards {
		if err := s.restore(); err != nil {
			return nil, err
		}
	}
	if err := p.drive(); err != nil {
		return nil, err
	}
	for i, name := range options.Show {
		p.results.Rows[name] = p.shown[i].final()
	}
	return p.results, nil
}

func (p *preview) drive() error {
	// A restored shard sends its watermarks again, so with many exchanges a steady rate of crashes would never end.
	crashes := 0
	for p.ctx.Err() == nil {
		busy := slices.DeleteFunc(slices.Clone(p.shards), func(s *previewShard) bool { return !s.dirty && !s.hasInput() })
		if len(busy) == 0 {
			return nil
		}
		var err error
		switch s := busy[p.choose(len(busy))]; {
		case s.dirty && p.oneIn(40+crashes):
			crashes++
			err = s.restore()
		case !s.hasInput() || p.oneIn(5):
			err = s.commit()
		default:
			err = s.work()
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(p.ctx)
}

func (p *preview) choose(n int) int {
	if p.options.Chance == nil {
		return 0
	}
	return p.options.Chance.IntN(n)
}

func (p *preview) oneIn(n int) bool { return p.options.Chance != nil && p.choose(n) == 0 }

func (s *previewShard) unread() []*previewPartition {
	return slices.DeleteFunc(slices.Clone(s.partitions), (*previewPartition).ended)
}

func (s *previewShard) hasInput() bool { return s.received < len(s.inbox) || len(s.unread()) > 0 }

func (s *previewShard) work() error {
	s.dirty = true
	unread := s.unread()
	if s.received < len(s.inbox) && (len(unread) == 0 || !s.oneIn(2)) {
		s.received++
		return s.flow.Receive(s.inbox[s.received-1])
	}
	return unread[s.choose(len(unread))].feed(s.flow, s.options.BatchSize-s.choose(s.options.BatchSize))
}

// restore throws away all that is not committed.
func (s *previewShard) restore() (err error) {
	s.store = state.NewStore()
	for _, chunk := range s.log {
		if err := s.store.Apply(chunk); err != nil {
			return err
		}
	}
	for _, partition := range s.partitions {
		partition.progress = partition.saved
	}
	s.received, s.sent, s.letters, s.seen, s.dirty = int(s.saved.Exchange), nil, nil, nil, true
	s.versions.begin(&s.saved)
	if s.variables, err = s.saved.Run.open(s.plan); err != nil {
		return err
	}
	runtime := newRuntime(s.ctx, s.plan, s.store, &s.versions, s.variables, s.started)
	runtime.CatchingUp = func() bool { return len(s.unread()) > 0 && s.oneIn(2) }
	if !s.options.Now.IsZero() {
		runtime.Expr.Now = func() time.Time { return s.options.Now }
	}
	s.flow, err = flow.New(flow.Config{
		Plan: s.plan, Shard: s.number, Shards: len(s.shards), Links: s.saved.Links, Loading: s.number == 0,
		Runtime: runtime,
		Send:    func(to int, message []byte) { s.sent = append(s.sent, previewMessage{to, bytes.Clone(message)}) },
		Target:  func(target *topology.Target) (operators.Operator, error) { return s.target(target) },
		DeadLetters: func(step *topology.Step, rows *batch.Batch, failures []batch.Failure) error {
			for _, f := range failures {
				s.letters = append(s.letters, RowFailure{step.Name, f.RowError, rows.Meta[f.Row].Position, rows.AppendJSON(nil, int(f.Row))})
			}
			return nil
		},
	})
	for i, shown := range s.shown {
		if s.seen = append(s.seen, batch.New(shown.rows.Ports)); err == nil && shown.target == nil {
			s.flow.Watch(shown.stream, func(rows *batch.Batch) { appendAll(s.seen[i], rows) })
		}
	}
	return err
}

func (s *previewShard) commit() error {
	if err := s.flow.Settle(s.mark); err != nil {
		return err
	}
	start := len(s.log)
	sweep := s.store.Log(func(chunk []byte) { s.log = append(s.log, bytes.Clone(chunk)) })
	if sweep.Began {
		s.sweepStart = start
	}
	if sweep.Ended {
		s.log, s.sweepStart = s.log[s.sweepStart:], 0
	}
	for _, partition := range s.partitions {
		partition.saved = partition.progress
	}
	for _, message := range s.sent {
		s.shards[message.to].inbox = append(s.shards[message.to].inbox, message.bytes)
	}
	for i, rows := range s.seen {
		appendAll(s.shown[i].rows, rows)
		rows.Reset()
	}
	s.results.Counts.Add(s.flow.TakeCounts())
	s.results.DeadLetters = append(s.results.DeadLetters, s.letters...)
	s.saved = Checkpoint{Commit: s.versions.commit, Millis: s.versions.millis, Exchange: int64(s.received), Links: s.flow.Links()}
	s.saved.Run.Changes = s.variables.Changes()
	s.sent, s.letters, s.dirty = nil, nil, false
	s.versions.begin(&s.saved)
	return nil
}

func (s *previewShard) mark(source *topology.Source) flow.Mark {
	closes := source.Bounded || !s.options.KeepOpen
	var marks []flow.Mark
	if closes {
		marks = append(marks, flow.Mark{Time: batch.EndOfTime})
	}
	for _, p := range s.partitions {
		if p.source == source && (!closes || !p.ended()) {
			marks = append(marks, flow.Mark{Time: source.Watermark(&p.progress)})
		}
	}
	return flow.Least(marks)
}
