package clickhouse

import (
	"context"
	"fmt"
)

// Location is what a table's name stands for, whether or not the table exists.
type Location struct {
	// ID is the same under any address and any spelling of the name. It is empty if there is no such database.
	ID string
	// Query is that of a view, and Engine has its arguments. Own is true if it has the comment of one that streamer has created.
	Query, Engine string
	Own           bool
}

// Locate makes one attempt.
func (c *Client) Locate(ctx context.Context, table string) (Location, error) {
	name := ParseName(table)
	found, err := Records[Location](ctx, c, fmt.Sprintf(`WITH
		(SELECT (anyIf(as_select, engine = 'View'), any(engine_full), any(comment)) FROM system.tables WHERE database = %[1]s AND name = %[2]s) AS t
		SELECT concat(%[4]s, '/', %[2]s) AS id, t.1 AS query, t.2 AS engine, toBool(startsWith(t.3, %[3]s)) AS own
		FROM system.databases WHERE name = %[1]s`, name.DatabaseSQL(), QuoteString(name.Table), QuoteString(CommentPrefix), databaseID))
	if len(found) == 0 {
		return Location{}, err
	}
	return found[0], err
}

// PartRows is how many rows one part of a MergeTree table has.
type PartRows struct {
	Name string
	Rows int64
}

// Parts lists a table's parts, and returns its UUID. Unlike system.parts, that needs no grant but the one to read the table.
func (c *Client) Parts(ctx context.Context, table Name) (parts []PartRows, uuid string, err error) {
	type listing struct {
		Parts []PartRows
		Table StoredAs `json:"stored"`
	}
	found, err := Records[listing](ctx, c, fmt.Sprintf(`SELECT groupArray(CAST((part, n), 'Tuple(Name String, Rows Int64)')) AS parts,
		(SELECT CAST((any(uuid), any(data_paths)), 'Tuple(uuid UUID, data_paths Array(String))')
			FROM system.tables WHERE database = %s AND name = %s) AS stored
		FROM (SELECT _part AS part, count() AS n FROM %s GROUP BY part ORDER BY part) SETTINGS final = 0`,
		table.DatabaseSQL(), QuoteString(table.Table), table.SQL()))
	if len(found) == 0 {
		return nil, "", err
	}
	return found[0].Parts, found[0].Table.ID(), err
}
