package lookup

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"streamer/internal/clickhouse"
)

func TestFollowedLookupReadsOnlyChangedKeysAgain(t *testing.T) {
	t.Parallel()
	w := online(t)
	w.sql("CREATE TABLE TABLE_ (k Int64, name String) ENGINE = ReplacingMergeTree ORDER BY k", "SYSTEM STOP MERGES TABLE_",
		"INSERT INTO TABLE_ VALUES (1, 'a'), (2, 'b')")
	s := w.shard("table: TABLE_, match: {k: k}, ports: [name]", "k bigint")
	s.Changed()
	s.expect("1 | 3", `"a" | -`)
	first := s.mirror.index

	w.sql("INSERT INTO TABLE_ VALUES (1, 'A'), (3, 'c')")
	s.expect("1", `"a"`)
	s.Changed()
	s.expect("1 | 2 | 3", `"A" | "b" | "c"`)
	if s.mirror.index != first || s.result.CacheHits != 3 {
		t.Errorf("a change has emptied the cache, or left keys to be asked for: %d cache hits", s.result.CacheHits)
	}

	w.sql("SYSTEM START MERGES TABLE_", "ALTER TABLE TABLE_ DELETE WHERE k = 2 SETTINGS mutations_sync = 2")
	s.Changed()
	s.expect("1 | 2", `"A" | -`)

	w.sql("CREATE OR REPLACE TABLE TABLE_ (k Int64, name String) ENGINE = ReplacingMergeTree ORDER BY k", "INSERT INTO TABLE_ VALUES (2, 'x')")
	s.Changed()
	s.expect("1 | 2", `- | "x"`)

	w.sql("INSERT INTO TABLE_ VALUES (2, 'untold')")
	s.clock = s.clock.Add(time.Minute)
	s.expect("2", `"untold"`)
}

func TestFollowedLookupInALargeTableAsksForKeys(t *testing.T) {
	t.Parallel()
	w := online(t)
	w.sql("CREATE TABLE TABLE_ (k Int64, v Int64) ENGINE = ReplacingMergeTree ORDER BY k",
		fmt.Sprintf("INSERT INTO TABLE_ SELECT number, 0 FROM numbers(%d)", 10*rowsPerQuery))
	s := w.shard("table: TABLE_, match: {k: k}, ports: [v]", "k bigint")
	s.Changed()
	s.expect("1 | 2", "0 | 0")
	w.sql("INSERT INTO TABLE_ VALUES (1, 7)")
	s.Changed()
	s.expect("1 | 2", "7 | 0")
	if held := len(s.mirror.index.entries); held != 2 {
		t.Errorf("%d keys are held, want 2", held)
	}
}

func TestFollowedLookupForgetsAMatchedValueThatHasChanged(t *testing.T) {
	t.Parallel()
	w := online(t)
	w.sql("CREATE TABLE TABLE_ (k Int64, email String) ENGINE = ReplacingMergeTree ORDER BY k", "INSERT INTO TABLE_ VALUES (1, 'a'), (2, 'z')")
	s := w.shard("table: TABLE_, match: {email: email}, ports: [k]", "email string")
	s.Changed()
	s.expect(`"a"`, "1")
	w.sql("INSERT INTO TABLE_ VALUES (1, 'b')")
	s.Changed()
	s.expect(`"a" | "b"`, "- | 1")
}

func TestLookupKnowsTheTablesBehindAView(t *testing.T) {
	t.Parallel()
	w := online(t)
	w.sql("CREATE TABLE TABLE_ (k Int64) ENGINE = MergeTree ORDER BY k", "CREATE VIEW v AS SELECT k FROM TABLE_")
	direct, viewed := w.shard("table: TABLE_, match: {k: k}, ports: [k]", "k bigint"), w.shard("table: v, match: {k: k}, ports: [k]", "k bigint")
	if tables := viewed.Tables(); len(tables) != 2 || tables[1].ID != direct.Tables()[0].ID {
		t.Errorf("the view reads %+v, and the table is %+v", tables, direct.Tables())
	}
	w.sql("CREATE TABLE merged (k Int64) ENGINE = Merge(currentDatabase(), '^TABLE_$')")
	for _, from := range []string{"table: merged", `query: "SELECT k FROM merge('^TABLE_$')"`} {
		tables := w.shard(from+", match: {k: k}, ports: [k]", "k bigint").Tables()
		if !slices.ContainsFunc(tables, func(t Table) bool { return t.ID == direct.Tables()[0].ID && t.Indirect }) {
			t.Errorf("%s reads %+v", from, tables)
		}
	}
}

func FuzzSubstitute(f *testing.F) {
	f.Add("SELECT 'a''b' FROM (SELECT 1 FROM `d`.t, merge('x')) -- c")
	f.Fuzz(func(t *testing.T, query string) {
		if got := substitute(query, func(string) string { return "" }); got != query {
			t.Errorf("got %q", got)
		}
	})
}

func TestPartsTellWhichRowsMayBeNew(t *testing.T) {
	listing := func(names ...string) *parts {
		var listed []clickhouse.PartRows
		for _, name := range names {
			listed = append(listed, clickhouse.PartRows{Name: name, Rows: 1})
		}
		p, _ := parseParts("id", listed)
		return p
	}
	before := listing("all_1_4_1", "all_5_5_0", "all_7_7_0")
	for want, now := range map[string]*parts{
		"[all_1_4_1 all_5_5_0 all_7_7_0] 2 true": listing("all_1_4_1", "all_5_5_0", "all_6_6_0", "all_7_7_0", "b_8_8_0"),
		"[all_1_5_2 all_7_7_0] 0 true":           listing("all_1_5_2", "all_7_7_0"),
		"[all_1_4_1] 1 true":                     listing("all_1_4_1", "all_5_7_1"), // block 6 may have come in between
		"[all_1_4_1 all_5_5_0] 0 false":          listing("all_1_4_1", "all_5_5_0"),
		"[] 0 false":                             listing("all_1_4_1_8", "all_5_5_0_8", "all_7_7_0_8"),
	} {
		if got := fmt.Sprintln(now.since(before)); got != want+"\n" {
			t.Errorf("%+v gives %s, want %s", now.all, got, want)
		}
	}
}

func TestSubstituteKeepsAQuerysNames(t *testing.T) {
	for query, want := range map[string]string{
		"SELECT d.a FROM one o, dim d":                        "SELECT d.a FROM one o, X d",
		"SELECT 'FROM dim' FROM /* c */ dim":                  "SELECT 'FROM dim' FROM /* c */ X AS `dim`",
		"SELECT a, dim FROM t WHERE a IN dim ORDER BY a, dim": "SELECT a, dim FROM t WHERE a IN X ORDER BY a, dim",
		"SELECT dim.a FROM dim":                               "SELECT dim.a FROM X AS `dim`",
		"SELECT a FROM dim FINAL WHERE a":                     "SELECT a FROM X AS `dim` FINAL WHERE a",
		"SELECT a FROM dims join dim d USING (k)":             "SELECT a FROM dims join X d USING (k)",
	} {
		if got := substitute(query, func(table string) string { return map[string]string{"dim": "X"}[table] }); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
