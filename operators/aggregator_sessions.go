package operators

import (
	"slices"

	"streamer/internal/batch"
	"streamer/operators/aggregate"
	"streamer/state"
)

// sessionOp merges partial groups into sessions. A session runs from its first row until a gap after its last.
//
// A session's key is a number of its own and its group's ports, as its bounds move. If rows can be retracted, it may
// also split, so the rows of each instant are kept as a group too, keyed by their time and their group's ports.
type sessionOp struct {
	*aggregation
	rt       *Runtime
	gap      int64
	sessions *aggregate.Groups
	instants *aggregate.Groups
	// timeline orders each group's sessions and instants by time. A payload is the Ref of either.
	timeline *state.Sorted
	closed   closedMark
	old      *forgetter
	changed  changedGroups
	writer   *groupWriter

	groups                state.Keys
	key, exported         []byte
	due, moving, unlisted []state.Ref
}

const sessionLane, instantLane = 0, 1

// A session's header is: listed as changed, shown, its span, and the span with which it was shown.
const (
	shownAt           = 1
	spanAt            = 2
	shownSpanAt       = spanAt + spanSize
	sessionHeaderSize = shownSpanAt + spanSize
)

func newSessionOp(a *aggregation, node string, rt *Runtime) *sessionOp {
	o := &sessionOp{
		aggregation: a, rt: rt, gap: a.window.gap, closed: closedMarkOf(rt, node),
		sessions: a.plan.Open(rt.State, node, "sessions", sessionHeaderSize), instants: a.plan.Open(rt.State, node, "instants", 0),
		timeline: rt.State.ScratchSorted(node, state.Layout{Lanes: 2}),
	}
	o.writer = newGroupWriter(a, o.sessions, rt)
	o.old = newForgetter(rt, node, "groups", a.groupLife, keysOf(o.sessions.Table, func(s state.Ref) int64 { return o.rowOf(s, o.span(s)).time }))
	for s := range o.sessions.Table.All() {
		o.list(o.groupOf(s), sessionLane, o.span(s).first, s)
	}
	for r := range o.instants.Table.All() {
		key := o.instants.Table.Key(r)
		o.list(key[8:], instantLane, batch.ReadSortInt(key), r)
	}
	return o
}

func (o *sessionOp) groupOf(s state.Ref) []byte { return o.sessions.Table.Key(s)[versionSize:] }
func (o *sessionOp) span(s state.Ref) timeSpan  { return readSpan(o.sessions.Table.Value(s)[spanAt:]) }

// listing is a session or an instant on the timeline. The zero value is none.
type listing struct {
	ref  state.Ref
	time int64
}

func (o *sessionOp) list(group []byte, lane int, at int64, r state.Ref) {
	var item [8]byte
	var payload [4]byte
	putRef(payload[:], r)
	o.timeline.Open(group).Lane(lane).Insert(batch.AppendSortInt(item[:0], at), payload[:])
}

func (o *sessionOp) unlist(group []byte, lane int, at int64) {
	var item [8]byte
	o.timeline.Delete(o.timeline.Find(group).Lane(lane).Find(batch.AppendSortInt(item[:0], at)))
}

// around returns the last listing at or before a time, and the first after it.
func (o *sessionOp) around(group []byte, lane int, at int64) (before, after listing) {
	return o.aroundIn(o.timeline.Find(group).Lane(lane), at)
}

func (o *sessionOp) aroundIn(listings state.Set, at int64) (before, after listing) {
	var item [8]byte
	below, found, above := listings.Around(batch.AppendSortInt(item[:0], at))
	if found != 0 {
		below = found
	}
	return o.listing(below), o.listing(above)
}

func (o *sessionOp) listing(item state.Ref) listing {
	if item == 0 {
		return listing{}
	}
	return listing{refIn(o.timeline.Payload(item)), batch.ReadSortInt(o.timeline.Item(item))}
}

