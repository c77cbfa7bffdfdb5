package operators

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"streamer/internal/batch"
	"streamer/state"
)

// A held row's key is its place in time, the bytes that it is ordered by, and its ports. The place is its window's
// start, or its own time in a session. Its value is how often it is there, where in the key its ports start, and its Meta.
const (
	placeSize   = 8
	heldPortsAt = 8
	heldMetaAt  = heldPortsAt + 4
)

type sorterOp struct {
	*sorting
	held  *state.Table
	clock *windowClock // nil unless the windows are fixed
	gate  *timeGate    // nil with no window
	next  func() batch.Int128

	columns  []*batch.Column
	key      []byte
	failures batch.Failures
	due      []state.Ref
	sorted   *batch.Batch
}

// heldRow has the start of a row's order beside its entry, so that most comparisons stay in cache.
type heldRow struct {
	place     int64
	high, low uint64
	ref       state.Ref
}

func newSorterOp(s *sorting, node string, rt *Runtime) *sorterOp {
	o := &sorterOp{sorting: s, held: rt.State.Table(node, "held"), next: rt.NextVersion, sorted: batch.New(s.ports)}
	if s.window != nil {
		o.gate = s.gate(rt, node)
	}
	if s.window != nil && s.window.gap == 0 {
		o.clock = s.window.clock(0)
	}
	return o
}

func (o *sorterOp) Process(in *batch.Batch, out Output) error {
	o.failures.Reset()
	if o.gate != nil {
		o.gate.check(in.Meta, &o.failures)
	}
	o.columns = in.Pick(o.columns, o.stored)
	for row := range in.Meta {
		if m := &in.Meta[row]; !o.failures.Has(row) && !o.hold(m, o.encode(in, row)) {
			failClosed(&o.failures, row, m.Time)
		}
	}
	return out.Reject(in, &o.failures)
}

// encode fills all of key but its place, and returns where the ports start.
func (o *sorterOp) encode(in *batch.Batch, row int) int {
	o.key = batch.Sized(o.key, placeSize)
	for _, level := range o.order {
		o.key = in.Columns[level.port].AppendSortKey(o.key, row, level.descending)
	}
	// Ties keep their source order. Changing rows have none that is the same in every run, so their ports decide.
	if !o.distinct && !o.retracts {
		o.key = appendVersion(o.key, in.Meta[row].Version)
	}
	portsAt := len(o.key)
	o.key = batch.AppendValues(o.key, o.columns, row)
	return portsAt
}

// hold adds a row to its windows or takes it out. It reports false for one to take out that has been passed on.
func (o *sorterOp) hold(m *batch.Meta, portsAt int) (found bool) {
	switch {
	case o.window == nil:
		return o.holdAt(0, m, portsAt)
	case o.clock == nil:
		return o.holdAt(m.Time, m, portsAt)
	}
	for start := range o.clock.starts(m.Time) {
		found = o.holdAt(start, m, portsAt) || found
	}
	return found
}

func (o *sorterOp) holdAt(place int64, m *batch.Meta, portsAt int) bool {
	batch.AppendSortInt(o.key[:0], place)
	if m.Change == batch.Delete {
		r := o.held.Find(o.key)
		if r != 0 && addCount(o.held.Edit(r), -1) == 0 {
			o.held.Delete(r)
		}
		return r != 0
	}
	r, made := o.held.Ensure(o.key, heldMetaAt+metaWhole)
	value := o.held.Edit(r)
	if addCount(value, 1); made {
		appendMeta(binary.LittleEndian.AppendUint32(value[:heldPortsAt], uint32(portsAt)), m, metaWhole)
	}
	return true
}

func addCount(value []byte, delta int64) int64 {
	count := int64(binary.LittleEndian.Uint64(value)) + delta
	binary.LittleEndian.PutUint64(value, uint64(count))
	return count
}

