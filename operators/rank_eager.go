package operators

import "streamer/internal/batch"

// An eager rank passes every upsert on as it comes, for a history that places rows by their own times. It keeps the rows only
// to tell when a group has lost its last. Until the next Flush, shown holds the row that each group has lost most recently.

func (o *rankOp) passOn(in *batch.Batch, row int, out Output) error {
	o.entry = append(append(o.entry[:0], make([]byte, rankedPayloadAt)...), o.encodePayload(in, row, 0)...)
	if in.Meta[row].Change == batch.Upsert {
		o.insert(in, row)
		return o.emit(o.entry, batch.Upsert, out)
	}
	o.retract(in, row)
	o.touched.Ensure(o.keys.At(row), 0)
	o.shown.Put(o.keys.At(row), o.entry)
	return nil
}

// spare keeps a group that still has rows from being deleted.
func (o *rankOp) spare(group []byte) {
	if r := o.shown.Find(group); r != 0 && o.refill(group).Total() > 0 {
		o.shown.Delete(r)
	}
}
