package sinks

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"streamer/internal/clickhouse"
)

// Shadow is the table that a rebuild fills, out of sight of readers, and then puts in the place of the live one.
//
// A keyed table is a view and the table behind it, which cannot change places in one step, and the old view may not
// fit the new table. So readers first get the shadow's view, then a copy of its table takes the live name, and last
// the view is pointed there. After each step they read a whole table.
type Shadow struct {
	Table      string `json:"table"` // as in the topology
	Generation int    `json:"generation"`
	// UUID and CopyUUID tell, after a crash, which tables have changed places already. Ready sets them.
	UUID     string `json:"uuid,omitempty"`
	CopyUUID string `json:"copy_uuid,omitempty"`
}

const copySuffix = "__copy"

func (s *Shadow) suffix() string { return "__rebuild_" + strconv.Itoa(s.Generation) }

func (s *Shadow) name(part string) clickhouse.Name { return withSuffix(s.Table, s.suffix()+part) }

// Create makes the shadow of a user's table, with its layout. Prepare makes any other.
func (s *Shadow) Create(ctx context.Context, c *clickhouse.Client) error {
	live, err := c.Table(ctx, s.Table)
	if live == nil || Ours(live) {
		return err
	}
	return cloneLayout(ctx, c, "CREATE TABLE IF NOT EXISTS", s.name(""), live)
}

func cloneLayout(ctx context.Context, c *clickhouse.Client, verb string, name clickhouse.Name, of *clickhouse.Table) error {
	return execAll(ctx, c, fmt.Sprintf("%s %s AS %s", verb, name.SQL(), of.Name.SQL()),
		fmt.Sprintf("ALTER TABLE %s MODIFY COMMENT %s", name.SQL(), clickhouse.QuoteString(of.Comment)))
}

// Ready gets a full shadow ready for Swap, and changes nothing that readers see. It may be repeated until Swap begins.
func (s *Shadow) Ready(ctx context.Context, c *clickhouse.Client) error {
	shadow, err := mustFind(ctx, c, s.name(""))
	if err != nil {
		return err
	}
	if s.UUID = shadow.UUID; shadow.Inner == nil {
		return nil
	}
	if err := cloneLayout(ctx, c, "CREATE OR REPLACE TABLE", s.name(copySuffix), shadow.Inner); err != nil {
		return err
	}
	copied, err := mustFind(ctx, c, s.name(copySuffix))
	if err != nil {
		return err
	}
	s.CopyUUID = copied.UUID
	return attachAll(ctx, c, copied.Name, shadow.Inner.Name)
}

// Swap puts the shadow in the live table's place. It may be repeated.
func (s *Shadow) Swap(ctx context.Context, c *clickhouse.Client) error {
	live, inner := withSuffix(s.Table, ""), withSuffix(s.Table, clickhouse.InnerSuffix)
	if err := move(ctx, c, s.UUID, s.name(""), live); err != nil {
		return err
	}
	if s.CopyUUID == "" {
		old, err := c.Table(ctx, s.name("").String())
		if err == nil && old != nil && old.Comment == viewComment {
			err = c.Exec(ctx, "DROP TABLE IF EXISTS "+inner.SQL()) // the table had a key, and has none now
		}
		return err
	}
	if err := move(ctx, c, s.CopyUUID, s.name(copySuffix), inner); err != nil {
		return err
	}
	query, err := clickhouse.Value[string](ctx, c, "SELECT any(as_select) FROM system.tables WHERE uuid = "+clickhouse.QuoteString(s.UUID))
	if err != nil || query == "" {
		return err // the view has been replaced already
	}
	query = strings.ReplaceAll(query, s.suffix()+clickhouse.InnerSuffix, clickhouse.InnerSuffix)
	return c.Exec(ctx, fmt.Sprintf("CREATE OR REPLACE VIEW %s AS (%s) COMMENT %s", live.SQL(), query, clickhouse.QuoteString(viewComment)))
}

// move gives a table another name, if it still has the first. A table that has that name gets the first.
func move(ctx context.Context, c *clickhouse.Client, uuid string, from, to clickhouse.Name) error {
	taken, err := c.Table(ctx, to.String())
	if err != nil {
		return err
	}
	table, err := c.Table(ctx, from.String())
	switch {
	case table == nil || table.UUID != uuid:
		return err
	case taken == nil:
		return c.Exec(ctx, fmt.Sprintf("RENAME TABLE %s TO %s", from.SQL(), to.SQL()))
	}
	return c.Exec(ctx, fmt.Sprintf("EXCHANGE TABLES %s AND %s", from.SQL(), to.SQL()))
}

// Drop drops what has the shadow's names: the new rows before Swap, and the old ones after it.
func (s *Shadow) Drop(ctx context.Context, c *clickhouse.Client) error {
	for _, part := range []string{"", clickhouse.InnerSuffix, copySuffix} {
		// The server's guard against dropping a large table by mistake would keep the old generation for ever.
		if err := c.Exec(ctx, "DROP TABLE IF EXISTS "+s.name(part).SQL()+" SETTINGS max_table_size_to_drop = 0"); err != nil {
			return err
		}
	}
	return nil
}
