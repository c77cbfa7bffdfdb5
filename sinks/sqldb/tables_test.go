package sqldb_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/engine"
	"streamer/test/enginetest"
)

func TestNoValueChangesInSilence(t *testing.T) {
	onEach(t, func(f *feed) {
		f.db.Exec(f.either(`CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (id int, small smallint, price numeric(5,1), code varchar(3), fixed char(3),
				at timestamp(0), single real, mood mood, clock time(0), doc jsonb, note text NOT NULL, tags text[], host inet)`,
			`CREATE TABLE t (id int, small smallint, price numeric(5,1), code varchar(3), fixed char(3),
				at datetime, single float, mood enum('ok'), clock time, doc json, note tinytext CHARSET latin1 NOT NULL, tags text, host inet6)`))
		f.Env["DB"] += f.either("", "?sql_mode="+url.QueryEscape("'NO_BACKSLASH_ESCAPES,ANSI_QUOTES'"))
		f.define("timezone: Europe/Berlin",
			source(`ports: {id: integer, small: bigint, price: "decimal(9,3)", code: string, fixed: string, at: timestamp, `+
				`single: double, mood: string, clock: string, doc: string, note: string, tags: "array<string>", host: string}`),
			"{name: t, target: {connection: db, table: t}}")
		records := []string{`{"id":0,"small":-32768,"price":1.5,"code":"äöü","fixed":"a","at":"2024-10-27T00:30:00Z","single":0.1,"mood":"ok",` +
			`"clock":"10:00:00.000","doc":"[1]","note":"\\'","tags":["a\"",null],"host":"::1"}`}
		var letters []string
		for _, bad := range [][2]string{
			{`"small":32768`, "outside"}, {`"price":1.25`, "price"}, {`"price":10000`, "price"}, {`"code":"abc "`, "code"}, {`"fixed":"a "`, "space"},
			{`"at":"2024-01-01T00:00:00.5Z"`, "fraction"}, {`"at":"2024-10-27T01:30:00Z"`, "twice"}, {`"single":0.123456789`, "digits"},
			{`"mood":"OK"`, "mood"}, {`"clock":"10:00:00.5"`, "fraction"}, {`"doc":"{"`, "refuses"}, {`"host":"nowhere"`, "refuses"},
		} {
			records, letters = append(records, `{"note":"",`+bad[0]+"}"), append(letters, bad[1])
		}
		records = append(records, `{"id":1}`, f.either(`{"note":"\u0000"}`, `{"note":"🙂"}`),
			f.either(`{"note":"","tags":["\u0000"]}`, `{"note":"`+strings.Repeat("a", 255)+` "}`))
		f.Topic("in", 1).Send(records...)
		f.Run()
		f.expect("SELECT id, small, price, code, trim(fixed), cast(at AS char(19)), round(cast(single AS decimal(9,6)), 6), mood, clock, doc, "+
			"note, tags, host FROM t",
			`0,-32768,1.5,äöü,a,2024-10-27 02:30:00,0.100000,ok,10:00:00,[1],\',`+f.either(`{"a\"",NULL}`, `["a\"",null]`)+",::1")
		f.expectLetters(append(letters, "NULL", "note", f.either("NUL", "note"))...)
	})
}

func TestKeysThatATableTakesForOneStayApart(t *testing.T) {
	onEach(t, func(f *feed) {
		f.db.Exec(f.either(`CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
			CREATE TABLE t (k text COLLATE loose PRIMARY KEY, v int)`, "CREATE TABLE t (k varchar(9) COLLATE utf8mb4_general_ci PRIMARY KEY, v int)"))
		f.define("", source("ports: {k: string, v: integer}"), `{name: flag, update_strategy: "IIF(v < 0, DD_DELETE, DD_UPDATE)"}`,
			"{name: t, target: {connection: db, table: t, key: [k]}}")
		in := f.Topic("in", 1)
		in.Send(`{"k":"a","v":1}`, `{"k":"A","v":2}`, `{"k":"b","v":3}`, `{"v":4}`)
		f.Run()
		in.Send(`{"k":"B","v":5}`, `{"k":"A","v":-1}`, `{"k":"a","v":6}`)
		f.Run()
		f.expect("SELECT k, v FROM t ORDER BY k", "a,6|b,3")
		f.expectLetters("1 the table refuses", "NULL", "4 the table refuses")
	})
}

