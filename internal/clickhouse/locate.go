package clickhouse

import (
	"context"
	"fmt"
)

// Location is what a table's name stands for, whether or not the table exists.
type Location struct {
	// ID is the same under any address and any spelling of the name. It is empty if there is no such database.
	ID string
	// Query is that of a view, and Own is true if streamer has created that.
	Query string
	Own   bool
}

// Locate makes one attempt.
func (c *Client) Locate(ctx context.Context, table string) (Location, error) {
	name := ParseName(table)
	found, err := Records[Location](ctx, c, fmt.Sprintf(`SELECT
		concat(if(empty(uuid), concat(toString(serverUUID()), '/', name), toString(uuid)), '/', %[2]s) AS id,
		(SELECT any(as_select) FROM system.tables WHERE database = %[1]s AND name = %[2]s AND engine = 'View') AS query,
		(SELECT toBool(count()) FROM system.tables WHERE database = %[1]s AND name = %[2]s AND startsWith(comment, %[3]s)) AS own
		FROM system.databases WHERE name = %[1]s`, name.DatabaseSQL(), QuoteString(name.Table), QuoteString(CommentPrefix)))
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
		UUID  string `json:"id"`
	}
	found, err := Records[listing](ctx, c, fmt.Sprintf(`SELECT groupArray(CAST((part, n), 'Tuple(Name String, Rows Int64)')) AS parts,
		(SELECT any(if(empty(uuid), extract(toString(data_paths), '/store/[0-9a-f]{3}/([0-9a-f-]{36})/'), toString(uuid)))
			FROM system.tables WHERE database = %s AND name = %s) AS id
		FROM (SELECT _part AS part, count() AS n FROM %s GROUP BY part ORDER BY part) SETTINGS final = 0`,
		table.DatabaseSQL(), QuoteString(table.Table), table.SQL()))
	if len(found) == 0 {
		return nil, "", err
	}
	return found[0].Parts, found[0].UUID, err
}
