package clickhouse_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"streamer/internal/batch"
	"streamer/internal/retry"
	tables "streamer/sinks/clickhouse"
)

const window = " SETTINGS non_replicated_deduplication_window = 100"

func numbered(from, to int) (rows []string) {
	for n := from; n < to; n++ {
		rows = append(rows, fmt.Sprintf(`{"n":%d}`, n))
	}
	return rows
}

// through returns the warehouse as seen through a proxy, which hands inserts to the given function.
func (w *warehouse) through(options string, insert func(http.ResponseWriter, *http.Request, http.Handler)) *warehouse {
	direct, err := url.Parse(w.url)
	w.must(err)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: direct.Host})
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Content-Type") == "application/octet-stream" {
			insert(reply, r, proxy)
		} else {
			proxy.ServeHTTP(reply, r)
		}
	}))
	w.Cleanup(server.Close)
	return connect(w, server.URL+direct.Path+options)
}

// bothKinds runs a test on a table of streamer's, which has _block, and on a user's, which has only tokens.
func bothKinds(t *testing.T, test func(*testing.T, *feed)) {
	t.Parallel()
	for name, statements := range map[string][]string{"created": nil, "user's": {"CREATE TABLE t (n Int64) ENGINE MergeTree ORDER BY n" + window}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newWarehouse(t, statements...).feed(target{ports: "n bigint not null"}))
		})
	}
}

func (w *warehouse) addSummingView(value string) {
	w.query("CREATE TABLE total (n Int64) ENGINE SummingMergeTree ORDER BY () " + window + ", allow_suspicious_primary_key = 1")
	w.query("CREATE MATERIALIZED VIEW summing TO total AS SELECT " + value + " AS n FROM t")
}

func TestLostReply(t *testing.T) {
	bothKinds(t, func(t *testing.T, f *feed) {
		f.addSummingView("n")
		hung := f.through("?timeout=1s", func(_ http.ResponseWriter, r *http.Request, server http.Handler) {
			server.ServeHTTP(httptest.NewRecorder(), r)
			<-r.Context().Done()
		})
		block := f.block(`{"n":5}`)
		if err := hung.deliver(block, false); err == nil || retry.IsPermanent(err) {
			t.Fatalf("got %v", err)
		}
		f.expect("SELECT count() FROM t", "1")
		f.must(f.deliver(block, true))
		f.expect("SELECT count(), (SELECT sum(n) FROM total) FROM t", "1 5")
		f.insert(`{"n":5}`)
		f.expect("SELECT count(), (SELECT sum(n) FROM total) FROM t", "2 10")
	})
}

func TestViewThatMissedTheFirstAttempt(t *testing.T) {
	bothKinds(t, func(t *testing.T, f *feed) {
		f.addSummingView("n")
		block := f.block(`{"n":5}`)
		f.query("DETACH TABLE summing")
		f.must(f.deliver(block, false))
		f.query("ATTACH TABLE summing")
		f.expect("SELECT count(), (SELECT sum(n) FROM total) FROM t", "1 0")
		for range 2 {
			f.must(f.deliver(block, true))
			f.expect("SELECT count(), (SELECT sum(n) FROM total) FROM t", "1 5")
		}
	})
}

func TestViewOnNullTable(t *testing.T) {
	w := newWarehouse(t, "CREATE TABLE t (n Int64) ENGINE Null")
	w.addSummingView("n")
	block := w.feed(target{ports: "n bigint"}).block(`{"n":5}`)
	w.must(w.deliver(block, false))
	w.must(w.deliver(block, true))
	w.expect("SELECT sum(n) FROM total", "5")
}

