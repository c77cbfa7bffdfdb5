package operators

import (
	"streamer/internal/batch"
	"streamer/operators/aggregate"
	"streamer/state"
)

// The first byte of a group's header holds these flags.
const (
	groupListed = 1 << 0 // it is among the changedGroups
	groupShown  = 1 << 1 // it has been emitted
)

// changedGroups lists the groups that must be emitted.
type changedGroups []state.Ref

func (c *changedGroups) add(groups *aggregate.Groups, r state.Ref) {
	if header := groups.Table.Edit(r); header[0]&groupListed == 0 {
		header[0] |= groupListed
		*c = append(*c, r)
	}
}

// aggregatorOp merges partial groups into fixed windows or running totals. A group's key is its window's start, if any, and its ports.
type aggregatorOp struct {
	*aggregation
	clock   *windowClock // nil for running totals
	groups  *aggregate.Groups
	closed  closedMark
	old     *forgetter
	changed changedGroups
	writer  *groupWriter

	keys     state.Keys
	partials []int32 // by key: the row to merge
	due      []state.Ref
}

func newAggregatorOp(a *aggregation, node string, rt *Runtime) *aggregatorOp {
	o := &aggregatorOp{aggregation: a, groups: a.plan.Open(rt.State, node, "groups", 1), closed: closedMarkOf(rt, node)}
	o.writer = newGroupWriter(a, o.groups, rt)
	if a.window != nil {
		o.clock = a.window.clock(0)
	}
	o.old = newForgetter(rt, node, "groups", a.groupLife, keysOf(o.groups.Table, func(r state.Ref) int64 { return o.rowOf(r).time }))
	if a.frees {
		for r := range o.groups.Table.All() {
			if o.groups.Table.Value(r)[0]&groupListed != 0 {
				o.changed = append(o.changed, r)
			}
		}
	}
	return o
}

func (o *aggregatorOp) Process(in *batch.Batch, out Output) error {
	closed := o.closed.get()
	for row := range in.Meta {
		group, pane := in.Columns[0].Bytes(row), in.Meta[row].Time
		if o.clock == nil {
			o.queue(row, group)
			continue
		}
		if pane < closed && !o.clock.open(pane, closed) {
			o.writer.refuse(group, in.Columns[1].Bytes(row), pane)
		}
		// Each window judges for itself, so one that took a row also takes its retraction while it is open.
		for start := range o.clock.starts(pane) {
			if pane >= closed || o.clock.end(start) > closed {
				o.keys.Data = batch.AppendSortInt(o.keys.Data, start)
				o.queue(row, group)
			}
		}
		if o.keys.Len() >= batch.Size {
			o.merge(in)
		}
	}
	o.merge(in)
	return o.writer.finish(out)
}

func (o *aggregatorOp) queue(row int, group []byte) {
	o.keys.Data = append(o.keys.Data, group...)
	o.keys.End()
	o.partials = append(o.partials, int32(row))
}

func (o *aggregatorOp) merge(in *batch.Batch) {
	o.old.tick()
	for i, row := range o.partials {
		if o.old != nil && !o.hear(o.keys.At(i), in, int(row)) {
			continue
		}
		known, partial := o.groups.Table.Len(), in.Columns[1].Bytes(int(row))
		r := o.groups.EnsureAt(&o.keys, i)
		if len(partial) > 0 {
			o.groups.BeginMerge(r, partial, 1)
		} else if o.groups.Table.Len() == known {
			continue // a restart is no change, and must not repeat a failed result's dead letter
		}
		if !o.final {
			o.changed.add(o.groups, r)
		}
	}
	o.groups.Settle()
	o.keys.Reset()
	o.partials = o.partials[:0]
}

// hear reports whether a partial may be merged into its group. A window that may have been forgotten is never begun
// anew, as part of its total would take the place of the whole.
func (o *aggregatorOp) hear(key []byte, in *batch.Batch, row int) bool {
	at, partial := batch.NoTime, in.Columns[1].Bytes(row)
	if o.clock != nil {
		at = o.clock.end(batch.ReadSortInt(key)) - 1
	}
	switch {
	case o.groups.Table.Find(key) != 0:
	case len(partial) == 0:
		return false
	case o.clock != nil && at <= o.old.forgotten() || aggregate.ExportedRows(partial) <= 0:
		o.writer.refuseForgotten(in.Columns[0].Bytes(row), partial, in.Meta[row].Time)
		return false
	}
	o.old.hear(key, at)
	return true
}

// Forget emits nothing: a group's last result stays.
func (o *aggregatorOp) Forget(readUpTo int64, _ Output) error {
	o.old.forget(readUpTo, func(key []byte) bool {
		r := o.groups.Table.Find(key)
		if r != 0 && o.groups.Table.Value(r)[0]&groupListed != 0 {
			return false
		} else if r != 0 {
			o.groups.Delete(r)
		}
		return true
	})
	return nil
}

func (o *aggregatorOp) rowOf(r state.Ref) resultRow {
	key := o.groups.Table.Key(r)
	if o.clock == nil {
		return resultRow{group: key, time: batch.NoTime}
	}
	start := batch.ReadSortInt(key)
	end := o.clock.end(start)
	return resultRow{group: key[8:], start: start, end: end, time: end - 1}
}

// Flush emits the changed groups, unless their windows close: then Advance knows better.
func (o *aggregatorOp) Flush(out Output) error {
	if !o.frees {
		o.emitChanged(batch.NoTime, true, out)
	}
	return o.writer.finish(out)
}

// emitChanged emits the changed groups whose windows have closed, and the open ones too if asked.
func (o *aggregatorOp) emitChanged(closed int64, open bool, out Output) {
	later := o.changed[:0]
	for _, r := range o.changed {
		row := o.rowOf(r)
		if row.end > closed && !open {
			later = append(later, r)
			continue
		}
		header := o.groups.Table.Edit(r)
		row.sole, header[0] = row.end <= closed && header[0]&groupShown == 0, groupShown
		if o.groups.Rows(r) > 0 || o.clock == nil && len(o.group) == 0 {
			o.writer.show(r, row, out)
		} else {
			o.writer.withdraw(row, out)
			o.groups.Delete(r)
		}
	}
	o.changed = later
}

func (o *aggregatorOp) Advance(watermark int64, out Output) (int64, error) {
	if !o.frees {
		return heldWatermark(watermark), nil
	}
	// Within a pane no window closes, so the state need not change, and a quiet shard need not commit.
	closing := watermark
	if watermark != batch.NoTime && watermark != batch.EndOfTime {
		closing = min(watermark, o.clock.pane(watermark))
	}
	watermark = max(watermark, o.closed.raise(closing))
	// While a backlog is read, windows close in moments, and each would be written once for every shard that adds to it.
	catchingUp := o.writer.rt.CatchingUp
	o.emitChanged(watermark, catchingUp == nil || !catchingUp(), out)
	o.due = o.groups.Table.Due(o.due, watermark, func(r state.Ref) int64 { return o.clock.end(batch.ReadSortInt(o.groups.Table.Key(r))) })
	for _, r := range o.due {
		if o.final && o.groups.Rows(r) > 0 {
			row := o.rowOf(r)
			row.sole = true
			o.writer.show(r, row, out)
		}
		o.groups.Delete(r)
	}
	return watermark, o.writer.finish(out)
}
