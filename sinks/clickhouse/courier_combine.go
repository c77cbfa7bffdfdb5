package clickhouse

import (
	"context"
	"slices"
	"time"

	"streamer/sinks"
)

// Combines implements sinks.Combiner. A row of a keyed table wins by its version, however often it comes, unless a view counts it
// or it is merged with the row before.
func (c *courier) Combines(block sinks.Block) bool {
	b := block.(*Block)
	planned, plan := c.planned(b), b.header.Insert
	return planned != nil && planned.in.Keyed && plan.assignment(versionColumn) != nil && !plan.Viewed && plan.Merge == nil &&
		plan.Table == planned.feed.insert.Table && slices.Equal(plan.Columns, planned.feed.insert.Columns)
}

// DeliverTogether implements sinks.Combiner.
func (c *courier) DeliverTogether(ctx context.Context, blocks []sinks.Block) error {
	parts := make([]*Block, len(blocks))
	for i, block := range blocks {
		parts[i] = block.(*Block)
	}
	whole := &Block{header: parts[0].header, guarded: true}
	token := newBlockID().token()
	return c.insert(ctx, func(deadline time.Time) error {
		return lateness(whole.sendRowsOf(ctx, c.client, token, attempt{token: token}, deadline, parts...))
	})
}
