package sqldb

import (
	"time"

	"streamer/internal/batch"
	"streamer/internal/sqldb"
)

// A dialect is all that sets one kind of database apart. Those methods that take a transaction leave their error in it.
// In joins, the table that changes is t, and the other one s.
type dialect interface {
	// begin starts a transaction, which the server ends if its client is silent for the patience. With 0, it only reads.
	begin(t *tx, patience time.Duration)
	// end takes back what begin has set beyond the transaction.
	end(t *tx)
	// evict ends the sessions of frozen processes that no timeout reaches, if an error may come from their locks.
	evict(t *tx, cause error, patience time.Duration) (tried bool)
	// refusal returns the server's words if an error is about the values of some row.
	refusal(err error) (cause string, refused bool)
	// clash reports whether an error may come from another transaction's changes of the same keys.
	clash(err error) bool
	// turn waits for a table's turn, which is had alone or shared until the transaction ends. It reports false if there are no turns.
	turn(t *tx, of sqldb.Name, shared bool) bool
	// seekKeys makes the transaction's joins go by the index of a table that streamer has created.
	seekKeys(t *tx)
	// missing reports whether an error says that there is no such table.
	missing(err error) bool

	// database is the expression that names the connection's.
	database() string
	// describe returns nil if there is no such table.
	describe(t *tx, name sqldb.Name) *table
	ties(t *tx, of *table) ties
	// created returns the column that streamer makes for a type. texts is how many parts of its key are text or binary, or 0 outside one.
	created(name string, of batch.Type, texts int) *column
	// widestDecimal is declared for a key of any scale.
	widestDecimal() string

	quote(name string) string
	text(value string) string
	bytes(value []byte) string
	timestamp(micros int64) string
	// exact spells a text so that it equals only the very same characters.
	exact(expression string) string

	create(table, definitions, comment string, keyed bool) []string
	clone(table, like, comment string) []string
	retype(table string, to *column) string
	// exchange gives a table's name to another, in one step.
	exchange(table, aside, other sqldb.Name) []string
	// scratch makes an empty table that only this session sees, and returns its name.
	scratch(t *tx, schema, definitions string) string
	insert(t *tx, table string, fields []field, rows []int32)
	update(table, other, on string, sets []assignment) string
	delete(table, other, on string) string
	// put inserts the rows of a query, each in place of any that has its key.
	put(table string, columns, key []string, query string) string
	// insertNew inserts a row unless its key is there.
	insertNew(table, columns, values string) string
}

type assignment struct{ column, value string }

// dialectOf returns nil for a database that cannot be written.
func dialectOf(product string) dialect {
	switch product {
	case sqldb.PostgreSQL:
		return postgres{}
	case sqldb.MySQL:
		return &mySQL{collation: mySQLCollation}
	}
	return nil
}

func quoteTable(d dialect, name sqldb.Name) string {
	if name.Schema == "" {
		return d.quote(name.Table)
	}
	return d.quote(name.Schema) + "." + d.quote(name.Table)
}

func quoteAll(d dialect, names []string) []string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = d.quote(name)
	}
	return quoted
}
