package operators

import (
	"bytes"

	"streamer/internal/batch"
	"streamer/schemas/debezium"
	"streamer/state"
)

// changeOwners remembers which row each record key last wrote, where the record key does not hold the stream's key.
// It is all that names the row of such a delete, and all that shows when an update has changed the key.
type changeOwners struct {
	key   []int
	stamp int
	// rows has, by debezium.Stamp.Owner, a changeEntry with the key in place of large values.
	rows *state.Table
	old  *forgetter

	resolved      *batch.Batch
	columns       []*batch.Column
	entry, keyNow []byte
}

// resolve returns the events with the keys of their deletes, with a delete for each key that a row has left,
// and without those that are outdated.
func (o *changeOwners) resolve(in *batch.Batch) (_ *batch.Batch, outdated int, err error) {
	if o.rows.Len() == 0 && !o.anyOwned(in) {
		return in, 0, nil
	}
	o.resolved.Reset()
	o.columns = in.Pick(o.columns, o.key)
	for row := range in.Meta {
		before := o.resolved.Len()
		if err := o.take(in, row); err != nil {
			return nil, 0, err
		}
		if o.resolved.Len() == before {
			outdated++
		}
	}
	return o.resolved, outdated, nil
}

func (o *changeOwners) anyOwned(in *batch.Batch) bool {
	for row := range in.Meta {
		if in.Meta[row].Change == batch.Upsert && len(debezium.Stamp(in.Columns[o.stamp].Bytes(row)).Owner()) > 0 {
			return true
		}
	}
	return false
}

func (o *changeOwners) take(in *batch.Batch, row int) (err error) {
	m, stamp := in.Meta[row], debezium.Stamp(in.Columns[o.stamp].Bytes(row))
	var last changeEntry
	if r := o.rows.Find(stamp.Owner()); r != 0 && !stamp.Has(debezium.Truncate) {
		last = o.rows.Value(r)
	}
	switch {
	case len(stamp.Owner()) == 0 || last == nil && m.Change == batch.Delete:
		o.resolved.AppendRows(in, []int32{int32(row)})
		return nil
	case last != nil && stamp.Outdated(last.stamp()):
		return nil
	case m.Change == batch.Delete:
		if o.keyNow = o.keyNow[:0]; last.live() {
			err = o.appendDelete(in, row, last, stamp, m.Version)
		}
	default:
		o.resolved.AppendRows(in, []int32{int32(row)})
		o.keyNow = batch.AppendValues(o.keyNow[:0], o.columns, row)
		if last != nil && last.live() && stamp.Has(debezium.KeyUnsure) && !bytes.Equal(o.keyNow, last.values()) {
			if stamp.Has(debezium.Update) {
				err = o.appendDelete(in, row, last, stamp, m.Version)
			} else {
				// The row went at some earlier time, as in a truncate, and another may have taken its key since.
				err = o.appendDelete(in, row, last, last.stamp(), batch.VersionAfter(last.version()))
			}
		}
	}
	o.entry = append(appendChangeEntry(o.entry[:0], m.Change == batch.Upsert, m.Version, stamp, last), o.keyNow...)
	if o.rows.Put(stamp.Owner(), o.entry); o.old != nil {
		o.old.hear(stamp.Owner(), batch.NoTime)
	}
	return err
}

// appendDelete appends the delete of the row in an entry, with the hidden ports of the event that causes it.
func (o *changeOwners) appendDelete(in *batch.Batch, row int, of changeEntry, stamp debezium.Stamp, version batch.Int128) error {
	out, m := o.resolved, in.Meta[row]
	m.Change, m.Version = batch.Delete, version
	stamps := out.Columns[o.stamp]
	stamps.AppendBytes(stamp)
	debezium.Stamp(stamps.Bytes(out.Len())).Clear(debezium.KeyUnsure)
	_, err := batch.ReadValues(of.values(), out.Pick(nil, o.key))
	out.Meta = append(out.Meta, m)
	for i, c := range out.Columns {
		switch {
		case c.Len() == out.Len():
		case out.Ports[i].Hidden:
			c.AppendRow(in.Columns[i], row)
		default:
			c.AppendNull()
		}
	}
	return err
}
