package sqldb

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"streamer/internal/batch"
	"streamer/sinks"
)

// keyedWriting applies changes to a keyed table. It asks what their keys have, works out what each key's changes come to,
// and writes only that. It has the table's turn meanwhile, so no other feed or shard comes between; but see sharing.go.
type keyedWriting struct {
	*writing
	rules    *sinks.Updates
	versions book
	// key, numbers and updated are fields of the key's ports, of each row's number, and of what an update sets.
	key, updated []field
	numbers      field
	// keyOf has, by row, the number of its key among those that are being applied.
	keyOf []int32
	// recorded are the fields of the versionsBook.
	recorded []field
	// shared is true if others write the table too, and forsaken has the columns that this writer no longer fills.
	shared   bool
	forsaken []string
}

// keyState is what is known of one key.
type keyState struct {
	sinks.Net
	existed bool
	version batch.Int128
	// last is the last change that it has taken, or noRow.
	last int32
}

func newKeyedWriting(w *writing, a *account) *keyedWriting {
	k := &keyedWriting{writing: w, rules: w.updates(), versions: w.versionsBook(w.t.dialect), keyOf: make([]int32, len(w.meta))}
	if w.table.own() {
		w.t.seekKeys(w.t)
	}
	versions := versionsOf(w.meta)
	if w.version != nil {
		w.filled = append(w.filled, field{w.version, versions})
	}
	for _, port := range w.Key {
		k.key = append(k.key, w.ports[port])
	}
	k.updated = slices.DeleteFunc(slices.Clone(w.filled), func(f field) bool {
		port := slices.Index(w.ports, f)
		return slices.Contains(w.Key, port) || k.rules.Set() && (f.column == w.version || port >= 0 && !slices.Contains(w.Update, port))
	})
	integers := func(name string, value func(row int) int64) field {
		f := field{w.t.created(name, batch.Of(batch.Integer), 0), batch.NewColumn(batch.Of(batch.Integer))}
		f.values.Resize(len(w.meta))
		for row := range w.meta {
			f.values.Ints[row] = value(row)
		}
		return f
	}
	k.numbers, k.recorded = integers("number", func(row int) int64 { return int64(row) }), slices.Clone(k.key)
	for _, o := range w.origins() {
		k.recorded = append(k.recorded, field{k.versions.columns[len(k.recorded)], o.values(w.layout, w.meta)})
	}
	k.recorded = append(k.recorded, field{k.versions.columns[len(k.recorded)], versions},
		integers(deletedColumn, func(row int) int64 { return int64(w.meta[row].Change) }))
	for writer := range a.Columns {
		k.shared = k.shared || writer != w.Writer
	}
	if w.table.own() && !k.shared && !k.rules.Set() {
		k.forsaken = slices.DeleteFunc(slices.Clone(a.Columns[w.Writer]), func(name string) bool {
			return w.table.column(name) == nil || w.Ports.Index(name) >= 0
		})
	}
	return k
}

// matching returns the condition that a row of t has the key in some expressions. A table's index may compare texts loosely,
// so those are compared again.
func (k *keyedWriting) matching(values []string, inVersions bool) string {
	terms := []string{"1 = 1"}
	for i, f := range k.key {
		stored, isText := "t."+k.t.quote(f.name), f.holds.Kind == batch.String
		if !isText || !inVersions {
			terms = append(terms, stored+" = "+values[i])
		}
		if isText && inVersions {
			terms = append(terms, stored+" = "+k.t.exact(values[i]))
		} else if isText && f.options != "" {
			terms = append(terms, k.t.exact(stored)+" = "+k.t.exact(values[i]))
		}
	}
	return strings.Join(terms, " AND ")
}

// numberKeys returns the first row of each key, and notes in keyOf which of them each row has.
func (k *keyedWriting) numberKeys(rows []int32) (firsts []int32) {
	numbers := make(map[string]int32, len(rows))
	var key []byte
	for _, row := range rows {
		key = key[:0]
		for _, f := range k.key {
			key = f.values.AppendSortKey(key, int(row), false)
		}
		number, known := numbers[string(key)]
		if !known {
			number, firsts = int32(len(firsts)), append(firsts, row)
			numbers[string(key)] = number
		}
		k.keyOf[row] = number
	}
	return firsts
}

// look returns the state of the rows' keys, by their numbers.
func (k *keyedWriting) look(rows []int32) (states []keyState) {
	t, firsts := k.t, k.numberKeys(rows)
	states = slices.Repeat([]keyState{{Net: sinks.NewNet(false), last: noRow}}, len(firsts))
	scratch, values := k.stage(append(slices.Clone(k.key), k.numbers), firsts)
	number, version := values[len(k.key)], "NULL"
	switch {
	case k.version == nil:
	case !k.rules.Set():
		version = "t." + t.quote(k.version.name)
	case k.fills(k.table, writerColumn):
		// Feeds that each set some columns have versions that say nothing of each other.
		version = fmt.Sprintf("CASE WHEN t.%s = %d THEN t.%s END", writerColumn, k.Writer, t.quote(k.version.name))
	}
	var row int64
	var stored sql.RawBytes
	note := func() *keyState {
		state := &states[k.keyOf[row]]
		if len(stored) == versionBytes && state.version.Less(batch.FromBigEndian(stored)) {
			state.version = batch.FromBigEndian(stored)
		}
		return state
	}
	t.each(fmt.Sprintf("SELECT %s, %s FROM %s AS s JOIN %s AS t ON %s", number, version, scratch, t.table(k.table.name), k.matching(values, false)),
		func() {
			state := note()
			state.Exists, state.existed = true, true
		}, &row, &stored)
	var deleted bool
	t.each(fmt.Sprintf("SELECT %s, t.%s, t.%s FROM %s AS s JOIN %s AS t ON %s AND t.%s = %d", number, versionColumn, deletedColumn,
		scratch, t.table(k.versions.name), k.matching(values, true), writerColumn, k.Writer), func() {
		// A row that was deleted by hand may come back, whatever its version was.
		if deleted || states[k.keyOf[row]].existed {
			note()
		}
	}, &row, &stored, &deleted)
	return states
}

