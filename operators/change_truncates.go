package operators

import (
	"encoding/binary"

	"streamer/internal/batch"
	"streamer/schemas/debezium"
)

// truncates picks out the stamps of truncates.
type truncates struct {
	stamp  int
	picked *batch.Batch
}

func (t *truncates) Process(in *batch.Batch, out Output) error {
	stamps := in.Columns[t.stamp]
	for row := range in.Meta {
		if in.Meta[row].Change == batch.Delete && debezium.Stamp(stamps.Bytes(row)).Has(debezium.Truncate) {
			t.picked.Columns[0].AppendRow(stamps, row)
			t.picked.Meta = append(t.picked.Meta, in.Meta[row])
		}
	}
	return emitAndReset(t.picked, out)
}

// removes reports whether a truncate's entry removes the row of an event.
func (e changeEntry) removes(stamp debezium.Stamp, version batch.Int128) bool {
	if a, b := e.stamp().Table(), stamp.Table(); a != b && a != 0 && b != 0 {
		return false
	}
	if stamp.Placed() && e.stamp().Placed() {
		return stamp.Precedes(e.stamp())
	}
	return version.Less(e.version())
}

// deleteOf returns the version with which a truncate's entry deletes a row. The row's entry keeps its own, as more events
// from before the truncate may follow it, and those have times of their own.
func (e changeEntry) deleteOf(row batch.Int128) batch.Int128 {
	if row.Less(e.version()) {
		return e.version()
	}
	return batch.VersionAfter(row)
}

// truncateKey is empty for a table that is not known.
func truncateKey(table uint32) []byte {
	if table == 0 {
		return nil
	}
	return binary.BigEndian.AppendUint32(nil, table)
}

func (o *changeOrder) lastTruncate(table uint32) changeEntry {
	if r := o.truncate.Find(truncateKey(table)); r != 0 {
		return o.truncate.Value(r)
	}
	return nil
}

// truncateOf returns the entry of a truncate that removes an event's row, or nil.
func (o *changeOrder) truncateOf(stamp debezium.Stamp, version batch.Int128) changeEntry {
	if table := stamp.Table(); table != 0 {
		for _, last := range [...]changeEntry{o.lastTruncate(table), o.lastTruncate(0)} {
			if last != nil && last.removes(stamp, version) {
				return last
			}
		}
		return nil
	}
	for r := range o.truncate.All() {
		if last := changeEntry(o.truncate.Value(r)); last.removes(stamp, version) {
			return last
		}
	}
	return nil
}

// emitTruncated passes on rows that a truncate has overtaken, and then their deletes. A history needs both.
func (o *changeOrder) emitTruncated(in *batch.Batch, out Output) error {
	if len(o.truncated) == 0 {
		return nil
	}
	if err := out.Emit(0, o.sieve.Pick(&o.view, o.truncated)); err != nil {
		return err
	}
	for _, row := range o.truncated {
		m := &o.result.Meta[row]
		m.Change, m.Version = batch.Delete, o.truncateOf(in.Columns[o.stamp].Bytes(int(row)), in.Meta[row].Version).deleteOf(m.Version)
	}
	return out.Emit(0, o.sieve.Pick(&o.view, o.truncated))
}

// ProcessSecond deletes the rows that are older than a truncate. Those that are still to come are deleted as they do.
func (o *changeOrder) ProcessSecond(in *batch.Batch, out Output) error {
	var failures batch.Failures
	o.old.tick()
	for row, m := range in.Meta {
		truncate := appendChangeEntry(nil, false, m.Version, in.Columns[0].Bytes(row), nil)
		table := truncate.stamp().Table()
		if last := o.lastTruncate(table); last == nil || !last.removes(truncate.stamp(), m.Version) {
			o.truncate.Put(truncateKey(table), truncate)
		}
		if err := o.deleteOlder(truncate, m, out); err != nil {
			return err
		}
		if o.old.forgotten() != batch.NoTime {
			failForgotten(&failures, row, "the truncate has not deleted the rows of keys that have been forgotten")
		}
	}
	return out.Reject(in, &failures)
}

func (o *changeOrder) deleteOlder(truncate changeEntry, m batch.Meta, out Output) error {
	key := o.deletes.Pick(nil, o.key)
	emit := func() error {
		o.layout.Fill(&o.view, o.deletes, nil)
		defer o.deletes.Reset()
		return out.Emit(0, &o.view)
	}
	for r := range o.entries.All() {
		last := changeEntry(o.entries.Value(r))
		if !last.live() || !truncate.removes(last.stamp(), last.version()) {
			continue
		}
		m.Version = truncate.deleteOf(last.version())
		if o.entries.Edit(r)[0] = 0; o.old != nil {
			o.old.hear(o.entries.Key(r), batch.NoTime)
		}
		if _, err := batch.ReadValues(o.entries.Key(r), key); err != nil {
			return err
		}
		o.deletes.Meta = append(o.deletes.Meta, m)
		for _, c := range o.deletes.Columns {
			if c.Len() < o.deletes.Len() {
				c.AppendNull()
			}
		}
		if o.deletes.Len() == batch.Size {
			if err := emit(); err != nil {
				return err
			}
		}
	}
	return emit()
}
