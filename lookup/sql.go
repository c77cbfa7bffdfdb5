package lookup

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"streamer/internal/batch"
	"streamer/internal/sqldb"
)

// sqlTable is a table, view or query in PostgreSQL, MySQL or SQL Server.
type sqlTable struct{ sqldb.Match }

func (d *Definition) planDatabase(ctx context.Context, cfg *Config, services Services) error {
	if !cfg.Connection.Set() || cfg.Connection.Value == sqldb.Warehouse || services.ClickHouse == nil {
		return d.planClickHouse(ctx, cfg, services)
	}
	db, err := services.Databases.Find(cfg.Connection)
	if err != nil {
		return err
	}
	if db.ClickHouse != nil {
		services.ClickHouse, services.Upcoming = db.ClickHouse, nil
		return d.planClickHouse(ctx, cfg, services)
	}
	d.name, d.service = cmp.Or(cfg.Table.Value, "the query"), db.Name
	from, err := db.Describe(ctx, cfg.Table, cfg.Query, services.Param, services.Zone)
	if err != nil {
		return err
	}
	from.Nanos = services.Nanos
	if err := d.planLayout(cfg, from.Ports, from.Ports); err != nil {
		return err
	}
	t := newSQLTable(from, services.Param, &d.layout)
	if d.table = t; services.Redis != nil && !services.Uncached && d.ttl >= time.Millisecond {
		identity := fmt.Sprintf("%s %q %v %v %v %v", from.Fingerprint(services.Param), d.layout.columns, t.Keys, d.layout.order, t.Only, d.ttl)
		d.cache = &sharedCache{client: services.Redis, ttl: d.ttl, identify: func(context.Context) (string, error) { return identity, nil }}
	}
	return nil
}

func newSQLTable(from *sqldb.Relation, values sqldb.Values, l *layout) *sqlTable {
	t := &sqlTable{sqldb.Match{Relation: from, Values: values, Keys: l.keys, Only: -1}}
	for _, column := range l.columns {
		t.Columns = append(t.Columns, from.Ports.Index(column.Name))
	}
	for _, by := range l.order {
		t.Order = append(t.Order, sqldb.SortColumn{Column: from.Ports.Index(by.Name), Descending: by.descending})
	}
	if l.current != nil {
		t.Only = from.Ports.Index(l.current.Name)
	}
	return t
}

func (t *sqlTable) fetch(ctx context.Context, keys []*batch.Column, visit func(*batch.Batch) error) error {
	return t.Find(ctx, keys, visit)
}
