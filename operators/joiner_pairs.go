package operators

import (
	"streamer/internal/batch"
	"streamer/internal/expr"
	"streamer/state"
)

// pairing is the candidate pairs of one input batch, on their way to the output.
type pairing struct {
	// Each candidate is an input row and a stored row of the other side.
	// On a preserved side, a row's last candidate has no stored row, and stands for the row alone.
	rows    []int32
	refs    []state.Ref
	matches int64 // of the preserved input row whose candidates have not ended yet

	loaded []state.Ref       // the stored rows that have been decoded
	places []int32           // by candidate: its row among those
	recent [recentRows]int32 // by a hash of a Ref: where it may be among those

	where              *expr.Evaluator // nil for none
	met                []bool          // by candidate
	failures, rejected batch.Failures

	// Each output row is an input row and a row of the other side's stored batch. Either may be absent.
	own, others []int32
	output      *batch.Batch
	gathered    []int32
}

const absent = -1

func (p *pairing) add(row int, other state.Ref) {
	p.rows, p.refs = append(p.rows, int32(row)), append(p.refs, other)
}

// emitPairs turns the queued candidates into changes of the output.
func (o *joinerOp) emitPairs(side *joinSide, in *batch.Batch, out Output) error {
	p := &o.pairs
	if len(p.rows) == 0 {
		return nil
	}
	if err := o.loadOthers(side.other); err != nil {
		return err
	}
	if side.idPort != 0 {
		o.loadIDs(side, in.Len())
	}
	if err := o.test(side, in, out); err != nil {
		return err
	}
	o.clearOutput()
	for i, row := range p.rows {
		switch {
		case p.refs[i] == 0:
			o.endRow(side, in, row)
		case p.where == nil || p.met[i]:
			o.match(side, in, row, int32(i))
		}
	}
	for i := range p.output.Meta {
		p.output.Meta[i].Version = o.rt.NextVersion()
	}
	o.fillOutput(side, in)
	if w := witnessOf(out); w != nil {
		o.witnessPairs(side, in, w)
	}
	p.rows, p.refs = p.rows[:0], p.refs[:0]
	return out.Emit(0, p.output)
}

// recentRows is how many decoded rows loadOthers can find again.
const recentRows = 1024

// loadOthers gives each candidate its stored row. A row that many of them share is decoded once.
func (o *joinerOp) loadOthers(other *joinSide) error {
	p, decoded := &o.pairs, other.decoded
	decoded.Reset()
	other.ids.Resize(len(p.refs))
	p.places, p.loaded = p.places[:0], p.loaded[:0]
	for i, r := range p.refs {
		place := &p.recent[uint32(r)*0x9e3779b1>>16%recentRows]
		if int(*place) >= len(p.loaded) || p.loaded[*place] != r {
			*place, p.loaded = int32(len(p.loaded)), append(p.loaded, r)
			if err := o.decode(other, r); err != nil {
				return err
			}
		}
		if p.places = append(p.places, *place); other.idPort != 0 && r != 0 {
			other.ids.Wides[i] = idOf(o.rows.Item(r))
		}
	}
	if other.stored = decoded; decoded.Len() < len(p.refs) {
		other.stored = other.repeated
		other.stored.Gather(decoded, p.places)
	}
	return nil
}

// decode adds a stored row to the side's decoded ones, or NULLs for none.
func (o *joinerOp) decode(side *joinSide, r state.Ref) error {
	rows := side.decoded
	if r == 0 {
		for _, c := range rows.Columns {
			c.AppendNull()
		}
		rows.Meta = append(rows.Meta, batch.Meta{})
		return nil
	}
	payload := o.rows.Payload(r)
	rows.Meta = append(rows.Meta, readMeta(payload, metaWhole))
	_, err := batch.ReadValues(payload[side.portsAt:], rows.Columns)
	return err
}

func (o *joinerOp) loadIDs(side *joinSide, rows int) {
	side.ids.Resize(rows)
	for _, row := range o.pairs.rows {
		side.ids.Wides[row] = idOf(o.items.Bytes(int(row)))
	}
}

func idOf(item []byte) batch.Int128 { return batch.FromBigEndian(item[len(item)-rowIDSize:]) }

