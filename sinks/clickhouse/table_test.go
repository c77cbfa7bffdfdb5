package clickhouse_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
	"streamer/internal/clickhouse"
	"streamer/internal/spec"
	"streamer/sinks"
	tables "streamer/sinks/clickhouse"
	"streamer/test/testenv/services"
)

func TestMain(m *testing.M) { services.Main(m) }

// warehouse is an empty database on a real server.
type warehouse struct {
	testing.TB
	url    string
	client *clickhouse.Client
}

func newWarehouse(t testing.TB, statements ...string) *warehouse {
	t.Helper()
	w := connect(t, services.ClickHouse(t))
	for _, statement := range statements {
		w.query(statement)
	}
	return w
}

func connect(t testing.TB, url string) *warehouse {
	t.Helper()
	client, err := clickhouse.Open(url, nil)
	w := &warehouse{t, url, client}
	w.must(err)
	t.Cleanup(func() { client.Close() })
	return w
}

func (w *warehouse) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *warehouse) query(sql string) string {
	w.Helper()
	return services.Query(w, w.url, sql)
}

// expect compares a result, with its rows divided by "|" and its fields by a space.
func (w *warehouse) expect(sql, want string) {
	w.Helper()
	if got := strings.NewReplacer("\t", " ", "\n", "|").Replace(w.query(sql + " FORMAT TSVRaw")); got != want {
		w.Errorf("%s\ngot  %s\nwant %s", sql, got, want)
	}
}

// target describes a table target. The table is "t" unless it says otherwise.
type target struct {
	table, ports, key                  string // key "-" is a table of one row
	unwritten                          string
	orderBy, partitionBy, ttl, version string
	mode, eventTime                    string
	bounded                            bool
}

func (w *warehouse) plan(to target) (*tables.Table, error) {
	w.Helper()
	text := func(value string) spec.Text { return spec.Text{Value: value} }
	if to.table == "" {
		to.table = "t"
	}
	config := tables.Config{Table: text(to.table), PartitionBy: text(to.partitionBy),
		TTL: text(to.ttl), Version: text(to.version), Mode: text(to.mode)}
	for _, item := range clickhouse.SplitList(to.orderBy) {
		config.OrderBy = append(config.OrderBy, text(item))
	}
	in := sinks.Input{Ports: batchtest.Ports(w, to.ports), Keyed: to.key != "", Bounded: to.bounded, EventTime: to.eventTime}
	for i, port := range in.Ports {
		if port.Name != to.unwritten {
			in.Write = append(in.Write, i)
		}
	}
	for _, name := range strings.Fields(strings.TrimPrefix(to.key, "-")) {
		in.Key = append(in.Key, in.Ports.Index(name))
	}
	existing, err := w.client.Table(w.Context(), to.table)
	w.must(err)
	return tables.PlanTable(config, in, clickhouse.Placement{}, existing)
}

// feed is a prepared target. Its rows take rising offsets and versions.
type feed struct {
	*warehouse
	ports  batch.Schema
	writer *tables.TableWriter
	offset int64
}

func (w *warehouse) feed(to target) *feed {
	w.Helper()
	table, err := w.plan(to)
	w.must(err)
	w.must(table.Prepare(w.Context(), w.client))
	return &feed{warehouse: w, ports: batchtest.Ports(w, to.ports), writer: table.NewWriter()}
}

// write buffers JSON rows, of which those after a minus sign are deletes. It returns the failures.
func (f *feed) write(rows ...string) (failed []string) {
	f.Helper()
	var objects []string
	for _, row := range rows {
		objects = append(objects, strings.TrimPrefix(row, "-"))
	}
	b := batchtest.Rows(f, f.ports, objects...)
	for i, row := range rows {
		b.Meta[i].Offset, b.Meta[i].Version = f.offset, batch.SourceVersion(1, 0, f.offset)
		if f.offset++; row[0] == '-' {
			b.Meta[i].Change = batch.Delete
		}
	}
	var failures batch.Failures
	f.writer.Write(b, &failures)
	for _, failure := range failures.List() {
		failed = append(failed, fmt.Sprintf("%d %s %s", failure.Row, failure.Code, failure.Message))
	}
	return failed
}

// block returns rows as one block that has been through the outbox.
func (f *feed) block(rows ...string) *tables.Block {
	f.Helper()
	if failed := f.write(rows...); failed != nil {
		f.Fatal(failed)
	}
	block, err := tables.OpenBlock(f.writer.Cut()[0].Seal())
	f.must(err)
	return block
}

func (w *warehouse) deliver(block *tables.Block, again bool) error {
	return block.Deliver(w.Context(), w.client, time.Now().Add(time.Hour), again)
}

func (f *feed) flush() {
	f.Helper()
	for _, block := range f.writer.Cut() {
		f.must(f.deliver(block, false))
		block.Release()
	}
}

func (f *feed) insert(rows ...string) {
	f.Helper()
	f.must(f.deliver(f.block(rows...), false))
}

