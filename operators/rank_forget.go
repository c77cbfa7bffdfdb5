package operators

import (
	"bytes"
	"slices"

	"streamer/internal/batch"
)

// startForgetting makes the forgetters of groups and, if they can be retracted, of rows. A row goes by its key in the reserve.
func (o *rankOp) startForgetting(node string) {
	o.oldGroups = newForgetter(o.rt, node, "groups", o.forgetAfter, func(yield func([]byte, int64) bool) {
		for r := range o.rows.All() {
			if !yield(o.rows.Group(r), batch.NoTime) {
				return
			}
		}
	})
	if !o.in.Changes {
		return
	}
	o.oldRows = newForgetter(o.rt, node, "rows", o.forgetAfter, func(yield func([]byte, int64) bool) {
		for r := range o.rows.All() {
			if !yield(o.reserve.keyOf(o.rows.Group(r), o.rows.Item(r)), batch.NoTime) {
				return
			}
		}
		keysOf(o.reserve.rows, nil)(yield)
	})
}

// Forget changes no row: what a group shows stays as it is.
func (o *rankOp) Forget(readUpTo int64, out Output) error {
	o.oldGroups.forget(readUpTo, func(group []byte) bool {
		o.reserve.drain(group, func(_, _ []byte) {})
		o.rows.DeleteAll(slices.Collect(o.rows.Find(group).All()))
		return true
	})
	o.oldRows.forget(readUpTo, o.forgetRow)
	return o.Flush(out)
}

// forgetRow keeps a row that is shown, as it has to be deleted when it falls out.
func (o *rankOp) forgetRow(key []byte) bool {
	group, item := splitReserveKey(key)
	if o.reserve.remove(group, item) {
		return true
	}
	set := o.rows.Find(group)
	r := set.Find(item)
	if r == 0 {
		return true
	}
	if set.Total() <= o.limit || bytes.Compare(item, o.cutoff(set)) <= 0 {
		if o.rekeyed {
			o.touched.Ensure(group, 0) // which shows its rows again, so that the next nodes keep them too
		}
		return false
	}
	o.rows.Delete(r)
	return true
}
