package operators

import (
	"bytes"
	"errors"
	"fmt"
	"math"

	"streamer/internal/batch"
	"streamer/state"
)

// dimensionOp passes rows down route 0, and sends what they change to the table down route 1.
type dimensionOp struct {
	*dimensioning
	members
	rt      *Runtime
	table   DimensionTable
	check   func(*batch.Batch, *batch.Failures)
	formula *Formula // of effective

	greatest int64 // surrogate
	loaded   bool
	counts   struct{ inserted, updated, unchanged, closed int }

	keys           state.Keys
	source         ruleColumns
	times          []int64 // by row
	borrowedTime   []bool  // by row: the time is not the row's own, so it gives way to a later one in the state
	written, trial *tableRows
	screened, view batch.Batch
	surrogates     []*batch.Column

	failures, unfit batch.Failures
	sieve           Sieve
}

func newDimensionOp(d *dimensioning, table DimensionTable, node string, rt *Runtime) *dimensionOp {
	o := &dimensionOp{
		dimensioning: d, members: openMembers(rt.State, node), rt: rt, table: table, check: table.NewCheck(),
		written: d.newTableRows(), trial: d.newTableRows(), screened: batch.Batch{Ports: d.ports},
		surrogates: []*batch.Column{batch.NewColumn(batch.Of(batch.Bigint))},
	}
	if d.effective != nil {
		o.formula = NewFormula(d.effective, d.in, rt)
	}
	return o
}

func (o *dimensionOp) Process(in *batch.Batch, out Output) (err error) {
	counter := o.counter.Find(nil)
	if o.greatest = 0; counter != 0 {
		o.greatest = batch.ReadSortInt(o.counter.Value(counter))
	}
	if counter == 0 || o.table.Rebuilds() && !o.loaded {
		if o.greatest, err = o.load(counter == 0); err != nil {
			return err
		}
	}
	o.failures.Reset()
	o.source.pick(in, &o.inputs)
	o.requireKeys()
	if err := o.findTimes(in); err != nil {
		return err
	}
	o.screen(in)
	encodeKeys(&o.keys, o.source.columns[ruleKey], in.Len())
	o.surrogates[0].Resize(in.Len())
	for row := range in.Meta {
		if !o.failures.Has(row) {
			if err := o.apply(row, &in.Meta[row], out); err != nil {
				return err
			}
		}
	}
	o.entry = batch.AppendSortInt(o.entry[:0], o.greatest)
	o.counter.Put(nil, o.entry)
	o.report(out)
	if err := o.send(out); err != nil {
		return err
	}
	o.layout.Fill(&o.view, in, o.surrogates)
	return o.sieve.Finish(in, &o.view, &o.failures, out)
}

func (o *dimensionOp) report(out Output) {
	c := &o.counts
	out.Count(Inserted, c.inserted)
	out.Count(Updated, c.updated)
	out.Count(Unchanged, c.unchanged)
	out.Count(Closed, c.closed)
	c.inserted, c.updated, c.unchanged, c.closed = 0, 0, 0, 0
}

func (o *dimensionOp) requireKeys() {
	for i, column := range o.source.columns[ruleKey] {
		for row, null := range column.Nulls {
			if null {
				o.failures.Add(row, batch.CodeNull, fmt.Sprintf("key port %q is NULL", o.ports[o.columns[ruleKey][i]].Name))
			}
		}
	}
}

// findTimes gives each row the time at which it takes effect.
func (o *dimensionOp) findTimes(in *batch.Batch) (err error) {
	var effective *batch.Column
	if o.formula != nil {
		if effective, err = o.formula.Eval(in, &o.failures); err != nil {
			return err
		}
	}
	o.times, o.borrowedTime = batch.Sized(o.times, in.Len()), batch.Sized(o.borrowedTime, in.Len())
	start := o.rt.Expr.Start.UnixMilli() * 1000
	for row := range in.Meta {
		m, at, borrowed := &in.Meta[row], start, false
		switch {
		case o.since < 0:
			at, borrowed = 0, true
		case !o.timed && o.in.Bounded:
			borrowed = true
		case !o.timed: // a run may last for months, and a rebuild must find the same versions
			at, borrowed = recordTimeOr(m, start), true
		case effective != nil && !effective.IsNull(row):
			at = effective.Ints[row]
		case m.Time != batch.NoTime && (effective == nil || m.Change == batch.Delete):
			at = m.Time
		case m.Change == batch.Delete: // it may hold only its key
			at, borrowed = recordTimeOr(m, start), true
		default:
			o.failures.Add(row, batch.CodeNull, "the effective time is NULL")
		}
		if at < firstValid || at >= lastValid {
			o.failures.Add(row, batch.CodeOverflow, fmt.Sprintf("effective time %s is outside 1900-01-01 to 2299-12-30", timeText(at)))
		}
		o.times[row], o.borrowedTime[row] = at, borrowed
	}
	return nil
}

func recordTimeOr(m *batch.Meta, otherwise int64) int64 {
	if produced, known := m.RecordTime(); known {
		return produced.UnixMicro()
	}
	return otherwise
}

