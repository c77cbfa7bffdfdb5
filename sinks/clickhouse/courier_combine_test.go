package clickhouse_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
	connections "streamer/internal/connect"
	"streamer/internal/retry"
	"streamer/internal/spec"
	"streamer/sinks"
	tables "streamer/sinks/clickhouse"
	"streamer/test/testenv/services"
)

// process is the shards of one plan, which write a column n to the table t. It is the sinks.Sender of each.
type process struct {
	*warehouse
	ctx      context.Context
	in       sinks.Input
	sink     sinks.Sink
	store    sinks.Store
	rejected int
}

func (w *warehouse) process(config tables.Config, key ...int) *process {
	w.Helper()
	p := &process{warehouse: w, ctx: retry.Watch(w.Context(), func(string, error) error { return nil }), store: tables.NewStore(w.client)}
	p.in, config.Table = sinks.Input{Ports: batchtest.Ports(w, "n bigint not null"), Write: []int{0}, Key: key, Keyed: key != nil}, spec.Text{Value: "t"}
	var err error
	p.sink, err = config.Plan(p.ctx, &sinks.Env{Services: &connections.Services{ClickHouse: w.client}}, p.in)
	w.must(err)
	w.must(p.sink.Prepare(p.ctx, 1))
	return p
}

func (p *process) Sink(string) sinks.Sink          { return p.sink }
func (p *process) Rejectable(string, string) error { return nil }
func (p *process) Replan(error)                    {}

func (p *process) Reject(_ context.Context, _ sinks.Block, rows sinks.Refused) error {
	p.rejected += len(rows.Failures)
	return nil
}

// courier returns that of a shard whose last owner had a lease. Its own is always good for an hour.
func (p *process) courier(inherited int64) sinks.Courier {
	return p.store.NewCourier(sinks.LeaseTerms{
		Inherited: inherited, Term: time.Second, Committed: func() int64 { return leaseOf(time.Hour) }, Reached: func(string) {},
	}, p)
}

func leaseOf(term time.Duration) int64 { return time.Now().Add(term).UnixMilli() }

// blocks returns three, of ten numbers each.
func (p *process) blocks(from int) (blocks []sinks.Block) {
	p.Helper()
	for shard := range 3 {
		writer, err := p.sink.Open(p.ctx, sinks.Shard{Number: shard})
		p.must(err)
		p.must(writer.Write(batchtest.Rows(p, p.in.Ports, numbered(from+10*shard, from+10*shard+10)...), new(batch.Failures)))
		cut, err := writer.Cut()
		p.must(err)
		blocks = append(blocks, cut.Blocks...)
	}
	return blocks
}

func (p *process) together(blocks []sinks.Block, lease int64) error {
	combiner := p.courier(0).(sinks.Combiner)
	for _, block := range blocks {
		if !combiner.Combines(block) {
			return errApart
		}
	}
	return combiner.DeliverTogether(p.ctx, blocks, lease)
}

var errApart = errors.New("a block must go alone")

func (p *process) finish(blocks []sinks.Block) {
	p.Helper()
	for _, block := range blocks {
		p.must(p.courier(0).Deliver(p.ctx, block, false))
	}
}

// inherit delivers each block as another process does that has read it from the outbox.
func (w *warehouse) inherit(blocks []sinks.Block, lease int64) {
	w.Helper()
	for _, block := range blocks {
		heir := w.process(tables.Config{})
		stored, err := heir.store.OpenBlock(block.Seal())
		w.must(err)
		w.must(heir.courier(lease).Deliver(heir.ctx, stored, true))
	}
}

// atFirstInsert returns the warehouse as seen through a proxy that does something else with that.
func (w *warehouse) atFirstInsert(handle func(http.ResponseWriter, *http.Request, http.Handler)) *warehouse {
	var seen atomic.Bool
	return w.through("", func(reply http.ResponseWriter, r *http.Request, server http.Handler) {
		if seen.Swap(true) {
			server.ServeHTTP(reply, r)
		} else {
			handle(reply, r, server)
		}
	})
}

const (
	thirtyOnce = "SELECT count(), uniqExact(n) FROM t"
	partsOfT   = "SELECT max(max_block_number) FROM system.parts WHERE database = currentDatabase() AND startsWith(table, 't')"
)

func TestJointInsertMakesOnePart(t *testing.T) {
	t.Parallel()
	for _, key := range [][]int{nil, {0}} {
		p := newWarehouse(t).process(tables.Config{}, key...)
		blocks := p.blocks(0)
		p.must(p.together(blocks, leaseOf(time.Hour)))
		p.finish(blocks)
		p.expect(thirtyOnce, "30 30")
		p.expect(partsOfT, "1")
		if key == nil {
			p.expect("SELECT min(n), max(n) FROM t WHERE _block = toUInt128('"+blocks[1].ID()+"')", "10 19")
		}
	}
}

