package lookup

import (
	"fmt"
	"strings"
	"testing"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
	"streamer/test/testenv/services"
)

func TestKeysOfEveryType(t *testing.T) {
	w := online(t)
	for _, test := range []struct{ column, stored, given, hit, misses string }{
		{"UInt8", "44", "bigint", "44", "300 | -1 | 9999999999 | null"},
		{"Int64", "-9223372036854775808", "bigint", "-9223372036854775808", "0"},
		{"UInt64", "18446744073709551615", "decimal(30,2)", "18446744073709551615", "-1 | 18446744073709551616 | 1e27"},
		{"Int32", "13", "decimal(5,1)", "13", "12.5 | 13.4"},
		{"Int32", "13", "double", "13", `12.5 | "NaN"`},
		{"Decimal(5,0)", "12", "integer", "12", "-12 | 99999 | 100000"},
		{"Nullable(UInt32)", "4294967295", "bigint", "4294967295", "-1"},
		{"UInt128", "'99999999999999999999999'", "decimal(38,0)", "99999999999999999999999", "-1"},
		{"Float32", "1.5", "double", "1.5", "1.5000000001 | 1e300"},
		{"DateTime64(9, 'UTC')", "'2022-03-05 00:00:00.123456'", "timestamp", `"2022-03-05T00:00:00.123456Z"`, `"0001-01-01" | "9999-12-31"`},
		{"Decimal(20,0)", "12", "integer", "12", "-12"},
		{"Decimal(5,2)", "12", "integer", "12", "1200"},
		{"Decimal(38,20)", "'1.00000000000000000001'", "decimal(38,20)", "1.00000000000000000001", "1"},
		{"Float64", "0.1", "double", "0.1", `0.30000000000000004 | "Infinity" | "-Infinity" | "NaN"`},
		{"Bool", "true", "boolean", "true", "false"},
		{"Nullable(String)", "''", "string", `""`, `null | " "`},
		{"String", `'\\\' OR 1 -- ? $1 {a:String} @x\n\0é'`, "string",
			`"\\' OR 1 -- ? $1 {a:String} @x\n\u0000é"`, `"\\" | "') OR ('1'='1" | " FORMAT CSV;"`},
		{"LowCardinality(String)", "'de'", "string(2)", `"de"`, `"DE"`},
		{"FixedString(3)", "'ab'", "string", `"ab"`, `"abcd"`},
		{"Enum8('a' = 1)", "'a'", "string", `"a"`, `"b"`},
		{"IPv4", "'192.0.2.1'", "string", `"192.0.2.1"`, `"nonsense"`},
		{"UUID", "'f23e4567-e89b-12d3-a456-426614174000'", "string", `"F23E4567-E89B-12D3-A456-426614174000"`, `"nonsense"`},
		{"Date", "'2022-03-05'", "date", `"2022-03-05"`, `"0001-01-01" | "1960-01-01" | "9999-12-31"`},
		{"Date32", "toDate32(toDateTime64('9999-12-31', 0, 'UTC'))", "date", `"9999-12-31"`, `"2299-12-31"`},
		{"Date32", "'2299-12-31'", "date", `"2299-12-31"`, `"9999-12-31"`},
		{"Date32", "'1922-03-05'", "timestamp", `"1922-03-05T00:00:00Z"`, `"1922-03-05T00:00:01Z"`},
		{"DateTime('Asia/Tokyo')", "'2022-03-05 09:00:00'", "timestamp", `"2022-03-05"`, `"2022-03-05T00:00:00.5Z" | "0001-01-01" | "9999-12-31"`},
		{"DateTime64(3, 'UTC')", "'1960-03-05 00:00:00.123'", "timestamp",
			`"1960-03-05T00:00:00.123Z"`, `"1960-03-05T00:00:00.1234Z" | "9999-12-31"`},
	} {
		t.Run(test.column, func(t *testing.T) {
			w := *w
			w.TB, w.table = t, services.Name(t)
			w.sql("CREATE TABLE TABLE_ (k "+test.column+", v Int32) ORDER BY k SETTINGS allow_nullable_key = 1",
				"INSERT INTO TABLE_ VALUES ("+test.stored+", 7)")
			misses := strings.Repeat(" | -", strings.Count(test.misses, " | ")+1)
			w.shard("table: TABLE_, match: {k: k}, ports: [v], ttl: 0s", "k "+test.given).expect(test.hit, "7")
			w.shard("table: TABLE_, match: {k: k}, ports: [v], ttl: 0s", "k "+test.given).expect(test.hit+" | "+test.misses, "7"+misses)
			w.shard("table: TABLE_, match: {k: k, v: v}, ports: [v]", "k "+test.given+", v bigint").expect(test.hit+",7 | "+test.hit+",8", "7 | -")
		})
	}
}

