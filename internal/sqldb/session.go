package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"streamer/internal/batch"
	"streamer/internal/retry"
)

// The products that Product names, and that streamer can write to.
const (
	PostgreSQL = "PostgreSQL"
	MySQL      = "MySQL"
)

// Product names the kind of database. MariaDB counts as MySQL.
func (db *DB) Product() string { return db.dialect.name }

// Session returns a connection whose settings the caller may change, as no source or lookup gets it afterwards.
func (db *DB) Session(ctx context.Context) (*sql.Conn, error) {
	conn, err := db.sessions.Conn(ctx)
	return conn, db.explain(ctx, err)
}

// Explain adds the database to an error of a Session, and marks it if no other attempt can mend it.
func (db *DB) Explain(ctx context.Context, err error) error { return db.explain(ctx, err) }

// Read visits the result of one query as rows with the given ports, which name its columns. zones has, for each, that of its timestamps.
func (db *DB) Read(ctx context.Context, session *sql.Conn, query string, ports batch.Schema, zones []*time.Location,
	visit func(*batch.Batch) error) error {
	fields := make([]field, len(ports))
	for i, port := range ports {
		fields[i] = field{column: column{port.Name, columnType{Type: port.Type.Nullable()}}, zone: zones[i]}
	}
	prepared, err := session.PrepareContext(ctx, query)
	if err != nil {
		return db.explain(ctx, err)
	}
	defer prepared.Close()
	rows, err := prepared.QueryContext(ctx)
	if err != nil {
		return db.explain(ctx, err)
	}
	defer rows.Close()
	return (&Relation{DB: db}).visitRows(ctx, rows, fields, func(found *batch.Batch, failures *batch.Failures) error {
		if failures.Len() > 0 {
			return retry.Permanent(errors.New(failures.List()[0].Message))
		}
		return visit(found)
	})
}