// Advance passes on the windows that have closed. Its watermark stays at the start of the first that has not.
func (o *sorterOp) Advance(watermark int64, out Output) (int64, error) {
	if o.gate != nil {
		watermark = o.gate.closed.raise(watermark)
	}
	if watermark == batch.NoTime || o.window == nil && watermark != batch.EndOfTime {
		return batch.NoTime, nil
	}
	for rows := o.dueRows(watermark); len(rows) > 0; {
		size, end := o.firstWindow(rows)
		if end > watermark {
			return rows[0].place, nil
		}
		if err := o.emit(rows[:size], rows[0].place, end, out); err != nil {
			return 0, err
		}
		rows = rows[size:]
	}
	if o.clock != nil && watermark != batch.EndOfTime {
		for start := range o.clock.starts(watermark) {
			return start, nil
		}
	}
	return watermark, nil
}

// dueRows returns, by place, the rows of closed fixed windows, or else all rows up to the watermark.
func (o *sorterOp) dueRows(watermark int64) []heldRow {
	o.due = o.held.Due(o.due, watermark, func(r state.Ref) int64 {
		place := batch.ReadSortInt(o.held.Key(r))
		if o.clock != nil {
			return o.clock.end(place)
		}
		return place
	})
	rows := make([]heldRow, len(o.due))
	for i, r := range o.due {
		var start [placeSize + 16]byte
		copy(start[:], o.held.Key(r))
		rows[i] = heldRow{batch.ReadSortInt(start[:]), binary.BigEndian.Uint64(start[placeSize:]), binary.BigEndian.Uint64(start[placeSize+8:]), r}
	}
	slices.SortFunc(rows, func(a, b heldRow) int { return cmp.Compare(a.place, b.place) })
	return rows
}

// firstWindow returns how many of the rows are in the first one's window, and when that ends.
func (o *sorterOp) firstWindow(rows []heldRow) (size int, end int64) {
	if o.window == nil {
		return len(rows), batch.EndOfTime
	}
	for size = 1; size < len(rows) && rows[size].place-rows[size-1].place < max(o.window.gap, 1); size++ {
	}
	if o.clock != nil {
		return size, o.clock.end(rows[0].place)
	}
	return size, rows[size-1].place + o.window.gap
}

func (o *sorterOp) compare(a, b heldRow) int {
	switch {
	case a.high != b.high:
		return cmp.Compare(a.high, b.high)
	case a.low != b.low:
		return cmp.Compare(a.low, b.low)
	}
	return bytes.Compare(o.held.Key(a.ref)[placeSize:], o.held.Key(b.ref)[placeSize:])
}

// emit passes on one window, and forgets it. Its rows get rising versions, so in a keyed table the last of a key wins.
func (o *sorterOp) emit(rows []heldRow, start, end int64, out Output) error {
	slices.SortFunc(rows, o.compare)
	for i, row := range rows {
		count := int(binary.LittleEndian.Uint64(o.held.Value(row.ref)))
		if o.distinct {
			repeats := count - 1
			if i > 0 && o.compare(rows[i-1], row) == 0 {
				repeats++
			}
			if count -= repeats; repeats > 0 {
				out.Count(Filtered, repeats)
			}
		}
		for range count {
			if err := o.pass(row.ref, start, end, out); err != nil {
				return err
			}
		}
	}
	for _, row := range rows {
		o.held.Delete(row.ref)
	}
	return emitAndReset(o.sorted, out)
}

func (o *sorterOp) pass(r state.Ref, start, end int64, out Output) error {
	value := o.held.Value(r)
	m := readMeta(value[heldMetaAt:], metaWhole)
	m.Version = o.next()
	o.sorted.Meta = append(o.sorted.Meta, m)
	if o.window != nil {
		bounds := o.sorted.Columns[len(o.stored):]
		bounds[0].Ints, bounds[1].Ints = append(bounds[0].Ints, start), append(bounds[1].Ints, end)
	}
	ports := o.held.Key(r)[binary.LittleEndian.Uint32(value[heldPortsAt:]):]
	if _, err := batch.ReadValues(ports, o.sorted.Columns[:len(o.stored)]); err != nil || o.sorted.Len() < batch.Size {
		return err
	}
	return emitAndReset(o.sorted, out)
}
