package engine

import (
	"context"
	"slices"

	"streamer/sinks"
)

// combine makes one entry of as many at the head of a queue as can share their writes.
func (d *delivery) combine(queue []outboxEntry) outboxEntry {
	entry := queue[0]
	combiner, combines := d.courier.(sinks.Combiner)
	alone := func(e outboxEntry) bool {
		return e.inherited || slices.ContainsFunc(e.blocks, func(block sinks.Block) bool { return !combiner.Combines(block) })
	}
	if len(queue) == 1 || !combines || alone(entry) {
		return entry
	}
	for _, later := range queue[1:] {
		if alone(later) {
			break
		}
		entry = outboxEntry{commit: later.commit, end: later.end, blocks: slices.Concat(entry.blocks, later.blocks), absorbed: entry.absorbed + 1}
	}
	return entry
}

// deliverTogether returns the tables that have taken all their blocks of a combined entry in one write.
func (d *delivery) deliverTogether(ctx context.Context, entry outboxEntry) (landed map[string]bool) {
	if entry.absorbed == 0 {
		return nil
	}
	landed = map[string]bool{}
	for _, first := range entry.blocks {
		table := first.Table()
		if _, tried := landed[table]; tried {
			continue
		}
		done := d.monitor.waits.expect(d.store, "an insert into table "+table)
		blocks := slices.DeleteFunc(slices.Clone(entry.blocks), func(block sinks.Block) bool { return block.Table() != table })
		landed[table] = d.courier.(sinks.Combiner).DeliverTogether(ctx, blocks) == nil
		done()
	}
	return landed
}
