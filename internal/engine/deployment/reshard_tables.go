package deployment

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"streamer/internal/engine/flow"
	"streamer/internal/retry"
	"streamer/sinks"
	"streamer/topology"
)

// MarkTables gives the records of a plan's tables, in checkpoints that are at rest, a mark of the tables as they are now.
// It reports false if one may lack rows, which a run has to see to while the outbox still holds its last blocks.
func MarkTables(ctx context.Context, plan *topology.Plan, stores sinks.Stores, checkpoints []*Checkpoint) (whole bool, err error) {
	began := time.Now()
	for _, c := range checkpoints {
		for _, target := range plan.Targets {
			name := target.Sink.Traits().Table
			record, known := c.Tables[name]
			if !known || !Watched(target) || record.LeftAt != nil || record.Store != target.Sink.Traits().Store {
				continue
			}
			store, err := stores.Find(record.Store)
			if err != nil {
				return false, err
			}
			var found sinks.Finding
			err = retry.Do(ctx, record.Store, func() (err error) {
				found, err = store.Compare(ctx, record.Filled, record.History, began)
				return err
			})
			if err != nil || found.Verdict > sinks.Edited {
				return false, err
			}
			record.Restart(sinks.Mark{Seen: found.Seen, Millis: began.UnixMilli(), Rows: record.Rows})
			c.Tables[name] = record
		}
	}
	return true, nil
}

// shareTables follows shareSources. Every shard gets a record of every table, and the rows of the old shards that it is the heir of.
func (r Resharding) shareTables(after []*Checkpoint) {
	known := Tables{}
	for _, old := range slices.Backward(r.Before) {
		maps.Copy(known, old.Tables)
	}
	for shard, c := range after {
		c.Tables = Tables{}
		for name, common := range known {
			record := r.tableOf(shard, name, common)
			if record.LeftAt != nil {
				record.LeftAt = new(c.offsetsIn(record.Topics))
			}
			if record.LeftAt != nil && shard == 0 {
				*record.LeftAt -= holeIn(name, r.Before)
			}
			c.Tables[name] = record
		}
	}
}

func (r Resharding) tableOf(shard int, name string, record TableRecord) TableRecord {
	mark, sinceMark := record.Latest, int64(0)
	record.History, record.Missed = sinks.History{}, nil
	for number, old := range r.Before {
		was := old.Tables[name]
		if record.Short, record.Doubt = cmp.Or(record.Short, was.Short), cmp.Or(record.Doubt, was.Doubt); flow.Heir(number, r.Shards) != shard {
			continue
		}
		// A mark goes with the last block that it was taken by.
		if record.LastBlock == "" && was.Rows > 0 {
			record.LastBlock, mark, sinceMark = was.LastBlock, was.Latest, was.Rows-was.Latest.Rows
		}
		record.Rows, record.Missed = record.Rows+was.Rows, append(record.Missed, was.Missed...)
	}
	mark.Rows, mark.Commit, mark.Offset = record.Rows-sinceMark, 0, 0 // the new outbox is empty
	record.Restart(mark)
	return record
}
