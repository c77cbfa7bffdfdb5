package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"streamer/internal/clickhouse"
	"streamer/internal/retry"
)

const loadingInfix = "__loading_"

// replaces reports whether each run's rows take the place of all that the table had.
func (t *Table) replaces() bool { return t.config.Mode.Value == "replace" }

// loading is the table that one run of a target with mode: replace fills, out of sight of readers.
type loading struct {
	table        *Table
	live, shadow clickhouse.Name
}

// loading returns the replacement of a prepared table. No two loads may share an id.
func (t *Table) loading(load int64) *loading {
	live := clickhouse.ParseName(t.feed.insert.Table)
	return &loading{t, live, clickhouse.Name{Database: live.Database, Table: live.Table + loadingInfix + strconv.FormatInt(load, 10)}}
}

// Create makes the empty table, and returns its UUID, by which Swap knows whether it has been done.
func (r *loading) Create(ctx context.Context, c *clickhouse.Client) (string, error) {
	live, err := r.find(ctx, c, r.live)
	if err != nil {
		return "", err
	}
	if err := cloneLayout(ctx, c, "CREATE TABLE IF NOT EXISTS", r.shadow, live); err != nil {
		return "", err
	}
	shadow, err := r.find(ctx, c, r.shadow)
	if err != nil {
		return "", err
	}
	return shadow.UUID, nil
}

func (r *loading) find(ctx context.Context, c *clickhouse.Client, name clickhouse.Name) (*clickhouse.Table, error) {
	table, err := c.Table(ctx, name.String())
	if table == nil && err == nil {
		err = retry.Permanent(fmt.Errorf("table %s was dropped during the load; run again with --restart", name))
	}
	return table, err
}

// NewWriter returns a writer of blocks for the replacement.
func (r *loading) NewWriter() *TableWriter {
	w, redirected := r.table.NewWriter(), *r.table.feed
	redirected.insert.Table = r.shadow.String()
	w.feed = &redirected
	return w
}

// Swap puts the filled table in the place of the live one, in one step. It then drops the old rows, and what
// interrupted loads have left. It may be repeated.
func (r *loading) Swap(ctx context.Context, c *clickhouse.Client, uuid string) error {
	live, err := r.find(ctx, c, r.live)
	if err != nil {
		return err
	}
	if live.UUID != uuid || uuid == "" {
		if _, err := r.find(ctx, c, r.shadow); err != nil {
			return err
		}
		if err := exchange(ctx, c, r.shadow, r.live); err != nil {
			return err
		}
	}
	return r.Discard(ctx, c)
}

// Discard drops the table that is out of sight, and what interrupted loads have left. It may be repeated.
func (r *loading) Discard(ctx context.Context, c *clickhouse.Client) error {
	database, prefix := "currentDatabase()", r.live.Table+loadingInfix
	if r.live.Database != "" {
		database = clickhouse.QuoteString(r.live.Database)
	}
	left, err := clickhouse.Value[[]string](ctx, c, fmt.Sprintf(
		"SELECT groupArray(name) FROM system.tables WHERE database = %s AND startsWith(name, %s)", database, clickhouse.QuoteString(prefix)))
	for _, name := range left {
		if _, notOurs := strconv.ParseInt(strings.TrimPrefix(name, prefix), 10, 64); notOurs == nil {
			err = errors.Join(err, c.Exec(ctx, "DROP TABLE IF EXISTS "+clickhouse.Name{Database: r.live.Database, Table: name}.SQL()+c.OnCluster()))
		}
	}
	return err
}