func TestAppendTable(t *testing.T) {
	w := newWarehouse(t)
	f := w.feed(target{ports: "id bigint not null, name string, tags array<string>"})
	failed := f.write(`{"id":1,"name":"a","tags":["x",null]}`, `-{"id":1}`, `{"name":"no id"}`, `{"id":2}`)
	f.flush()
	w.expect("SELECT * FROM t ORDER BY id", `1 a ['x',NULL]|2 \N []`)
	w.expect("SELECT _source, _source_partition, _source_offset, _run, _block > 0 FROM t ORDER BY id", "1 0 0 0 1|1 0 3 0 1")
	if got, want := strings.Join(failed,
		"|"), `1 rejected a delete cannot go into table t, which has no key|2 null column "id": NULL is not allowed`; got != want {
		t.Errorf("got %s", got)
	}
}

func TestOnlyANewTableIsSortedByEventTime(t *testing.T) {
	w := newWarehouse(t)
	const ports = "id bigint, at timestamp not null"
	w.feed(target{table: "older", ports: ports})
	for _, to := range []target{{table: "older"}, {table: "timed"}, {table: "chosen", orderBy: "id"}, {table: "timed", orderBy: "at"}} {
		to.ports, to.eventTime = ports, "at"
		w.feed(to).insert(`{"id":1,"at":"2026-01-01T00:00:00Z"}`)
	}
	w.feed(target{table: "timed", ports: ports})
	w.expect("SELECT name, trimBoth(sorting_key, '()'), create_table_query LIKE '%INDEX _block%' FROM system.tables "+
		"WHERE database = currentDatabase() ORDER BY name",
		"chosen id 1|older _block 0|timed at 1")
}

func TestKeyedTable(t *testing.T) {
	w := newWarehouse(t)
	f := w.feed(target{ports: "id bigint, name string not null, at timestamp not null", key: "id"})
	const at = `,"at":"2026-01-01T00:00:00Z"}`
	early := f.block(`{"id":1,"name":"old"`+at, `{"id":2,"name":"gone"`+at, `{"name":"null key"`+at, `{"id":3,"name":"gone"`+at)
	f.insert(`{"id":1,"name":"new"`+at, `-{"id":2}`, `{"name":"null key 2"`+at, `-{"id":3}`, `{"id":3,"name":"back"`+at)
	w.must(w.deliver(early, true))
	for range 2 {
		w.expect("SELECT * EXCEPT at FROM t ORDER BY id", `1 new|3 back|\N null key 2`)
		w.query("OPTIMIZE TABLE t__versions FINAL")
	}
}

func TestTableOfOneRow(t *testing.T) {
	w := newWarehouse(t)
	f := w.feed(target{ports: "n bigint not null", key: "-"})
	f.insert(`{"n":5}`, `{"n":4}`)
	f.insert(`{"n":3}`)
	w.expect("SELECT * FROM t", "3")
}

func TestKeyThatIsNotWritten(t *testing.T) {
	w := newWarehouse(t)
	w.feed(target{ports: "id bigint, n integer", key: "id", unwritten: "id"}).insert(`{"id":1,"n":1}`, `{"id":2,"n":1}`, `{"id":1,"n":3}`)
	w.expect("SELECT * FROM t ORDER BY n", "1|3")
}

func TestVersionPort(t *testing.T) {
	for name, test := range map[string]struct {
		changes []string
		want    string
	}{
		"the greatest wins":         {[]string{`{"v":5,"s":"a"}`, `{"v":-9,"s":"b"}`}, "a"},
		"also below zero":           {[]string{`{"v":-5,"s":"a"}`, `{"v":-9,"s":"b"}`}, "a"},
		"source order breaks ties":  {[]string{`{"v":5,"s":"a"}`, `{"v":5,"s":"b"}`}, "b"},
		"a stale delete loses":      {[]string{`{"v":5,"s":"a"}`, `-{"v":4}`}, "a"},
		"an equal delete wins":      {[]string{`{"v":5,"s":"a"}`, `-{"v":5}`}, ""},
		"a tombstone deletes":       {[]string{`{"v":5,"s":"a"}`, `-{"v":null}`}, ""},
		"the key comes back":        {[]string{`{"v":5,"s":"a"}`, `-{"v":null}`, `{"v":5,"s":"b"}`}, "b"},
		"a stale row stays deleted": {[]string{`{"v":5,"s":"a"}`, `-{"v":null}`, `{"v":4,"s":"b"}`}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWarehouse(t)
			f := w.feed(target{ports: "id bigint, v bigint, s string", key: "id", version: "v"})
			f.insert(`{"id":7,"v":1,"s":"other"}`)
			for _, change := range test.changes {
				f.insert(change, strings.Replace(change, "{", `{"id":1,`, 1))
			}
			for range 2 {
				w.expect("SELECT s FROM t WHERE id = 1", test.want)
				w.expect("SELECT s FROM t WHERE id IS NULL", test.want)
				w.expect("SELECT s FROM t WHERE id = 7", "other")
				w.query("OPTIMIZE TABLE t__versions FINAL")
			}
			if failed := f.write(`{"id":1}`); len(failed) != 1 {
				t.Errorf("an upsert with no version gave %q", failed)
			}
		})
	}
}
