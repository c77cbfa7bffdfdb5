package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"streamer/internal/batch"
	"streamer/internal/engine/flow"
	"streamer/internal/engine/ledger"
	"streamer/internal/kafka"
	"streamer/internal/sources"
	"streamer/sinks"
	"streamer/topology"
)

// Refit turns dead letters back into rows of today's steps.
type Refit struct {
	plan    *topology.Plan
	entries map[entryKey]*entry
}

type entryKey struct {
	step  string
	input int
}

// entry is where the rows of one step's letters go back in.
type entry struct {
	entryKey
	source  *topology.Source // if the step is one
	decoder *sources.RecordDecoder
	refusal error

	rows     *batch.Batch
	failures batch.Failures
}

// NewRefit returns a Refit for one goroutine.
func NewRefit(plan *topology.Plan) *Refit { return &Refit{plan, map[entryKey]*entry{}} }

// Check says why a letter cannot be redriven, if that is so.
func (r *Refit) Check(l *sinks.Letter) error {
	e := r.entryOf(l)
	defer e.reset()
	return e.add(l)
}

func (r *Refit) entryOf(l *sinks.Letter) *entry {
	key := entryKey{l.Step, l.Input}
	if r.entries[key] == nil {
		e := &entry{entryKey: key, rows: new(batch.Batch)}
		e.refusal, r.entries[key] = e.open(r.plan), e
	}
	return r.entries[key]
}

func (e *entry) open(plan *topology.Plan) error {
	at := slices.IndexFunc(plan.Steps, func(s *topology.Step) bool { return s.Name == e.step })
	if at < 0 {
		return errors.New("the topology has no such step any more")
	}
	step := plan.Steps[at]
	if i := slices.IndexFunc(plan.Sources, func(s *topology.Source) bool { return s.Step == e.step }); i >= 0 {
		e.source = plan.Sources[i]
	}
	switch whole := flow.NeedsWholeLoad(plan, step); {
	case e.source != nil && e.source.Bounded:
		return errors.New("a file or query is read again by the next run")
	case whole != "":
		return fmt.Errorf("step %s takes all the rows of a run together", whole)
	case e.input < 0 || e.input >= max(len(step.Inputs), 1):
		return errors.New("the step failed on a row that it had made or kept itself, and not on its input")
	case e.source != nil:
		e.rows, e.decoder = batch.New(e.source.Ports), e.source.NewRecordDecoder()
	default:
		e.rows = batch.New(step.Inputs[e.input].Ports)
	}
	return nil
}

// add adds a letter's row, but for a source, whose record has to be decoded.
func (e *entry) add(l *sinks.Letter) error {
	switch {
	case e.refusal != nil:
		return e.refusal
	case e.source != nil && e.source.Topic != l.Source:
		return fmt.Errorf("the step now reads %s, and the record is of %s", e.source.Topic, l.Source)
	case e.source != nil:
		return nil
	case l.Row == nil:
		return errors.New("the dead letter holds no row")
	}
	if err := l.Row.AppendTo(e.rows); err != nil {
		return err
	}
	e.rows.Meta = append(e.rows.Meta, l.Meta)
	return nil
}

// decode gives a record the version that it had, as that depends on no more than the largest record time before it.
func (e *entry) decode(ctx context.Context, l *sinks.Letter, record kafka.Record) error {
	progress := sources.StartAt(record.Offset)
	if at, known := l.Meta.RecordTime(); known {
		progress.RecordTime = at.UnixMilli()
	}
	rows, failures, err := e.decoder.Decode(ctx, l.Meta.Partition, []kafka.Record{record}, &progress)
	if err != nil {
		return &flow.StepError{Step: e.step, Err: err}
	}
	for _, failure := range failures.List() {
		e.failures.Add(e.rows.Len()+int(failure.Row), failure.Code, failure.Message)
	}
	for row := range rows.Meta {
		rows.Meta[row].Version.Lo |= batch.ReplayOf(l.Meta.Version)
	}
	e.rows.AppendRows(rows, batch.Sequence(nil, rows.Len()))
	return nil
}

func (e *entry) reset() {
	e.rows.Reset()
	e.failures.Reset()
}

