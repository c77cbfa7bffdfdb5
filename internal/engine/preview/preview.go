// Package preview runs a plan in memory, on the same flow as the live engine: for preview, test, eval and trace.
package preview

import (
	"bytes"
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"streamer/internal/batch"
	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
	"streamer/internal/expr"
	"streamer/operators"
	"streamer/state"
	"streamer/topology"
)

// Options is how a plan is run in memory.
type Options struct {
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
	// Amend, if set, may change each batch of a source's file: set their record metadata, and mark them as deletes.
	Amend func(source *topology.Source, rows *batch.Batch)
	// Print, if set, is lent the final rows of each name in Show as soon as they are known, and Results has none.
	Print func(rows *batch.Batch) error
	// MostDeadLetters, if set, is how many of them Results keeps.
	MostDeadLetters int
}

// commitRows bounds the rows that a shard reads for one commit, and so holds in memory.
const commitRows = 1 << 16

// Results is what a plan gave in memory.
type Results struct {
	// Rows holds the final rows of each name in Show: for a changing stream or a keyed target, each key's last.
	Rows        map[string]*batch.Batch
	DeadLetters []RowFailure
	// Failed counts the dead letters, also those that were not kept.
	Failed int
	Counts flow.Counts
	// Warnings tell of ports that the files leave NULL, perhaps by mistake.
	Warnings []string
}

// RowFailure is a row that would have gone to the dead-letter topic.
type RowFailure struct {
	Step string
	batch.RowError
	batch.Position
	Row []byte // as JSON
}

// driver keeps the live engine's rules: nothing that a shard does is seen before it commits.
type driver struct {
	ctx     context.Context
	plan    *topology.Plan
	options Options
	started time.Time
	shards  []*shard
	shown   []*shownRows
	results *Results
	// waits holds the lookups whose tables are not whole yet, and tables the rows of those.
	waits  []*topology.Wait
	tables map[string]*shownRows
}

// shard has what Kafka would hold of a shard, and what a crash would take from it.
type shard struct {
	driver          *driver
	number          int
	partitions      []*partition
	inbox           [][]byte
	log             [][]byte
	compactionStart int
	saved           deployment.Checkpoint

	flow      *flow.Flow
	store     *state.Store
	versions  flow.Versions
	variables *expr.VariableStore
	received  int
	read      int64 // rows since the last commit
	sent      []message
	letters   []RowFailure
	seen      []*batch.Batch // by index into shown
	dirty     bool
}

type message struct {
	to    int
	bytes []byte
}

// Run runs a plan over files or given rows, with no service, and writes nothing.
func Run(ctx context.Context, plan *topology.Plan, options Options) (*Results, error) {
	options.Shards, options.BatchSize = max(options.Shards, 1), cmp.Or(options.BatchSize, batch.Size)
	p := &driver{ctx: ctx, plan: plan, options: options, started: cmp.Or(options.Now, time.Now()),
		results: &Results{Rows: map[string]*batch.Batch{}, Counts: flow.Counts{}}}
	for _, name := range options.Show {
		shown, err := show(plan, name)
		if err != nil {
			return nil, err
		}
		shown.print, p.shown = options.Print, append(p.shown, shown)
	}
	p.watchTables()
	for number := range options.Shards {
		p.shards = append(p.shards, &shard{driver: p, number: number})
	}
	defer p.closeFiles()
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
		if rows := p.shown[i].final(); options.Print == nil {
			p.results.Rows[name] = rows
		} else if err := options.Print(rows); err != nil {
			return nil, err
		}
	}
	return p.results, nil
}

