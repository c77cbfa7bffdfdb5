package lookup

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
	"streamer/internal/retry"
)

const byKey = "table: TABLE_, match: {k: k}, ports: [v]"

func withProducts(t testing.TB) *world {
	w := online(t)
	w.sql("CREATE TABLE TABLE_ (k Int64, v String) ENGINE = Memory", "INSERT INTO TABLE_ VALUES (1, 'one'), (2, 'two')")
	return w
}

func (w *world) replaceProducts(values string) {
	w.sql("TRUNCATE TABLE TABLE_", "INSERT INTO TABLE_ VALUES "+values)
}

// ownRedis gives the world a server that the test can look into and break.
func (w *world) ownRedis() *miniredis.Miniredis {
	server := miniredis.RunT(w)
	w.Redis.Close()
	w.Redis = redis.NewClient(&redis.Options{Addr: server.Addr(), MaxRetries: -1, DialerRetries: 1})
	// Connect now, so that no handshake is counted later. Pipelines have connections of their own.
	w.must(w.Redis.Ping(w.Context()).Err())
	_, err := w.Redis.Pipelined(w.Context(), func(pipe redis.Pipeliner) error { return pipe.Ping(w.Context()).Err() })
	w.must(err)
	return server
}

func TestMemoryThenRedisThenTable(t *testing.T) {
	w := withProducts(t)
	server := w.ownRedis()
	first, second := w.shard(byKey, "k integer"), w.shard(byKey, "k bigint")
	step := func(s *shard, rows, want string, commands, queries, cacheHits int) {
		t.Helper()
		before := server.CommandCount()
		s.queries = 0
		s.expect(rows, want)
		s.expectQueries(queries)
		if n := server.CommandCount() - before; n != commands || s.result.CacheHits != cacheHits {
			t.Errorf("%d Redis commands and %d cache hits, want %d and %d", n, s.result.CacheHits, commands, cacheHits)
		}
	}
	step(first, "null", "-", 0, 0, 0)
	step(first, "1 | 2 | 1 | 3", `"one" | "two" | "one" | -`, 4, 1, 0) // the generation, one read, two writes
	step(first, "2 | 3 | 1", `"two" | - | "one"`, 0, 0, 2)
	step(second, "2 | 1", `"two" | "one"`, 2, 0, 2)
	second.commits++
	step(second, "2", `"two"`, 1, 0, 1)
}

func TestAMissLastsOneCommit(t *testing.T) {
	w := withProducts(t)
	s := w.shard(byKey, "k integer")
	s.expect("3", "-")
	w.sql("INSERT INTO TABLE_ VALUES (3, 'three')")
	s.expect("3", "-")
	w.shard(byKey+", ttl: 1h", "k integer").expect("3", `"three"`)
	s.commits++
	s.expect("3", `"three"`)
}

func TestTTLCountsFromTheQueryThroughBothCaches(t *testing.T) {
	w := withProducts(t)
	first, second := w.shard(byKey, "k integer"), w.shard(byKey, "k integer")
	first.expect("1 | 2", `"one" | "two"`)
	w.replaceProducts("(1, 'new')")
	second.clock = first.clock.Add(59 * time.Second)
	second.expect("1 | 2", `"one" | "two"`)
	second.clock = first.clock.Add(61 * time.Second)
	second.expect("1 | 2", `"new" | -`)
}

func TestChangedReachesEveryProcessByItsNextCommit(t *testing.T) {
	w := withProducts(t)
	const byQuery = `query: "SELECT * FROM TABLE_", match: {k: k}, ports: [v]`
	shards := []*shard{w.shard(byKey, "k integer"), w.shard(byKey, "k integer"), w.shard(byQuery, "k integer")}
	for _, value := range []string{"a", "b", "c"} {
		w.replaceProducts("(1, '" + value + "')")
		w.must(Changed(t.Context(), w.Redis, "any_database."+w.table))
		for _, s := range shards {
			s.commits++
			s.expect("1", strconv.Quote(value))
		}
	}
	shards[1].expectQueries(0)
}

func TestCachedRowsAreNotSharedBetweenUnlikeLookups(t *testing.T) {
	w, other := withProducts(t), online(t)
	other.table = w.table
	other.sql("CREATE TABLE TABLE_ ENGINE = Memory AS SELECT toInt64(1) AS k, 'other' AS v")
	const byQuery = `query: "SELECT * FROM TABLE_", match: {k: k}, ports: [v]`
	w.shard(byQuery, "k integer").expect("1", `"one"`)
	other.shard(byQuery, "k integer").expect("1", `"other"`)
	w.shard(byKey, "k integer").expect("1", `"one"`)
	w.shard("table: TABLE_, match: {k: k}, ports: {v: k}", "k integer").expect("1", "1")
	w.sql("CREATE OR REPLACE TABLE TABLE_ ENGINE = Memory AS SELECT toInt64(1) AS k, 'again' AS v")
	w.shard(byKey, "k integer").expect("1", `"again"`)
}