// apply makes one row's change, and finds its surrogate.
func (o *dimensionOp) apply(row int, meta *batch.Meta, out Output) (err error) {
	var m member
	r := o.latest.FindAt(&o.keys, row)
	if m.values[ruleKey] = o.keys.At(row); r != 0 {
		m.read(o.keys.At(row), o.latest.Value(r))
	}
	// Of one version, the upsert wins: a row that changes routes is a delete on one and an upsert on another.
	order := meta.Version.Cmp(m.order)
	outdated := r != 0 && (o.in.Changes || !o.timed) && (order < 0 || order == 0 && meta.Change == batch.Delete)
	switch {
	case outdated && m.status == memberAbsent && meta.Change == batch.Upsert:
		o.failures.Add(row, batch.CodeLate, "a later change has deleted this key, which the table never had")
	case outdated || !o.updates && (m.status != memberAbsent || meta.Change == batch.Delete):
		o.counts.unchanged++
	case meta.Change == batch.Delete:
		err = o.remove(&m, r, row, meta, out)
	default:
		err = o.upsert(&m, r, row, meta, out)
	}
	if o.surrogates[0].Ints[row] = m.surrogate; m.status == memberAbsent {
		o.surrogates[0].SetNull(row)
	}
	return err
}

// timeOf returns when a row takes effect, or fails it if that is before its key's last change of version.
func (o *dimensionOp) timeOf(m *member, row int) (at int64, ok bool) {
	at, last := o.times[row], m.since
	if m.status == memberClosed {
		last = m.to
	}
	if m.status == memberAbsent || at >= last {
		return at, true
	}
	if !o.borrowedTime[row] {
		o.failures.Add(row, batch.CodeLate, fmt.Sprintf("effective time %s is before %s, when this key last changed", timeText(at), timeText(last)))
	}
	return last, o.borrowedTime[row]
}

// save stores a key's last version. The member's values are not valid afterwards.
func (o *dimensionOp) save(m *member, r state.Ref, cause *batch.Meta) {
	if m.order = cause.Version; r == 0 {
		o.latest.Put(m.values[ruleKey], o.encode(m))
	} else {
		o.latest.Set(r, o.encode(m))
	}
}

func (o *dimensionOp) remove(m *member, r state.Ref, row int, meta *batch.Meta, out Output) error {
	if m.status != memberCurrent {
		o.counts.unchanged++
		o.save(m, r, meta)
		return nil
	}
	at, ok := o.timeOf(m, row)
	if !ok {
		return nil
	}
	m.status, m.to = memberClosed, at
	if ok, err := o.fits(m, row); !ok {
		return err
	}
	if o.history >= 0 {
		o.counts.closed++
	}
	defer o.save(m, r, meta)
	return o.write(m, meta, out)
}

func (o *dimensionOp) upsert(m *member, r state.Ref, row int, meta *batch.Meta, out Output) error {
	values, was := o.source.encode(o.keys.At(row), row), m.status
	opens := was != memberCurrent || !bytes.Equal(values[ruleHistory], m.values[ruleHistory])
	overwrites := !bytes.Equal(values[ruleOverwrite], m.values[ruleOverwrite])
	if !opens && !overwrites {
		o.counts.unchanged++
		appendVersion(o.latest.Edit(r)[:0], meta.Version)
		return nil
	}
	at, ok := o.timeOf(m, row)
	if !ok {
		return nil
	}
	if was == memberCurrent {
		o.counts.updated++
	} else {
		o.counts.inserted++
	}
	if was == memberCurrent || was == memberClosed && o.history >= 0 {
		values[ruleKeep] = m.values[ruleKeep]
	}
	m.values[ruleOverwrite] = values[ruleOverwrite]
	var err error
	if overwrites {
		for earlier := *m; err == nil && o.stepBack(&earlier); {
			err = o.write(&earlier, meta, out)
		}
	}
	switch {
	case err != nil:
	case was == memberAbsent:
		m.number, m.previous, m.since = 1, 1, at
		if err = o.number(m); o.history >= 0 {
			m.from = firstValid
		}
	case o.history < 0:
		m.since = at
	case opens && at > m.since:
		err = o.succeed(m, at, meta, out)
	}
	if err != nil {
		return err
	}
	if m.status, m.values = memberCurrent, values; o.history >= 0 {
		m.to = lastValid
	}
	defer o.save(m, r, meta)
	return o.write(m, meta, out)
}

// succeed closes a version, unless a delete has, and makes m the next.
func (o *dimensionOp) succeed(m *member, at int64, cause *batch.Meta, out Output) error {
	if m.status == memberCurrent {
		m.status, m.to = memberClosed, at
	}
	o.retire(*m)
	if err := o.write(m, cause, out); err != nil {
		return err
	}
	m.previous, m.number, m.since, m.from = m.number, m.number+1, at, at
	return o.number(m)
}

// number gives a new version its surrogate.
func (o *dimensionOp) number(m *member) error {
	if o.surrogate < 0 {
		return nil
	}
	if o.reserved.Len() > 0 {
		if r := o.reserved.Find(o.versionKey(m.values[ruleKey], m.number)); r != 0 {
			m.surrogate = batch.ReadSortInt(o.reserved.Value(r))
			o.reserved.Delete(r)
			return nil
		}
	}
	if o.greatest == math.MaxInt64 {
		return errors.New("the table holds the greatest bigint as a surrogate, so there is no next one")
	}
	o.greatest++
	m.surrogate = o.greatest
	return nil
}
