package clickhouse_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"streamer/internal/clickhouse"
	"streamer/internal/spec"
)

func TestRefusals(t *testing.T) {
	const (
		ports     = "id bigint not null, account bigint not null, updated_at timestamp, name string"
		columns   = "CREATE TABLE t (id Int64, account Int64, updated_at DateTime64(6), name String, v UInt128, d UInt8"
		plain     = columns + ") ENGINE MergeTree ORDER BY id"
		replacing = columns + ") ENGINE ReplacingMergeTree"
	)
	for _, test := range []struct {
		want       string
		statements []string
		earlier    *target
		target
	}{
		{want: `did you mean "updated_at"`, target: target{key: "id", version: "updated"}},
		{want: "needs a key", target: target{version: "updated_at"}},
		{want: "use an integer", target: target{key: "id", version: "name"}},
		{want: "say mode: append", target: target{bounded: true}},
		{want: "needs sources that end", target: target{mode: "replace"}},
		{want: "remove mode", target: target{key: "id", mode: "append"}},
		{want: "keeps the column name _version", target: target{ports: "_version bigint"}},
		{want: `order_by: "account" is not in the key`, target: target{key: "id", orderBy: "account, id"}},
		{want: `partition_by: "updated_at" is not in the key`, target: target{key: "id", partitionBy: "toYYYYMM(updated_at)"}},
		{want: "uncover", target: target{key: "id", ttl: "updated_at + INTERVAL 1 DAY"}},
		{want: `there is no column "update_at"; did you mean`, target: target{partitionBy: "toYYYYMM(update_at)"}},
		{want: "names no column", target: target{ttl: "30d"}},

		{want: "created without a key", earlier: &target{}, target: target{key: "id"}},
		{want: "created with a key (id)", earlier: &target{key: "id"}},
		{want: "cannot become account", earlier: &target{key: "id"}, target: target{key: "account"}},
		{want: "its version is (none)", earlier: &target{key: "id"}, target: target{key: "id", version: "updated_at"}},
		{want: "its order_by is none", earlier: &target{}, target: target{orderBy: "id"}},
		{want: "name that view", earlier: &target{key: "id"}, target: target{key: "id", table: "t__versions"}},
		{want: "without loss", earlier: &target{}, target: target{ports: "id double"}},
		{want: "without loss", earlier: &target{ports: "n decimal(38,2)"}, target: target{ports: "n decimal(38,4)"}},
		{want: "from Int64 to Decimal(30, 0)", earlier: &target{key: "id"}, target: target{key: "id", ports: "id decimal(30,0) not null"}},
		{want: "no port fills any more", earlier: &target{orderBy: "id"}, target: target{ports: "name string"}},
		{want: "newer streamer", earlier: &target{}, statements: []string{`ALTER TABLE t MODIFY COMMENT 'streamer {"format":2}'`}},

		{want: "`t` MODIFY SETTING non_replicated_deduplication_window", statements: []string{plain}},
		{want: "`sums` MODIFY SETTING", statements: []string{plain + window, "CREATE TABLE sums (id Int64) ENGINE MergeTree ORDER BY id",
			"CREATE MATERIALIZED VIEW m TO sums AS SELECT id FROM t"}},
		{want: ".inner_id.", earlier: &target{}, statements: []string{"CREATE MATERIALIZED VIEW m ENGINE MergeTree ORDER BY id AS SELECT id FROM t"}},
		{want: "engine Memory", statements: []string{columns + ") ENGINE Memory"}},
		{want: "DROP CONSTRAINT `c`", statements: []string{columns + ", CONSTRAINT c CHECK id > 0) ENGINE MergeTree ORDER BY id" + window}},
		{want: "this one is yours", statements: []string{plain + window}, target: target{orderBy: "id"}},
		{want: "ADD COLUMN `city` Nullable(String)", statements: []string{plain + window}, target: target{ports: "city string"}},
		{want: "cannot take its port's date", statements: []string{plain + window}, target: target{ports: "id date"}},
		{want: "two ports", statements: []string{plain + window}, target: target{ports: "id bigint, ID bigint"}},
		{want: "computes it", statements: []string{columns + ", m Int8 MATERIALIZED 1) ENGINE MergeTree ORDER BY id" + window},
			target: target{ports: "m integer"}},
		{want: "must be a ReplacingMergeTree", statements: []string{plain + window}, target: target{key: "id"}},
		{want: `by "account", which is not in the key`, statements: []string{replacing + "(v, d) ORDER BY (account, id)" + window},
			target: target{key: "id"}},
		{want: `by "updated_at", which is not in the key`,
			statements: []string{replacing + "(v, d) PARTITION BY toYYYYMM(updated_at) ORDER BY id" + window}, target: target{key: "id"}},
		{want: "its TTL reads", statements: []string{replacing + "(v, d) ORDER BY id TTL updated_at + INTERVAL 1 DAY" + window},
			target: target{key: "id"}},
		{want: `lacks the key column "account"`, statements: []string{replacing + "(v, d) ORDER BY id" + window}, target: target{key: "id account"}},
		{want: "say version: updated_at", statements: []string{replacing + "(updated_at, d) ORDER BY id" + window}, target: target{key: "id"}},
		{want: "MODIFY COLUMN `d` UInt128", statements: []string{replacing + "(d) ORDER BY id" + window}, target: target{key: "id"}},
	} {
		t.Run(test.want, func(t *testing.T) {
			w := newWarehouse(t)
			for _, to := range []*target{test.earlier, &test.target} {
				if to != nil && to.ports == "" {
					to.ports = ports
				}
			}
			if test.earlier != nil {
				w.feed(*test.earlier)
			}
			for _, statement := range test.statements {
				w.query(statement)
			}
			_, err := w.plan(test.target)
			if _, ok := errors.AsType[*spec.Problem](err); !ok || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestUsersReplacingTable(t *testing.T) {
	const columns = "CREATE TABLE t (id Int64, kind Enum8('a' = 1, 'b' = 2), small UInt8, v UInt64, d UInt8) ENGINE "
	const ports = "id bigint, kind string, small integer"
	t.Run("by source order", func(t *testing.T) {
		w := newWarehouse(t, columns+"ReplacingMergeTree(v, d) ORDER BY id"+window, "ALTER TABLE t MODIFY COLUMN v UInt128")
		f := w.feed(target{ports: ports, key: "id"})
		early := f.block(`{"id":1,"kind":"a","small":1}`, `{"id":2,"kind":"a","small":1}`, `{"id":3,"kind":"a","small":1}`)
		f.insert(`{"id":1,"kind":"b","small":2}`, `-{"id":2}`, `-{"id":3,"kind":"unknown","small":999}`)
		w.must(w.deliver(early, false))
		w.expect("SELECT id, kind, small FROM t FINAL", "1 b 2")
	})
	t.Run("by a port", func(t *testing.T) {
		w := newWarehouse(t, columns+"ReplacingMergeTree(v, d) ORDER BY id"+window)
		f := w.feed(target{ports: "id bigint, v bigint", key: "id", version: "v"})
		f.insert(`{"id":1,"v":5}`, `{"id":1,"v":4}`, `{"id":2,"v":1}`, `-{"id":2,"v":1}`)
		w.expect("SELECT id, v FROM t FINAL", "1 5")
		if failed := f.write(`-{"id":1}`); len(failed) != 1 {
			t.Errorf("a delete that would lose gave %q", failed)
		}
	})
	t.Run("that cannot delete", func(t *testing.T) {
		f := newWarehouse(t, columns+"ReplacingMergeTree(v) ORDER BY id"+window).feed(target{ports: "id bigint, v bigint", key: "id", version: "v"})
		if failed := f.write(`{"id":1,"v":1}`, `-{"id":1,"v":2}`); len(failed) != 1 || !strings.Contains(failed[0], "is_deleted") {
			t.Errorf("got %q", failed)
		}
	})
}

func TestTablesGrowWithTheirPorts(t *testing.T) {
	for _, key := range []string{"", "id"} {
		w := newWarehouse(t)
		first := target{key: key,
			ports: "id bigint not null, n integer not null, price decimal(9,2), gone date not null, list array<integer not null> not null"}
		w.feed(first).insert(`{"id":1,"n":1,"price":1.25,"gone":"2026-01-31","list":[1]}`)
		second := target{key: key, ports: "id integer not null, N bigint, price decimal(30,4), list array<bigint>, added string not null"}
		w.feed(second).insert(`{"id":2,"price":0.0001,"added":"x"}`, `{"id":3,"N":5000000000,"list":[null],"added":"y"}`)
		w.expect("SELECT * FROM t ORDER BY id", `1 1 1.25 2026-01-31 [1] \N|2 \N 0.0001 \N [] x|3 5000000000 \N \N [NULL] y`)
		for _, to := range []target{first, second} {
			if table, err := w.plan(to); err != nil || table.DDL() != nil {
				t.Errorf("a second run would do %q, %v", table.DDL(), err)
			}
		}
	}
}

func TestLayout(t *testing.T) {
	w := newWarehouse(t)
	to := target{ports: "id bigint, at timestamp", orderBy: "ID, toDate(at)", partitionBy: "toYYYYMM(at)", ttl: "at + interval 1 day"}
	w.feed(to).insert(`{"id":1,"at":"2001-01-01T00:00:00Z"}`, `{"id":2,"at":"2100-01-01T00:00:00Z"}`, `{"id":3}`)
	w.query("OPTIMIZE TABLE t FINAL")
	w.expect("SELECT id FROM t ORDER BY id", "2|3")
	const layout = "SELECT sorting_key, partition_key, extract(engine_full, " +
		"'toIntervalDay.(\\\\d+)') FROM system.tables WHERE database = currentDatabase() AND name = "
	for _, days := range []string{"7", ""} {
		if to.ttl = ""; days != "" {
			to.ttl = "at + INTERVAL " + days + " DAY"
		}
		w.feed(to)
		w.expect(layout+"'t'", "id, toDate(at) toYYYYMM(at) "+days)
	}
	w.feed(target{table: "k", ports: "id bigint, day date not null", key: "id day",
		orderBy: "day", partitionBy: "toYear(day)", ttl: "day + INTERVAL 2 DAY"})
	w.expect(layout+"'k__versions'", "day, id toYear(day) 2")
}

func TestOddNamesStayText(t *testing.T) {
	w, other := newWarehouse(t), newWarehouse(t)
	database := other.query("SELECT currentDatabase()")
	for i, name := range []string{"it's", "a`b\\", "address.city", "売上", `"--`, "{p:String}?"} {
		for _, key := range []string{"", name} {
			table := clickhouse.Name{Database: database, Table: fmt.Sprint(name, i, key != "")}
			block := w.feed(target{table: table.String(), ports: name + " string, x.a array<integer>, x.b array<integer>",
				key: key}).block(fmt.Sprintf(`{%q:"v","x.a":[1]}`, name))
			w.must(w.deliver(block, true))
			w.expect(fmt.Sprintf("SELECT %s, `x.a`, `x.b` FROM %s", clickhouse.QuoteName(name), table.SQL()), "v [1] []")
		}
	}
}

func TestManyProcessesPrepareAtOnce(t *testing.T) {
	w := newWarehouse(t)
	for _, ports := range []string{"id bigint, n integer", "id bigint, n bigint, added string"} {
		var processes errgroup.Group
		for range 6 {
			table, err := w.plan(target{ports: ports, key: "id"})
			w.must(err)
			processes.Go(func() error { return table.Prepare(t.Context(), w.client) })
		}
		w.must(processes.Wait())
	}
	w.expect("SELECT name, type FROM system.columns WHERE database = currentDatabase() AND table = 't'",
		"id Nullable(Int64)|n Nullable(Int64)|added Nullable(String)")
}

func TestMissingHalfOfAKeyedTable(t *testing.T) {
	for dropped, want := range map[string]string{"t": `1 \N|2 x`, "t__versions": "2 x"} {
		w := newWarehouse(t)
		w.feed(target{ports: "id bigint", key: "id"}).insert(`{"id":1}`)
		w.query("DROP TABLE " + dropped)
		w.feed(target{ports: "id bigint, added string", key: "id"}).insert(`{"id":2,"added":"x"}`)
		w.expect("SELECT * FROM t ORDER BY id", want)
	}
}
