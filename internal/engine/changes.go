package engine

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"streamer/internal/retry"
	"streamer/lookup"
)

const announceTimeout, announcePause = time.Second, 5 * time.Second

// changes tells lookups, in any process, which tables this one has written to. A feed that has no lookup may have
// no Redis either, so nothing waits for this: without Redis there is no cache to be stale, and its rows expire anyway.
type changes struct {
	redis   redis.UniversalClient
	arrived chan struct{}

	mu     sync.Mutex // guards tables
	tables map[string]bool
}

func newChanges(client redis.UniversalClient) *changes {
	return &changes{redis: client, arrived: make(chan struct{}, 1), tables: map[string]bool{}}
}

func (c *changes) add(table string) {
	if table == "" {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tables[table] = true
	signal(c.arrived)
}

// announce runs until ctx ends, and then once more unless Redis was failing.
func (c *changes) announce(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-c.arrived:
		case <-ctx.Done():
		}
		if c.send(ctx) != nil && retry.Sleep(ctx, announcePause) != nil {
			return
		}
	}
	_ = c.send(ctx)
}

func (c *changes) send(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), announceTimeout)
	defer cancel()
	c.mu.Lock()
	tables := maps.Clone(c.tables)
	clear(c.tables)
	c.mu.Unlock()
	for table := range tables {
		if err == nil {
			err = lookup.Changed(ctx, c.redis, table)
		}
		if err != nil {
			c.add(table)
		}
	}
	return err
}
