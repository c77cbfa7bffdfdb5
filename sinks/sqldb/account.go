package sqldb

import (
	"encoding/json"
	"fmt"

	"streamer/internal/batch"
	"streamer/internal/sqldb"
)

// account is what a table should hold, from all feeds. Each transaction that changes the table's rows changes it too.
//
// Counting rows is slow, so they are looked at only when the table's storage is another than the last time. That tells
// a TRUNCATE or a restore, which lose rows, from a VACUUM FULL or an ALTER, which do not. A DELETE is taken to be meant.
type account struct {
	Storage string `json:"storage,omitempty"`
	// Rows is the least that it has, unless some have been deleted.
	Rows int64 `json:"rows"`
	// Newest names a row that was written last, if the table's columns can.
	Newest *witness `json:"newest,omitempty"`
	// Unwitnessed is true if its rows change, and nothing in them shows how new they are.
	Unwitnessed bool `json:"unwitnessed,omitempty"`
	incidents

	// Swapped is the token of the last replacement that has taken place.
	Swapped string `json:"swapped,omitempty"`
	// Replaced counts, by writer, the rebuilds and loads that have taken the place of all rows, those of other writers too.
	Replaced map[uint32]int64 `json:"replaced,omitempty"`
	// Versions names its versionsBook.
	Versions string `json:"versions,omitempty"`
	// Columns has, by writer, the columns of a keyed table that ports have filled.
	Columns map[uint32][]string `json:"columns,omitempty"`
	// Greatest has the greatest value that each integer column of a keyed table has had, for a dimension's surrogates.
	Greatest map[string]int64 `json:"greatest,omitempty"`
}

// incidents counts the times that a table has surely lost rows, and that it may have; and describes the last.
type incidents struct {
	Losses  int64  `json:"losses,omitempty"`
	Doubts  int64  `json:"doubts,omitempty"`
	Cause   string `json:"cause,omitempty"`
	Missing int64  `json:"missing,omitempty"`
	Emptied bool   `json:"emptied,omitempty"`
}

// witness is a row's version in a keyed table, and else its record.
type witness struct {
	Version []byte         `json:"version,omitempty"`
	Record  batch.Position `json:"record,omitzero"`
}

// condition is empty if the table no longer has the columns.
func (w *witness) condition(d dialect, in *table) string {
	switch {
	case w == nil:
	case w.Version != nil && (&layout{}).fills(in, versionColumn):
		return versionColumn + " = " + d.bytes(w.Version)
	case w.Version == nil && (&layout{}).fills(in, sourceColumn, partitionColumn, offsetColumn):
		return fmt.Sprintf("%s = %d AND %s = %d AND %s = %d", sourceColumn, w.Record.Source,
			partitionColumn, w.Record.Partition, offsetColumn, w.Record.Offset)
	}
	return ""
}

func (t *tx) accountRow(of sqldb.Name) string {
	return " FROM " + t.table(beside(of, accountsTable)) + " WHERE table_name = " + t.text(of.Table)
}

// account reads a table's, which is empty at first. suffix ends the query.
func (t *tx) account(of sqldb.Name, suffix string) (a *account, found bool) {
	a = &account{}
	var text []byte
	if found = t.row("SELECT account"+t.accountRow(of)+suffix, &text); found {
		if err := json.Unmarshal(text, a); err != nil {
			t.refuse("the row of %s in %s is damaged: %w; delete it", of.Table, accountsTable, err)
		}
	}
	return a, found
}

// keptAccount is account for one who cannot be sure that any table has been prepared.
func (t *tx) keptAccount(of sqldb.Name) *account {
	if t.describe(t, beside(of, accountsTable)) == nil {
		return &account{}
	}
	a, _ := t.account(of, "")
	return a
}

const forUpdate = " FOR UPDATE"

// lockAccount keeps all others from committing a change of the table until the transaction ends.
func (t *tx) lockAccount(of sqldb.Name) *account {
	t.turn(t, of, false)
	return t.holdAccount(of)
}

// holdAccount is lockAccount for one who has the table's turn.
func (t *tx) holdAccount(of sqldb.Name) *account {
	a, found := t.account(of, forUpdate)
	if !found {
		t.exec(t.insertNew(t.table(beside(of, accountsTable)), "table_name, account", t.text(of.Table)+", '{}'"))
		a, _ = t.account(of, forUpdate)
	}
	return a
}

func (t *tx) saveAccount(of sqldb.Name, a *account) {
	text, _ := json.Marshal(a) // it holds nothing that can fail
	t.exec("UPDATE " + t.table(beside(of, accountsTable)) + " SET account = " + t.text(string(text)) + " WHERE table_name = " + t.text(of.Table))
}

// emptyMark follows the storage of a table that shows no other sign of a TRUNCATE.
const emptyMark = ", empty"

// storageOf returns what the account's Storage is while nothing has happened to the table.
func (a *account) storageOf(t *tx, of *table) string {
	if of.blind && a.Rows > 0 && !t.has(of.name, "1 = 1") {
		return of.storage + emptyMark
	}
	return of.storage
}

// audit looks at a table's rows if need be, and notes what they lack. It reports whether it has found none. The account must be locked.
func (a *account) audit(t *tx, of *table) (empty bool) {
	if a.storageOf(t, of) == a.Storage {
		return false
	}
	remade := of.storage != a.Storage
	if a.Storage = of.storage; a.Rows == 0 {
		return !t.has(of.name, "1 = 1")
	}
	rows, newest := t.count(of.name, "1 = 1"), a.Newest.condition(t.dialect, of)
	note := func(count *int64, cause string) {
		*count++
		a.Cause, a.Missing, a.Emptied, a.Newest = cause, max(a.Rows-rows, 0), rows == 0, nil
	}
	switch {
	case rows == 0 && remade:
		note(&a.Losses, "it has been truncated, or dropped and made again")
	case rows == 0:
		note(&a.Doubts, "it has been emptied, by DELETE or TRUNCATE")
	case newest != "" && t.has(of.name, newest):
	case newest != "" && (rows < a.Rows || a.Newest.Version != nil):
		note(&a.Losses, "an older copy or another table has taken its place")
	case rows < a.Rows:
		note(&a.Doubts, "it has fewer rows than it had, after a DELETE or a restore")
	case a.Unwitnessed:
		note(&a.Doubts, "it has been rewritten or replaced, and has no column "+versionColumn+" to show whether its rows are the newest")
	}
	a.Rows = min(a.Rows, rows)
	return rows == 0
}
