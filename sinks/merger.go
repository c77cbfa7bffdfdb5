package sinks

import (
	"streamer/internal/batch"
	"streamer/state"
)

// Merger follows Input.Updates where no row can be read back: it remembers each key, and passes on whole rows.
// A key's entry is a byte that says whether it has a row, the version of its last change, and the values of Input.Kept.
type Merger struct {
	in    Input
	kept  []int
	rows  *state.Table
	write Check

	// taken lists some changes of different keys, and merged has them as whole rows.
	taken   []int32
	inTaken map[string]bool
	merged  *batch.Batch

	keys       state.Keys
	key, saved []*batch.Column
	entry      []byte
	failures   batch.Failures
}

const mergedValuesAt = 1 + 16

// NewMerger returns a Merger that hands its rows to write.
func NewMerger(in Input, rows *state.Table, write Check) *Merger {
	m := &Merger{in: in, kept: in.Kept(), rows: rows, write: write, inTaken: map[string]bool{}, merged: batch.New(in.Ports)}
	m.saved = m.merged.Pick(nil, m.kept)
	return m
}

// Write is Writer.Write.
func (m *Merger) Write(in *batch.Batch, failures *batch.Failures) error {
	m.key = in.Pick(m.key, m.in.Key)
	m.keys.Reset()
	for row := range in.Meta {
		m.keys.Data = batch.AppendValues(m.keys.Data, m.key, row)
		m.keys.End()
	}
	for row := range in.Meta {
		// What a change does depends on whether the one before it could be written.
		if m.inTaken[string(m.keys.At(row))] {
			if err := m.flush(in, failures); err != nil {
				return err
			}
		}
		if err := m.take(in, row, failures); err != nil {
			return err
		}
	}
	return m.flush(in, failures)
}

func (m *Merger) take(in *batch.Batch, row int, failures *batch.Failures) (err error) {
	var entry []byte
	var last batch.Int128
	if r := m.rows.FindAt(&m.keys, row); r != 0 {
		entry = m.rows.Value(r)
		last = batch.FromBigEndian(entry[1:mergedValuesAt])
	}
	exists := entry != nil && entry[0] != 0
	switch action := m.in.Updates.DecideAfter(last, exists, &in.Meta[row]); action {
	case Ignore, Reject:
		Leave(failures, row, action, exists)
		return nil
	case Update:
		_, err = batch.ReadValues(entry[mergedValuesAt:], m.saved)
	default:
		for i, port := range m.kept {
			m.saved[i].AppendRow(in.Columns[port], row)
		}
	}
	m.taken, m.inTaken[string(m.keys.At(row))] = append(m.taken, int32(row)), true
	return err
}

func (m *Merger) flush(in *batch.Batch, failures *batch.Failures) error {
	if len(m.taken) == 0 {
		return nil
	}
	for port, column := range m.merged.Columns {
		if column.Len() == 0 {
			column.AppendRows(in.Columns[port], m.taken)
		}
	}
	for _, row := range m.taken {
		meta := in.Meta[row]
		meta.Flag = batch.Unflagged
		m.merged.Meta = append(m.merged.Meta, meta)
	}
	m.failures.Reset()
	if err := m.write(m.merged, &m.failures); err != nil {
		return err
	}
	for _, f := range m.failures.List() {
		failures.Add(int(m.taken[f.Row]), f.Code, f.Message)
	}
	for i, row := range m.taken {
		if delete(m.inTaken, string(m.keys.At(int(row)))); m.failures.Has(i) {
			continue
		}
		version := in.Meta[row].Version.BigEndian()
		if m.entry = append(append(m.entry[:0], 0), version[:]...); in.Meta[row].Change != batch.Delete {
			m.entry[0] = 1
			m.entry = batch.AppendValues(m.entry, m.saved, i)
		}
		m.rows.Put(m.keys.At(int(row)), m.entry)
	}
	m.taken = m.taken[:0]
	m.merged.Reset()
	return nil
}
