package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"streamer/internal/clickhouse"
	"streamer/internal/retry"
	"streamer/sinks"
)

// trialAge is how long a table's views are taken to stay as they are.
const trialAge = 2 * time.Second

// errLoadDropped ends the delivery of a block whose load cannot be published any more, and must begin again.
var errLoadDropped = retry.Permanent(errors.New("the table of a load has been dropped"))

type agedTrial struct {
	*trial
	made time.Time
}

// passage is one block on its way into a table.
type passage struct {
	block *Block
	// again is true if an attempt may have inserted some of it, and broke if one was refused midway.
	again, broke bool
	// untyped is true for a block of the first release, which tried nothing out.
	untyped bool
}

// pass makes one attempt to insert a block. If the table has changed, or refuses some rows, it inserts the others.
func (c *courier) pass(ctx context.Context, p *passage) error {
	suspect, err := c.suspect(ctx, p)
	if err != nil {
		return err
	}
	for screened := false; ; suspect = true {
		if suspect {
			if screened, err = true, c.screen(ctx, p); err != nil {
				return err
			}
		}
		if p.block.Rows() == 0 {
			return nil
		}
		err = c.send(ctx, p.block, p.again)
		changed := refusal(err) && strings.Contains(err.Error(), errLayout.Error())
		p.again, p.broke = p.again || !changed, p.broke || refusal(err) && !changed
		switch {
		case !refusal(err):
			return err
		case screened && changed:
			return errLayout
		case screened:
			return fmt.Errorf("%w; no single row is the cause, so mend the table or its views", err)
		}
	}
}

// suspect reports whether a block should be screened before it is inserted.
func (c *courier) suspect(ctx context.Context, p *passage) (bool, error) {
	plan := p.block.header.Insert
	if !plan.typed() || !plan.Viewed || p.block.Rows() == 0 {
		return !plan.typed(), nil
	}
	if time.Since(c.trials[plan.Table].made) > trialAge {
		if _, err := c.readTrial(ctx, p.block); err != nil {
			return false, err
		}
	}
	passes, err := c.trials[plan.Table].passes(ctx, c.client, p.block)
	return !passes, err
}

func (c *courier) readTrial(ctx context.Context, block *Block) (*trial, error) {
	name := block.header.Insert.Table
	table, err := c.client.Table(ctx, name)
	switch {
	case err != nil:
		return nil, err
	case table == nil && strings.HasPrefix(clickhouse.ParseName(name).Table, clickhouse.ParseName(block.Table()).Table+loadingInfix):
		return nil, errLoadDropped
	case table == nil && c.planned(block) != nil && c.planned(block).feed.insert.Table == name:
		return nil, retry.Permanent(fmt.Errorf("%w: table %s has been dropped", sinks.ErrChanged, name))
	case table == nil:
		return nil, retry.Permanent(fmt.Errorf("table %s has been dropped; create it again, or put its target back as it was", name))
	}
	t, err := newTrial(ctx, c.client, table)
	if err == nil {
		c.trials[name] = agedTrial{t, time.Now()}
	}
	return t, err
}

// planned returns the running topology's plan for a block's table, or nil.
func (c *courier) planned(block *Block) *Table {
	if s, ok := c.sender.Sink(block.Table()).(*sink); ok {
		return s.table
	}
	return nil
}

// screen refits a block to its table, and has the rows that the table would refuse made dead letters.
func (c *courier) screen(ctx context.Context, p *passage) error {
	t, err := c.readTrial(ctx, p.block)
	if err != nil {
		return err
	}
	var today *insertPlan
	if planned := c.planned(p.block); planned != nil {
		today = &planned.feed.insert
	}
	refitted, err := p.block.refit(t.table, today)
	if err != nil {
		return err
	}
	if today != nil && today.Table == refitted.Table && !today.fits(t.table) {
		c.sender.Replan(fmt.Errorf("%w: table %s has been altered", sinks.ErrChanged, p.block.Table()))
	}
	p.block.header.Insert = refitted
	for more := true; more && p.block.Rows() > 0; {
		if more, err = c.setAside(ctx, p, t); err != nil {
			return err
		}
	}
	return nil
}

// setAside takes refused rows out of a block, and reports whether there may be more.
func (c *courier) setAside(ctx context.Context, p *passage, t *trial) (more bool, err error) {
	set, err := p.block.unpack()
	if err != nil {
		return false, err
	}
	found, err := t.search(ctx, c.client, set)
	if err != nil || len(found.reasons) == 0 {
		return false, err
	}
	rows, planned := slices.Sorted(maps.Keys(found.reasons)), c.planned(p.block)
	refused, note := sinks.Refused{Omit: omission(rows)}, ""
	if found.byView {
		if refused.Landed, err = c.landed(ctx, p); err != nil {
			return false, err
		}
	}
	switch {
	case planned == nil:
		return false, retry.Permanent(c.sender.Rejectable(p.block.Table(), found.reasons[rows[0]]))
	case refused.Landed && t.table.PartitionKey != "":
		// With other rows, the block's partitions may no longer be known by their tokens.
		return false, retry.Permanent(errors.New(found.reasons[rows[0]] + "; the table has the row already, so change the view to take it"))
	case refused.Landed:
		note = "; the table itself has the row"
	}
	refused.Failures = found.failures(rows, note)
	if refused.Rows, err = set.read(ctx, c.client, planned, rows); err != nil {
		return false, err
	}
	if err := c.sender.Reject(ctx, p.block, refused); err != nil {
		return false, retry.Permanent(err)
	}
	return len(rows) >= mostRefused, p.block.Omit(refused.Omit)
}

// landed reports whether a table has taken a block that one of its views then refused.
func (c *courier) landed(ctx context.Context, p *passage) (bool, error) {
	if !p.block.header.Insert.Tracked || !p.again {
		return p.broke || p.untyped, nil
	}
	rows, err := c.rowsOf(ctx, p.block)
	return rows > 0, err
}

// rowsOf counts a block's rows in a table that tracks blocks.
func (c *courier) rowsOf(ctx context.Context, b *Block) (int, error) {
	return clickhouse.Value[int](ctx, c.client,
		fmt.Sprintf("SELECT count() FROM %s WHERE %s = %s", clickhouse.QuoteTable(b.header.Insert.Table), blockColumn, b.header.ID.sql()))
}