func TestChoiceAmongMatches(t *testing.T) {
	w := online(t)
	w.sql("CREATE TABLE TABLE_ (k Int32, `odd name` String, rank Nullable(Int32)) ORDER BY k",
		"INSERT INTO TABLE_ VALUES (1, 'c', 10), (1, 'a', NULL), (1, 'b', 9)")
	w.write("rows.csv", "k,odd name,rank\n1,c,10\n1,a,\n1,b,9\n")
	for _, in := range []string{"table: TABLE_", "file: rows.csv, types: {rank: integer}"} {
		w.shard(in+", match: {k: k}, ports: [odd name], order_by: rank", "k integer").expect("1", `"b"`)
		w.shard(in+", match: {K: k}, ports: [odd name], order_by: [rank DESC]", "k integer").expect("1", `"c"`)
	}
	w.shard("table: TABLE_, match: {k: k}, ports: [odd name]", "k integer").expect("1", `"a"`)
	w.shard("file: rows.csv, match: {k: k}, ports: [odd name]", "k integer").expect("1", `"c"`)
}

func TestReplacedRowsAreNotFound(t *testing.T) {
	w := online(t)
	w.sql("CREATE TABLE TABLE_ (k Int32, v String) ENGINE = ReplacingMergeTree ORDER BY k", "SYSTEM STOP MERGES TABLE_",
		"INSERT INTO TABLE_ VALUES (1, 'earlier')", "INSERT INTO TABLE_ VALUES (1, 'later')")
	w.shard(byKey, "k integer").expect("1", `"later"`)
}

func TestKeysUseThePrimaryIndex(t *testing.T) {
	w := online(t)
	for column, key := range map[string]string{
		"String": `string "505"`, "LowCardinality(String)": `string "505"`,
		"UInt16": "bigint 505", "UInt64": "bigint 505", "Decimal(12,0)": "bigint 505",
		"Date": `date "1971-05-21"`, "DateTime": `timestamp "1970-01-01 00:08:25"`, "DateTime64(6)": `timestamp "1970-01-01 00:08:25"`,
	} {
		w.sql("CREATE OR REPLACE TABLE TABLE_ (k "+column+", v String) ORDER BY k SETTINGS index_granularity = 10",
			"INSERT INTO TABLE_ SELECT number, 'x' FROM numbers(1000)")
		of, value, _ := strings.Cut(key, " ")
		s := w.shard(byKey, "k "+of)
		s.expect(value, `"x"`)
		if plan := services.Query(t, w.url, "EXPLAIN indexes = 1 "+s.behind.(*clickHouseTable).query(s.wanted.Columns)); !strings.Contains(plan,
			"Granules: 1/100") {
			t.Errorf("%s is scanned:\n%s", column, plan)
		}
	}
}

func TestABatchOfLongKeysIsOneQuery(t *testing.T) {
	w := online(t)
	w.sql("CREATE TABLE TABLE_ ORDER BY k AS SELECT leftPad(toString(number), 300, '0') AS k, toDate('2022-03-05') AS d, 1 AS v FROM numbers(5000)")
	var rows []string
	for i := range 5000 {
		rows = append(rows, fmt.Sprintf(`"%0300d","2022-03-05"`, i))
	}
	s := w.shard("table: TABLE_, match: {k: k, d: d}, ports: [v]", "k string, d date")
	if got, err := s.find(strings.Join(rows, " | ")); err != nil || strings.Count(got, "1") != len(rows) {
		t.Errorf("%d hits, %v", strings.Count(got, "1"), err)
	}
	s.expectQueries(1)
}

func TestQueryBindsItsParams(t *testing.T) {
	w := online(t)
	w.sql("CREATE TABLE TABLE_ (k Int32, region String) ORDER BY k", `INSERT INTO TABLE_ VALUES (1, 'it\'s'), (2, 'other')`)
	const yaml = `query: "SELECT k, '$$region' AS v FROM TABLE_ WHERE region = $$region -- or $$other", match: {k: k}, ports: [v]`
	for region, want := range map[string]string{`"it's"`: `"$$region" | -`, `"other"`: `- | "$$region"`, `"' OR ''='"`: "- | -"} {
		w.Param = func(string) *batch.Column { return batchtest.Column(t, batch.Of(batch.String), region) }
		w.shard(yaml, "k integer").expect("1 | 2", want)
	}
}

const dimension = "table: TABLE_, match: {k: k}, ports: [sk]"