func TestUnreadableCachedValuesAreFetchedAgain(t *testing.T) {
	w := withProducts(t)
	server := w.ownRedis()
	w.shard(byKey, "k integer").expect("1", `"one"`)
	key := server.Keys()[0]
	good, _ := server.Get(key)
	if ttl := server.TTL(key); ttl != time.Minute {
		t.Errorf("the key lives for %v", ttl)
	}
	for _, bad := range []string{"", good[:len(good)-1], "\x02" + good[1:]} {
		w.must(server.Set(key, bad))
		s := w.shard(byKey, "k integer")
		s.expect("1", `"one"`)
		s.expectQueries(1)
	}
}

// squares is a table with a row for each even key.
type squares struct{ failures int }

func (q *squares) fetch(_ context.Context, keys []*batch.Column, visit func(*batch.Batch) error) error {
	rows := batch.New(batch.Schema{{Type: batch.Of(batch.Bigint)}, {Type: batch.Of(batch.String)}})
	for _, k := range keys[0].Ints {
		if k%2 == 0 {
			rows.Columns[0].Ints, rows.Meta = append(rows.Columns[0].Ints, k), append(rows.Meta, batch.Meta{})
			rows.Columns[1].AppendString(fmt.Sprint(k * k))
		}
	}
	if q.failures--; q.failures >= 0 {
		rows.Columns[1].Data[0] = '?'
		return errors.Join(visit(rows), errors.New("the reply broke off"))
	}
	return visit(rows)
}

func TestMemoryStaysBounded(t *testing.T) {
	s := withProducts(t).shard(byKey, "k integer")
	s.behind, s.cache, s.limit = &squares{}, nil, 10_000
	for k := 0; k < 2000; k += 2 {
		s.expect(fmt.Sprintf("2 | %d | %d", k, k+1), fmt.Sprintf(`"4" | "%d" | -`, k*k))
		if held := len(s.index.entries) + len(s.asked); held > 2*s.limit/entryBytes {
			t.Fatalf("%d keys are held", held)
		}
	}
	s.limit = cacheBytes
	for range 20_000 {
		s.clock, s.commits = s.clock.Add(time.Hour), s.commits+1
		s.expect("2", `"4"`)
	}
	if rows := len(s.index.next); rows > 5000 {
		t.Errorf("%d rows are held for one live key", rows)
	}
}

func TestFailingServicesAreWaitedFor(t *testing.T) {
	w := withProducts(t)
	server := w.ownRedis()
	s := w.shard(byKey, "k integer")
	s.behind = &squares{failures: 1}
	server.SetError("LOADING Redis is loading the dataset in memory")
	var waits []string
	s.ctx = retry.Watch(t.Context(), func(service string, cause error) error {
		if cause != nil {
			waits = append(waits, service)
			server.SetError("")
		}
		return nil
	})
	s.expect("2", `"4"`)
	if fmt.Sprint(waits) != "[redis clickhouse]" {
		t.Errorf("waited for %v", waits)
	}

	server.RequireAuth("secret")
	_, err := s.find("4")
	expectError(t, err, "refused the login")
}

func BenchmarkCachedKeys(b *testing.B) {
	for _, of := range []string{"bigint", "string"} {
		b.Run(of, func(b *testing.B) {
			const products = 5000
			w := online(b)
			key := map[string]string{"bigint": "toInt64(number)", "string": "toString(number)"}[of]
			w.sql(fmt.Sprintf("CREATE TABLE TABLE_ ORDER BY k AS SELECT %s AS k, concat('category ', number %% 20) AS v FROM numbers(%d)",
				key, products))
			s, keys := w.shard(byKey, "k "+of), make([]string, batch.Size)
			var batches [8][]*batch.Column
			for i := range batches {
				for row := range keys {
					keys[row] = strconv.Itoa((i*batch.Size + row) * 7919 % products)
				}
				batches[i] = []*batch.Column{batchtest.Column(b, s.input[0].Type, keys...)}
			}
			var failures batch.Failures
			findAll := func() {
				for _, given := range batches {
					if result, err := s.Find(s.ctx, given, batch.Size, &failures); err != nil || result.Hits != batch.Size {
						b.Fatal(result, err)
					}
				}
			}
			findAll()
			b.ReportAllocs()
			for b.Loop() {
				findAll()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(batches)*batch.Size), "ns/row")
		})
	}
}
