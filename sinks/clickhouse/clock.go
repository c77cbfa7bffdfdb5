package clickhouse

import (
	"context"
	"sync/atomic"
	"time"

	"streamer/internal/clickhouse"
	"streamer/internal/retry"
)

// serverClock estimates ClickHouse's time, so that no commit waits for it. Safety does not rest on the estimate:
// any lease will do, as long as the checkpoint records it.
type serverClock struct {
	client  *clickhouse.Client
	reading atomic.Pointer[clockReading] // nil before the first
}

type clockReading struct{ server, local time.Time }

// now goes by the monotonic clock: were this machine's set ahead, the next owner would have to wait out that long a lease.
func (c *serverClock) now() time.Time {
	if last := c.reading.Load(); last != nil {
		return last.server.Add(time.Since(last.local))
	}
	return time.Now()
}

func (c *serverClock) sync(ctx context.Context) (time.Time, error) {
	now, err := c.client.Now(ctx)
	if err == nil {
		c.reading.Store(&clockReading{now, time.Now()})
	}
	return now, err
}

// awaitPast returns once the server's clock is past a lease.
func (c *serverClock) awaitPast(ctx context.Context, lease int64) error {
	for {
		var now time.Time
		err := retry.Do(ctx, storeName, func() (err error) {
			now, err = c.sync(ctx)
			return err
		})
		if err != nil || now.UnixMilli() > lease {
			return err
		}
		if err := retry.Sleep(ctx, time.UnixMilli(lease+1).Sub(now)); err != nil {
			return err
		}
	}
}
