// Package sqldb reads tables and queries of PostgreSQL, MySQL, SQL Server and ClickHouse into batches, and lends connections to sinks.
package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/url"
	"slices"
	"time"

	"streamer/internal/clickhouse"
	"streamer/internal/retry"
	"streamer/internal/spec"
	"streamer/internal/suggest"
)

const (
	connectTimeout = 15 * time.Second
	mostIdle       = 16
)

// DB is a pool of connections to one database. It connects on first use, and is safe for concurrent use.
// Its calls make one attempt, and mark with retry.Permanent what another cannot mend.
type DB struct {
	// Name is the connection's.
	Name string
	// Identity tells databases apart, for hashing. It stays the same when the password changes.
	Identity string
	// ClickHouse is nil for any other database.
	ClickHouse *clickhouse.Client

	dialect        *dialect
	pool, sessions *sql.DB
	host, user     string
}

var dialects = map[string]*dialect{"postgres": postgres, "postgresql": postgres, "mysql": mySQL, "sqlserver": sqlServer}

// Open reads a connection's URL.
func Open(name, address string) (*DB, error) {
	// A parser's own message may quote the URL, and with it the password.
	malformed := fmt.Errorf("%s must be a URL such as postgres://user:password@host:5432/database, with options that its driver knows, "+
		"and any special character of a password percent-encoded", name)
	u, err := url.Parse(address)
	if err != nil || u.Fragment != "" {
		return nil, malformed
	}
	d := dialects[u.Scheme]
	if d == nil {
		client, err := clickhouse.Open(address, nil)
		return OfClickHouse(name, address, client), err
	}
	connector, err := d.connector(u)
	if err != nil {
		return nil, malformed
	}
	db := &DB{Name: name, Identity: identityOf(u), dialect: d, pool: sql.OpenDB(connector), host: u.Host, user: u.User.Username()}
	db.sessions = sql.OpenDB(connector)
	for _, pool := range []*sql.DB{db.pool, db.sessions} {
		pool.SetMaxIdleConns(mostIdle)
		pool.SetConnMaxIdleTime(time.Minute)
	}
	return db, nil
}

// OfClickHouse wraps a client that was opened with this address.
func OfClickHouse(name, address string, client *clickhouse.Client) *DB {
	db := &DB{Name: name, ClickHouse: client, dialect: clickHouse}
	if u, err := url.Parse(address); err == nil {
		db.Identity = identityOf(u)
	}
	return db
}

func identityOf(u *url.URL) string {
	options := u.Query()
	options.Del("password")
	options.Del("sslpassword")
	return fmt.Sprint(u.Scheme, " ", u.User.Username(), " ", u.Host, u.Path, " ", options.Encode())
}

// Close ends the connections.
func (db *DB) Close() error {
	if db.ClickHouse != nil {
		return db.ClickHouse.Close()
	}
	return errors.Join(db.pool.Close(), db.sessions.Close())
}

// Set is a topology's databases by name.
type Set map[string]*DB

// Warehouse names the connection that is read and written when none is named.
const Warehouse = "clickhouse"

// Find returns the database that a step names.
func (s Set) Find(name spec.Text) (*DB, error) {
	if !name.Set() {
		name.Value = Warehouse
	}
	if db := s[name.Value]; db != nil {
		return db, nil
	}
	return nil, name.Errorf("connections has no database %q%s", name.Value, suggest.Hint(name.Value, slices.Sorted(maps.Keys(s))))
}

// A verdict is what a driver's error says about trying again.
type verdict uint8

const (
	unknown verdict = iota
	passing
	refused
	badLogin
)

func (db *DB) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	where := fmt.Sprintf("%s at %s (connection %s)", db.dialect.name, db.host, db.Name)
	judged, cause := db.dialect.judge(err)
	if _, network := errors.AsType[net.Error](err); judged == unknown &&
		(network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, driver.ErrBadConn)) {
		judged = passing
	}
	switch judged {
	case passing:
		return fmt.Errorf("%s is not available: %w", where, cause)
	case badLogin:
		return retry.Permanent(fmt.Errorf("%s refused the login of %q; check the user and the password in its URL, "+
			"and that the user may connect from here", where, db.user))
	}
	return retry.Permanent(fmt.Errorf("%s: %w", where, cause))
}
