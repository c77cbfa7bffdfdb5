package engine

import (
	"context"
	"slices"

	"streamer/sinks"
)

// mostJointRows and mostJointBytes bound what the shards of a transaction write together. More than that goes in faster side by side.
const (
	mostJointRows  = 400_000
	mostJointBytes = 16 << 20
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
		entry.commit, entry.end, entry.blocks = later.commit, later.end, slices.Concat(entry.blocks, later.blocks)
		entry.absorbed = append(entry.absorbed, later.joint)
	}
	return entry
}

// deliverTogether makes the writes that an entry's blocks can share, with each other and with those of other shards.
// Each block must then be delivered all the same.
func (d *delivery) deliverTogether(ctx context.Context, entry outboxEntry) error {
	combiner, combines := d.courier.(sinks.Combiner)
	if !combines || entry.inherited {
		return nil
	}
	for _, passed := range entry.absorbed {
		passed.pool(d.store).excuse()
	}
	own := &share{combiner: combiner, blocks: combinable(combiner, entry.blocks), waits: &d.monitor.waits}
	at := entry.joint.pool(d.store)
	if len(own.blocks) == 0 {
		at.excuse()
		return nil
	}
	if !at.hasRoomFor(own.blocks) {
		at.excuse()
		at = newPool(d.store, 1)
	}
	var err error
	if own.lease, err = combiner.Lease(ctx); err != nil {
		at.excuse()
		return err
	}
	return at.attend(ctx, own)
}

// combinable leaves out every block of a table of which one must go alone, so that a table gets them in their order.
func combinable(combiner sinks.Combiner, blocks []sinks.Block) []sinks.Block {
	apart := map[string]bool{}
	for _, block := range blocks {
		apart[block.Table()] = apart[block.Table()] || !combiner.Combines(block)
	}
	return slices.DeleteFunc(slices.Clone(blocks), func(block sinks.Block) bool { return apart[block.Table()] })
}