// test evaluates `where`. A pair that fails it with an error is no match, and takes the red link when it is made.
func (o *joinerOp) test(side *joinSide, in *batch.Batch, out Output) error {
	p := &o.pairs
	if p.where == nil {
		return nil
	}
	o.clearOutput()
	for i, row := range p.rows {
		if p.refs[i] != 0 {
			o.queue(side, in, row, int32(i), batch.Upsert)
		}
	}
	if len(p.own) == 0 {
		return nil
	}
	o.fillOutput(side, in)
	p.failures.Reset()
	result, err := p.where.Eval(p.output, &p.failures)
	if err != nil {
		return err
	}
	p.met = batch.Sized(p.met, len(p.rows))
	for pair, i := range p.others {
		p.met[i] = !result.IsNull(pair) && result.Ints[pair] != 0
	}
	p.rejected.Reset()
	for _, failure := range p.failures.List() {
		if in.Meta[p.own[failure.Row]].Change == batch.Upsert {
			p.output.Meta[failure.Row].Version = o.rt.NextVersion()
			p.rejected.Add(int(failure.Row), failure.Code, failure.Message)
		}
	}
	return out.Reject(p.output, &p.rejected)
}

// match makes or takes back a pair. The other row's unmatched form may have the pair's key, so each delete comes first.
func (o *joinerOp) match(side *joinSide, in *batch.Batch, row, candidate int32) {
	change := in.Meta[row].Change
	if side.preserved {
		o.pairs.matches++
	}
	if !side.other.preserved {
		o.queue(side, in, row, candidate, change)
		return
	}
	payload := o.rows.Edit(o.pairs.refs[candidate])
	count := matchCount(payload)
	if change == batch.Upsert {
		if setMatchCount(payload, count+1); count == 0 {
			o.queue(side, in, absent, candidate, batch.Delete)
		}
		o.queue(side, in, row, candidate, batch.Upsert)
		return
	}
	o.queue(side, in, row, candidate, batch.Delete)
	if setMatchCount(payload, count-1); count == 1 {
		o.queue(side, in, absent, candidate, batch.Upsert)
	}
}

// endRow follows the last pair of a preserved row.
func (o *joinerOp) endRow(side *joinSide, in *batch.Batch, row int32) {
	change, matches := in.Meta[row].Change, o.pairs.matches
	o.pairs.matches = 0
	if matches == 0 {
		o.queue(side, in, row, absent, change)
	}
	if change == batch.Delete || matches == 0 && !side.in.Changes {
		return
	}
	// A later row of the batch may have retracted this one, and another replaced it. That one's turn comes after.
	if r := o.rows.Find(o.keys.At(int(row))).Lane(side.lane).Find(o.items.Bytes(int(row))); r != 0 {
		setMatchCount(o.rows.Edit(r), matches)
	}
}

func (o *joinerOp) clearOutput() {
	p := &o.pairs
	p.own, p.others, p.output.Meta = p.own[:0], p.others[:0], p.output.Meta[:0]
}

// queue adds an output row. Its time and position are the detail's, if it has one.
func (o *joinerOp) queue(side *joinSide, in *batch.Batch, row, other int32, change batch.Change) {
	p := &o.pairs
	p.own, p.others = append(p.own, row), append(p.others, other)
	if other == absent || row != absent && side == &o.details {
		p.output.Meta = append(p.output.Meta, in.Meta[row])
	} else {
		p.output.Meta = append(p.output.Meta, side.other.stored.Meta[other])
	}
	p.output.Meta[len(p.output.Meta)-1].Change = change
}

func (o *joinerOp) fillOutput(side *joinSide, in *batch.Batch) {
	p := &o.pairs
	p.fillSide(side, in, p.own)
	p.fillSide(side.other, side.other.stored, p.others)
	if o.sidePort == 0 {
		return
	}
	sides := p.output.Columns[o.sidePort]
	sides.Resize(len(p.own))
	for i := range sides.Ints {
		sides.Ints[i] = 0
		if p.own[i] != absent {
			sides.Ints[i] |= 1 << side.lane
		}
		if p.others[i] != absent {
			sides.Ints[i] |= 1 << side.other.lane
		}
	}
}

func (p *pairing) fillSide(side *joinSide, from *batch.Batch, rows []int32) {
	p.gathered = batch.Sized(p.gathered, len(rows))
	anyAbsent := false
	for i, row := range rows {
		p.gathered[i], anyAbsent = max(row, 0), anyAbsent || row == absent
	}
	fill := func(port int, from *batch.Column) {
		column := p.output.Columns[port]
		if column.Gather(from, p.gathered); anyAbsent {
			for i, null := range column.NullMask() {
				column.Nulls[i] = null || rows[i] == absent
			}
		}
	}
	for port := range side.in.Ports {
		fill(side.firstPort+port, from.Columns[port])
	}
	if side.idPort != 0 {
		fill(side.idPort, side.ids)
	}
}
