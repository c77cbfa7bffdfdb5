package deployment

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"streamer/internal/engine/flow"
	"streamer/sinks"
	"streamer/topology"
)

// A target that is added to a feed gets only the records from then on, until a range or a rebuild brings the others.

// missedBy returns the offsets that the shard has read above a target whose table it does not know. c may be nil.
func (c *Checkpoint) missedBy(plan *topology.Plan, target *topology.Target) (missed []sinks.Offsets) {
	if c == nil || c.Wiring == nil { // the first release does not say which tables it has written
		return nil
	} else if _, known := c.Tables[target.Name()]; known {
		return nil
	}
	for _, source := range plan.Sources {
		if source.Bounded || !flow.Downstream(plan, source.Step)[target.Node.Step] || !begun(plan, source, []*Checkpoint{c}) {
			continue
		}
		read := ProgressOf([]*Checkpoint{c}, source.Step, source.Topic).Partitions
		for _, p := range slices.Sorted(maps.Keys(read)) {
			if read[p].First < read[p].Furthest() {
				missed = append(missed, sinks.Offsets{Source: source.ID, Partition: p, From: read[p].First, To: read[p].Furthest()})
			}
		}
	}
	return missed
}

// AwaitsBackfill reports whether a table is new to a feed, or was added after that had read records.
func AwaitsBackfill(table string, checkpoints []*Checkpoint) bool {
	return slices.ContainsFunc(checkpoints, func(c *Checkpoint) bool {
		if c == nil {
			return false
		}
		record, known := c.Tables[table]
		return !known || len(record.Missed) > 0
	})
}

// describeMissed says what an added table still lacks after the ranges that have filled it, or nothing.
func describeMissed(table string, missed, backfilled []sinks.Offsets) string {
	backfilled = slices.SortedFunc(slices.Values(backfilled), func(a, b sinks.Offsets) int { return cmp.Compare(a.From, b.From) })
	records := int64(0)
	for _, left := range missed {
		for _, filled := range backfilled {
			if filled.Source == left.Source && filled.Partition == left.Partition && filled.From < left.To && filled.To > left.From {
				records, left.From = records+max(filled.From-left.From, 0), filled.To
			}
		}
		records += max(left.To-left.From, 0)
	}
	if records == 0 {
		return ""
	}
	return fmt.Sprintf("table %s lacks the rows of up to %d records, which were read before its target was added", table, records)
}
