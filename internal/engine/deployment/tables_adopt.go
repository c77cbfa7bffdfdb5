package deployment

import (
	"context"
	"time"

	"streamer/internal/kafka"
	"streamer/internal/retry"
	"streamer/sinks"
)

// HandTablesOn points the checkpoints of a rebuilt generation at the live tables, which have just taken its rows, and
// passes on the records of tables that have no target now. No process may run either generation. It may be repeated.
func (d *Deployment) HandTablesOn(ctx context.Context, generation int, stores sinks.Stores) error {
	// What cannot be read is the very reason for some rebuilds.
	before, _ := d.Checkpoints(ctx)
	next, err := d.OfGeneration(ctx, generation)
	if err != nil {
		return err
	}
	return next.adoptTables(ctx, stores, before)
}

func (d *Deployment) adoptTables(ctx context.Context, stores sinks.Stores, before []*Checkpoint) error {
	began := time.Now()
	for shard := range d.Shards {
		transactor, err := d.FenceShard(ctx, shard)
		if err != nil {
			return err
		}
		c, err := d.TakeCheckpoint(ctx, shard)
		if err != nil {
			return err
		} else if c == nil {
			continue
		}
		for name, record := range c.Tables {
			if c.Tables[name], err = adopt(ctx, stores, name, record, c.Outbox[record.Store], began); err != nil {
				return err
			}
		}
		if shard == 0 {
			c.inheritTables(before)
		}
		var out kafka.Outgoing
		if err := d.AddCheckpoint(&out, shard, c); err != nil {
			return err
		}
		if err := transactor.Commit(ctx, &out, func(string) {}); err != nil {
			return err
		}
	}
	return nil
}

func adopt(ctx context.Context, stores sinks.Stores, name string, record TableRecord, delivery Delivery, since time.Time) (TableRecord, error) {
	store, err := stores.Find(record.Store)
	if err != nil || record.Filled == name {
		return record, err
	}
	err = retry.Do(ctx, record.Store, func() error {
		found, err := store.Compare(ctx, name, sinks.History{}, since)
		record.Filled = name
		record.Restart(sinks.Mark{
			Seen: found.Seen, Millis: since.UnixMilli(), Rows: record.Rows, Commit: delivery.Delivered, Offset: delivery.Offset,
		})
		return err
	})
	return record, err
}

// inheritTables keeps the tables that the rebuild has not filled in mind. They lack whatever it has read.
func (c *Checkpoint) inheritTables(before []*Checkpoint) {
	for _, old := range before {
		if old == nil {
			continue
		}
		for name, record := range old.Tables {
			if _, known := c.Tables[name]; !known && !record.Reloaded {
				if c.Tables == nil {
					c.Tables = Tables{}
				}
				c.Tables[name] = TableRecord{Store: record.Store, Filled: name, Topics: record.Topics, LeftAt: new(int64(0))}
			}
		}
	}
}
