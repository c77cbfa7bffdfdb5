package operators

import (
	"encoding/binary"
	"slices"

	"streamer/internal/batch"
	"streamer/operators/aggregate"
	"streamer/state"
)

// These bound what a shard sums up before it passes that on: so that its table stays in cache,
// and so that a partial group, which is one row with all its single values, fits a Kafka record.
const (
	mostPartials        = 1 << 15
	mostValueBytes      = 512 << 10
	mostBatchValueBytes = 256 << 10
)

// A partial group of sessions starts with the times of its first and last row.
const spanSize = 16

type timeSpan struct{ first, last int64 }

func readSpan(b []byte) timeSpan {
	return timeSpan{int64(binary.LittleEndian.Uint64(b)), int64(binary.LittleEndian.Uint64(b[8:]))}
}

func (s timeSpan) put(b []byte) {
	binary.LittleEndian.PutUint64(b, uint64(s.first))
	binary.LittleEndian.PutUint64(b[8:], uint64(s.last))
}

func (s timeSpan) with(other timeSpan) timeSpan {
	return timeSpan{min(s.first, other.first), max(s.last, other.last)}
}

// partialOp sums up one shard's rows by pane and group. Nothing of it outlives a commit.
type partialOp struct {
	plan   *aggregate.Plan
	step   string
	group  []int
	clock  *windowClock // nil for running totals
	groups *aggregate.Groups
	header int
	// mustShow is true until the one group of an aggregator that has no others has been sent, rows or no rows.
	mustShow bool
	// sendsVoid tells of groups whose changes cancel out too, as they must outlive their rows.
	sendsVoid bool

	keys     state.Keys
	columns  []*batch.Column
	partials *batch.Batch
}

func newPartialOp(a *aggregation, node string, rt *Runtime) *partialOp {
	o := &partialOp{step: a.step, plan: a.plan, group: a.group, mustShow: a.window == nil && len(a.group) == 0, partials: batch.New(partialPorts)}
	o.sendsVoid = a.groupLife > 0 && a.retracts && a.window == nil
	if a.window != nil {
		// Rows that are closer than the gap share a session, unless one of them may be retracted.
		sessionPane := a.window.gap
		if a.retracts {
			sessionPane = 1
		}
		if o.clock = a.window.clock(sessionPane); a.window.gap > 0 {
			o.header = spanSize
		}
	}
	o.groups = a.plan.OpenScratch(rt.State, node, o.header)
	return o
}

func (o *partialOp) Process(in *batch.Batch, out Output) error {
	if in.Len() > 1 && o.plan.ValueBytesIn(in) > mostBatchValueBytes {
		return o.processHalves(in, out)
	}
	o.columns = in.Pick(o.columns, o.group)
	keys := &o.keys
	keys.Reset()
	for row := range in.Meta {
		if o.clock != nil {
			keys.Data = batch.AppendSortInt(keys.Data, o.clock.pane(in.Meta[row].Time))
		}
		keys.Data = batch.AppendValues(keys.Data, o.columns, row)
		keys.End()
	}
	refs := o.groups.Add(keys, in)
	if o.header > 0 {
		o.widenSpans(refs, in.Meta)
	}
	if o.groups.Table.Len() < mostPartials && o.groups.ValueBytes() < mostValueBytes {
		return nil
	}
	return o.Flush(out)
}

func (o *partialOp) processHalves(in *batch.Batch, out Output) error {
	half := batch.New(in.Ports)
	for rows := range slices.Chunk(batch.Sequence(nil, in.Len()), (in.Len()+1)/2) {
		half.Gather(in, rows)
		if err := o.Process(half, out); err != nil {
			return err
		}
	}
	return nil
}

// widenSpans keeps each span as its first row's distance from the pane's end and its last row's from the pane's start,
// for which a new group's zeros are the right start.
func (o *partialOp) widenSpans(refs []state.Ref, rows []batch.Meta) {
	for row, r := range refs {
		header, into := o.groups.Table.Edit(r), rows[row].Time-o.clock.pane(rows[row].Time)
		span := readSpan(header)
		timeSpan{max(span.first, o.clock.paneSize-into), max(span.last, into)}.put(header)
	}
}

func (o *partialOp) Flush(out Output) error {
	if o.mustShow {
		o.groups.Ensure(nil)
	}
	group, exported := o.partials.Columns[0], o.partials.Columns[1]
	traced := witnessOf(out) != nil
	for r := range o.groups.Table.All() {
		if o.groups.Void(r) && !o.mustShow && !o.sendsVoid {
			continue
		}
		key, pane, start := o.groups.Table.Key(r), batch.NoTime, len(exported.Data)
		if o.clock != nil {
			key, pane = key[8:], batch.ReadSortInt(key)
		}
		if o.header > 0 {
			span := readSpan(o.groups.Table.Value(r))
			exported.Data = append(exported.Data, make([]byte, spanSize)...)
			timeSpan{pane + o.clock.paneSize - span.first, pane + span.last}.put(exported.Data[start:])
		}
		group.AppendBytes(key)
		// An empty partial only asks that the group be there.
		if !o.groups.Void(r) {
			exported.Data = o.groups.Export(exported.Data, r)
		}
		exported.EndBytes(start)
		meta := batch.Meta{Time: pane}
		if traced {
			meta.Position = GroupPosition(o.step, key, 0)
		}
		if o.partials.Meta = append(o.partials.Meta, meta); o.partials.Len() == batch.Size {
			if err := emitAndReset(o.partials, out); err != nil {
				return err
			}
		}
	}
	o.groups.Clear()
	o.mustShow = false
	return emitAndReset(o.partials, out)
}
