package topology_test

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"streamer/internal/batch"
	"streamer/internal/clickhouse"
	"streamer/internal/connect"
	"streamer/internal/engine/flow"
	"streamer/internal/expr"
	"streamer/internal/sqldb"
	"streamer/operators"
	"streamer/sinks"
	tables "streamer/sinks/clickhouse"
	"streamer/state"
	"streamer/test/testenv/services"
	"streamer/topology"
)

func TestMain(m *testing.M) { services.Main(m) }

// warehouse loads files into one database. Each load is one shard and one commit, and starts with no state.
type warehouse struct {
	*testing.T
	url, dir string
	client   *clickhouse.Client
	// surrogatesFrom makes a load a rebuild.
	surrogatesFrom string
}

func newWarehouse(t *testing.T) *warehouse {
	w := &warehouse{T: t, url: services.ClickHouse(t), dir: t.TempDir()}
	var err error
	w.client, err = clickhouse.Open(w.url, nil)
	w.must(err)
	t.Cleanup(func() { _ = w.client.Close() })
	return w
}

func (w *warehouse) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *warehouse) write(name, content string) string {
	path := filepath.Join(w.dir, name)
	w.must(os.MkdirAll(filepath.Dir(path), 0o700))
	w.must(os.WriteFile(path, []byte(content), 0o600))
	return path
}

// shows requires a query's result, with blanks between values and commas between rows.
func (w *warehouse) shows(query, want string) {
	w.Helper()
	if got := strings.NewReplacer("\t", " ", "\n", ", ").Replace(services.Query(w, w.url, query)); got != want {
		w.Fatalf("%s\n got: %s\nwant: %s", query, got, want)
	}
}

// run runs a topology that has one file source, and spells what the named step has counted.
func (w *warehouse) run(path, step string) (string, error) {
	w.Helper()
	loaded, err := topology.Load(path, topology.Options{Getenv: func(name string) string { return map[string]string{"DATA": w.dir}[name] }})
	w.must(err)
	plan, err := loaded.Plan(w.Context(), topology.Catalog{Services: &connect.Services{
		ClickHouse: w.client, Databases: sqldb.Set{sqldb.Warehouse: sqldb.OfClickHouse(sqldb.Warehouse, "", w.client)},
	}})
	w.must(err)
	for _, target := range plan.Targets {
		if w.must(target.Sink.Prepare(w.Context(), 1)); target.Dimension != nil {
			target.Dimension.SurrogatesFrom = w.surrogatesFrom
		}
	}
	var writers []sinks.Writer
	started, version := time.Now(), int64(0)
	running, err := flow.New(flow.Config{
		Plan: plan, Shards: 1, Loading: true,
		Runtime: &operators.Runtime{
			Context: w.Context(), State: state.NewStore(), Expr: &expr.Runtime{Start: started}, Commit: func() int64 { return 1 },
			NextVersion: func() batch.Int128 { version++; return batch.DerivedVersion(started.UnixMilli(), 1, version) },
		},
		Target: func(target *topology.Target) (operators.Operator, error) {
			writer, err := target.Sink.Open(w.Context(), sinks.Shard{})
			writers = append(writers, writer)
			return flow.Writing(writer.Write), err
		},
		DeadLetters: func(*topology.Step, *batch.Batch, []batch.Failure) error { return nil },
	})
	w.must(err)
	if err := w.feed(running, plan.Sources[0]); err != nil {
		return "", err
	}
	w.must(running.Settle(func(*topology.Source) flow.Mark { return flow.Mark{Time: batch.EndOfTime} }))
	for _, writer := range writers {
		cut, err := writer.Cut()
		w.must(err)
		for _, block := range cut.Blocks {
			w.must(block.(*tables.Block).Deliver(w.Context(), w.client, time.Now().Add(time.Minute), false))
		}
	}
	counts := running.TakeCounts()[step]
	return fmt.Sprintf("%d inserted, %d updated, %d unchanged, %d rejected",
		counts[operators.Inserted], counts[operators.Updated], counts[operators.Unchanged], counts[flow.Rejected]), nil
}

func (w *warehouse) feed(running *flow.Flow, source *topology.Source) error {
	reader, err := source.File.Open(w.Context())
	w.must(err)
	defer reader.Close()
	for {
		rows, failures, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		w.must(err)
		for row := range rows.Meta {
			rows.Meta[row].Version = batch.Wide(rows.Meta[row].Offset)
		}
		if err := running.Feed(source, rows, failures); err != nil {
			return err
		}
	}
}

