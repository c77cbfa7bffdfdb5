package sqldb

import (
	"context"
	"time"

	"streamer/internal/batch"
)

// CheckParams returns an error if a statement has a $$name with no value. It calls no server.
func (db *DB) CheckParams(text string, values Values) error {
	_, err := db.dialect.replaceParams(text, values, func(*batch.Column) string { return "" })
	return err
}

// Exec runs a user's statement with its $$names bound, and drops any rows that it gives.
func (db *DB) Exec(ctx context.Context, text string, values Values) error {
	if db.ClickHouse != nil {
		text, params, err := BindClickHouse(text, values)
		if err != nil {
			return err
		}
		return db.ClickHouse.ExecBound(ctx, text, params)
	}
	s := &statement{dialect: db.dialect}
	text, err := db.dialect.replaceParams(text, values, func(value *batch.Column) string { return s.bind(value, 0, 0, time.UTC) })
	if err != nil {
		return err
	}
	_, err = db.pool.ExecContext(ctx, text, s.args...)
	return db.explain(ctx, err)
}
