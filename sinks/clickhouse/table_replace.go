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
	table *Table
	live  clickhouse.Name
	id    int64
}

// loading returns the replacement of a prepared table. A later load has a greater id.
func (t *Table) loading(load int64) *loading {
	return &loading{t, clickhouse.ParseName(t.feed.insert.Table), load}
}

func (r *loading) named(ending string) clickhouse.Name {
	return withSuffix(r.live.String(), loadingInfix+ending)
}

func (r *loading) hidden() clickhouse.Name { return r.named(strconv.FormatInt(r.id, 10)) }

// Create makes the empty table, and returns its UUID, by which Swap knows whether it has been done.
func (r *loading) Create(ctx context.Context, c *clickhouse.Client) (string, error) {
	live, err := r.find(ctx, c, r.live)
	if err != nil {
		return "", err
	}
	if err := cloneLayout(ctx, c, "CREATE TABLE IF NOT EXISTS", r.hidden(), live); err != nil {
		return "", err
	}
	shadow, err := r.find(ctx, c, r.hidden())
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
	redirected.insert.Table = r.hidden().String()
	w.feed = &redirected
	return w
}

// Swap puts the filled table in the place of the live one, in one step, and drops the old rows. It may be repeated.
func (r *loading) Swap(ctx context.Context, c *clickhouse.Client, uuid string) error {
	// Earlier loads go first, or a late swap of one could follow this.
	if err := r.dropUpTo(ctx, c, r.id-1); err != nil {
		return err
	}
	if _, err := swapIn(ctx, c, uuid, r.hidden(), r.live); errors.Is(err, errGone) {
		return fmt.Errorf("%w; run again with --restart", err)
	} else if err != nil {
		return err
	}
	return dropHidden(ctx, c, r.hidden())
}

// Discard drops the table that is out of sight, and what interrupted loads have left. It may be repeated.
func (r *loading) Discard(ctx context.Context, c *clickhouse.Client) error {
	return r.dropUpTo(ctx, c, r.id)
}

// dropUpTo spares later loads, since the caller may be a process that has been frozen and replaced.
func (r *loading) dropUpTo(ctx context.Context, c *clickhouse.Client, last int64) error {
	endings, err := endingsOf(ctx, c, r.named(""))
	for _, ending := range endings {
		number, _, _ := strings.Cut(ending, swapInfix)
		if id, notOurs := strconv.ParseInt(number, 10, 64); notOurs == nil && id <= last {
			err = errors.Join(err, drop(ctx, c, r.named(ending)))
		}
	}
	return err
}
