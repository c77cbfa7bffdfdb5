package flow

import "streamer/internal/batch"

// Parcel is rows or a watermark on their way to another shard. Between shards that commit together it needs no encoding.
// Whoever has it must give it to Take or Post, once.
type Parcel struct {
	from   *exchange
	rows   *batch.Batch // nil for a watermark
	visits []*visit
	mark   Mark
}

// HasRows is false for a watermark.
func (p Parcel) HasRows() bool { return p.rows != nil }

// Post gives the parcel to Config.Send after all. Only its sender's goroutine may call it.
func (p Parcel) Post(shard int) {
	if p.rows == nil {
		p.from.sendMark(shard, p.mark)
		return
	}
	p.from.sendVisits(shard, p.visits)
	p.from.sendRows(shard, p.rows)
	p.recycle()
}

// Take is Receive for a parcel from a flow of the same plan.
func (f *Flow) Take(p Parcel) error {
	x := f.exchanges[p.from.id]
	if p.rows == nil {
		x.marks[p.from.flow.config.Shard] = p.mark
		return nil
	}
	defer p.recycle()
	return x.arrive(p.rows, p.visits)
}

func (p Parcel) recycle() {
	p.rows.Reset()
	select {
	case p.from.spare <- p.rows:
	default:
	}
}

func (x *exchange) dispatch(shard int, p Parcel) {
	if hand := x.flow.config.Hand; hand == nil || !hand(shard, p) {
		p.Post(shard)
	}
}

func (x *exchange) emptyBatch() *batch.Batch {
	select {
	case rows := <-x.spare:
		return rows
	default:
		return batch.New(x.received.Ports)
	}
}
