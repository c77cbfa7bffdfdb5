package operators

import (
	"encoding/binary"
	"fmt"
	"iter"
	"time"

	"streamer/internal/batch"
	"streamer/internal/spec"
	"streamer/state"
)

// CheckForgetAfter returns the value of a forget_after field, which is 0 if it is not set.
func CheckForgetAfter(field spec.Value[time.Duration]) (time.Duration, error) {
	if field.Set() && field.Value < time.Second {
		return 0, field.Errorf("`forget_after` is 1s or more; leave it out to remember for ever")
	}
	return field.Value, nil
}

// shorter returns the shorter of two spans, of which 0 is for ever.
func shorter(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

// forgetter is how every node does forget_after. It keeps when each of the node's keys was last heard of, in a table of its own,
// so that the setting may come, change and go with no rebuild. It is nil for a node that has never had the setting.
//
// A key is heard of by the clock, and forgotten by how far the topics have been read. So no outage or backlog makes a
// node forget a key before it has seen all records that were produced within the span.
type forgetter struct {
	rt    *Runtime
	after int64 // in µs; 0 if the node no longer forgets
	// heard holds a time by which the key had last come, and its event time. A key stays until both are old.
	heard *state.Table
	// newest is the greatest event time that has been forgotten.
	newest closedMark

	now int64
	due []state.Ref
}

const (
	heardEventAt, heardSize = 8, 16
	forgottenTable          = " forgotten"
	// ForgetSteps is into how many steps forget_after is cut: a busy key is logged, and an old one looked for, once in each.
	ForgetSteps = 16
)

// newForgetter takes the keys that the node has, with their event times. They count as heard of now if the setting is new.
func newForgetter(rt *Runtime, node, what string, after time.Duration, keys iter.Seq2[[]byte, int64]) *forgetter {
	if after == 0 && !rt.State.Has(node, what+forgottenTable) {
		return nil
	}
	f := &forgetter{
		rt: rt, after: after.Microseconds(), heard: rt.State.Table(node, what+" heard"), newest: closedMark{rt.State.Table(node, what+forgottenTable)},
	}
	if f.newest.table.Len() == 0 {
		f.newest.table.Put(nil, batch.AppendSortInt(nil, batch.NoTime))
	}
	if f.tick(); after == 0 {
		f.heard.Clear()
	} else if f.heard.Len() == 0 {
		for key, at := range keys {
			f.hear(key, at)
		}
	}
	return f
}

// keysOf gives a table's keys to newForgetter. eventTime is nil if they have none.
func keysOf(table *state.Table, eventTime func(state.Ref) int64) iter.Seq2[[]byte, int64] {
	return func(yield func([]byte, int64) bool) {
		for r := range table.All() {
			at := batch.NoTime
			if eventTime != nil {
				at = eventTime(r)
			}
			if !yield(table.Key(r), at) {
				return
			}
		}
	}
}

func (f *forgetter) active() bool { return f != nil && f.after > 0 }

// tick reads the clock, for the keys of one batch.
func (f *forgetter) tick() {
	if f.active() {
		f.now = f.rt.Now().UnixMicro()
	}
}

// hear notes that a key has come, and reports whether it is now kept for longer.
func (f *forgetter) hear(key []byte, eventTime int64) (renewed bool) {
	if f.after == 0 {
		return false
	}
	r, made := f.heard.Ensure(key, heardSize)
	until, at := f.entry(r)
	if renewed = made || until < f.now; renewed {
		until = f.now + f.after/ForgetSteps
	}
	if renewed || at != eventTime {
		binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(f.heard.Edit(r)[:0], uint64(until)), uint64(eventTime))
	}
	return renewed
}

// release is for a key that the node has deleted, and that is not likely to come again.
func (f *forgetter) release(key []byte) { dropFrom(f.heard)(key) }

// hearAll is hear for a batch's keys, which have no event time.
func (f *forgetter) hearAll(keys *state.Keys) {
	if !f.active() {
		return
	}
	f.tick()
	for i := range keys.Len() {
		f.hear(keys.At(i), batch.NoTime)
	}
}

func (f *forgetter) entry(r state.Ref) (until, eventTime int64) {
	value := f.heard.Value(r)
	return int64(binary.LittleEndian.Uint64(value)), int64(binary.LittleEndian.Uint64(value[heardEventAt:]))
}

func heardLater(value, other []byte) bool {
	return int64(binary.LittleEndian.Uint64(value)) > int64(binary.LittleEndian.Uint64(other))
}

// forget hands the keys that are old enough to drop, which may find one gone already. One that it returns false for is heard of anew.
func (f *forgetter) forget(readUpTo int64, drop func(key []byte) bool) {
	if !f.active() {
		return
	}
	f.tick()
	f.due = f.heard.Due(f.due, readUpTo-f.after, func(r state.Ref) int64 { until, at := f.entry(r); return max(until, at) })
	newest := batch.NoTime
	for r := range f.heard.Each(f.due) {
		if _, at := f.entry(r); drop(f.heard.Key(r)) {
			newest = max(newest, at)
			f.heard.Delete(r)
		} else {
			f.hear(f.heard.Key(r), at)
		}
	}
	f.newest.raise(newest)
}

// forgotten returns the greatest event time of any key that has been forgotten, or batch.NoTime.
func (f *forgetter) forgotten() int64 {
	if f == nil {
		return batch.NoTime
	}
	return f.newest.get()
}

// dropFrom returns what deletes a key from some tables, for forget.
func dropFrom(tables ...*state.Table) func([]byte) bool {
	return func(key []byte) bool {
		for _, table := range tables {
			if r := table.Find(key); r != 0 {
				table.Delete(r)
			}
		}
		return true
	}
}

func failForgotten(failures *batch.Failures, row int, what string) {
	failures.Add(row, batch.CodeLate, fmt.Sprintf("%s; a longer forget_after keeps such keys, and a rebuild takes this in", what))
}
