package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"streamer/internal/retry"
	"streamer/internal/sqldb"
)

// The patience of a transaction that only reads, and of one that no courier makes.
const readOnly, usualPatience = time.Duration(0), 30 * time.Second

// errUndo ends a transaction that was only a trial.
var errUndo = errors.New("undo")

// tx is one transaction. After its first error, its methods do nothing.
type tx struct {
	dialect
	ctx  context.Context
	db   *sqldb.DB
	conn *sql.Conn
	err  error
	// explained is true if err does not come straight from the driver.
	explained bool
}

// transact makes one attempt to commit what a function does.
func transact(ctx context.Context, db *sqldb.DB, patience time.Duration, do func(*tx)) error {
	conn, err := db.Session(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	for evicted := false; ; evicted = true {
		t := &tx{dialect: dialectOf(db.Product()), ctx: ctx, db: db, conn: conn}
		if t.begin(t, patience); t.err == nil {
			do(t)
		}
		t.exec("COMMIT")
		after := &tx{dialect: t.dialect, ctx: ctx, db: db, conn: conn}
		if t.err != nil {
			after.exec("ROLLBACK")
		}
		after.end(after)
		again := !evicted && after.evict(after, t.err, patience)
		if after.err != nil {
			_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // it may still be in the transaction
		}
		switch {
		case again && after.err == nil:
		case errors.Is(t.err, errUndo):
			return nil
		case t.explained:
			return t.err
		default:
			return db.Explain(ctx, t.err)
		}
	}
}

// fail ends the transaction with an error of our own, or one that has been explained. It ignores nil.
func (t *tx) fail(err error) {
	if t.err == nil && err != nil {
		t.err, t.explained = err, true
	}
}

// refuse ends the transaction for good.
func (t *tx) refuse(format string, args ...any) { t.fail(retry.Permanent(fmt.Errorf(format, args...))) }

// exec returns how many rows the last statement has changed.
func (t *tx) exec(statements ...string) (rows int64) {
	for _, statement := range statements {
		var result sql.Result
		if t.err == nil {
			result, t.err = t.conn.ExecContext(t.ctx, statement)
		}
		if t.err == nil {
			rows, t.err = result.RowsAffected()
		}
	}
	return rows
}

// errSkipped stands for the error that a database does not give when it leaves a row out of a statement.
var errSkipped = errors.New("a trigger, a rule or a row-level policy has skipped a row")

// expect fails a statement that has changed fewer rows than it was given.
func (t *tx) expect(changed, given int64) {
	if t.err == nil && changed < given {
		t.err = errSkipped
	}
}

// refusal returns the cause if an error is about some row.
func (t *tx) refusal(err error) (cause string, refused bool) {
	if errors.Is(err, errSkipped) {
		return err.Error(), true
	}
	return t.dialect.refusal(err)
}

// each scans every row of a query into some variables, and calls visit after each.
func (t *tx) each(query string, visit func(), into ...any) {
	if t.err != nil {
		return
	}
	rows, err := t.conn.QueryContext(t.ctx, query)
	if t.err = err; err != nil {
		return
	}
	defer rows.Close()
	for rows.Next() {
		if t.err = rows.Scan(into...); t.err != nil {
			return
		}
		visit()
	}
	t.err = rows.Err()
}

// row scans the one row of a query, and reports whether there is one.
func (t *tx) row(query string, into ...any) (found bool) {
	t.each(query, func() { found = true }, into...)
	return found
}

func (t *tx) table(name sqldb.Name) string { return quoteTable(t.dialect, name) }

func (t *tx) count(name sqldb.Name, condition string) (rows int64) {
	t.row("SELECT count(*) FROM "+t.table(name)+" WHERE "+condition, &rows)
	return rows
}

func (t *tx) has(name sqldb.Name, condition string) bool {
	return t.row("SELECT 1 FROM "+t.table(name)+" WHERE "+condition+" LIMIT 1", new(int))
}

// droppedError is the error of a table that is not there.
type droppedError struct{ name sqldb.Name }

func (e droppedError) Error() string { return fmt.Sprintf("table %s has been dropped", e.name) }

// open describes a table, and keeps it from being altered, truncated or dropped until the transaction ends. It returns nil after an error.
func (t *tx) open(name sqldb.Name) *table {
	if t.has(name, "1 = 0"); t.missing(t.err) {
		t.err = nil
	} else if found := t.describe(t, name); found != nil && t.err == nil {
		return found
	}
	t.fail(retry.Permanent(droppedError{name}))
	return nil
}
