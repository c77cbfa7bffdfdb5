package clickhouse

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"streamer/internal/clickhouse"
	"streamer/internal/retry"
)

// Loads and rebuilds fill a table out of sight, and then swap it in.
//
// EXCHANGE TABLES undoes itself when it runs twice, and one that seemed lost may yet run: a proxy may hold or repeat it,
// a cluster queues it, a frozen process wakes. So each is sent for a name that is used once, and that name is taken away
// before anyone looks at the outcome. A late EXCHANGE then finds no table.

// swapInfix follows the name of a table that is being swapped in. The name ends in a random part.
const swapInfix = "__swap_"

func onceOnlyName(name clickhouse.Name) clickhouse.Name {
	name.Table += swapInfix + strings.ToLower(rand.Text()[:10])
	return name
}

// cloneLayout makes an empty table like another.
func cloneLayout(ctx context.Context, c *clickhouse.Client, verb string, name clickhouse.Name, of *clickhouse.Table) error {
	if err := checkReplaceable(ctx, c, of); err != nil {
		return err
	}
	return execAll(ctx, c, fmt.Sprintf("%s %s AS %s", verb, name.SQL()+c.OnCluster(), of.Name.SQL()),
		fmt.Sprintf("ALTER TABLE %s MODIFY COMMENT %s", name.SQL()+c.OnCluster(), clickhouse.QuoteString(of.Comment)))
}

var errGone = errors.New("the table with the new rows has been dropped")

// swapIn gives the live name to the table of a UUID, which was filled under the name hidden. It may be repeated, also by
// several processes at once. It returns the table that had the name, if that is still there for dropHidden to drop.
func swapIn(ctx context.Context, c *clickhouse.Client, uuid string, hidden, live clickhouse.Name) (*clickhouse.Table, error) {
	for {
		table, err := takeHidden(ctx, c, hidden)
		if err != nil {
			return nil, err
		}
		if table == nil || table.UUID != uuid {
			shown, err := c.Table(ctx, live.String())
			if err == nil && (shown == nil || shown.UUID != uuid) {
				err = retry.Permanent(fmt.Errorf("table %s: %w", live, errGone))
			}
			return table, err
		}
		// Readers are to find all rows at once, on whichever replica.
		if err := c.SyncAll(ctx, table); err != nil {
			return nil, err
		}
		if err := exchange(ctx, c, table.Name, live); err != nil {
			return nil, err
		}
	}
}

// takeHidden moves the table that is out of sight to a name that no statement has had. It returns nil if there is none.
func takeHidden(ctx context.Context, c *clickhouse.Client, hidden clickhouse.Name) (*clickhouse.Table, error) {
	for {
		names, err := hiddenNames(ctx, c, hidden)
		if len(names) == 0 {
			return nil, err
		}
		taken := onceOnlyName(hidden)
		if err := rename(ctx, c, names[0], taken); err != nil && !clickhouse.Is(err, "UNKNOWN_TABLE") {
			return nil, err
		}
		// If it is not there, another process has been quicker.
		if table, err := c.Table(ctx, taken.String()); table != nil || err != nil {
			return table, err
		}
	}
}

// exchange gives a table another name. A table that has that name gets the first.
// It is no error if the table has been taken away, as callers look at the outcome.
func exchange(ctx context.Context, c *clickhouse.Client, from, to clickhouse.Name) error {
	taken, err := c.Table(ctx, to.String())
	switch {
	case err != nil:
	case taken == nil:
		err = rename(ctx, c, from, to)
	default:
		err = c.Exec(ctx, fmt.Sprintf("EXCHANGE TABLES %s AND %s", from.SQL(), to.SQL()+c.OnCluster()))
	}
	if clickhouse.Is(err, "UNKNOWN_TABLE") {
		return nil
	}
	return err
}

func rename(ctx context.Context, c *clickhouse.Client, from, to clickhouse.Name) error {
	return c.Exec(ctx, fmt.Sprintf("RENAME TABLE %s TO %s", from.SQL(), to.SQL()+c.OnCluster()))
}

// hiddenNames lists the tables that have a name, or one that a swap has made of it. One table at the most does.
func hiddenNames(ctx context.Context, c *clickhouse.Client, hidden clickhouse.Name) (names []clickhouse.Name, err error) {
	endings, err := endingsOf(ctx, c, hidden)
	for _, ending := range endings {
		if ending == "" || strings.HasPrefix(ending, swapInfix) {
			names = append(names, clickhouse.Name{Database: hidden.Database, Table: hidden.Table + ending})
		}
	}
	return names, err
}

// endingsOf lists how the names of tables go on that start with a prefix.
func endingsOf(ctx context.Context, c *clickhouse.Client, prefix clickhouse.Name) ([]string, error) {
	return clickhouse.Value[[]string](ctx, c, fmt.Sprintf(
		"SELECT groupArray(substring(name, %d)) FROM system.tables WHERE database = %s AND startsWith(name, %s)",
		len(prefix.Table)+1, prefix.DatabaseSQL(), clickhouse.QuoteString(prefix.Table)))
}

// dropHidden drops the table that is out of sight: the new rows before a swap, and the old ones after it.
func dropHidden(ctx context.Context, c *clickhouse.Client, hidden clickhouse.Name) error {
	names, err := hiddenNames(ctx, c, hidden)
	for _, name := range names {
		err = errors.Join(err, drop(ctx, c, name))
	}
	return err
}

func drop(ctx context.Context, c *clickhouse.Client, name clickhouse.Name) error {
	return c.Exec(ctx, "DROP TABLE IF EXISTS "+name.SQL()+c.OnCluster())
}