// try loads lines of CSV into a dimension. A row with no city is a delete.
func (w *warehouse) try(fields string, lines ...string) (string, error) {
	w.Helper()
	w.write("rows.csv", strings.Join(lines, "\n")+"\n")
	return w.run(w.write("load.yaml", `name: load
steps:
  - {name: in, source: {file: rows.csv, header: false, nulls: [""], ports: {k: integer, city: string, size: integer, at: date}}}
  - {name: flag, update_strategy: "IIF(ISNULL(city), DD_DELETE, DD_UPDATE)"}
  - {name: it, dimension: {key: [k], surrogate: sk, `+fields+`}}`), "it")
}

func (w *warehouse) load(fields, counts string, lines ...string) {
	w.Helper()
	got, err := w.try(fields, lines...)
	if w.must(err); got != counts {
		w.Fatalf("counted %s, want %s", got, counts)
	}
}

const historyOfCity = ", history: [city], effective: at"

func TestDimensionStartsFromItsTable(t *testing.T) {
	w := newWarehouse(t)
	const fields, query = "table: d" +
		historyOfCity, "SELECT sk, k, city, size, version, is_current, toYear(valid_from), toYear(valid_to) FROM d ORDER BY sk"
	w.load(fields, "2 inserted, 1 updated, 0 unchanged, 0 rejected", "1,a,1,2020-01-01", "2,b,1,2020-01-01", "1,c,1,2021-01-01")
	w.load(fields, "0 inserted, 0 updated, 3 unchanged, 0 rejected", "1,a,1,2020-01-01", "2,b,1,2020-01-01", "1,c,1,2021-01-01")
	w.load(fields, "1 inserted, 2 updated, 0 unchanged, 0 rejected", "2,B,1,2020-01-01", "1,d,5,2022-01-01", "3,e,,2020-01-01", "3,,,2023-01-01")
	w.load(fields, "1 inserted, 0 updated, 0 unchanged, 1 rejected", "3,e,,2022-01-01", "3,e,,2024-01-01")
	w.shows(query, `1 1 a 5 1 false 1900 2021, 2 2 B 1 1 true 1900 2299, 3 1 c 5 2 false 2021 2022, 4 1 d 5 3 true 2022 2299, `+
		`5 3 e \N 1 false 1900 2023, 6 3 e \N 2 true 2024 2299`)
	w.shows("SELECT name FROM system.columns WHERE database = currentDatabase() AND table = 'd'",
		"sk, k, city, size, at, valid_from, valid_to, is_current, version")

	w.surrogatesFrom = "d"
	w.load("table: shadow"+historyOfCity, "3 inserted, 2 updated, 0 unchanged, 0 rejected",
		"9,z,1,2020-01-01", "2,b,1,2020-01-01", "2,y,1,2021-01-01", "1,x,1,2019-01-01", "1,c,1,2021-01-01")
	w.shows("SELECT sk, k, version, city FROM shadow ORDER BY sk", "1 1 1 x, 2 2 1 b, 3 1 2 c, 7 9 1 z, 8 2 2 y")
}

func TestDimensionNeverReusesASurrogate(t *testing.T) {
	w := newWarehouse(t)
	w.load("table: d", "2 inserted, 0 updated, 0 unchanged, 0 rejected", "1,a,1,", "2,b,1,", "2,,,")
	w.load("table: d", "1 inserted, 1 updated, 0 unchanged, 0 rejected", "3,c,1,", "1,a,2,")
	w.shows("SELECT * FROM d ORDER BY sk", `1 1 a 2 \N, 3 3 c 1 \N`)
}

