package services

import (
	"cmp"
	"database/sql"
	"fmt"
	"net/url"
	"os"
	"testing"

	_ "github.com/go-sql-driver/mysql" // registers mysql
	_ "github.com/jackc/pgx/v5/stdlib" // registers pgx
)

// Database is a new, empty SQL database, which is dropped when the test ends.
type Database struct {
	Name, URL string
	t         testing.TB
	pool      *sql.DB
}

// Postgres skips the test unless STREAMER_TEST_POSTGRES has a server's URL.
func Postgres(t testing.TB) *Database {
	t.Helper()
	return newDatabase(t, "STREAMER_TEST_POSTGRES", " WITH (FORCE)", func(u *url.URL) (*sql.DB, error) { return sql.Open("pgx", u.String()) })
}

// MySQL skips the test unless STREAMER_TEST_MYSQL has a server's URL.
func MySQL(t testing.TB) *Database {
	t.Helper()
	return newDatabase(t, "STREAMER_TEST_MYSQL", "", func(u *url.URL) (*sql.DB, error) {
		return sql.Open("mysql", fmt.Sprintf("%s@tcp(%s)%s?multiStatements=true", u.User, u.Host, u.Path))
	})
}

func newDatabase(t testing.TB, variable, force string, open func(*url.URL) (*sql.DB, error)) *Database {
	t.Helper()
	if os.Getenv(variable) == "" {
		t.Skipf("%s names no server; make test-real starts one", variable)
	}
	u, err := url.Parse(os.Getenv(variable))
	if err != nil {
		t.Fatalf("%s is not a URL", variable)
	}
	connect := func() *Database {
		pool, err := open(u)
		if err != nil {
			t.Fatal(err)
		}
		pool.SetMaxOpenConns(1)
		t.Cleanup(func() { pool.Close() })
		return &Database{Name: u.Path[1:], URL: u.String(), t: t, pool: pool}
	}
	server, name := connect(), Name(t)
	server.Exec("CREATE DATABASE " + name)
	t.Cleanup(func() { server.Exec("DROP DATABASE " + name + force) })
	u.Path = "/" + name
	return connect()
}

// Exec runs statements. An error fails the test.
func (d *Database) Exec(statements string) {
	d.t.Helper()
	if _, err := d.pool.Exec(statements); err != nil {
		d.t.Fatalf("%s: %v", statements, err)
	}
}

// Rows returns a query's result, as the driver gives each value in text. NULL is nil.
func (d *Database) Rows(query string) (all [][]*string) {
	d.t.Helper()
	rows, err := d.pool.Query(query)
	if err != nil {
		d.t.Fatalf("%s: %v", query, err)
	}
	defer rows.Close()
	names, err := rows.Columns()
	for err == nil && rows.Next() {
		row, into := make([]*string, len(names)), make([]any, len(names))
		for i := range row {
			into[i] = &row[i]
		}
		all, err = append(all, row), rows.Scan(into...)
	}
	if err = cmp.Or(err, rows.Err()); err != nil {
		d.t.Fatalf("%s: %v", query, err)
	}
	return all
}