func TestAttemptsThatRace(t *testing.T) {
	bothKinds(t, func(t *testing.T, f *feed) {
		f.addSummingView("n + sleep(0.2)")
		sealed := f.block(numbered(0, 10)...).Seal()
		var attempts sync.WaitGroup
		for i := range 4 {
			attempts.Go(func() {
				block, err := tables.OpenBlock(sealed)
				if err == nil {
					err = retry.Do(retry.Watch(t.Context(), func(string, error) error { return nil }),
						"clickhouse", func() error { return f.deliver(block, i > 0) })
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		attempts.Wait()
		f.expect("SELECT count(), (SELECT sum(n) FROM total) FROM t", "10 45")
	})
}

func TestFrozenWriter(t *testing.T) {
	w := newWarehouse(t)
	f := w.feed(target{ports: "n bigint not null"})
	f.addSummingView("n")
	w.query("ALTER TABLE t MODIFY SETTING non_replicated_deduplication_window = 2")
	block := f.block(`{"n":100}`)
	deadline, err := w.client.Now(t.Context())
	w.must(err)
	w.must(w.deliver(block, true)) // by the shard's new owner
	for n := range 5 {
		f.insert(numbered(n, n+1)...)
	}
	if err := block.Deliver(t.Context(), w.client, deadline, false); !errors.Is(err, tables.ErrDeadline) {
		t.Errorf("got %v", err)
	}
	w.must(w.deliver(block, true)) // after another crash
	w.expect("SELECT count(), sum(n), (SELECT sum(n) FROM total) FROM t", "6 110 110")
}

func TestBlockThatLandedInPart(t *testing.T) {
	const users = `CREATE TABLE t (n Int64, part UInt8 MATERIALIZED n % 3, _block UInt128 MATERIALIZED 0) ENGINE MergeTree PARTITION BY part ORDER BY n` + window
	for name, test := range map[string]struct {
		statements  []string
		partitionBy string
		window      int
	}{
		"inside the window":    {nil, "n % 3", 100},
		"outside the window":   {nil, "n % 3", 2},
		"by a computed column": {[]string{users}, "", 2},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWarehouse(t, test.statements...)
			f := w.feed(target{ports: "n bigint not null", partitionBy: test.partitionBy})
			w.query(fmt.Sprint("ALTER TABLE t MODIFY SETTING non_replicated_deduplication_window = ", test.window))
			block := f.block(numbered(0, 9)...)
			w.must(w.deliver(block, false))
			// Dropping a partition drops its tokens too, as if it had never landed.
			w.query("ALTER TABLE t DROP PARTITION 1")
			for n := range 3 {
				f.insert(numbered(100+n, 101+n)...)
			}
			for range 2 {
				w.must(w.deliver(block, true))
				w.expect("SELECT arraySort(groupArray(n)) FROM t", "[0,1,2,3,4,5,6,7,8,100,101,102]")
			}
		})
	}
}

func TestBlockOfManyPartitions(t *testing.T) {
	w := newWarehouse(t)
	block := w.feed(target{ports: "n bigint not null", partitionBy: "n"}).block(numbered(0, 130)...)
	w.must(w.deliver(block, false))
	w.must(w.deliver(block, true))
	w.expect("SELECT count(), uniqExact(_partition_id) FROM t", "130 130")
}

func TestTooManyParts(t *testing.T) {
	bothKinds(t, func(t *testing.T, f *feed) {
		f.query("SYSTEM STOP MERGES t")
		f.query("ALTER TABLE t MODIFY SETTING parts_to_throw_insert = 2")
		f.insert(numbered(0, 1)...)
		f.insert(numbered(1, 2)...)
		block := f.block(numbered(2, 100)...)
		if err := f.deliver(block, false); err == nil || retry.IsPermanent(err) || !strings.Contains(err.Error(), "too many parts") {
			t.Fatalf("got %v", err)
		}
		f.query("SYSTEM START MERGES t")
		f.query("OPTIMIZE TABLE t FINAL")
		f.must(f.deliver(block, true))
		f.expect("SELECT count(), uniqExact(n) FROM t", "100 100")
	})
}

func TestConnectionCutInsideABlock(t *testing.T) {
	bothKinds(t, func(t *testing.T, f *feed) {
		cut := f.through("", func(reply http.ResponseWriter, r *http.Request, server http.Handler) {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewReader(body[:len(body)-400]))
			server.ServeHTTP(reply, r)
		})
		block := f.block(numbered(0, 1000)...)
		if err := cut.deliver(block, false); err == nil || retry.IsPermanent(err) {
			t.Fatalf("got %v", err)
		}
		f.must(f.deliver(block, true))
		f.expect("SELECT count(), uniqExact(n) FROM t", "1000 1000")
	})
}

func TestDroppedTableIsPermanent(t *testing.T) {
	bothKinds(t, func(t *testing.T, f *feed) {
		f.query("DROP TABLE t")
		if err := f.deliver(f.block(`{"n":1}`), true); !retry.IsPermanent(err) || !strings.Contains(err.Error(), "UNKNOWN_TABLE") {
			t.Errorf("got %v", err)
		}
	})
}

func TestBlockOutlivesItsTopology(t *testing.T) {
	w := newWarehouse(t)
	block := w.feed(target{ports: "n integer not null, gone string not null"}).block(`{"n":1,"gone":"x"}`)
	w.feed(target{ports: "n decimal(30,2), added string not null"}).insert(`{"n":2.5,"added":"y"}`)
	w.must(w.deliver(block, true))
	w.expect("SELECT * FROM t ORDER BY n", `1 x \N|2.5 \N y`)
}

func TestLargeWritesAreSplit(t *testing.T) {
	w := newWarehouse(t)
	f := w.feed(target{ports: "n bigint not null, list array<boolean not null> not null"})
	b := batch.New(f.ports)
	for n := range int64(1_100_000) {
		b.Columns[0].Ints, b.Meta = append(b.Columns[0].Ints, n), append(b.Meta, batch.Meta{})
		b.Columns[1].Items.Ints = append(b.Columns[1].Items.Ints, n%2)
		b.Columns[1].EndItems(int(n))
	}
	f.writer.Write(b, new(batch.Failures))
	blocks := f.writer.Cut()
	for _, block := range slices.Concat(blocks, blocks) {
		w.must(w.deliver(block, false))
	}
	w.expect("SELECT count(), sum(n), countIf(list = [n % 2 = 1]), uniqExact(_block) FROM t", "1100000 604999450000 1100000 2")
	if size := f.writer.Bytes(); size != 0 || f.writer.Cut() != nil {
		t.Errorf("%d bytes are left", size)
	}
}

func TestOpenBlockRefusesDamage(t *testing.T) {
	sealed := newWarehouse(t).feed(target{ports: "n bigint"}).block(`{"n":1}`).Seal()
	for i := range sealed {
		damaged := bytes.Clone(sealed)
		damaged[i] ^= 2
		for _, data := range [][]byte{damaged, sealed[:i]} {
			if _, err := tables.OpenBlock(data); err == nil {
				t.Errorf("damage at byte %d went unseen", i)
			}
		}
	}
}

func FuzzOpenBlock(f *testing.F) {
	f.Add([]byte("SBK\x01{}\x02\x00\x00\x00\x00\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if block, err := tables.OpenBlock(data); err == nil && !bytes.Equal(block.Seal(), data) {
			t.Error("sealing changed an opened block")
		}
	})
}