func TestDimensionInAUsersTable(t *testing.T) {
	w := newWarehouse(t)
	services.Query(t, w.url, `CREATE TABLE d (sk UInt8, k Int32, city String, size UInt8, at Date, version UInt16, is_current UInt8,
		valid_from DateTime64(3, 'UTC'), valid_to Nullable(DateTime64(3, 'UTC')), _version UInt128)
		ENGINE = ReplacingMergeTree(_version) ORDER BY sk SETTINGS non_replicated_deduplication_window = 100`)
	services.Query(t, w.url, "INSERT INTO d VALUES (253, 1, 'a', 1, '2020-01-01', 7, 1, '2020-01-01', NULL, 0)")
	const fields, query = "table: d" + historyOfCity, "SELECT sk, k, city, size, version, is_current FROM d FINAL ORDER BY sk"

	// Had the rows with size 300 reached the state, the first would have spent a surrogate, and the others closed a version.
	w.load(fields, "1 inserted, 1 updated, 0 unchanged, 2 rejected", "2,b,300,2021-01-01",
		"1,x,300,2021-01-01", "1,c,2,2022-01-01", "2,b,3,2021-01-01")
	w.shows(query, "253 1 a 2 7 0, 254 1 c 2 8 1, 255 2 b 3 1 1")
	if _, err := w.try(fields, "3,c,1,2021-01-01"); err == nil || !strings.Contains(err.Error(), `column "sk"`) {
		t.Errorf("a surrogate past its column gave %v", err)
	}
	services.Query(t, w.url, "INSERT INTO d VALUES (9, 2, 'a', 1, '2020-01-01', 1, 1, '2020-01-01', NULL, 0)")
	if _, err := w.try(fields, "1,c,2,2022-01-01"); err == nil || !strings.Contains(err.Error(), `key {"k":2} has several rows`) {
		t.Errorf("two rows of one version gave %v", err)
	}
}

func TestLateVersionsInEveryKindOfTable(t *testing.T) {
	w := newWarehouse(t)
	for table, key := range map[string]string{"created": "", "by_surrogate": "sk", "by_version": "(k, version)"} {
		if key != "" {
			services.Query(t, w.url, "CREATE TABLE "+table+` (sk Int64, k Int32, city String, size Int32, at Date, version UInt16, is_current UInt8,
				valid_from DateTime64(6, 'UTC'), valid_to DateTime64(6, 'UTC'), _effective DateTime64(6), _version UInt128)
				ENGINE = ReplacingMergeTree(_version) ORDER BY `+key+" SETTINGS non_replicated_deduplication_window = 100")
		}
		const query = "SELECT sk, city, size, version, toYear(valid_from), toYear(valid_to) FROM %s ORDER BY version SETTINGS final = 1"
		const want = "6 z 2 1 1900 2010, 1 a 2 2 2010 2011, 3 b 2 3 2011 2012, 2 c 2 4 2013 2015, 4 d 2 5 2015 2016, 5 c 2 6 2016 2299"
		rows := []string{"1,a,1,2010-01-01", "1,c,1,2014-01-01", "1,c,2,2016-01-01",
			"1,b,1,2011-01-01", "1,c,1,2013-01-01", "1,d,1,2015-01-01", "1,,,2012-01-01", "1,z,7,2009-01-01"}
		fields := "table: " + table + historyOfCity
		w.surrogatesFrom = ""
		w.load(fields, "1 inserted, 2 updated, 0 unchanged, 0 rejected", rows[:3]...)
		w.load(fields, "0 inserted, 4 updated, 0 unchanged, 0 rejected", rows[3:]...)
		w.shows(fmt.Sprintf(query, table), want)

		w.surrogatesFrom = table
		for seed := range uint64(3) {
			rand.New(rand.NewPCG(seed, 0)).Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
			shadow := fmt.Sprint(table, seed)
			_, err := w.try("table: "+shadow+historyOfCity, rows...)
			w.must(err)
			w.shows(fmt.Sprintf(query, shadow), want)
		}
	}
}

func TestInferredMemberInAUsersTable(t *testing.T) {
	w := newWarehouse(t)
	services.Query(t, w.url, `CREATE TABLE d (sk Int64, k Int32, city String, size Nullable(Int32), at Date, is_inferred UInt8, _version UInt128,
		_deleted UInt8) ENGINE = ReplacingMergeTree(_version, _deleted) ORDER BY sk SETTINGS non_replicated_deduplication_window = 100`)
	w.write("rows.csv", "1,a,1,2020-01-01\n2,b,2,2020-01-01\n")
	const load = `name: load
steps:
  - {name: in, source: {file: rows.csv, header: false, ports: {k: integer, city: string, size: integer, at: date}}}
  - {name: members, filter: k < %d}
  - {name: it, dimension: {table: d, key: [k], surrogate: sk, keep: [city]}}
  - {name: find, from: in, lookup: {table: d, match: {k: k}, ports: [sk], on_miss: infer}}`
	for known, want := range []string{`1 1 a 1 0, 2 2  \N 1`, "1 1 a 1 0, 2 2 b 2 0"} {
		_, err := w.run(w.write("load.yaml", fmt.Sprintf(load, 2+known)), "it")
		w.must(err)
		w.shows("SELECT sk, k, city, size, is_inferred FROM d FINAL ORDER BY sk", want)
	}
}
