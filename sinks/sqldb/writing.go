package sqldb

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"streamer/internal/batch"
	"streamer/internal/retry"
)

// writing is one block on its way into a table, within a transaction.
type writing struct {
	*binding
	t    *tx
	meta []batch.Meta
	// ports has a field for each, and filled all those that an insert writes.
	ports, filled []field
	// keyed is nil for a table without a key.
	keyed *keyedWriting
	// sharing is true if other shards may change the table's keys meanwhile.
	sharing bool
	// mostlyUpdates is a guess, which changes only the speed.
	mostlyUpdates bool
	// rejectable fails if a refused row may not become a dead letter.
	rejectable func(cause string) error

	refused batch.Failures
	effect
}

// effect is what some rows have done to a table.
type effect struct {
	// added is less those that were deleted. written counts those that are known to be there.
	added, written int64
	// newest is a row that is in the table with its version and record, or noRow. overtaken is true if an earlier one may no longer be.
	newest    int32
	overtaken bool
	// rejected holds the changes that on_missing and on_existing refuse.
	rejected []batch.Failure
}

const noRow = -1

func newWriting(t *tx, b *binding, a *account, rows *batch.Batch, rejectable func(string) error) *writing {
	w := &writing{binding: b, t: t, meta: rows.Meta, rejectable: rejectable, effect: effect{newest: noRow}}
	w.ports = b.newFitter().fit(rows.Columns, rows.Meta, &w.refused)
	w.filled = slices.DeleteFunc(slices.Clone(w.ports), func(f field) bool { return f.column == nil })
	for _, o := range b.origins() {
		if c := b.filledColumn(b.table, o.name); c != nil {
			w.filled = append(w.filled, field{c, o.values(b.layout, rows.Meta)})
		}
	}
	if b.Keyed {
		w.keyed = newKeyedWriting(w, a)
	}
	return w
}

func (w *writing) write() {
	w.try(w.refused.Survivors(nil, len(w.meta)))
	w.checkRejectable()
}

func (w *writing) checkRejectable() {
	if w.refused.Len() > 0 {
		w.t.fail(retry.Permanent(w.rejectable(w.refused.List()[0].Message)))
	}
}

// try writes some rows. If the table refuses any, it tries each half in turn, down to the rows that are the cause.
func (w *writing) try(rows []int32) {
	t := w.t
	if len(rows) == 0 || t.err != nil {
		return
	}
	t.exec("SAVEPOINT some_rows")
	done := effect{added: int64(len(rows)), written: int64(len(rows)), newest: rows[len(rows)-1]}
	switch {
	case w.keyed == nil:
		w.insert(rows)
	case w.sharing && w.mostlyUpdates:
		done = w.keyed.updateFirst(rows)
	default:
		done = w.keyed.apply(rows)
	}
	if w.sharing && (errors.Is(t.err, errSkipped) || t.clash(t.err)) {
		t.err, t.explained = retry.Permanent(errClash), true
	}
	cause, refused := t.refusal(t.err)
	if refused {
		t.err = nil
		t.exec("ROLLBACK TO SAVEPOINT some_rows")
	}
	switch t.exec("RELEASE SAVEPOINT some_rows"); {
	case !refused:
		w.add(done)
	case len(rows) > 1:
		w.try(rows[:len(rows)/2])
		w.try(rows[len(rows)/2:])
	default:
		if w.refused.Add(int(rows[0]), batch.CodeRejected, "the table refuses the row: "+cleanCause(cause)); w.refused.Len() == 1 {
			w.checkRejectable()
		}
	}
}

func (w *writing) add(later effect) {
	w.added, w.written = w.added+later.added, later.written
	if later.newest != noRow || later.overtaken {
		w.newest, w.overtaken = later.newest, true
	}
	for _, failure := range later.rejected {
		w.refused.Add(int(failure.Row), failure.Code, failure.Message)
	}
}

func (w *writing) insert(rows []int32) {
	t, table := w.t, w.t.table(w.table.name)
	if !w.table.guarded && !slices.ContainsFunc(w.filled, func(f field) bool { return f.cast != "" }) {
		t.insert(t, table, w.filled, rows)
		return
	}
	scratch, values := w.stage(w.filled, rows)
	inserted := t.exec(fmt.Sprintf("INSERT INTO %s (%s) SELECT %s FROM %s AS s",
		table, strings.Join(quoteAll(t.dialect, namesOf(w.filled)), ", "), strings.Join(values, ", "), scratch))
	t.expect(inserted, int64(len(rows)))
}

// stage puts rows into a scratch table, in place of any before. It returns the expression for each field, with that table as s.
func (w *writing) stage(fields []field, rows []int32) (scratch string, values []string) {
	staged, definitions := make([]field, len(fields)), make([]string, len(fields))
	for i, f := range fields {
		c := *f.column
		if c.name = fmt.Sprint("c", i); c.cast != "" {
			c.declared = "text"
		}
		staged[i], definitions[i], values = field{&c, f.values}, c.definition(w.t.dialect)+" NULL", append(values, c.sourceOf("s."+c.name))
	}
	scratch = w.t.scratch(w.t, w.table.name.Schema, strings.Join(definitions, ", "))
	w.t.insert(w.t, scratch, staged, rows)
	return scratch, values
}

// enter brings an account up to date.
func (w *writing) enter(a *account) {
	if a.Rows = max(a.Rows+w.added, w.written); w.overtaken {
		a.Newest = nil
	}
	switch {
	case w.newest == noRow:
	case w.version != nil:
		version := w.meta[w.newest].Version.BigEndian()
		a.Newest = &witness{Version: version[:]}
	case !w.Keyed && w.fills(w.table, sourceColumn, partitionColumn, offsetColumn):
		a.Newest = &witness{Record: w.meta[w.newest].Position}
	}
	if w.keyed != nil {
		w.keyed.enter(a)
	}
}