func (o *sessionOp) Process(in *batch.Batch, out Output) error {
	closed, forgotten := o.closed.get(), o.old.forgotten()
	o.groups.Reset()
	for row := range in.Meta {
		o.groups.Data = append(o.groups.Data, in.Columns[0].Bytes(row)...)
		o.groups.End()
	}
	for row := range in.Meta {
		group, partial := in.Columns[0].Bytes(row), in.Columns[1].Bytes(row)
		span, exported := readSpan(partial), partial[spanSize:]
		var instant state.Ref
		if o.retracts {
			o.key = append(batch.AppendSortInt(o.key[:0], span.first), group...)
			instant = o.instants.Table.Find(o.key)
		}
		// An instant that is still kept takes its changes, however old: its session is open.
		if instant == 0 && span.first < closed {
			o.writer.refuse(group, exported, span.first)
			continue
		} else if instant == 0 && span.first <= forgotten {
			o.writer.refuseForgotten(group, exported, span.first)
			continue
		}
		if o.retracts && instant == 0 {
			instant = o.instants.Ensure(o.key)
			o.list(group, instantLane, span.first, instant)
		}
		s := o.cover(group, o.timeline.FindAt(&o.groups, row).Lane(sessionLane), span)
		o.sessions.Merge(s, exported, 1)
		o.touch(s)
		if instant == 0 {
			continue
		}
		if o.instants.Merge(instant, exported, 1); o.instants.Rows(instant) == 0 {
			o.instants.Delete(instant)
			o.unlist(group, instantLane, span.first)
			o.vacate(s, span.first)
		}
	}
	return o.writer.finish(out)
}

func (o *sessionOp) touch(s state.Ref) {
	if !o.final {
		o.changed.add(o.sessions, s)
	}
}

func (o *sessionOp) create(group []byte, span timeSpan) state.Ref {
	o.key = append(appendVersion(o.key[:0], o.rt.NextVersion()), group...)
	s := o.sessions.Ensure(o.key)
	span.put(o.sessions.Table.Edit(s)[spanAt:])
	o.list(group, sessionLane, span.first, s)
	o.touch(s)
	return s
}

func (o *sessionOp) setSpan(s state.Ref, span timeSpan) {
	old := o.span(s)
	if old.first != span.first {
		o.unlist(o.groupOf(s), sessionLane, old.first)
		o.list(o.groupOf(s), sessionLane, span.first, s)
	}
	if span.last < old.last {
		o.sessions.Table.Hasten(s)
	}
	span.put(o.sessions.Table.Edit(s)[spanAt:])
}

// retire takes a session off the timeline. If it may have been shown, it stays until Flush has withdrawn it.
func (o *sessionOp) retire(s state.Ref) {
	o.unlist(o.groupOf(s), sessionLane, o.span(s).first)
	if o.final {
		o.sessions.Delete(s)
		return
	}
	timeSpan{batch.NoTime, batch.NoTime}.put(o.sessions.Table.Edit(s)[spanAt:])
	o.touch(s)
}

// cover returns the session that holds a span, which is shorter than the gap. It makes, widens or joins sessions as need be.
func (o *sessionOp) cover(group []byte, sessions state.Set, span timeSpan) state.Ref {
	before, after := o.aroundIn(sessions, span.first)
	var s state.Ref
	if before.ref != 0 && span.first-o.span(before.ref).last < o.gap {
		s = before.ref
	}
	for after.ref != 0 && after.time-span.last < o.gap {
		s = o.join(s, after.ref)
		_, after = o.around(group, sessionLane, after.time)
	}
	if s == 0 {
		return o.create(group, span)
	}
	o.setSpan(s, span.with(o.span(s)))
	return s
}

// join moves the smaller of two sessions into the larger, so that no value moves more than a logarithmic number of times.
func (o *sessionOp) join(s, other state.Ref) state.Ref {
	if s == 0 {
		return other
	}
	if o.sessions.Rows(s) < o.sessions.Rows(other) {
		s, other = other, s
	}
	span := o.span(s).with(o.span(other))
	o.exported = o.sessions.Export(o.exported[:0], other)
	o.sessions.Merge(s, o.exported, 1)
	o.retire(other)
	o.setSpan(s, span)
	return s
}

// vacate ends, shortens or splits a session that has lost its last row at a time.
func (o *sessionOp) vacate(s state.Ref, at int64) {
	span := o.span(s)
	before, after := o.around(o.groupOf(s), instantLane, at)
	switch {
	case span.first == span.last:
		o.retire(s)
	case at == span.first:
		o.setSpan(s, timeSpan{after.time, span.last})
	case at == span.last:
		o.setSpan(s, timeSpan{span.first, before.time})
	case after.time-before.time >= o.gap:
		o.split(s, timeSpan{span.first, before.time}, timeSpan{after.time, span.last})
	}
}

