package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"strings"

	"streamer/internal/sqldb"
)

const psqlName = "psql"

const (
	postgresColumns = "order_id bigint, customer_id bigint, product_id integer, quantity integer, unit_price numeric(12, 2), " +
		"status text, country text, city text, email text, note text, ordered_at timestamp"
	latestAnswer = "SELECT * FROM default.changes ORDER BY ordered_at DESC LIMIT 1 BY order_id"
)

// postgresWorkloads write to PostgreSQL. Appends go into the very table that psql fills. Upserts go into one that streamer
// creates, with its own columns, while Flink's has only the ports. Both leave the same room on a page.
var postgresWorkloads = []workload{
	{
		name: "postgres/append", topics: []topic{orders}, tables: []table{{"plain", orderColumns, "SELECT * FROM default.orders"}},
		postgres: &postgresJob{setup: "CREATE TABLE plain (" + postgresColumns + ")", copied: "default.orders"},
	},
	{
		name: "postgres/upsert", topics: []topic{changes}, flink: []string{"postgres/upsert.sql"},
		tables:   []table{{"latest", orderColumns, latestAnswer}},
		postgres: &postgresJob{flinkSetup: "CREATE TABLE latest (" + postgresColumns + ", PRIMARY KEY (order_id)) WITH (fillfactor = 70)"},
	},
}

// A postgresJob is what a workload needs there. Each field may be empty.
type postgresJob struct {
	setup, flinkSetup string
	// copied is the view whose rows psql copies into the workload's table.
	copied string
}

// postgresOf returns the URL of a run's database in PostgreSQL.
func (s *stack) postgresOf(db clickHouse) (*url.URL, error) {
	address, err := postgres.address(s)
	if err != nil {
		return nil, err
	}
	u, err := url.Parse(address)
	if err == nil {
		u.Path = "/" + db.Database
	}
	return u, err
}

func execute(ctx context.Context, address string, statements ...string) error {
	db, err := sqldb.Open("bench", address)
	if err != nil {
		return err
	}
	defer db.Close()
	for _, statement := range statements {
		if err == nil && statement != "" {
			err = db.Exec(ctx, statement, nil)
		}
	}
	return err
}

// inPostgres gives a run a database there. Afterwards, the run's ClickHouse database has a copy of the table, to check.
func (t *trial) inPostgres(run engine) engine {
	return func(ctx context.Context, db clickHouse, begin func()) (u usage, err error) {
		server, serverErr := postgres.address(t.stack)
		own, ownErr := t.stack.postgresOf(db)
		if err := errors.Join(serverErr, ownErr); err != nil {
			return u, err
		}
		// No run pays for writing out the pages of the one before.
		if err := execute(ctx, server, "CREATE DATABASE "+db.Database, "CHECKPOINT"); err != nil {
			return u, err
		}
		defer func() {
			err = errors.Join(err, execute(context.WithoutCancel(ctx), server, "DROP DATABASE "+db.Database+" WITH (FORCE)"))
		}()
		if err := execute(ctx, own.String(), t.workload.postgres.setup); err != nil {
			return u, err
		}
		if u, err = run(ctx, db, begin); err != nil {
			return u, err
		}
		name := t.workload.tables[0].name
		password, _ := own.User.Password()
		return u, db.execute(ctx, fmt.Sprintf("CREATE TABLE %s ENGINE = Log AS SELECT * FROM postgresql('%s', '%s', '%[1]s', '%[4]s', '%s')",
			name, own.Host, db.Database, own.User.Username(), password))
	}
}

// prepareFlink makes Flink's table, and returns the address of that for JDBC.
func (j *postgresJob) prepareFlink(ctx context.Context, s *stack, db clickHouse) (string, error) {
	u, err := s.postgresOf(db)
	if err != nil {
		return "", err
	}
	password, _ := u.User.Password()
	return fmt.Sprintf("jdbc:postgresql://%s%s?user=%s&password=%s", u.Host, u.Path,
		u.User.Username(), password), execute(ctx, u.String(), j.flinkSetup)
}

// timePsql times \copy from a file in the page cache, in CSV.
func (t *trial) timePsql(ctx context.Context, runs int) (comparison, error) {
	path := t.stack.path("copied.csv")
	err := t.stack.ClickHouse.execute(ctx, fmt.Sprintf("INSERT INTO FUNCTION file('%s', CSV) SELECT * FROM %s "+
		"SETTINGS engine_file_truncate_on_insert = 1, format_csv_null_representation = ''", path, t.workload.postgres.copied))
	if err != nil {
		return comparison{}, err
	}
	return t.repeat(ctx, psqlName, runs, func(ctx context.Context, db clickHouse, begin func()) (usage, error) {
		u, err := t.stack.postgresOf(db)
		if err != nil {
			return usage{}, err
		}
		c := &call{Cmd: exec.CommandContext(ctx, "psql", "-X", u.String(), "-c",
			fmt.Sprintf(`\copy %s FROM '%s' (FORMAT csv)`, t.workload.tables[0].name, strings.ReplaceAll(path, "'", "''")))}
		c.Stdout, c.Stderr = &c.output, &c.output
		begin()
		return c.run()
	})
}