func TestJointInsertThatTheServerDoesNotSquash(t *testing.T) {
	t.Parallel()
	for name, server := range map[string]func(testing.TB) string{"new": services.ClickHouse, "old": services.OldClickHouse} {
		t.Run(name, func(t *testing.T) {
			p := connect(t, server(t)).rewritten(func(options url.Values, body []byte) []byte {
				options.Set("min_insert_block_size_rows", "1")
				return body
			}).process(tables.Config{PartitionBy: spec.Text{Value: "n % 2"}})
			p.must(p.together(p.blocks(0), leaseOf(time.Hour)))
			p.expect(thirtyOnce, "30 30")
		})
	}
}

func TestTablesThatWouldCountARepeatGetNoJointInsert(t *testing.T) {
	t.Parallel()
	const tracked = "CREATE TABLE t (n Int64, _block UInt128 MATERIALIZED 0) ENGINE MergeTree ORDER BY n" + window
	viewed := newWarehouse(t, tracked)
	viewed.addSummingView("n")
	for name, w := range map[string]*warehouse{
		"only a window": newWarehouse(t, "CREATE TABLE t (n Int64) ENGINE MergeTree ORDER BY n"+window),
		"a view":        viewed,
		"replicas":      newWarehouse(t, tracked).replacing("name, engine, comment", "name, 'Replicated' || engine AS engine, comment"),
	} {
		table, err := (&tables.Config{Table: spec.Text{Value: "t"}}).Plan(t.Context(), &sinks.Env{Services: &connections.Services{ClickHouse: w.client}},
			sinks.Input{Ports: batchtest.Ports(w, "n bigint not null"), Write: []int{0}})
		w.must(err)
		p := &process{warehouse: w, ctx: t.Context(), in: sinks.Input{Ports: batchtest.Ports(w, "n bigint not null")}, sink: table, store: tables.NewStore(w.client)}
		if err := p.together(p.blocks(0), leaseOf(time.Hour)); !errors.Is(err, errApart) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// afterFailure runs a test in which the blocks of a failed joint insert are delivered by their own shards, and by heirs.
func afterFailure(t *testing.T, test func(w *warehouse, deliver func(p *process, blocks []sinks.Block, lease int64))) {
	t.Parallel()
	t.Run("owners", func(t *testing.T) {
		t.Parallel()
		test(newWarehouse(t), func(p *process, blocks []sinks.Block, _ int64) { p.finish(blocks) })
	})
	t.Run("heirs", func(t *testing.T) {
		t.Parallel()
		w := newWarehouse(t)
		test(w, func(_ *process, blocks []sinks.Block, lease int64) { w.inherit(blocks, lease) })
	})
}

func (p *process) failTogether(term time.Duration) (blocks []sinks.Block, lease int64) {
	p.Helper()
	blocks, lease = p.blocks(0), leaseOf(term)
	if err := p.together(blocks, lease); err == nil || errors.Is(err, errApart) {
		p.Fatalf("got %v", err)
	}
	return blocks, lease
}

const shortLease = 1500 * time.Millisecond

func loseReply(reply http.ResponseWriter, r *http.Request, server http.Handler) {
	server.ServeHTTP(httptest.NewRecorder(), r)
	reply.WriteHeader(http.StatusBadGateway)
}

func TestJointInsertWhoseReplyIsLost(t *testing.T) {
	afterFailure(t, func(w *warehouse, deliver func(*process, []sinks.Block, int64)) {
		p := w.atFirstInsert(loseReply).process(tables.Config{PartitionBy: spec.Text{Value: "n < 15"}})
		blocks, lease := p.failTogether(shortLease)
		// As if it had stopped between two partitions: one block is whole, one half there, and one missing.
		w.query("ALTER TABLE t DROP PARTITION 0")
		w.addSummingView("n") // with which a repeat would count on the block's own token
		deliver(p, blocks, lease)
		w.expect(thirtyOnce, "30 30")
	})
}

func TestJointInsertThatArrivesLate(t *testing.T) {
	afterFailure(t, func(w *warehouse, deliver func(*process, []sinks.Block, int64)) {
		late := make(chan func() string, 1)
		p := w.atFirstInsert(func(reply http.ResponseWriter, r *http.Request, server http.Handler) {
			body, _ := io.ReadAll(r.Body)
			held := r.Clone(w.Context())
			held.Body = io.NopCloser(bytes.NewReader(body))
			late <- func() string {
				answer := httptest.NewRecorder()
				server.ServeHTTP(answer, held)
				return answer.Body.String()
			}
			reply.WriteHeader(http.StatusBadGateway)
		}).process(tables.Config{})
		blocks, lease := p.failTogether(shortLease)
		deliver(p, blocks, lease)
		if answer := (<-late)(); !strings.Contains(answer, tables.ErrDeadline.Error()) {
			w.Errorf("the late insert got %q", answer)
		}
		w.expect(thirtyOnce, "30 30")
	})
}

func TestJointInsertThatOutlastsItsDeadline(t *testing.T) {
	afterFailure(t, func(w *warehouse, deliver func(*process, []sinks.Block, int64)) {
		// The table computes its column after the deadline has been checked.
		w.query("CREATE TABLE t (n Int64, slow UInt8 MATERIALIZED sleepEachRow(0.08), _block UInt128 MATERIALIZED 0) " +
			"ENGINE MergeTree ORDER BY n" + window)
		ended := make(chan struct{})
		p := w.atFirstInsert(func(reply http.ResponseWriter, r *http.Request, server http.Handler) {
			body, _ := io.ReadAll(r.Body)
			held := r.Clone(w.Context())
			held.Body = io.NopCloser(bytes.NewReader(body))
			go func() {
				defer close(ended)
				server.ServeHTTP(httptest.NewRecorder(), held)
			}()
			reply.WriteHeader(http.StatusBadGateway)
		}).process(tables.Config{})
		blocks, lease := p.failTogether(shortLease)
		deliver(p, blocks, lease)
		<-ended
		w.expect(thirtyOnce, "30 30")
	})
}

func TestJointInsertWithARefusedRow(t *testing.T) {
	t.Parallel()
	p := newWarehouse(t).process(tables.Config{})
	p.query("ALTER TABLE t ADD CONSTRAINT lucky CHECK n != 13")
	blocks, _ := p.failTogether(time.Hour)
	p.finish(blocks)
	if p.expect(thirtyOnce, "29 29"); p.rejected != 1 {
		t.Errorf("%d rows were rejected", p.rejected)
	}
}

func TestJointPartsAreWatchedAndMended(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]tables.Config{
		"by arrival": {}, "newest first": {OrderBy: []spec.Text{{Value: "-n"}}, PartitionBy: spec.Text{Value: "n >= 0"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newWarehouse(t).process(config)
			// The history is that of the first shard, whose blocks have a third of the rows.
			var history sinks.History
			compare := func(want sinks.Verdict) {
				t.Helper()
				found, err := p.store.Compare(p.ctx, "t", history, time.Now())
				if p.must(err); found.Verdict != want {
					t.Fatalf("got %+v", found)
				}
				history.Latest = sinks.Mark{Seen: found.Seen, Rows: history.Rows}
			}
			commit := func(blocks []sinks.Block) {
				p.must(p.together(blocks, leaseOf(time.Hour)))
				history.Rows += 10
			}
			older, lost, newer := p.blocks(0), p.blocks(30), p.blocks(60)
			commit(append(older, newer[1:]...))
			compare(sinks.Edited) // as with any first look
			history.Settled = history.Latest
			commit(lost)
			compare(sinks.Intact)

			p.query("ALTER TABLE t DROP PART '" + p.query("SELECT _part FROM t WHERE n = 30") + "'")
			found, err := p.courier(0).Redeliver(p.ctx, "t", history, func(visit func(sinks.Block) error) error {
				return errors.Join(visit(older[0]), visit(lost[0]))
			})
			if p.must(err); found.Verdict != sinks.Shaken || found.Redelivered != 10 {
				t.Errorf("got %+v", found)
			}
			p.expect("SELECT count(), uniqExact(n), countIf(n BETWEEN 30 AND 39) FROM t", "60 60 10")
		})
	}
}

func TestJointPartsAreNotDoubledInMendingATableThatHasGotAView(t *testing.T) {
	t.Parallel()
	p := newWarehouse(t).process(tables.Config{})
	p.finish(p.blocks(100))
	first, err := p.store.Compare(p.ctx, "t", sinks.History{Rows: 30}, time.Now())
	p.must(err)
	mark, kept, lost := sinks.Mark{Seen: first.Seen, Rows: 30}, p.blocks(0), p.blocks(30)
	p.query("SYSTEM STOP MERGES t")
	p.must(p.together(kept, leaseOf(time.Hour)))
	p.must(p.together(lost, leaseOf(time.Hour)))
	last, err := p.store.Compare(p.ctx, "t", sinks.History{Settled: mark, Latest: mark, Rows: 90}, time.Now())
	p.must(err)
	p.addSummingView("n")
	p.query("ALTER TABLE t DROP PART '" + p.query("SELECT _part FROM t WHERE n = 30") + "'")
	history := sinks.History{Settled: mark, Latest: sinks.Mark{Seen: last.Seen, Rows: 90}, Rows: 90}
	_, err = p.courier(0).Redeliver(p.ctx, "t", history, func(visit func(sinks.Block) error) (err error) {
		for _, block := range append(kept, lost...) {
			err = errors.Join(err, visit(block))
		}
		return err
	})
	p.must(err)
	p.expect("SELECT count(), uniqExact(n) FROM t WHERE n < 30", "30 30")
}