func (k *keyedWriting) apply(rows []int32) effect {
	states, done := k.look(rows), effect{newest: noRow}
	for _, row := range rows {
		state, change := &states[k.keyOf[row]], &k.meta[row]
		switch k.rules.DecideAfter(state.version, state.Exists, change) {
		case sinks.Ignore:
		case sinks.Reject:
			done.rejected = append(done.rejected, batch.Failure{Row: row, RowError: sinks.Rejection(state.Exists)})
		default:
			k.rules.Apply(&state.Net, int(row), change)
			state.version, state.last = change.Version, row
		}
	}
	var deletes, updates, inserts, afterwards, records []int32
	for _, state := range states {
		if state.Deleted != sinks.None && state.existed {
			deletes = append(deletes, int32(state.Deleted))
		}
		switch {
		case state.Inserted == sinks.None && state.Updated == sinks.None:
		case state.Inserted == sinks.None:
			updates = append(updates, int32(state.Updated))
		case state.Updated == sinks.None || !k.Partial:
			inserts = append(inserts, state.last)
		default:
			inserts, afterwards = append(inserts, int32(state.Inserted)), append(afterwards, int32(state.Updated))
		}
		if state.last != noRow && (!state.Exists || k.version == nil || k.rules.Set()) {
			records = append(records, state.last)
		}
	}
	// In this order, a row frees a unique value before another takes it.
	k.delete(deletes)
	if k.update(updates); len(inserts) > 0 {
		k.insert(inserts)
	}
	k.update(afterwards)
	k.record(records)
	done.added, done.written, done.overtaken = int64(len(inserts)-len(deletes)), int64(len(inserts)+len(updates)), len(deletes) > 0
	if len(inserts) > 0 {
		done.newest = inserts[len(inserts)-1]
	} else if len(updates) > 0 && !k.rules.Set() {
		done.newest = updates[len(updates)-1]
	}
	return done
}

func (k *keyedWriting) delete(rows []int32) {
	if len(rows) > 0 {
		scratch, values := k.stage(append(slices.Clone(k.key), k.numbers), rows)
		k.change(rows, k.t.delete(k.t.table(k.table.name), scratch, k.matching(values, false)))
	}
}

func (k *keyedWriting) update(rows []int32) {
	if len(rows) == 0 || len(k.updated) == 0 {
		return
	}
	scratch, values := k.stage(slices.Concat(k.key, k.updated), rows)
	k.change(rows, k.updateFrom(scratch, values, "1 = 1"))
}

// updateFrom returns the statement for staged rows that have the fields of the key, and then those of an update.
func (k *keyedWriting) updateFrom(scratch string, values []string, condition string) string {
	var sets []assignment
	on := k.matching(values, false) + " AND " + condition
	for i, f := range k.updated {
		value := values[len(k.key)+i]
		if f.column == k.filledColumn(k.table, writerColumn) && (k.shared || k.rules.Set()) {
			// The row has values of another's then, which a rebuild must not take for its own.
			value = fmt.Sprintf("CASE WHEN t.%s = %s THEN %[2]s ELSE 0 END", k.t.quote(f.name), value)
		}
		if f.column == k.version && k.sharing {
			on += fmt.Sprintf(" AND t.%s <= %s", k.t.quote(f.name), value)
		}
		sets = append(sets, assignment{f.name, value})
	}
	for _, name := range k.forsaken {
		sets = append(sets, assignment{name, "NULL"})
	}
	return k.t.update(k.t.table(k.table.name), scratch, on, sets)
}

// change updates or deletes rows that are there. A policy that hides one from the statement refuses it. A trigger that skips one
// has done the change in its own way: that is how a delete only marks its row, and how an update of nothing is spared.
func (k *keyedWriting) change(rows []int32, statement string) {
	if changed := k.t.exec(statement); k.table.guarded || k.sharing {
		k.t.expect(changed, int64(len(rows)))
	}
}

func (k *keyedWriting) record(rows []int32) {
	if len(rows) > 0 {
		scratch, values := k.stage(k.recorded, rows)
		k.t.exec(k.t.put(k.t.table(k.versions.name), namesOf(k.recorded), k.versions.key,
			"SELECT "+strings.Join(values, ", ")+" FROM "+scratch+" AS s"))
	}
}

func (k *keyedWriting) enter(a *account) {
	if a.Versions, a.Unwitnessed = k.versions.name.Table, k.version == nil; a.Columns == nil {
		a.Columns = map[uint32][]string{}
	}
	if a.Greatest == nil {
		a.Greatest = map[string]int64{}
	}
	for _, f := range k.ports {
		if f.column == nil {
			continue
		}
		if !slices.Contains(a.Columns[k.Writer], f.name) {
			a.Columns[k.Writer] = append(a.Columns[k.Writer], f.name)
		}
		if kind := f.values.Type.Kind; kind != batch.Integer && kind != batch.Bigint {
			continue
		}
		greatest := a.Greatest[f.name]
		for row, value := range f.values.Ints {
			if value > greatest && !f.values.IsNull(row) {
				greatest = value
			}
		}
		a.Greatest[f.name] = greatest
	}
}