func TestUnsafeTablesAreRefused(t *testing.T) {
	onEach(t, func(f *feed) {
		f.Topic("in", 1)
		f.db.Exec("CREATE TABLE base (id bigint, v text)")
		for i, refused := range [][3]string{
			{f.either("CREATE UNLOGGED TABLE %s (id bigint, v text)", "CREATE TABLE %s (id bigint, v text) ENGINE = MyISAM"), "", "run: ALTER TABLE"},
			{"CREATE VIEW %s AS SELECT * FROM base", "", "it is a view"},
			{"CREATE TABLE %s (id bigint, v text)", ", key: [id]", "ADD UNIQUE"},
			{"CREATE TABLE %s (id bigint)", "", `no column for port "v"`},
			{"CREATE TABLE %s (id bigint, v text, other int NOT NULL)", "", `"other" needs a value`},
			{"CREATE TABLE %s (id " + f.either("money", "double(5,2)") + ", v text)", "", "may round"},
			{"CREATE TABLE %s (id bigint, v text)", ", order_by: [id]", "only a ClickHouse table"},
		} {
			f.db.Exec(fmt.Sprintf(refused[0], fmt.Sprint("t", i)))
			f.define("", source("ports: {id: bigint, v: string}"), fmt.Sprintf("{name: t, target: {connection: db, table: t%d%s}}", i, refused[1]))
			f.Fails(refused[2])
		}
	})
}

func TestCreatedTablesFollowTheirPorts(t *testing.T) {
	onEach(t, func(f *feed) {
		const target = "{name: t, target: {connection: db, table: t, key: [id]}}"
		in := f.Topic("in", 1)
		f.define("", source(`ports: {id: integer, price: "decimal(4,2)", old: string}`), target)
		in.Send(`{"id":1,"price":99.99,"old":"x"}`, `{"id":2,"old":"y"}`)
		f.Run()
		f.define("", source(`ports: {id: bigint, price: "decimal(6,1)", added: string}`), target)
		in.Send(`{"id":5000000000,"price":12345.6,"added":"z"}`, `{"id":2}`)
		f.Run()
		f.expect("SELECT id, price, old, added FROM t ORDER BY id", "1,99.99,x,NULL|2,NULL,NULL,NULL|5000000000,12345.60,NULL,z")

		f.define("", source(`ports: {id: bigint, price: double}`), target)
		f.Fails(`column "price"`, "--rebuild")
		f.Must(f.rebuild())
		in.Send(`{"id":2,"price":0.125}`)
		f.Run()
		f.expect("SELECT id, price FROM t ORDER BY id", "1,99.99|2,0.125|5000000000,12345.6")
		f.expectTables("t", "t__versions")
	})
}

// expectTables leaves out those that every schema has, and the ending of a table's versions.
func (f *feed) expectTables(want ...string) {
	f.T.Helper()
	f.expect("SELECT regexp_replace(table_name, '__versions_.*', "+
		"'__versions') FROM information_schema.tables WHERE table_type = 'BASE TABLE' AND table_schema = "+
		f.either("'public'", "DATABASE()")+" AND left(table_name, 1) <> '_' ORDER BY length(table_name), table_name", strings.Join(want, "|"))
}