// redriver takes one shard's part of a redrive in. Its place is in the checkpoint, so it moves in the very
// transaction that holds what the rows have caused, and the dead letters of those that failed again.
type redriver struct {
	letters sinks.LetterReader
	shard   *shard
	place   ledger.Place
	after   int // redrives up to this number were over when the shard was fenced

	ledger  *ledger.Ledger // that holds the redrive; nil if there is nothing to do
	left    []ledger.Stretch
	tail    *kafka.Tail
	records []kafka.Record

	refit   *Refit
	filling *entry
	sources map[batch.Position]kafka.Record // of the rows in filling
}

// redriven counts the rows that a step took back from the dead letters.
const redriven = "redriven"

// work runs one batch of letters, if the ledger asks for that.
func (r *redriver) work(ctx context.Context) (worked bool, err error) {
	s, current := r.shard, r.shard.ledger.Load()
	if r.ledger == nil && current.Redrive != nil && current.Redrive.Number > r.after && s.options.Detour == nil {
		if r.left = current.Redrive.Left(s.number, r.place); len(r.left) > 0 {
			r.ledger, r.refit, r.sources = current, NewRefit(s.plan), map[batch.Position]kafka.Record{}
		}
	}
	if r.ledger == nil {
		return false, nil
	}
	request, stretch := r.ledger.Redrive, &r.left[0]
	if r.tail == nil {
		r.tail = s.kafka.Tail(ctx,
			kafka.FetchRequest{Topic: request.Topic, Partition: stretch.Partition, Offset: stretch.From, MaxBytes: largestFetch}, stretch.To, s.wake)
	}
	r.records, err = r.tail.Read(r.records, s.batchLimit())
	next := r.tail.Position()
	if errors.Is(err, kafka.ErrOffsetOutOfRange) || errors.Is(err, kafka.ErrNoTopic) {
		next, err = stretch.To, nil // the letters were deleted, and any that are left are found by the next redrive
		s.options.Log.Warn("dead letters were deleted during their redrive", "topic", request.Topic, "partition", stretch.Partition)
	}
	for _, record := range r.records {
		if err == nil {
			err = r.take(ctx, stretch.Partition, record)
		}
	}
	if err == nil {
		err = r.flush()
	}
	r.place = ledger.Place{Number: request.Number, Partition: stretch.Partition, Offset: next}
	if s.rows += len(r.records); next >= stretch.To {
		if r.tail, r.left = nil, r.left[1:]; len(r.left) == 0 {
			r.ledger, s.due = nil, time.Time{}
		}
		return true, err
	}
	return len(r.records) > 0, err
}

func (r *redriver) take(ctx context.Context, partition int32, record kafka.Record) error {
	s, request := r.shard, r.ledger.Redrive
	l, err := r.letters.Read(partition, record)
	if err != nil || !request.Covers(request.Topic, l) || request.ShardOf(l) != s.number {
		return nil //nolint:nilerr // the command has refused what it could not read, and skipped what is no letter
	}
	if standing, _ := r.ledger.Standing(s.Name, request.Topic, l); standing != ledger.Pending {
		return nil
	}
	e := r.refit.entryOf(l)
	if e != r.filling {
		if err := r.flush(); err != nil {
			return err
		}
	}
	if r.filling = e; l.Source != "" {
		l.Meta.Source = sources.IDOf(l.Source)
	}
	source := new(l.SourceRecord())
	if l.RecordOmitted && e.source != nil {
		if source, err = s.letters.find(e.source, l.Meta.Position); err != nil {
			return err
		}
	}
	if source == nil || e.add(l) != nil {
		// The redrive settles all that it covers, so a letter that is to stay is written again.
		s.out.Add(s.letterTopic.destination(s.number), record)
		return nil
	}
	r.sources[l.Meta.Position] = *source
	if e.source != nil {
		return e.decode(ctx, l, *source)
	}
	return nil
}

func (r *redriver) flush() error {
	e, f := r.filling, r.shard.flow
	if e == nil || e.rows.Len() == 0 {
		return nil
	}
	defer clear(r.sources)
	defer e.reset()
	f.Count(e.step, redriven, e.rows.Len())
	if e.source != nil {
		return f.Feed(e.source, e.rows, &e.failures)
	}
	return f.Redrive(e.step, e.input, e.rows)
}
