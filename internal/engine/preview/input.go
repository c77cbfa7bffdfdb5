package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"streamer/internal/batch"
	"streamer/internal/engine/flow"
	"streamer/internal/sources"
	"streamer/schemas"
	"streamer/topology"
)

// partition is the rows of one partition, all in memory so that a crash can go back.
type partition struct {
	source          *topology.Source
	rows            *batch.Batch
	failures        []batch.Failure
	doubts          []string         // about its file's fields
	progress, saved sources.Progress // Offset counts rows

	// stragglers are the rows that wait for all else to be done, as whether they are late depends on what has been committed.
	stragglers []int64

	part   *batch.Batch
	picked []int32
	failed batch.Failures
}

func (p *driver) load() error {
	for _, source := range p.plan.Sources {
		var partitions []*partition
		given, isGiven := p.options.Inputs[source.Step]
		for number, rows := range given {
			part := &partition{rows: batch.New(source.Ports)}
			appendAll(part.rows, rows)
			for row := range part.rows.Meta {
				part.rows.Meta[row] = batch.Meta{Change: rows.Meta[row].Change,
					Position: batch.Position{Partition: int32(number), Offset: int64(row)}}
			}
			partitions = append(partitions, part)
		}
		if !isGiven {
			part, err := readWhole(p.ctx, source)
			if err != nil {
				return &flow.StepError{Step: source.Step, Err: err}
			}
			for _, doubt := range part.doubts {
				p.results.Warnings = append(p.results.Warnings, "step "+source.Step+": "+doubt)
			}
			partitions = append(partitions, part)
		}
		for number, part := range partitions {
			for row := range part.rows.Meta {
				meta := &part.rows.Meta[row]
				meta.Source, meta.Version = source.ID, batch.SourceVersion(p.started.UnixMilli(), meta.Partition, meta.Offset)
			}
			if !isGiven {
				source.FillMetadata(part.rows)
			}
			if !isGiven && p.options.Amend != nil {
				p.options.Amend(source, part.rows)
				// A delete needs only its key, which Admit checks.
				part.failures = slices.DeleteFunc(part.failures, func(f batch.Failure) bool {
					return f.Code == batch.CodeNull && part.rows.Meta[f.Row].Change == batch.Delete
				})
			}
			part.source, part.saved, part.part = source, sources.StartAt(0), batch.New(source.Ports)
			part.findStragglers()
			owner := p.shards[number%len(p.shards)]
			if source.Bounded {
				owner = p.shards[0]
			}
			owner.partitions = append(owner.partitions, part)
		}
	}
	return nil
}

// ErrNoInput is the error of a preview that has no rows for a source.
var ErrNoInput = errors.New("a preview reads no service")

func readWhole(ctx context.Context, source *topology.Source) (*partition, error) {
	if source.File == nil {
		return nil, fmt.Errorf("%w, so give this source a file: --input %s=FILE", ErrNoInput, source.Step)
	}
	reader, err := source.OpenFile(ctx)
	if err != nil {
		return nil, err
	}
	p := &partition{rows: batch.New(source.Ports)}
	var fields batch.Batch
	err = sources.Drain(reader, func(rows *batch.Batch, failures *batch.Failures) error {
		for _, f := range failures.List() {
			f.Row += int32(fields.Len())
			p.failures = append(p.failures, f)
		}
		fields.Columns = p.rows.Columns[:len(rows.Columns)]
		appendAll(&fields, rows)
		return nil
	})
	p.rows.Meta, p.doubts = fields.Meta, source.DoubtfulPorts(ctx, nil)
	if reader, ok := reader.(sources.Drifting); ok {
		if drift := schemas.DescribeDrift(reader.TakeDrift()); drift != "" {
			p.doubts = append(p.doubts, drift)
		}
	}
	return p, err
}

func (p *partition) ended() bool { return int(p.progress.Offset) == p.rows.Len() }

// findStragglers finds the first row behind each watermark.
func (p *partition) findStragglers() {
	if !p.source.Closes() {
		return
	}
	var failed batch.Failures
	for _, f := range p.failures {
		failed.Add(int(f.Row), f.Code, f.Message)
	}
	p.source.Admit(p.rows, &failed, new(sources.StartAt(0)))
	newest, waited := batch.NoTime, batch.NoTime
	for row, meta := range p.rows.Meta {
		if meta.Time != batch.NoTime && meta.Time+p.source.Lateness.Limit.Microseconds() < newest && (waited < newest || p.nearEnd(int64(row))) {
			p.stragglers, waited = append(p.stragglers, int64(row)), newest
		}
		newest = max(newest, meta.Time)
	}
}

// stop returns the first row that may not be read yet.
func (p *partition) stop() int64 {
	if len(p.stragglers) > 0 {
		return p.stragglers[0]
	}
	return int64(p.rows.Len())
}

func (p *partition) nearEnd(row int64) bool { return int64(p.rows.Len())-row < sources.Jury }

// watermark believes a leap at once where too few rows are left to decide on it.
func (p *partition) watermark() int64 {
	if p.nearEnd(p.progress.Offset) {
		return p.source.EndWatermark(&p.progress, true)
	}
	return p.source.Watermark(&p.progress)
}

func (p *partition) feed(f *flow.Flow, limit int) error {
	first := int32(p.progress.Offset)
	p.picked = batch.Sequence(p.picked, min(limit, int(p.stop()-p.progress.Offset)))
	for i := range p.picked {
		p.picked[i] += first
	}
	p.part.Gather(p.rows, p.picked)
	p.progress.Offset += int64(len(p.picked))
	p.failed.Reset()
	i, _ := slices.BinarySearchFunc(p.failures, first, func(f batch.Failure, row int32) int { return cmp.Compare(f.Row, row) })
	for ; i < len(p.failures) && int64(p.failures[i].Row) < p.progress.Offset; i++ {
		p.failed.Add(int(p.failures[i].Row-first), p.failures[i].Code, p.failures[i].Message)
	}
	p.source.Admit(p.part, &p.failed, &p.progress)
	return f.Feed(p.source, p.part, &p.failed)
}

func appendAll(to, from *batch.Batch) { to.AppendRows(from, batch.Sequence(nil, from.Len())) }