func TestRefusedRowsBecomeDeadLettersOnce(t *testing.T) {
	onEach(t, func(f *feed) {
		f.db.Exec(`CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents VALUES (1);
			CREATE TABLE t (id int PRIMARY KEY, n int CHECK (n > 0), parent int, FOREIGN KEY (parent) REFERENCES parents (id)` +
			f.either(" DEFERRABLE INITIALLY DEFERRED", "") + ")")
		define := func(onError string) {
			f.define("", source("ports: {id: integer, n: integer, parent: integer}"),
				"{name: t, target: {connection: db, table: t, key: [id]}, on_error: "+onError+"}")
		}
		in := f.Topic("in", 1)
		in.Send(`{"id":1,"n":1}`, `{"id":1,"n":0}`, `{"id":2,"parent":2}`, `{"id":3,"parent":2}`, `{"id":3,"n":3,"parent":1}`, `{"id":4,"parent":2}`)
		define("fail")
		f.Fails("on_error is fail")
		f.expect("SELECT count(*) FROM t", "0")

		define("dead_letter")
		for _, point := range []string{"refused", "rejected"} {
			f.Spawn(enginetest.Child{Point: point, Nth: 1, Signal: syscall.SIGKILL}).WaitKilled()
		}
		f.Run()
		f.expect("SELECT id, n FROM t ORDER BY id", "1,1|3,3")
		f.expect("SELECT count(*) FROM _streamer_refusals", "0")
		f.expectLetters("1 the table refuses", "2 the table refuses", "3 the table refuses", "5 the table refuses")

		// A letter that is redriven must not undo a later change.
		f.db.Exec("INSERT INTO parents VALUES (2)")
		f.redrive()
		f.expect("SELECT id, parent FROM t ORDER BY id", "1,NULL|2,2|3,1|4,2")
	})
}

func TestLostRowsAreNoticed(t *testing.T) {
	onEach(t, func(f *feed) {
		f.define("", source("ports: {id: integer, n: integer}"), "{name: added, from: src, target: {connection: db, table: added}}",
			"{name: keyed, from: src, target: {connection: db, table: keyed, key: [id]}}")
		in, sent := f.Topic("in", 1), 0
		send := func() {
			sent++
			in.Send(fmt.Sprintf(`{"id":%d,"n":%d}`, sent%2, sent))
		}
		run := func() {
			send()
			f.Run()
		}
		run()
		run()
		f.db.Exec("DELETE FROM added WHERE n = 1; " + f.either("CLUSTER keyed USING keyed_pkey", "ALTER TABLE keyed FORCE; ALTER TABLE added FORCE"))
		f.db.Exec(f.either("VACUUM FULL added", "DO 0"))
		run()

		for _, accident := range [][3]string{
			{"added", "TRUNCATE added", "truncated"},
			{"added", "DROP TABLE added", "dropped"},
			{"keyed", "TRUNCATE keyed; INSERT INTO keyed SELECT * FROM copy", "older copy"},
			{"keyed", "UPDATE _streamer_cursors SET reached = reached - 1, received = received - 1 WHERE table_name = 'keyed'", "some time ago"},
		} {
			f.db.Exec("DROP TABLE IF EXISTS copy; CREATE TABLE copy AS SELECT * FROM keyed")
			run()
			f.db.Exec(accident[1])
			f.Refuses("table db:"+accident[0]+" lacks", accident[2], "--accept-table db:"+accident[0])
			f.RunWith(engine.Options{AcceptTables: []string{"db:" + accident[0]}})
		}
		run()

		running := f.Start(engine.Options{})
		send()
		f.Await("the row", func() bool { return f.rows("SELECT max(n) FROM added") == fmt.Sprint(sent) })
		f.db.Exec("TRUNCATE added")
		send()
		_, err := running.Wait()
		f.IsRefusal(err, "db:added", "truncated")
		f.Must(f.rebuild())
		run()
		f.expect("SELECT count(*), count(DISTINCT n) FROM added", fmt.Sprint(sent, ",", sent))
		f.expect("SELECT n FROM keyed ORDER BY n", fmt.Sprint(sent-1, "|", sent))
	})
}

