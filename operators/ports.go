package operators

import (
	"slices"

	"streamer/internal/batch"
)

// hiddenKeyPrefix starts the name of a key port that a step has dropped or replaced.
const hiddenKeyPrefix = "_key_"

// Layout says where a step's output ports come from.
type Layout struct {
	Ports batch.Schema
	from  []int // indexes into the input's ports, followed by the added ones
}

// Reshape returns a stream less the dropped ports and with the added ones, each of which replaces any port of its name.
// A key port that would be lost stays as a hidden port, so that the stream can still say which row has changed.
func Reshape(in Stream, dropped []int, added batch.Schema) (Stream, Layout) {
	var l Layout
	for i, port := range in.Ports {
		if !slices.Contains(dropped, i) {
			l.Ports, l.from = append(l.Ports, port), append(l.from, i)
		}
	}
	kept := len(l.Ports)
	for i, port := range added {
		if at := l.Ports[:kept].Index(port.Name); at >= 0 {
			l.Ports[at], l.from[at] = port, len(in.Ports)+i
		} else {
			l.Ports, l.from = append(l.Ports, port), append(l.from, len(in.Ports)+i)
		}
	}
	out := in
	out.Key = nil
	for _, i := range in.Key {
		if !slices.Contains(l.from, i) {
			l.Ports, l.from = append(l.Ports, hiddenKey(in.Ports[i].Name, in.Ports[i].Type, l.Ports)), append(l.from, i)
		}
		out.Key = append(out.Key, slices.Index(l.from, i))
	}
	out.Ports = l.Ports
	return out, l
}

// hiddenKey returns a port for part of a key, under a name that none of the others has.
func hiddenKey(name string, t batch.Type, others batch.Schema) batch.Port {
	return batch.Port{Name: freeName(hiddenKeyPrefix+name, others), Type: t, Hidden: true}
}

// Fill makes view a batch of the layout's ports that shares the memory of in and added.
func (l Layout) Fill(view, in *batch.Batch, added []*batch.Column) {
	view.Ports, view.Meta, view.Columns = l.Ports, in.Meta, view.Columns[:0]
	for _, i := range l.from {
		if i < len(in.Columns) {
			view.Columns = append(view.Columns, in.Columns[i])
		} else {
			view.Columns = append(view.Columns, added[i-len(in.Columns)])
		}
	}
}

// Sieve passes on some of a batch's rows, and copies nothing when that is all of them. The zero value is ready to use.
type Sieve struct {
	changes bool // true for a changing stream
	kept    *batch.Batch
	rows    []int32
	view    batch.Batch
}

// Pick returns the given rows, which are in order, of a batch that always has the same ports.
// The result is valid until the next call.
func (s *Sieve) Pick(in *batch.Batch, rows []int32) *batch.Batch {
	if len(rows) == in.Len() {
		return in
	}
	if s.kept == nil {
		s.kept = batch.New(in.Ports)
	}
	s.kept.Gather(in, rows)
	return s.kept
}

// Finish sends the failed rows of in down the red link, and the other rows of result down route 0.
func (s *Sieve) Finish(in, result *batch.Batch, failures *batch.Failures, out Output) error {
	if failures.Len() == 0 {
		return out.Emit(0, result)
	}
	if err := out.Reject(in, failures); err != nil {
		return err
	}
	if s.changes {
		return out.Emit(0, s.passChanges(result, nil, failures))
	}
	s.rows = failures.Survivors(s.rows, in.Len())
	return out.Emit(0, s.Pick(result, s.rows))
}

// passChanges returns the rows of a changing stream that go on: as deletes, those that miss a condition, if there is one.
// When a source's change fails, its key's earlier row stays. When a stateful step's result fails, it too becomes a delete,
// as the earlier result depends on when commits fell.
func (s *Sieve) passChanges(in *batch.Batch, met *batch.Column, failures *batch.Failures) *batch.Batch {
	s.view, s.rows = batch.Batch{Ports: in.Ports, Columns: in.Columns, Meta: append(s.view.Meta[:0], in.Meta...)}, s.rows[:0]
	for row := range s.view.Meta {
		m, failed := &s.view.Meta[row], failures.Has(row)
		if failed && !m.Supersedes() {
			continue
		}
		if s.rows = append(s.rows, int32(row)); failed || met != nil && !isTrue(met, row) {
			m.Change = batch.Delete
		}
	}
	return s.Pick(&s.view, s.rows)
}
