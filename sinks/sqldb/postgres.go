package sqldb

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"streamer/internal/sqldb"
)

// postgres is the statements of PostgreSQL.
type postgres struct{}

// writerName is the application_name of a transaction that writes.
const writerName = "streamer target"

func (postgres) begin(t *tx, patience time.Duration) {
	const always = "; SET LOCAL client_encoding = 'UTF8'; SET LOCAL statement_timeout = 0"
	if patience == readOnly {
		t.exec("BEGIN READ ONLY" + always)
		return
	}
	// A constraint that waited for the commit could not be traced to its row. A commit that is not on disk may be lost.
	t.exec(fmt.Sprintf(`BEGIN ISOLATION LEVEL READ COMMITTED%s; SET LOCAL jit = off; SET LOCAL application_name = '%s';
		SET LOCAL idle_in_transaction_session_timeout = %d; SET LOCAL lock_timeout = %d; SET CONSTRAINTS ALL IMMEDIATE;
		SELECT set_config('synchronous_commit', 'local', true) WHERE current_setting('synchronous_commit') = 'off'`,
		always, writerName, patience.Milliseconds(), 2*patience.Milliseconds()))
}

func (postgres) end(*tx) {}

func hasState(err error, classes ...string) (*pgconn.PgError, bool) {
	server, answered := errors.AsType[*pgconn.PgError](err)
	return server, answered && slices.ContainsFunc(classes, func(class string) bool { return strings.HasPrefix(server.Code, class) })
}

// No timeout ends a statement that waits for its client, as a COPY does.
func (postgres) evict(t *tx, cause error, patience time.Duration) bool {
	_, timedOut := hasState(cause, "55P03")
	return timedOut && t.exec(fmt.Sprintf(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE application_name = '%s' AND usename = session_user AND datname = current_database() AND state = 'active'
		AND wait_event IN ('ClientRead', 'ClientWrite') AND query_start < now() - interval '%d ms'`, writerName, 2*patience.Milliseconds())) > 0
}

// Bad data, constraints, triggers that raise, a row or an index entry that is too large, and a row-level policy.
func (postgres) refusal(err error) (string, bool) {
	server, refused := hasState(err, "22", "23", "27", "P0", "54000")
	if !refused && (server == nil || server.Routine != "ExecWithCheckOptions") {
		return "", false
	} else if server.Detail != "" {
		return server.Message + ": " + server.Detail, true
	}
	return server.Message, true
}

// A key that is there, or a deadlock.
func (postgres) clash(err error) bool {
	_, clashed := hasState(err, "23505", "40P01")
	return clashed
}

// Unlike those of rows, advisory locks are given in the order of asking, so sharers starve nobody.
func (d postgres) turn(t *tx, of sqldb.Name, shared bool) bool {
	lock := "pg_advisory_xact_lock"
	if shared {
		lock += "_shared"
	}
	t.exec(fmt.Sprintf("SELECT %s(hashtextextended(%s, 0))", lock, d.text("streamer "+quoteTable(d, of))))
	return true
}

// The planner would read the whole table for a block with a few percent of its keys, which takes three times as long.
func (postgres) seekKeys(t *tx) {
	t.exec("SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off")
}

func (postgres) missing(err error) bool {
	_, missing := hasState(err, "42P01", "3F000")
	return missing
}

func (postgres) database() string      { return "current_database()" }
func (postgres) widestDecimal() string { return "numeric" }

func (postgres) quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func (postgres) text(value string) string {
	if value = strings.ReplaceAll(value, "'", "''"); strings.Contains(value, `\`) {
		return "E'" + strings.ReplaceAll(value, `\`, `\\`) + "'"
	}
	return "'" + value + "'"
}

func (postgres) bytes(value []byte) string { return fmt.Sprintf("decode('%x', 'hex')", value) }

// A column with no zone ignores the offset.
func (postgres) timestamp(micros int64) string {
	return time.UnixMicro(micros).UTC().Format("'2006-01-02 15:04:05.000000-07'")
}

func (postgres) exact(expression string) string { return expression + `::text COLLATE "default"` }

func (d postgres) create(table, definitions, comment string, keyed bool) []string {
	statement := "CREATE TABLE " + table + " (" + definitions + ")"
	if keyed {
		// A changed row that fits on its page needs no new entry in the index, and no VACUUM to free its old place.
		statement += " WITH (fillfactor = 70)"
	}
	return []string{statement, "COMMENT ON TABLE " + table + " IS " + d.text(comment)}
}

func (d postgres) clone(table, like, comment string) []string {
	return d.create(table, "LIKE "+like+" INCLUDING ALL", comment, false)
}

func (d postgres) retype(table string, to *column) string {
	return "ALTER TABLE " + table + " ALTER COLUMN " + d.quote(to.name) + " TYPE " + to.declared
}

func (postgres) scratch(t *tx, _, definitions string) string {
	// A table that is used again costs the catalog less, and a transaction no further lock.
	name := fmt.Sprintf("pg_temp._streamer_%.8x", sha256.Sum256([]byte(definitions)))
	t.exec(fmt.Sprintf("CREATE TEMPORARY TABLE IF NOT EXISTS %s (%s) ON COMMIT DELETE ROWS; TRUNCATE %[1]s", name, definitions))
	return name
}

func (d postgres) update(table, other, on string, sets []assignment) string {
	list := make([]string, len(sets))
	for i, set := range sets {
		list[i] = d.quote(set.column) + " = " + set.value
	}
	return fmt.Sprintf("UPDATE %s AS t SET %s FROM %s AS s WHERE %s", table, strings.Join(list, ", "), other, on)
}

func (postgres) delete(table, other, on string) string {
	return fmt.Sprintf("DELETE FROM %s AS t USING %s AS s WHERE %s", table, other, on)
}

func (d postgres) put(table string, columns, key []string, query string) string {
	all := quoteAll(d, columns)
	return fmt.Sprintf("INSERT INTO %s (%s) %s ON CONFLICT (%s) DO UPDATE SET (%[2]s) = (excluded.%[5]s)",
		table, strings.Join(all, ", "), query, strings.Join(quoteAll(d, key), ", "), strings.Join(all, ", excluded."))
}

func (postgres) insertNew(table, columns, values string) string {
	return fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s) ON CONFLICT DO NOTHING", table, columns, values)
}

func (d postgres) exchange(table, aside, other sqldb.Name) []string {
	rename := func(from, to sqldb.Name) string {
		return "ALTER TABLE " + quoteTable(d, from) + " RENAME TO " + d.quote(to.Table)
	}
	return []string{rename(table, aside), rename(other, table)}
}