func TestOtherTargetsGoOnWhileOneWaits(t *testing.T) {
	onEach(t, func(f *feed) {
		const toClickHouse = "{name: other, from: src, target: {table: t}}"
		f.define("", source("ports: {id: integer}"), "{name: t, from: src, target: {connection: db, table: t}}", toClickHouse)
		in := f.Topic("in", 1)
		in.Send(`{"id":1}`)
		f.Run()
		running := f.Start(engine.Options{})
		in.Send(`{"id":2}`)
		f.Await("the row", func() bool { return f.rows("SELECT count(*) FROM t") == "2" })
		f.db.Exec(f.either("BEGIN; LOCK TABLE t IN EXCLUSIVE MODE", "LOCK TABLES t READ"))
		for id := 3; id < 5; id++ {
			in.Send(fmt.Sprintf(`{"id":%d}`, id))
			f.AwaitRows("t", "SELECT count() FROM t", fmt.Sprint(id))
		}
		f.db.Exec(f.either("COMMIT", "UNLOCK TABLES"))
		_, err := running.Stop()
		f.Must(err)
		f.expect("SELECT count(*) FROM t", "4")

		// The feed outlives a connection.
		f.Edit("steps:\n  - " + source("ports: {id: integer}") + "\n  - " + toClickHouse)
		in.Send(`{"id":5}`)
		f.Run()
		f.Expect("SELECT count() FROM t", "5")
	})
}

func TestAnEmptiedPartitionedTableIsInDoubt(t *testing.T) {
	onEach(t, func(f *feed) {
		f.db.Exec("CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id)" +
			f.either("; CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10)", " (PARTITION low VALUES LESS THAN (10))"))
		f.define("", source("ports: {id: integer, v: integer}"), "{name: t, target: {connection: db, table: t, key: [id]}}")
		in := f.Topic("in", 1)
		in.Send(`{"id":1}`, `{"id":10}`)
		f.Run()
		f.db.Exec("TRUNCATE t")
		in.Send(`{"id":2}`)
		var log strings.Builder
		if f.RunWith(engine.Options{Log: slog.New(slog.NewTextHandler(&log, nil))}); !strings.Contains(log.String(), "db:t may lack") {
			f.T.Errorf("the log has %s", &log)
		}
		f.expect("SELECT id FROM t", "2")
		f.expectLetters("partition")
	})
}

func TestAnOwnerThatIsFrozenWithinACopyIsEnded(t *testing.T) {
	t.Parallel()
	f := products[0].connect(enginetest.New(t, ""))
	f.define("", source("ports: {id: integer}"), "{name: t, target: {connection: db, table: t}}")
	in := f.Topic("in", 1)
	in.Send(`{"id":1}`)
	f.Run()
	frozen, err := pgconn.Connect(t.Context(), f.db.URL+"?application_name=streamer%20target")
	f.Must(err)
	_, err = frozen.Exec(t.Context(), "BEGIN; SELECT FROM _streamer_cursors FOR UPDATE").ReadAll()
	f.Must(err)
	never, stop := io.Pipe()
	defer stop.Close()
	go frozen.CopyFrom(t.Context(), never, "COPY t (id) FROM STDIN") //nolint:errcheck // it is to be ended
	in.Send(`{"id":2}`)
	f.RunWith(engine.Options{Lease: time.Second})
	f.expect("SELECT id FROM t ORDER BY id", "1|2")
}

func TestADimensionStartsFromYourTable(t *testing.T) {
	onEach(t, func(f *feed) {
		f.db.Exec("CREATE TABLE dim (sk bigint PRIMARY KEY, code char(5), price numeric(9,2), day date); " +
			"INSERT INTO dim VALUES (7, 'a', 1.5, '2024-01-01')")
		f.define("", source(`ports: {code: string, price: "decimal(5,1)", day: date}`),
			"{name: dim, dimension: {connection: db, table: dim, key: [code], surrogate: sk}}")
		f.Topic("in", 1).Send(`{"code":"a","price":2,"day":"2024-01-01"}`, `{"code":"b"}`)
		f.Run()
		f.expect("SELECT sk, trim(code), price FROM dim ORDER BY sk", "7,a,2.00|8,b,NULL")
	})
}

