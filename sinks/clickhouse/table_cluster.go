package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"streamer/internal/clickhouse"
	"streamer/internal/retry"
)

// engine names the engine of a new table. A replicated one takes the server's default_replica_path, which holds
// the table's UUID, so that tables can change names and be copied.
func (p *tablePlanner) engine(family string) string {
	if p.placement.Replicated {
		return "Replicated" + family
	}
	return family
}

// everywhere names a table in a statement that creates or changes it.
func (p *tablePlanner) everywhere(name clickhouse.Name) string {
	return name.SQL() + p.placement.OnCluster()
}

// checkReplicas refuses a table whose replicas would come to differ.
func checkReplicas(placement clickhouse.Placement, table *clickhouse.Table, changesLayout bool) error {
	switch {
	case placement.Replicated && storesParts(table) && !table.Replicated():
		return fmt.Errorf("it has the engine %s, so only one replica would get the rows; "+
			"use a Replicated table, or a new name for streamer to create", table.Engine)
	case changesLayout && table.Replicated() && !placement.Shared && placement.Cluster == "":
		return errors.New("it is replicated, and would change on this replica alone; name its cluster in the ClickHouse connection")
	}
	return nil
}

// checkReplaceable refuses a table that cannot be copied, and swapped with its copy, on all of its replicas.
func checkReplaceable(ctx context.Context, c *clickhouse.Client, table *clickhouse.Table) error {
	placement, err := c.Placement(ctx, table.Name.Database)
	if err != nil {
		return err
	}
	err = checkReplicas(placement, table, true)
	if err == nil && table.Replicated() && len(table.EngineArgs) > 0 &&
		strings.HasPrefix(table.EngineArgs[0], "'") && !strings.Contains(table.EngineArgs[0], "{uuid}") {
		err = errors.New("its path in Keeper has no {uuid}, so a table like it would only be another replica; use a new name for streamer to create")
	}
	if err != nil {
		return retry.Permanent(fmt.Errorf("table %s: %w", table.Name, err))
	}
	return nil
}

// exchangeOnCluster is exchange on all replicas. A cluster queues statements, and so an earlier attempt that
// seemed to fail may run just before this one, which then undoes it.
func exchangeOnCluster(ctx context.Context, c *clickhouse.Client, from, to clickhouse.Name) error {
	moved, err := mustFind(ctx, c, from)
	if err != nil {
		return err
	}
	taken, err := c.Table(ctx, to.String())
	statement := "EXCHANGE TABLES %s AND %s"
	switch {
	case err != nil:
		return err
	case taken == nil:
		statement = "RENAME TABLE %s TO %s"
	}
	if err := c.Exec(ctx, fmt.Sprintf(statement, from.SQL(), to.SQL()+c.OnCluster())); err != nil {
		return err
	}
	if taken, err = mustFind(ctx, c, to); err == nil && taken.UUID != moved.UUID {
		err = fmt.Errorf("tables %s and %s have changed places twice", from, to)
	}
	return err
}
