package engine_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"streamer/internal/engine"
	"streamer/test/enginetest"
	"streamer/test/testenv/services"
)

// onDatabases runs a test with a feed whose connection shop is each kind of database in turn.
// numbers is a table of n from 1 to 20,000.
func onDatabases(t *testing.T, yaml string, test func(f *enginetest.Feed, exec func(string), numbers string)) {
	run := func(t *testing.T, address string, exec func(string), numbers string) {
		f := enginetest.New(t, "connections: {shop: '${SHOP}'}\n"+yaml)
		f.Env["SHOP"] = address
		test(f, exec, numbers)
	}
	enginetest.Together(t, map[string]func(*testing.T){
		"postgres": func(t *testing.T) {
			db := services.Postgres(t)
			run(t, db.URL, db.Exec, "generate_series(1, 20000) AS s(n)")
		},
		"mysql": func(t *testing.T) {
			db := services.MySQL(t)
			run(t, db.URL, db.Exec, "(SELECT seq AS n FROM seq_1_to_20000) AS s")
		},
		"clickhouse": func(t *testing.T) {
			address := services.ClickHouse(t)
			run(t, address, func(sql string) { services.Query(t, address, sql) }, "(SELECT number + 1 AS n FROM numbers(20000))")
		},
	})
}

func TestIncrementalLoadOfAQuery(t *testing.T) {
	t.Parallel()
	onDatabases(t, `params: {skip: "it's"}
variables: {LAST: {type: bigint, initial: 0}}
steps:
  - name: SQ
    source:
      connection: shop
      query: SELECT id, name, price FROM items WHERE id > $$last AND name <> $$skip ORDER BY id
      ports: {price: "decimal(4,1)", id: bigint}
  - name: EXP
    expression: {ports: {newest: "SETMAXVARIABLE($$LAST, id)"}}
  - name: loaded
    target: {table: loaded, mode: append}
`, func(f *enginetest.Feed, exec func(string), _ string) {
		exec("CREATE TABLE items (id integer PRIMARY KEY, name varchar(9), price decimal(9,2))")
		exec("INSERT INTO items VALUES (1, 'a', 1.30), (2, 'b', 5000), (3, 'it''s', 1), (4, 'c', 2)")
		f.Run()
		exec("INSERT INTO items VALUES (5, 'd', 3)")
		f.Run()
		f.Expect("SELECT id, price FROM loaded ORDER BY id", "1\t1.3\n4\t2\n5\t3")
		if letters := f.DeadLetters(); len(letters) != 1 || !strings.Contains(enginetest.Header(letters[0], "streamer.error"), `column "price"`) {
			f.T.Errorf("got the dead letters %v", letters)
		}
	})
}

func TestADeclaredPortRoundsNoColumn(t *testing.T) {
	t.Parallel()
	onDatabases(t, `steps:
  - {name: SQ, source: {connection: shop, table: items, ports: {price: "decimal(4,1)", at: timestamp}, encodings: {at: seconds}}}
  - {name: loaded, target: {table: loaded, mode: append}}
`, func(f *enginetest.Feed, exec func(string), _ string) {
		exec("CREATE TABLE items (id integer PRIMARY KEY, price decimal(9,2), at bigint)")
		exec("INSERT INTO items VALUES (1, 1.25, 0), (2, 1.20, 1735689600)")
		f.Run()
		f.Expect("SELECT price, toYear(at) FROM loaded", "1.2\t2025")
		if letters := f.DeadLetters(); len(letters) != 1 ||
			!strings.Contains(enginetest.Header(letters[0], "streamer.error"), `"1.25" does not fit`) {
			f.T.Errorf("got the dead letters %v", letters)
		}
	})
}

func TestKilledLoadOfATableResumes(t *testing.T) {
	t.Parallel()
	onDatabases(t, `commit_rows: 4000
steps:
  - {name: SQ, source: {connection: shop, table: items}}
  - {name: loaded, target: {table: loaded, mode: append}}
`, func(f *enginetest.Feed, exec func(string), numbers string) {
		exec("CREATE TABLE items (id integer PRIMARY KEY)")
		exec("INSERT INTO items SELECT n FROM " + numbers)
		f.Spawn(enginetest.Child{Point: "produced", Nth: 4, Signal: syscall.SIGKILL}).WaitKilled()
		if read := f.Run().Read(); read == 0 || read == 20000 {
			f.T.Errorf("the second run read %d rows, so it did not resume", read)
		}
		f.Expect("SELECT count(), uniqExact(id) FROM loaded", "20000\t20000")
	})
}