func TestDimensionVersions(t *testing.T) {
	w := online(t)
	w.sql("CREATE TABLE TABLE_ (k Int32, sk Int32, valid_from DateTime64(6, 'UTC'), valid_to Nullable(DateTime64(6, 'UTC')), "+
		"is_current Bool) ORDER BY k",
		"INSERT INTO TABLE_ VALUES (1, 10, '1900-01-01', '2022-03-05', false), (1, 11, '2022-03-05', NULL, true), (2, 20, '2020-01-01', "+
			"'2021-01-01', false)")
	standIn := w.write("dim.csv",
		"k,sk,valid_from,valid_to,is_current\n1,10,1900-01-01,2022-03-05 00:00,false\n1,11,2022-03-05,,true\n2,20,2020-01-01,2021-01-01,false\n")
	for _, w.StandIn = range []string{"", "", standIn} { // the second reads Redis
		w.shard(dimension, "k integer").expect("1 | 2", "11 | -")
		w.shard(dimension+", as_of: at", "k integer, at timestamp").expect(
			`1,"2022-03-04T23:59:59.999999Z" | 1,"2022-03-05" | 1,null | 2,"2020-06-01" | 2,"2021-01-01" | 3,"2022-03-05"`,
			"10 | 11 | - | 20 | - | -")
		w.shard("table: TABLE_, match: {k: k, is_current: c}, ports: [sk]", "k integer, c boolean").expect("2,false", "20")
	}

	w.StandIn = ""
	s := w.shard(dimension+", as_of: at", "k integer, at date")
	s.expect(`2,"2020-06-01"`, "20")
	s.expectQueries(0)
	s.expect(`2,"2023-01-01"`, "-")
	s.expect(`2,"2023-01-02"`, "-")
	s.expectQueries(1)
	w.sql("INSERT INTO TABLE_ VALUES (2, 21, '2022-01-01', NULL, true)")
	s.commits++
	s.expect(`2,"2020-06-01" | 2,"2023-01-01"`, "20 | 21")
}

func TestUpcomingTableCanBePlanned(t *testing.T) {
	w := online(t)
	w.Upcoming = func(string) batch.Schema { return batchtest.Ports(t, "k bigint, v string") }
	s := w.shard(byKey, "k integer")
	w.sql("CREATE TABLE TABLE_ ORDER BY k AS SELECT 1 AS k, 'one' AS v")
	s.expect("1", `"one"`)
}

func TestCurrentRowThroughOtherTables(t *testing.T) {
	w := online(t)
	const columns, unmerged = " (k Int64, v String, sign Int8, version Int8) ", " ORDER BY k SETTINGS max_bytes_to_merge_at_max_space_in_pool = 0"
	w.sql("CREATE TABLE TABLE_r"+columns+"ENGINE = ReplacingMergeTree(version)"+unmerged,
		"INSERT INTO TABLE_r VALUES (1, 'former', 1, 1)", "INSERT INTO TABLE_r VALUES (1, 'new', 1, 2)",
		"CREATE TABLE TABLE_c"+columns+"ENGINE = CollapsingMergeTree(sign)"+unmerged,
		"INSERT INTO TABLE_c VALUES (1, 'former', 1, 1)", "INSERT INTO TABLE_c VALUES (1, 'former', -1, 1), (1, 'new', 1, 2)",
		"CREATE TABLE TABLE_versioned"+columns+"ENGINE = VersionedCollapsingMergeTree(sign, version)"+unmerged,
		"INSERT INTO TABLE_versioned VALUES (1, 'former', -1, 1), (1, 'new', 1, 2)",
		"CREATE TABLE TABLE_plain"+columns+"ENGINE = MergeTree ORDER BY k",
		"CREATE TABLE TABLE_merge"+columns+"ENGINE = Merge(currentDatabase(), '^TABLE_(r|plain)$')",
		"CREATE TABLE TABLE_buffer"+columns+"ENGINE = Buffer(currentDatabase(), TABLE_r, 1, 10, 100, 1, 10, 1, 1000)",
		"CREATE MATERIALIZED VIEW TABLE_fed TO TABLE_r AS SELECT * FROM TABLE_plain",
		"CREATE VIEW TABLE_view AS SELECT * FROM TABLE_merge", "CREATE VIEW TABLE_collapsed AS SELECT * FROM TABLE_c")
	for _, from := range []string{
		"table: TABLE_versioned", "table: TABLE_merge", "table: TABLE_buffer", "table: TABLE_fed", "table: TABLE_view", "table: TABLE_collapsed",
		"query: SELECT * FROM TABLE_r",
	} {
		t.Log(from)
		w.shard(from+", match: {k: k}, ports: [v]", "k bigint").expect("1", `"new"`)
	}
}
