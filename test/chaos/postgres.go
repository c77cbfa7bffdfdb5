package main

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"regexp"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
)

// postgresCommit is the message that ends a transaction.
var postgresCommit = []byte("Q\x00\x00\x00\x0bCOMMIT\x00")

// newPostgres sets up a server that trusts whoever comes from this machine.
func (c *cluster) newPostgres(ctx context.Context) (*server, error) {
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	if output, err := exec.CommandContext(ctx, "compose/postgres.sh", "format", c.dir).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("setting up PostgreSQL: %w\n%s", err, output)
	}
	_, port, _ := net.SplitHostPort(address)
	return c.newServer("postgres", address, "compose/postgres.sh", "run", c.dir, port), nil
}

// crashPostgres ends all of the server's processes with no checkpoint. After a SIGKILL, its children would live on.
func (c *cluster) crashPostgres() {
	if s := c.postgres; s != nil && s.child != nil {
		s.signal(syscall.SIGQUIT)
		<-s.exited
	}
}

func postgresURL(address, database string) string {
	return "postgres://streamer@" + address + "/" + database + "?sslmode=disable"
}

// createShop makes the feed's database, and the table of its own in that.
func (f *feed) createShop(ctx context.Context) error {
	for _, step := range [][2]string{
		{"postgres", "CREATE DATABASE " + f.name},
		{f.name, "CREATE TABLE shop_orders (id bigint, category text, total numeric(12, 2) CHECK (total <= 4000))"},
	} {
		err := eventually(ctx, time.Second, func() error {
			conn, err := pgx.Connect(ctx, postgresURL(f.cluster.postgres.address, step[0]))
			if err != nil {
				return err
			}
			defer conn.Close(ctx)
			_, err = conn.Exec(ctx, step[1])
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

var postgresTable = regexp.MustCompile(`POSTGRES\((\w+)\)`)

// readingPostgres has ClickHouse read each POSTGRES(table) of a script from the feed's database.
func (f *feed) readingPostgres(script string) string {
	return postgresTable.ReplaceAllString(script, fmt.Sprintf("postgresql('%s', '%s', '$1', 'streamer', '')", f.cluster.postgres.address, f.name))
}
