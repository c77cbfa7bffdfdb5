package lookup

import (
	"context"
	"fmt"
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
	// Indirect is true if it is read in a way that no other table can be put into, as through a Merge table or a view
	// in an SQL database.
	Indirect bool
	// query is that of a user's view.
	query string
	// Created is true if streamer has created it.
	Created bool
}

// locate finds the tables that a query reads: itself, through users' views, and through engines that only pass rows on.
func locate(ctx context.Context, client *clickhouse.Client, query string) (tables []Table, err error) {
	type reading struct {
		query    string
		indirect bool
	}
	for queue := []reading{{query: query}}; len(queue) > 0; queue = queue[1:] {
		for _, m := range mentionsIn(queue[0].query) {
			var behind []string
			if m.args != nil {
				if behind, err = tablesBehind(ctx, client, m); err != nil {
					return nil, err
				}
			} else if table := (Table{Name: clickhouse.ParseName(m.name()).String(), Indirect: queue[0].indirect}); !slices.ContainsFunc(tables, table.sameUse) {
				at, err := client.Locate(ctx, table.Name)
				if err != nil {
					return nil, err
				} else if at.ID == "" {
					continue
				}
				table.ID, table.Created = at.ID, at.Own && (at.Query != "" || strings.Contains(at.Engine, "MergeTree"))
				if !at.Own {
					table.query = at.Query
				}
				if name := clickhouse.ParseName(table.Name); at.Own && strings.HasSuffix(name.Table, clickhouse.InnerSuffix) {
					name.Table, table.Created = strings.TrimSuffix(name.Table, clickhouse.InnerSuffix), false
					behind = append(behind, name.SQL())
				}
				tables, queue = append(tables, table), append(queue, reading{table.query, table.Indirect})
				if engine := mentionsIn("FROM " + at.Engine); len(engine) > 0 && len(engine[0].args) > 0 {
					queue = append(queue, reading{"FROM " + at.Engine, true})
				}
			}
			for _, name := range behind {
				queue = append(queue, reading{"FROM " + name, true})
			}
		}
	}
	return tables, nil
}

func (t Table) sameUse(other Table) bool { return t.Name == other.Name && t.Indirect == other.Indirect }

// tablesBehind returns what a table function, or the engine of that name, reads on this server.
func tablesBehind(ctx context.Context, client *clickhouse.Client, call mention) (names []string, err error) {
	args := call.args
	switch {
	case call.is("MERGE") && len(args) > 0:
		database := "database = currentDatabase()"
		if len(args) > 1 {
			database = "match(database, " + clickhouse.QuoteString("^(?:"+args[0]+")$") + ")"
		}
		return clickhouse.Value[[]string](ctx, client, fmt.Sprintf(
			"SELECT groupArray(concat('`', database, '`.`', name, '`')) FROM system.tables WHERE %s AND match(name, %s)",
			database, clickhouse.QuoteString(args[len(args)-1])))
	case call.is("DISTRIBUTED CLUSTER CLUSTERALLREPLICAS") && len(args) > 2:
		return []string{clickhouse.Name{Database: args[1], Table: args[2]}.SQL()}, nil
	case call.is("BUFFER") && len(args) > 1:
		return []string{clickhouse.Name{Database: args[0], Table: args[1]}.SQL()}, nil
	}
	return nil, nil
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
		return "(" + substitute(at.Query, func(inner string) string {
			stored := clickhouse.ParseName(inner)
			stored.Table += s.Suffix
			return stored.SQL()
		}) + ")", err
	}
	name.Table += s.Suffix
	return name.SQL(), err
}

// reading returns the relation with some of its tables spelled in another way. A user's view of one is written out.
func (r relation) reading(tables []Table, spelled map[string]string) relation {
	var spell func(name string) string
	spell = func(name string) string {
		at := slices.IndexFunc(tables, func(t Table) bool { return !t.Indirect && clickhouse.ParseName(t.Name) == clickhouse.ParseName(name) })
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
