package clickhouse

import (
	"context"
	"crypto/rand"
	"time"

	"streamer/internal/clickhouse"
)

// A table that is not replicated writes a token down before it commits the part. If the server is killed in between,
// it drops every repeat under that token, and answers that all is well.

// send makes one attempt under the block's own token. With again, there may have been others.
func (c *courier) send(ctx context.Context, b *Block, again bool) (err error) {
	if b.header.Insert.Merge != nil {
		err = c.merge(ctx, b, "")
	} else {
		err = c.insert(ctx, func(deadline time.Time) error { return b.Deliver(ctx, c.client, deadline, again) })
	}
	if err != nil || !again {
		return err
	}
	return c.sendAfterRestart(ctx, b)
}

// sendAfterRestart sends a block once more under a new token, if the server has started since it was made and that
// cannot double it. Its own token must have gone first, so that an attempt which is still on its way is dropped.
func (c *courier) sendAfterRestart(ctx context.Context, b *Block) error {
	plan := b.header.Insert
	uptime, err := clickhouse.Value[int64](ctx, c.client, "SELECT uptime()")
	if err != nil || time.Duration(uptime-restartSlack)*time.Second > time.Since(time.UnixMicro(b.header.ID.Micros)) {
		return err
	}
	table, err := c.client.Table(ctx, plan.Table)
	if table == nil || table.Replicated() || table.Window() == 0 || !takesRepeats(table) || tracksBlocks(table) != plan.Tracked {
		return err
	}
	how := attempt{token: newBlockID().token()}
	if plan.Tracked {
		how.lacking = table
	}
	return c.mend(ctx, b, how, rand.Text())
}
