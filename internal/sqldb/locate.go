package sqldb

import (
	"cmp"
	"context"
	"fmt"
	"strings"
)

// CommentPrefix starts the comment of a table that streamer has created.
const CommentPrefix = "Created by streamer"

// UTCComment marks a DATETIME column of MySQL whose values are in UTC, whatever a topology's zone.
const UTCComment = "UTC"

// Location is what a table's name stands for, whether or not the table exists.
type Location struct {
	// ID is the same under any address and any spelling of the name. It is empty where streamer cannot write.
	ID string
	// Name has its schema.
	Name Name
	// Query is that of a view, and Own is true if streamer has created the table.
	Query       string
	Exists, Own bool
}

// Locate makes one attempt. It is not for ClickHouse.
func (db *DB) Locate(ctx context.Context, name Name) (at Location, err error) {
	if db.dialect.locate == nil {
		return at, nil
	}
	s := &statement{dialect: db.dialect}
	db.dialect.locate(s, name)
	var database, comment string
	err = db.pool.QueryRowContext(ctx, s.String(), s.args...).Scan(&database, &at.Name.Schema, &at.Name.Table, &comment, &at.Query)
	at.Exists, at.Own = at.Name.Table != "", strings.HasPrefix(comment, CommentPrefix)
	at.Name.Table = cmp.Or(at.Name.Table, name.Table)
	at.ID = fmt.Sprintf("%s/%s/%s", db.dialect.name, database, at.Name)
	return at, db.explain(ctx, err)
}

// Holding returns the database of a qualified table, and its name there.
func (s Set) Holding(qualified string) (*DB, string) {
	for _, db := range s {
		if table, ours := db.Unqualify(qualified); ours {
			return db, table
		}
	}
	return s[Warehouse], qualified
}

// TableID returns the ID of a table's Location, or of its clickhouse.Location. It makes one attempt.
func (db *DB) TableID(ctx context.Context, table string) (string, error) {
	if db.ClickHouse != nil {
		at, err := db.ClickHouse.Locate(ctx, table)
		return at.ID, err
	}
	at, err := db.Locate(ctx, ParseName(table))
	return at.ID, err
}
