package sqldb

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"streamer/internal/batch"
	"streamer/internal/sqldb"
)

// Streamer keeps these tables in the schema of those that it writes, so that one backup has both.
const (
	// cursorsTable has how far each lane has come; see cursor.
	cursorsTable = "_streamer_cursors"
	// accountsTable has what each table should hold; see account.
	accountsTable = "_streamer_tables"
	// refusalsTable has the rows that a table has refused, until they are dead letters.
	refusalsTable = "_streamer_refusals"
)

// deletedColumn marks a delete among a table's versions.
const deletedColumn = "_deleted"

// bookComment has the format of all of them.
const bookComment = "Kept by streamer, format 1"

// book is a table that streamer makes.
type book struct {
	name    sqldb.Name
	columns []*column
	key     []string
	comment string
}

func (b book) definitions(d dialect) string {
	var list []string
	for _, c := range b.columns {
		list = append(list, c.definition(d))
	}
	if len(b.key) > 0 {
		list = append(list, "PRIMARY KEY ("+strings.Join(quoteAll(d, b.key), ", ")+")")
	}
	return strings.Join(list, ", ")
}

func (b book) create(d dialect) []string {
	return d.create(quoteTable(d, b.name), b.definitions(d), b.comment, len(b.key) > 0)
}

func beside(table sqldb.Name, name string) sqldb.Name {
	return sqldb.Name{Schema: table.Schema, Table: name}
}

// newBook takes columns as "NAME TYPE", of which the first few are the key.
func newBook(d dialect, name sqldb.Name, keys int, columns ...string) book {
	const shortText = keyCharacters / 72 // longer than any table's name
	b := book{name: name, comment: bookComment}
	for i, text := range columns {
		name, typeName, _ := strings.Cut(text, " ")
		of, _ := batch.ParseType(typeName) // they are constants
		if i < keys {
			b.columns, b.key = append(b.columns, d.created(name, of, shortText)), append(b.key, name)
		} else {
			b.columns = append(b.columns, d.created(name, of, 0))
		}
	}
	return b
}

func refusalsBook(d dialect, schema string) book {
	return newBook(d, sqldb.Name{Schema: schema, Table: refusalsTable}, 3,
		"lane string", "block_end bigint", "row_index integer", "code string", "message string")
}

func booksOf(d dialect, schema string) []book {
	return []book{
		newBook(d, sqldb.Name{Schema: schema, Table: cursorsTable}, 1,
			"lane string", "table_name string", "reached bigint", "received bigint", "last_block string", "losses bigint"),
		newBook(d, sqldb.Name{Schema: schema, Table: accountsTable}, 1, "table_name string", "account string"),
		refusalsBook(d, schema),
	}
}

// versionsBook has, for each writer, the last change of the keys for which the table's own rows do not tell that: those that
// are deleted, and all if the rows have no version or are changed in part. Without it, a redriven change would undo a later one.
//
// Its columns are as wide as any key of their kinds, so it is never altered. Another key has another name.
func (b *binding) versionsBook(d dialect) book {
	made, texts := book{comment: bookComment}, 0
	for _, port := range b.Key {
		if b.columns[port].holds.Storage() == batch.InBytes {
			texts++
		}
	}
	for _, port := range b.Key {
		c := b.columns[port]
		kept := &column{name: c.name, declared: c.declared}
		switch c.holds.Kind {
		case batch.Integer, batch.Bigint:
			kept = d.created(c.name, batch.Of(batch.Bigint), 0)
		case batch.Decimal:
			kept.declared = d.widestDecimal()
		case batch.String, batch.Binary:
			kept = d.created(c.name, c.holds, texts)
		}
		made.columns, made.key = append(made.columns, kept), append(made.key, c.name)
	}
	made.name = b.table.name.With(fmt.Sprintf("__versions_%.3x", sha256.Sum256([]byte(made.definitions(d)))))
	for _, o := range b.origins() {
		made.columns = append(made.columns, d.created(o.name, batch.Of(o.kind), 0))
	}
	made.key = append(made.key, writerColumn)
	made.columns = append(made.columns, d.created(versionColumn, batch.Of(batch.Binary), keyCharacters/versionBytes),
		d.created(deletedColumn, batch.Of(batch.Integer), 0))
	return made
}