func (p *driver) drive() error {
	// A restored shard sends its watermarks again, so with many exchanges a steady rate of crashes would never end.
	crashes := 0
	for p.ctx.Err() == nil {
		busy := slices.DeleteFunc(slices.Clone(p.shards), func(s *shard) bool { return !s.dirty && !s.hasInput() })
		if len(busy) == 0 && (p.releaseStraggler() || p.endWait()) {
			continue
		} else if len(busy) == 0 {
			return nil
		}
		var err error
		switch s := busy[p.choose(len(busy))]; {
		case s.dirty && p.oneIn(40+crashes):
			crashes++
			err = s.restore()
		case !s.hasInput() || s.read >= commitRows && s.received == len(s.inbox) || p.oneIn(5):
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

// releaseStraggler lets the partition with the least watermark go on, which is then that of its steps too.
func (p *driver) releaseStraggler() bool {
	var first *partition
	for _, s := range p.shards {
		for _, part := range s.partitions {
			if !part.ended() && !p.holdsBack(part.source) && (first == nil || part.watermark() < first.watermark()) {
				first = part
			}
		}
	}
	if first != nil {
		first.stragglers = first.stragglers[1:]
	}
	return first != nil
}

func (p *driver) choose(n int) int {
	if p.options.Chance == nil {
		return 0
	}
	return p.options.Chance.IntN(n)
}

func (p *driver) oneIn(n int) bool { return p.options.Chance != nil && p.choose(n) == 0 }

func (s *shard) unread() []*partition {
	return slices.DeleteFunc(slices.Clone(s.partitions),
		func(p *partition) bool { return p.progress.Offset == p.stop() || s.driver.holdsBack(p.source) })
}

func (s *shard) hasInput() bool { return s.received < len(s.inbox) || len(s.unread()) > 0 }

func (s *shard) work() error {
	s.dirty = true
	unread := s.unread()
	if s.received < len(s.inbox) && (len(unread) == 0 || !s.driver.oneIn(2)) {
		s.received++
		return s.flow.Receive(s.inbox[s.received-1])
	}
	part := unread[s.driver.choose(len(unread))]
	from := part.progress.Offset
	if err := part.feed(s.flow, s.driver.options.BatchSize-s.driver.choose(s.driver.options.BatchSize)); err != nil {
		return err
	}
	s.read += part.progress.Offset - from
	return s.driver.readAhead(part)
}

// restore throws away all that is not committed.
func (s *shard) restore() (err error) {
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
	s.versions.Begin(s.saved.Millis, s.saved.Commit)
	if s.variables, err = s.saved.Run.Open(s.driver.plan); err != nil {
		return err
	}
	runtime := flow.NewRuntime(s.driver.ctx, s.driver.plan, s.store, &s.versions, &expr.Runtime{Start: s.driver.started, Variables: s.variables})
	runtime.CatchingUp = func() bool { return len(s.unread()) > 0 && s.driver.oneIn(2) }
	runtime.Gate, runtime.TableRows = s.driver, s.driver.tableRows
	if !s.driver.options.Now.IsZero() {
		runtime.Expr.Now = func() time.Time { return s.driver.options.Now }
	}
	s.flow, err = flow.New(flow.Config{
		Plan: s.driver.plan, Shard: s.number, Shards: len(s.driver.shards), Links: s.saved.Links, Loading: s.number == 0,
		Runtime: runtime,
		Send:    func(to int, sent []byte) { s.sent = append(s.sent, message{to, bytes.Clone(sent)}) },
		Target:  func(target *topology.Target) (operators.Operator, error) { return s.target(target) },
		DeadLetters: func(step *topology.Step, rows *batch.Batch, failures []batch.Failure) error {
			for _, f := range failures {
				s.letters = append(s.letters, RowFailure{step.Name, f.RowError, rows.Meta[f.Row].Position, rows.AppendJSON(nil, int(f.Row))})
			}
			return nil
		},
	})
	for i, shown := range s.driver.shown {
		if s.seen = append(s.seen, batch.New(shown.rows.Ports)); err == nil && shown.target == nil {
			s.flow.Watch(shown.stream, func(rows *batch.Batch) { appendAll(s.seen[i], rows) })
		}
	}
	return err
}

func (s *shard) commit() error {
	// What an operator gives up as it settles may come to a lookup that waits no more.
	for again := true; again; again = s.mayRelease() {
		if err := s.releaseAll(); err != nil {
			return err
		}
		if err := s.flow.Settle(s.mark); err != nil {
			return err
		}
	}
	start := len(s.log)
	compaction := s.store.Log(func(chunk []byte) {
		if s.driver.options.Chance != nil { // or else there is no crash to need it
			s.log = append(s.log, bytes.Clone(chunk))
		}
	})
	if compaction.Began {
		s.compactionStart = start
	}
	if compaction.Ended {
		s.log, s.compactionStart = s.log[s.compactionStart:], 0
	}
	for _, partition := range s.partitions {
		partition.commit()
	}
	clear(s.inbox[:s.received])
	for _, message := range s.sent {
		s.driver.shards[message.to].inbox = append(s.driver.shards[message.to].inbox, message.bytes)
	}
	results := s.driver.results
	results.Counts.Add(s.flow.TakeCounts())
	results.DeadLetters, results.Failed = append(results.DeadLetters, s.letters...), results.Failed+len(s.letters)
	if most := s.driver.options.MostDeadLetters; most > 0 && len(results.DeadLetters) > most {
		results.DeadLetters = slices.Clone(results.DeadLetters[:most])
	}
	s.saved = deployment.Checkpoint{Commit: s.versions.Commit, Millis: s.versions.Millis, Exchange: int64(s.received), Links: s.flow.Links()}
	s.saved.Run.Changes = s.variables.Changes()
	s.sent, s.letters, s.read, s.dirty = nil, nil, 0, false
	s.versions.Begin(s.saved.Millis, s.saved.Commit)
	return s.showSeen()
}

// showSeen is for a commit, which no crash cuts short.
func (s *shard) showSeen() error {
	for i, rows := range s.seen {
		if err := s.driver.shown[i].add(rows); err != nil {
			return err
		}
		rows.Reset()
	}
	return nil
}

func (s *shard) mark(source *topology.Source) flow.Mark {
	closes := source.Bounded || !s.driver.options.KeepOpen
	var marks []flow.Mark
	if closes {
		marks = append(marks, flow.Mark{Time: batch.EndOfTime})
	}
	for _, p := range s.partitions {
		if p.source == source && (!closes || !p.ended()) {
			marks = append(marks, flow.Mark{Time: p.watermark()})
		}
	}
	return flow.Least(marks)
}
