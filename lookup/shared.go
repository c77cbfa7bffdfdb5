package lookup

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/zeebo/xxh3"

	"streamer/internal/batch"
	"streamer/internal/retry"
	"streamer/internal/sqldb"
)

// A cached value is its format, the generation under which the table was read, its expiry, and the key's rows.
// The generation is read before the table is, so a value that may predate a change never bears the new one.
const (
	valueFormat = 1
	headerBytes = 1 + 8 + 8
)

// Changed makes every lookup on a table, in any process, drop its cached rows by its next commit.
// Call it once the change is visible in the table. It makes one attempt.
func Changed(ctx context.Context, client redis.UniversalClient, table string) error {
	// A counter would repeat itself after Redis had lost it.
	return explainRedis(client, client.Set(ctx, changeKey(table), rand.Text(), 0).Err())
}

// changeKey leaves out the database, which has several spellings. Tables that share a key only lose some cache hits.
func changeKey(table string) string { return "streamer:changed:" + sqldb.BareName(table) }

// sharedCache is a lookup's rows in Redis.
type sharedCache struct {
	client     redis.UniversalClient
	ttl        time.Duration
	changeKeys []string
	// identify returns text that differs between any two lookups which could give different rows for one key.
	identify func(context.Context) (string, error)
	prefix   atomic.Pointer[string]

	mu    sync.Mutex // guards epoch and salt
	epoch int64      // the last for which the cached rows were dropped
	salt  string     // stands in for a mark that Redis had no room for
}

// generation returns a number that differs after each change of the lookup's tables, and in each epoch.
// It comes before read and write.
func (c *sharedCache) generation(ctx context.Context, epoch int64) (uint64, error) {
	if c.prefix.Load() == nil {
		identity, err := c.identify(ctx)
		if err != nil {
			return 0, err
		}
		digest := sha256.Sum256([]byte(identity))
		c.prefix.Store(new(fmt.Sprintf("streamer:lookup:%x:", digest[:16])))
	}
	salt, err := c.enter(ctx, epoch)
	if err != nil {
		return 0, err
	}
	marks, err := getAll(ctx, c.client, append(slices.Clip(c.changeKeys), c.epochKey()))
	if err != nil {
		return 0, err
	}
	if last := len(marks) - 1; marks[last] == nil {
		marks = marks[:last]
	}
	if len(marks) == 0 && salt == "" {
		return 0, nil
	}
	return xxh3.HashString(fmt.Sprintln(marks...) + salt), nil
}

// epochKey is the lookup's own change key, which serves for tables that streamer does not write.
func (c *sharedCache) epochKey() string { return strings.TrimSuffix(*c.prefix.Load(), ":") }

// enter makes every process drop the lookup's cached rows, once an epoch. So a live feed, too, gives no older
// values than a replay has.
func (c *sharedCache) enter(ctx context.Context, epoch int64) (salt string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if epoch == c.epoch {
		return c.salt, nil
	}
	err = retry.Do(ctx, "redis", func() error {
		// The mark outlives every row that was cached before it.
		err := c.client.Set(ctx, c.epochKey(), rand.Text(), c.ttl+time.Hour).Err()
		if redis.IsOOMError(err) {
			c.salt, err = rand.Text(), nil
		}
		return explainRedis(c.client, err)
	})
	if err == nil {
		c.epoch = epoch
	}
	return c.salt, err
}

// read puts in x what Redis holds for some keys. A value that is stale or unreadable counts as absent.
func (c *sharedCache) read(ctx context.Context, x *index, keys []string, generation uint64, now int64) error {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = *c.prefix.Load() + key
	}
	values, err := getAll(ctx, c.client, names)
	if err != nil {
		return err
	}
	versions := batch.New(x.rows.Ports)
	for i, reply := range values {
		text, _ := reply.(string)
		value := []byte(text)
		if len(value) <= headerBytes || value[0] != valueFormat || binary.LittleEndian.Uint64(value[1:]) != generation {
			continue
		}
		expires := min(int64(binary.LittleEndian.Uint64(value[9:])), now+c.ttl.Milliseconds())
		if expires < now || !readVersions(value[headerBytes:], versions) {
			continue
		}
		key := []byte(keys[i])
		x.drop(key)
		for row := range versions.Columns[0].Len() {
			x.add(key, versions.Columns, row, expires)
		}
	}
	return nil
}

func readVersions(src []byte, into *batch.Batch) bool {
	into.Reset()
	var err error
	for len(src) > 0 && err == nil {
		src, err = batch.ReadValues(src, into.Columns)
	}
	return err == nil
}

// write stores what x holds for some keys, in one round trip. Misses are not stored.
func (c *sharedCache) write(ctx context.Context, x *index, keys []string, generation uint64) error {
	return retry.Do(ctx, "redis", func() error {
		pipe := c.client.Pipeline()
		for _, key := range keys {
			if e, found := x.entries[key]; found {
				value := binary.LittleEndian.AppendUint64([]byte{valueFormat}, generation)
				value = binary.LittleEndian.AppendUint64(value, uint64(e.expires))
				pipe.Set(ctx, *c.prefix.Load()+key, x.appendVersions(value, e), c.ttl)
			}
		}
		if _, err := pipe.Exec(ctx); !redis.IsOOMError(err) { // a full cache is slower, not wrong
			return explainRedis(c.client, err)
		}
		return nil
	})
}
