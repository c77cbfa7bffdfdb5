package embedded

import (
	"fmt"
	"time"

	"github.com/alicebob/miniredis/v2"
)

// Redis is an in-memory server that speaks the Redis protocol. It keeps nothing
// from one start to the next.
type Redis struct {
	Addr string // host:port

	server *miniredis.Miniredis
	stop   chan struct{}
}

// StartRedis starts Redis alone.
func StartRedis(opts Options) (*Redis, error) {
	addr, err := opts.freeAddr("Redis", 6379)
	if err != nil {
		return nil, err
	}
	r := &Redis{Addr: addr.String(), server: miniredis.NewMiniRedis(), stop: make(chan struct{})}
	if err := r.server.StartAddr(r.Addr); err != nil {
		return nil, fmt.Errorf("starting Redis: %w", err)
	}
	go r.expireKeys()
	return r, nil
}

// expireKeys moves miniredis's clock, which otherwise stands still.
func (r *Redis) expireKeys() {
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for last := time.Now(); ; {
		select {
		case <-r.stop:
			return
		case now := <-ticker.C:
			r.server.FastForward(now.Sub(last))
			last = now
		}
	}
}

// Close stops the server.
func (r *Redis) Close() error {
	close(r.stop)
	r.server.Close()
	return nil
}
