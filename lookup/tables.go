package lookup

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"streamer/internal/clickhouse"
)

// Table is a table that a lookup reads, and that a feed may fill.
type Table struct {
	// Name is qualified; see sqldb.Qualify.
	Name string
	// ID is that of its Location. It is empty in a run without services.
	ID string
	// InView is true if the lookup names only a user's view of it.
	InView bool
	// Created is true if streamer has created it.
	Created bool
}

var queryTable = regexp.MustCompile("(?i)\\b(FROM|JOIN)\\s+((?:[\\w.]|`[^`]+`|\"[^\"]+\")+)")

func backticked(name string) string { return strings.ReplaceAll(name, `"`, "`") }

// tablesIn returns the names after FROM and JOIN.
func tablesIn(query string) (names []string) {
	for _, m := range queryTable.FindAllStringSubmatch(query, -1) {
		names = append(names, backticked(m[2]))
	}
	return names
}

// locate finds some tables, and those that users' views among them read.
func locate(ctx context.Context, client *clickhouse.Client, names []string) (tables []Table, err error) {
	named := len(names)
	names = slices.Clone(names)
	for i := 0; i < len(names); i++ {
		at, err := client.Locate(ctx, names[i])
		if err != nil {
			return nil, err
		}
		if at.ID == "" || slices.ContainsFunc(tables, func(t Table) bool { return t.ID == at.ID && t.InView == (i >= named) }) {
			continue
		}
		if tables = append(tables, Table{Name: names[i], ID: at.ID, InView: i >= named, Created: at.Own}); !at.Own {
			names = append(names, tablesIn(at.Query)...)
		}
	}
	return tables, nil
}

// Substitute is a table that is being filled out of sight, to take the place of another.
type Substitute struct {
	Table string
	// Suffix, if set, ends the name of what gets the rows in place of Table, or of the table behind it if that is a view.
	Suffix string
}

// sql spells the substitute for a FROM clause.
func (s Substitute) sql(ctx context.Context, client *clickhouse.Client) (string, error) {
	at, err := client.Locate(ctx, s.Table)
	name := clickhouse.ParseName(s.Table)
	if s.Suffix != "" && at.Query != "" {
		return "(" + replaceTable(at.Query, func(inner string) string {
			stored := clickhouse.ParseName(inner)
			stored.Table += s.Suffix
			return stored.SQL()
		}) + ")", err
	}
	name.Table += s.Suffix
	return name.SQL(), err
}

// replaceTable gives each table of a query the SQL that by returns, unless that is empty.
func replaceTable(query string, by func(name string) string) string {
	return queryTable.ReplaceAllStringFunc(query, func(clause string) string {
		m := queryTable.FindStringSubmatch(clause)
		if sql := by(backticked(m[2])); sql != "" {
			return m[1] + " " + sql
		}
		return clause
	})
}

// afterTable matches what may follow a table that has no alias.
var afterTable = regexp.MustCompile(`(?i)^\s*($|[),;]|--|/\*|(FINAL|SAMPLE|PREWHERE|WHERE|GROUP|HAVING|WINDOW|QUALIFY|ORDER|LIMIT|SETTINGS|` +
	`UNION|EXCEPT|INTERSECT|ON|USING|JOIN|ARRAY|GLOBAL|INNER|LEFT|RIGHT|FULL|CROSS|ANY|ALL|ASOF|SEMI|ANTI|NATURAL|PASTE)\b)`)

// substitute puts other SQL in the place of a query's table. Its old name becomes its alias, for the columns that go by that.
func substitute(query, table, sql string) string {
	named := func(text string) bool { return backticked(text) == table }
	return replaceAliased(queryTable, query, named, sql, clickhouse.QuoteName(clickhouse.ParseName(table).Table))
}

// replaceAliased replaces some of the tables that a pattern's second group finds, and gives an alias to those that have none.
func replaceAliased(tables *regexp.Regexp, query string, named func(text string) bool, sql, alias string) string {
	var out strings.Builder
	rest := 0
	for _, m := range tables.FindAllStringSubmatchIndex(query, -1) {
		if from, to := m[4], m[5]; named(query[from:to]) {
			out.WriteString(query[rest:from] + sql)
			if rest = to; afterTable.MatchString(query[to:]) {
				out.WriteString(" AS " + alias)
			}
		}
	}
	return out.String() + query[rest:]
}