// split moves the half with fewer instants to a new session.
func (o *sessionOp) split(s state.Ref, kept, moved timeSpan) {
	group := o.groupOf(s)
	for early, late := kept.first, moved.first; late != moved.last; {
		if early == kept.last {
			kept, moved = moved, kept
			break
		}
		_, nextEarly := o.around(group, instantLane, early)
		_, nextLate := o.around(group, instantLane, late)
		early, late = nextEarly.time, nextLate.time
	}
	o.setSpan(s, kept)
	other := o.create(group, moved)
	for _, item := range o.instantsIn(group, moved) {
		o.exported = o.instants.Export(o.exported[:0], o.listing(item).ref)
		o.sessions.Merge(s, o.exported, -1)
		o.sessions.Merge(other, o.exported, 1)
	}
}

// instantsIn returns the timeline's items for the instants in a span. They are valid until the next call.
func (o *sessionOp) instantsIn(group []byte, span timeSpan) []state.Ref {
	var first [8]byte
	o.moving = o.moving[:0]
	for item := range o.timeline.Find(group).Lane(instantLane).From(batch.AppendSortInt(first[:0], span.first)) {
		if o.listing(item).time > span.last {
			break
		}
		o.moving = append(o.moving, item)
	}
	return o.moving
}

func (o *sessionOp) rowOf(s state.Ref, span timeSpan) resultRow {
	end := span.last + o.gap
	return resultRow{group: o.groupOf(s), start: span.first, end: end, time: end - 1}
}

// Flush withdraws before it shows, as a session may now start where another did.
func (o *sessionOp) Flush(out Output) error {
	o.old.tick()
	for _, s := range o.changed {
		header := o.sessions.Table.Value(s)
		if shown := readSpan(header[shownSpanAt:]); header[shownAt] != 0 && shown.first != o.span(s).first {
			o.writer.withdraw(o.rowOf(s, shown), out)
		}
	}
	for _, s := range o.changed {
		span, header := o.span(s), o.sessions.Table.Edit(s)
		if span.first == batch.NoTime {
			o.sessions.Delete(s)
			continue
		}
		header[0], header[shownAt] = 0, 1
		span.put(header[shownSpanAt:])
		row := o.rowOf(s, span)
		if o.writer.show(s, row, out); o.old != nil {
			o.old.hear(o.sessions.Table.Key(s), row.time)
		}
	}
	o.changed = o.changed[:0]
	return o.writer.finish(out)
}

func (o *sessionOp) Advance(watermark int64, out Output) (int64, error) {
	if !o.frees {
		return heldWatermark(watermark), nil
	}
	promised := o.closed.get()
	watermark = o.closed.raise(watermark)
	o.due = o.sessions.Table.Due(o.due, watermark, func(s state.Ref) int64 { return o.span(s).last + o.gap })
	for due := range slices.Chunk(o.due, freedTogether) {
		for _, s := range due {
			if o.final {
				row := o.rowOf(s, o.span(s))
				row.time = max(row.time, promised) // a retraction may have ended the session before the last watermark
				o.writer.show(s, row, out)
			}
		}
		o.free(due...)
	}
	return watermark, o.writer.finish(out)
}

// freedTogether is enough sessions for their groups to be fetched ahead, and so few that they stay in the processor's cache.
const freedTogether = 256

func (o *sessionOp) free(sessions ...state.Ref) {
	o.groups.Reset()
	for _, s := range sessions {
		o.groups.Data = append(o.groups.Data, o.groupOf(s)...)
		o.groups.End()
	}
	o.unlisted = o.unlisted[:0]
	for i, s := range sessions {
		var first [8]byte
		span := o.span(s)
		o.unlisted = append(o.unlisted, o.timeline.FindAt(&o.groups, i).Lane(sessionLane).Find(batch.AppendSortInt(first[:0], span.first)))
		if o.retracts {
			for _, item := range o.instantsIn(o.groupOf(s), span) {
				o.instants.Delete(o.listing(item).ref)
				o.unlisted = append(o.unlisted, item)
			}
		}
	}
	o.timeline.DeleteAll(o.unlisted)
	for _, s := range sessions {
		o.sessions.Delete(s)
	}
}

// Forget emits nothing: a session's last result stays.
func (o *sessionOp) Forget(readUpTo int64, _ Output) error {
	o.old.forget(readUpTo, func(key []byte) bool {
		if s := o.sessions.Table.Find(key); s != 0 {
			o.free(s)
		}
		return true
	})
	return nil
}