func TestRowsThatATriggerSkipsAreNotLost(t *testing.T) {
	t.Parallel()
	f := products[0].connect(enginetest.New(t, ""))
	f.db.Exec(`CREATE TABLE t (id int); CREATE TABLE whole (id int); INSERT INTO whole VALUES (9);
		CREATE FUNCTION positive() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN CASE WHEN new.id > 0 THEN new END; END';
		CREATE TRIGGER positive BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION positive();
		CREATE TRIGGER positive BEFORE INSERT ON whole FOR EACH ROW EXECUTE FUNCTION positive()`)
	f.WriteFile("in.csv", "id\n1\n-2\n3\n")
	f.define("", "{name: src, source: {file: in.csv}}", "{name: t, target: {connection: db, table: t, mode: append}}",
		"{name: whole, from: src, target: {connection: db, table: whole, mode: replace}}")
	f.Fails("keeps its old rows", "has skipped a row")
	f.expect("SELECT id FROM t ORDER BY id", "1|3")
	f.expect("SELECT id FROM whole", "9")
	f.expectLetters("has skipped a row")
}

func TestARestartDoesNotAppendRowsAgain(t *testing.T) {
	onEach(t, func(f *feed) {
		f.define("commit_rows: 2", "{name: src, source: {file: in.csv}}", "{name: t, target: {connection: db, table: t, mode: append}}")
		f.WriteFile("in.csv", "id\n1\n")
		f.Run()
		f.WriteFile("in.csv", "id\n2\n3\n4\n")
		f.Spawn(enginetest.Child{Point: "loaded", Nth: 1, Signal: syscall.SIGKILL}).WaitKilled()
		restart := engine.Options{Restart: true}
		_, err := f.Start(restart).Wait()
		f.IsRefusal(err, "has 3 rows of the last load")
		f.db.Exec(regexp.MustCompile(`DELETE FROM .* >= \d+`).FindString(fmt.Sprint(err)))
		f.RunWith(restart)
		f.expect("SELECT id FROM t ORDER BY id", "1|2|3|4")
	})
}

func TestShardsThatMeetAtAKeyLeaveItsLastChange(t *testing.T) {
	onEach(t, func(f *feed) {
		const partitions, keys, rounds = 4, 300, 20
		f.define("commit_rows: 100", source("key: [id], ports: {id: integer, n: integer}"), "{name: t, target: {connection: db, table: t}}")
		in := f.Topic("in", partitions, kgo.RecordPartitioner(kgo.ManualPartitioner()))
		began := time.Now().Add(-time.Hour)
		change := func(id, n int) *kgo.Record {
			return &kgo.Record{Partition: int32(n % partitions), Timestamp: began.Add(time.Duration(n) * time.Second),
				Key: fmt.Appendf(nil, `{"id":%d}`, id), Value: fmt.Appendf(nil, `{"id":%d,"n":%d}`, id, n)}
		}
		in.SendRecords(change(0, 0))
		f.Run()
		// Each run starts with shards that have not met yet, and all of them have the same keys, old ones and new.
		for n := 1; n <= rounds; n += partitions {
			var records []*kgo.Record
			for i := range keys * partitions {
				records = append(records, change(n*keys/8+i/partitions, n+i%partitions))
			}
			in.SendRecords(records...)
			f.Run()
			f.expect(fmt.Sprintf("SELECT count(*), min(n) FROM t WHERE id >= %d", n*keys/8), fmt.Sprint(keys, ",", n+partitions-1))
		}
		f.expectLetters()
	})
}
