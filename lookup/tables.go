package lookup

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"streamer/internal/clickhouse"
)

// Table is a ClickHouse table that a lookup reads.
type Table struct {
	Name string
	// ID is that of its clickhouse.Location. It is empty in a run without services.
	ID string
	// query is that of a user's view.
	query string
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
	names = slices.Clone(names)
	for i := 0; i < len(names); i++ {
		at, err := client.Locate(ctx, names[i])
		if err != nil {
			return nil, err
		}
		if at.ID == "" || slices.ContainsFunc(tables, func(t Table) bool { return t.Name == names[i] }) {
			continue
		}
		table := Table{Name: names[i], ID: at.ID, Created: at.Own}
		if !at.Own {
			table.query = at.Query
		}
		tables, names = append(tables, table), append(names, tablesIn(table.query)...)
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
var afterTable = regexp.MustCompile(`(?i)^\s*($|[),]|--|/\*|(FINAL|SAMPLE|PREWHERE|WHERE|GROUP|HAVING|WINDOW|QUALIFY|ORDER|LIMIT|SETTINGS|` +
	`UNION|EXCEPT|INTERSECT|ON|USING|JOIN|ARRAY|GLOBAL|INNER|LEFT|RIGHT|FULL|CROSS|ANY|ALL|ASOF|SEMI|ANTI|PASTE)\b)`)

// substitute puts other SQL in the place of each of a query's tables for which by returns some. The old name becomes its alias,
// for the columns that go by that.
func substitute(query string, by func(table string) string) string {
	var out strings.Builder
	rest := 0
	for _, m := range queryTable.FindAllStringSubmatchIndex(query, -1) {
		from, to := m[4], m[5]
		table := backticked(query[from:to])
		if sql := by(table); sql != "" {
			out.WriteString(query[rest:from] + sql)
			if rest = to; afterTable.MatchString(query[to:]) {
				out.WriteString(" AS " + clickhouse.QuoteName(clickhouse.ParseName(table).Table))
			}
		}
	}
	return out.String() + query[rest:]
}

// reading returns the relation with some of its tables spelled in another way. A user's view of one is written out.
func (r relation) reading(tables []Table, spelled map[string]string) relation {
	var spell func(name string) string
	spell = func(name string) string {
		at := slices.IndexFunc(tables, func(t Table) bool { return clickhouse.ParseName(t.Name) == clickhouse.ParseName(name) })
		if at < 0 {
			return ""
		}
		if query := substitute(tables[at].query, spell); query != tables[at].query {
			return "(" + query + ")"
		}
		return spelled[tables[at].Name]
	}
	r.sql = strings.TrimPrefix(substitute("FROM "+r.sql, spell), "FROM ")
	return r
}
