package engine

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"streamer/internal/batch"
	"streamer/internal/engine/ledger"
	"streamer/internal/sources"
	"streamer/operators"
	"streamer/topology"
)

// ErrTakenOver ends a command whose replay another has resumed or cancelled.
var ErrTakenOver = errors.New("another command has taken this replay over")

// Detour makes a run part of a replay or a rebuild. It has topics of its own, writes only tables and
// dead letters, and ends at the given offsets.
type Detour struct {
	Job *ledger.Job
	// Ends holds, by source step, the offset of each partition to stop at.
	Ends map[string][]int64
	// Quiet names the partitions that the live feed no longer waits for. When a detour read them says nothing.
	Quiet map[string][]int32
	// Spools are the live feed's, which a rebuild leaves as they are and hands on.
	Spools map[string]int64
	// Rate is the most records to read in a second, or 0.
	Rate float64
}

// Catalog returns what a job plans its topology with.
func (d *Detour) Catalog() topology.Catalog {
	switch {
	case d == nil:
		return topology.Catalog{}
	case d.Job.Range == nil:
		return topology.Catalog{Rebuild: d.Job.Number}
	}
	return topology.Catalog{Replay: d.Job.Number}
}

// replayed returns the range that this run replays, or nil.
func (p *process) replayed() *ledger.Range {
	if p.options.Detour == nil {
		return nil
	}
	return p.options.Detour.Job.Range
}

// ordinary is false for a run that serves a command, and so neither begins nor ends a RunRecord.
func (p *process) ordinary() bool { return p.options.Detour == nil && !p.options.Idle }

// endsOf returns the offsets at which a source ends, or nil. A partition past them is not read.
func (r *run) endsOf(source *topology.Source) []int64 {
	if r.options.Detour != nil {
		return r.options.Detour.Ends[source.Step]
	}
	return r.ends[source.Topic]
}

// joinDetour adjusts a shard that has just been restored.
func (s *shard) joinDetour() {
	if detour := s.options.Detour; detour != nil {
		maps.Copy(s.previous.Spools, detour.Spools)
		for _, part := range detour.Job.Parts {
			s.versions.millis = max(s.versions.millis, part.Millis)
		}
	}
}

// detourStart returns where a job begins in a partition, if it has a say in that.
func (r *run) detourStart(source *topology.Source, partition int) (sources.Progress, bool) {
	if r.options.Detour == nil || partition >= len(r.options.Detour.Job.Starts[source.Step]) {
		return sources.Progress{}, false
	}
	start := r.options.Detour.Job.Starts[source.Step][partition]
	progress := sources.StartAt(start.Offset)
	progress.RecordTime = start.RecordTime
	return progress, true
}

// stamp makes a replay's rows beat those that the same records gave before.
func (r *run) stamp(rows *batch.Batch) {
	if r.replayed() == nil {
		return
	}
	stamp := batch.Replayed(r.options.Detour.Job.Stamp())
	for row := range rows.Meta {
		rows.Meta[row].Version.Lo |= stamp
	}
}

// silences reports whether this run leaves a target alone.
func (r *run) silences(target *topology.Target) bool {
	if replayed := r.replayed(); replayed != nil {
		return replayed.Steps[target.Node.Step].Silent
	}
	return r.options.Detour != nil && target.Table == nil
}

// notReplayed counts the rows that reach a target in a replay, and are not written.
const notReplayed = "not_replayed"

type silentTarget struct{}

func (silentTarget) Process(in *batch.Batch, out operators.Output) error {
	out.Count(notReplayed, in.Len())
	return nil
}

// openGated is openTarget, for the rows that this run is to write.
func (s *shard) openGated(ctx context.Context, target *topology.Target) (operators.Operator, error) {
	if s.silences(target) {
		return silentTarget{}, nil
	}
	operator, err := s.openTarget(ctx, target)
	if s.replayed() == nil {
		return operator, err
	}
	return &gatedTarget{scope: s.scopeOf(target.Node.Step), target: operator, passed: batch.New(target.Input.Ports)}, err
}

// scope is one step's part in a replay.
type scope struct {
	ledger.Scope
	shard  *shard
	source uint32 // the last one asked for
	bounds []ledger.Bound
}

func (s *shard) scopeOf(step string) scope { return scope{Scope: s.replayed().Steps[step], shard: s} }

func (s *scope) covers(row *batch.Meta) bool {
	if row.Source != s.source {
		s.source, s.bounds = row.Source, nil
		if source := s.shard.plan.SourceOf(row.Source); source != nil {
			s.bounds = s.shard.replayed().Topics[source.Topic]
		}
	}
	return s.Covers(s.bounds, row)
}

// gatedTarget keeps rows that were read only to make windows whole, and windows that are not whole, out of a table.
type gatedTarget struct {
	scope
	target operators.Operator
	picked []int32
	passed *batch.Batch
}

func (g *gatedTarget) Process(in *batch.Batch, out operators.Output) error {
	g.picked = g.picked[:0]
	for row := range in.Meta {
		if g.covers(&in.Meta[row]) {
			g.picked = append(g.picked, int32(row))
		}
	}
	out.Count(notReplayed, in.Len()-len(g.picked))
	switch len(g.picked) {
	case 0:
		return nil
	case in.Len():
		return g.target.Process(in, out)
	}
	g.passed.Gather(in, g.picked)
	return g.target.Process(g.passed, out)
}

// throttle shares a rate out among a process's shards.
type throttle struct {
	mu   sync.Mutex
	paid time.Time // until when the records that were read have used the rate up
}

// throttleSlice is how much of the rate one batch may take, and how much of it a pause may save up.
const throttleSlice = 100 * time.Millisecond

// allowance returns how many records may be read now, up to limit.
func (r *run) allowance(limit int) int {
	detour := r.options.Detour
	if detour == nil || detour.Rate == 0 {
		return limit
	}
	r.throttle.mu.Lock()
	defer r.throttle.mu.Unlock()
	if time.Now().Before(r.throttle.paid) {
		return 0
	}
	return int(min(float64(limit), max(detour.Rate*throttleSlice.Seconds(), 1)))
}

func (r *run) pay(records int) {
	if detour := r.options.Detour; detour != nil && detour.Rate > 0 && records > 0 {
		r.throttle.mu.Lock()
		defer r.throttle.mu.Unlock()
		if earliest := time.Now().Add(-throttleSlice); r.throttle.paid.Before(earliest) {
			r.throttle.paid = earliest
		}
		r.throttle.paid = r.throttle.paid.Add(time.Duration(float64(records) / detour.Rate * float64(time.Second)))
	}
}
