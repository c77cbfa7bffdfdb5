package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"streamer/internal/batch"
	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
	"streamer/internal/kafka"
	"streamer/internal/sources"
	"streamer/sinks"
	"streamer/topology"
)

// LetterDecoder turns dead letters back into rows of today's steps.
type LetterDecoder struct {
	plan     *topology.Plan
	relinked deployment.Relinked
	entries  map[entryKey]*entry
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
	// relinked is when the steps below last changed, in ms.
	relinked int64

	rows     *batch.Batch
	failures batch.Failures
}

// NewLetterDecoder returns a LetterDecoder for one goroutine.
func NewLetterDecoder(plan *topology.Plan, relinked deployment.Relinked) *LetterDecoder {
	return &LetterDecoder{plan, relinked, map[entryKey]*entry{}}
}

// Check says why a letter cannot be redriven, if that is so.
func (r *LetterDecoder) Check(l *sinks.Letter) error {
	e := r.entryOf(l)
	defer e.reset()
	return e.add(l)
}

func (r *LetterDecoder) entryOf(l *sinks.Letter) *entry {
	key := entryKey{l.Step, l.Input}
	if r.entries[key] == nil {
		e := &entry{entryKey: key, rows: new(batch.Batch), relinked: r.relinked[l.Step]}
		e.refusal, r.entries[key] = e.open(r.plan), e
	}
	return r.entries[key]
}

func (e *entry) open(plan *topology.Plan) error {
	step := plan.StepNamed(e.step)
	if step == nil {
		return errors.New("the topology has no such step any more")
	}
	if i := slices.IndexFunc(plan.Sources, func(s *topology.Source) bool { return s.Step == e.step }); i >= 0 {
		e.source = plan.Sources[i]
	}
	switch whole := flow.NeedsWholeLoad(plan, step); {
	case e.source != nil && e.source.Bounded:
		return errors.New(deployment.Reread(plan, e.step))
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
	case l.Time < e.relinked:
		return errors.New("the steps have been linked anew since, so its row might pass one twice or not at all; replay its range, or rebuild")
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

// decode gives a record the version that it had.
func (e *entry) decode(ctx context.Context, l *sinks.Letter, record kafka.Record, found sources.Findings) error {
	progress := sources.Redriving(&l.Meta, found)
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
