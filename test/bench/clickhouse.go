package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// A clickHouse is one database on the shared server.
type clickHouse struct {
	Server   string // http://host:port
	Database string
}

func (c clickHouse) endpoint() string { return c.Server + "/?database=" + c.Database }

func (c clickHouse) stream(ctx context.Context, sql string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.endpoint(), strings.NewReader(sql))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept-Encoding", "identity")
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode != http.StatusOK {
		defer reply.Body.Close()
		message, _ := io.ReadAll(reply.Body)
		return nil, fmt.Errorf("ClickHouse: %s", message)
	}
	return reply.Body, nil
}

func (c clickHouse) query(ctx context.Context, sql string) (string, error) {
	rows, err := c.stream(ctx, sql)
	if err != nil {
		return "", err
	}
	defer rows.Close()
	text, err := io.ReadAll(rows)
	return strings.TrimSpace(string(text)), err
}

// execute runs the statements of a script, each of which ends its line with a semicolon.
func (c clickHouse) execute(ctx context.Context, script string) error {
	for statement := range strings.SplitSeq(script, ";\n") {
		if strings.TrimSpace(statement) == "" {
			continue
		}
		if _, err := c.query(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// checksum sums up the current rows of a table or subquery, in any order.
func (c clickHouse) checksum(ctx context.Context, columns, from string) (string, error) {
	return c.query(ctx, fmt.Sprintf(
		"SELECT format('{} rows with the checksum {}', count(), sum(cityHash64(toString(tuple(%s))))) FROM %s SETTINGS final = 1",
		columns, from))
}

// agree returns an error unless two queries give the same rows, and some. It is several times as fast
// as checksum, but their columns must be integers that are not negative or strings, and never NULL.
func (c clickHouse) agree(ctx context.Context, got, want string) error {
	var sums [2]string
	for i, rows := range []string{got, want} {
		var err error
		if sums[i], err = c.query(ctx, "SELECT format('{} rows with the checksum {}', count(), sum(cityHash64(*))) FROM ("+rows+")"); err != nil {
			return err
		}
	}
	if sums[0] != sums[1] || strings.HasPrefix(sums[1], "0 rows") {
		some, _ := c.query(ctx, "SELECT * FROM ("+got+") LIMIT 3")
		return fmt.Errorf("the result has %s, and the batch answer has %s; the result starts:\n%s", sums[0], sums[1], some)
	}
	return nil
}

// awaitMerges returns when no merge has been seen for a second, since the end of one often starts the next.
func (c clickHouse) awaitMerges(ctx context.Context) error {
	for quietSince := time.Now(); time.Since(quietSince) < time.Second; time.Sleep(250 * time.Millisecond) {
		merges, err := c.query(ctx, "SELECT count() FROM system.merges")
		if err != nil {
			return err
		}
		if merges != "0" {
			quietSince = time.Now()
		}
	}
	return nil
}
