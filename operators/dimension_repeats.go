package operators

import (
	"encoding/binary"
	"slices"

	"streamer/internal/batch"
	"streamer/state"
)

// mostLastingRepeats bounds what a nightly snapshot leaves in the state.
const mostLastingRepeats = 100

// lastingRepeats holds the times of each key's latest repeats from load to load. Each load reads its versions from the
// table, which does not show that a row has said the same again.
//
// An entry has the time up to which repeats have been forgotten, and then their times. Each is stored as its distance from
// what the two before it suggest, so a row that comes every night takes one byte.
type lastingRepeats struct {
	table *state.Table
	times []int64
	entry []byte
}

const lastingRepeatsSuffix = "repeats"

// OutlastsLoad reports whether a table of a step that only files and queries feed is kept for their next load.
func OutlastsLoad(suffix string) bool { return suffix == lastingRepeatsSuffix }

// read returns a key's times, which are valid until the next call. r may be nil.
func (r *lastingRepeats) read(key []byte) (horizon int64, times []int64) {
	if r == nil {
		return batch.NoTime, nil
	}
	found := r.table.Find(key)
	if r.times = r.times[:0]; found == 0 {
		return batch.NoTime, r.times
	}
	entry := r.table.Value(found)
	horizon, width := binary.Varint(entry)
	for at, step := int64(0), int64(0); len(entry) > width; {
		change, size := binary.Varint(entry[width:])
		if step += change; len(r.times) == 0 {
			at, step = step, 0
		}
		at += step
		r.times, width = append(r.times, at), width+size
	}
	return horizon, r.times
}

func (r *lastingRepeats) add(key []byte, at int64) {
	horizon, times := r.read(key)
	place, known := slices.BinarySearch(times, at)
	if r == nil || known || at <= horizon {
		return
	}
	r.times = slices.Insert(times, place, at)
	if times = r.times; len(times) > mostLastingRepeats {
		horizon, times = times[0], times[1:]
	}
	r.entry = binary.AppendVarint(binary.AppendVarint(r.entry[:0], horizon), times[0])
	for i, step := 1, int64(0); i < len(times); i++ {
		r.entry, step = binary.AppendVarint(r.entry, times[i]-times[i-1]-step), times[i]-times[i-1]
	}
	r.table.Put(key, r.entry)
}

// keep drops the entries of keys that the table no longer has, and all if they were made for another key.
func (r *lastingRepeats) keep(owner string, members *state.Table) {
	if found := r.table.Find(nil); found == 0 || string(r.table.Value(found)) != owner {
		r.table.Clear()
	}
	for _, entry := range slices.Collect(r.table.All()) {
		if members.Find(r.table.Key(entry)) == 0 {
			r.table.Delete(entry)
		}
	}
	r.table.Put(nil, []byte(owner))
}

// recallRepeat makes a moment of the first repeat after a time that an earlier load has seen, if that is in the same version.
// That is where the version goes on, should a change cut it.
func (o *dimensionOp) recallRepeat(at int64) {
	l := &o.line
	i := l.indexAt(at)
	if l.inOrder || i < 0 {
		return
	}
	_, times := l.lasting.read(l.key())
	next, _ := slices.BinarySearch(times, at+1)
	if next == len(times) || times[next] >= l.versions[i].to {
		return
	}
	if before, found, _ := l.around(repeatLane, times[next]); found.ref == 0 {
		l.moments.put(l.key(), repeatLane, place{at: times[next]}, l.versions[i].digestOf(before))
	}
}
