package lookup

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"streamer/internal/sqldb"
)

// sqlQueryTable also passes over the brackets that databases put around the joins of a view.
var sqlQueryTable = regexp.MustCompile("(?i)\\b(FROM|JOIN)[\\s(]+((?:[\\pL\\pN_$.]|`[^`]+`|\"[^\"]+\")+)")

func sqlTablesIn(db *sqldb.DB, query string) (names []string) {
	for _, m := range sqlQueryTable.FindAllStringSubmatch(query, -1) {
		if name := db.Written(m[2]); name.Table != "" && !strings.Contains(name.Schema, ".") && !strings.EqualFold(m[2], "SELECT") {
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
		if at.ID != "" && !slices.ContainsFunc(tables, func(t Table) bool { return t.ID == at.ID && t.InView == (i >= named) }) {
			tables = append(tables, Table{Name: sqldb.Qualify(db.Name, names[i]), ID: at.ID, InView: i >= named, Created: at.Own})
			names = append(names, sqlTablesIn(db, at.Query)...)
		}
	}
	return tables, nil
}

// substituteSQL puts another table in the place of a query's. The old name becomes its alias, for the columns that go by that.
func substituteSQL(db *sqldb.DB, query string, table, other sqldb.Name) string {
	named := func(text string) bool { return db.Written(text) == table }
	return replaceAliased(sqlQueryTable, query, named, db.QuoteTable(other), db.Quote(table.Table))
}
