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
	if err == nil && storesParts(table) && table.UUID == "" {
		err = errors.New("it has no UUID, so it cannot be swapped safely; use a database of the Atomic engine")
	}
	if err != nil {
		return retry.Permanent(fmt.Errorf("table %s: %w", table.Name, err))
	}
	return nil
}
