package lookup

import (
	"context"
	"slices"
	"strings"

	"streamer/internal/sqldb"
)

func sqlTablesIn(db *sqldb.DB, query string) (names []string) {
	for _, m := range mentionsIn(query) {
		if name := db.Written(m.text); name.Table != "" && !strings.Contains(name.Schema, ".") && m.args == nil {
			names = append(names, name.String())
		}
	}
	return names
}

// locateSQL finds some tables, and those that views among them read.
func locateSQL(ctx context.Context, db *sqldb.DB, names []string) (tables []Table, err error) {
	named := len(names)
	for i := 0; i < len(names); i++ {
		at, err := db.Locate(ctx, sqldb.ParseName(names[i]))
		if err != nil {
			return nil, err
		}
		if at.ID != "" && !slices.ContainsFunc(tables, func(t Table) bool { return t.ID == at.ID && t.Indirect == (i >= named) }) {
			tables = append(tables, Table{Name: sqldb.Qualify(db.Name, names[i]), ID: at.ID, Indirect: i >= named, Created: at.Own})
			names = append(names, sqlTablesIn(db, at.Query)...)
		}
	}
	return tables, nil
}

// substituteSQL puts another table in the place of a query's.
func substituteSQL(db *sqldb.DB, query string, table, other sqldb.Name) string {
	return replaceMentions(query, func(m mention) (sql, alias string) {
		if db.Written(m.text) != table {
			return "", ""
		}
		return db.QuoteTable(other), db.Quote(table.Table)
	})
}