func TestLookupsInADatabase(t *testing.T) {
	t.Parallel()
	onDatabases(t, `params: {least: 2}
steps:
  - {name: SQ, source: {topic: "${NAME}-orders", ports: {id: bigint}}}
  - {name: LKP_table, lookup: {connection: shop, table: prices, match: {item: id}, ports: [price], order_by: [day desc]}}
  - {name: LKP_query, lookup: {connection: shop, query: "SELECT item, day AS first FROM prices WHERE price >= $$least", match: {item: id}, ports: [first]}}
  - {name: priced, target: {table: priced}}
`, func(f *enginetest.Feed, exec func(string), _ string) {
		exec("CREATE TABLE prices (n integer PRIMARY KEY, item integer, day date, price decimal(9,2))")
		exec("INSERT INTO prices VALUES (1, 1, '2026-01-01', 2.5), (2, 1, '2026-02-01', 3.5), (3, 2, '2026-01-01', 1)")
		topic := f.Topic("orders", 1)
		topic.Send(`{"id":1}`, `{"id":2}`, `{"id":9000000000}`)
		f.Run()
		exec("INSERT INTO prices VALUES (4, 1, '2026-03-01', 9)")
		topic.Send(`{"id":1}`)
		f.Run() // a new process, which finds the key in Redis
		f.Expect("SELECT id, price, first FROM priced ORDER BY id", strings.Repeat("1\t3.5\t2026-01-01\n", 2)+"2\t1\t\\N\n9000000000\t\\N\t\\N")
	})
}

func TestMistakesInAnSQLSource(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, "")
	f.Query("CREATE TABLE items (id integer PRIMARY KEY)")
	for source, want := range map[string]string{
		"connection: shpo, table: items":         `no database "shpo"; did you mean "shop"`,
		"connection: shop":                       "either a table or a query",
		"table: items, topic: items":             "a topic, a file or a database",
		"table: items, ports: {idd: bigint}":     `did you mean "id"`,
		"table: items, header: true":             "no such field",
		"table: itemz":                           "itemz",
		"query: 'SELECT $$typo AS n FROM items'": "$$typo has no value",
	} {
		f.Edit(fmt.Sprintf("connections: {shop: '${STREAMER_CLICKHOUSE}'}\nsteps:\n  - {name: SQ, source: {%s}}\n"+
			"  - {name: out, target: {table: out, mode: append}}\n", source))
		f.Fails("topology.yaml:4:", want)
	}
}

// The outbox is trimmed for the busy store's sake. The other one's first block, left undelivered, must still be found there.
func TestBlockOfAStoreThatWasIdleOutlastsACrash(t *testing.T) {
	t.Parallel()
	db := services.Postgres(t)
	f := enginetest.New(t, `connections: {shop: '${SHOP}'}
commit_every: 100ms
steps:
  - {name: orders, source: {topic: "${NAME}-orders", ports: {id: bigint}}}
  - {name: all_orders, target: {table: all_orders}}
  - {name: refunds, from: orders, filter: id < 0}
  - {name: kept, target: {connection: shop, table: refunds}}
`)
	f.Env["SHOP"] = db.URL
	topic := f.Topic("orders", 1)
	running, admin := f.Start(engine.Options{Settling: time.Millisecond}), f.Admin()
	f.Await("a trimmed outbox", func() bool {
		topic.Send(`{"id":1}`)
		starts, _ := admin.ListStartOffsets(t.Context(), f.Name+".outbox")
		start, _ := starts.Lookup(f.Name+".outbox", 0)
		return start.Offset > 0
	})
	db.Exec("CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'not now' USING ERRCODE = 'insufficient_privilege'; END$$")
	db.Exec("CREATE TRIGGER fail BEFORE INSERT ON refunds FOR EACH STATEMENT EXECUTE FUNCTION fail()")
	topic.Send(`{"id":-1}`)
	if _, err := running.Wait(); err == nil || !strings.Contains(err.Error(), "wait in the outbox") {
		t.Fatalf("the run ended with %v", err)
	}
	db.Exec("DROP TRIGGER fail ON refunds")
	f.Run()
	db.Exec("DO $$BEGIN ASSERT (SELECT array_agg(id) FROM refunds) = '{-1}'; END$$")
}
