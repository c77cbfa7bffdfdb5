package guardtest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"streamer/test/enginetest"
)

func TestReplacingTablesTooLargeToDrop(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, "")
	server := guardClickHouse(f)
	f.Must(os.WriteFile(filepath.Join(server.dir, "clickhouse", "streamer.d", "drop.xml"),
		[]byte("<clickhouse><max_table_size_to_drop>1</max_table_size_to_drop></clickhouse>"), 0o600))
	server.withProfiles(map[string]string{"feed": profileOf("max_table_size_to_drop=1", false)})
	loadTwice(f, warehouseAs("feed", "p"))
	f.Expect("SHOW TABLES LIKE '%loading%'", "")
}

func TestRangeInTablesThatAPlainDeleteDoesNotSuit(t *testing.T) {
	t.Parallel()
	const (
		steps = `
steps:
  - {name: topic, source: {topic: "${NAME}-in", format: json, ports: {id: integer}}}
  - {name: scaled, expression: {ports: {n: id * %d}}}
  - {name: out, target: {table: t}}
`
		create = `CREATE TABLE t (id Int32, n Int64, day Date DEFAULT today(),
			_writer UInt32, _source UInt32, _source_partition Int32, _source_offset Int64, %s SETTINGS non_replicated_deduplication_window = 100`
	)
	for name, test := range map[string]struct{ layout, refusal string }{
		"projection": {"_run UInt32, PROJECTION sums (SELECT id, sum(n) GROUP BY id)) ENGINE MergeTree ORDER BY id", ""},
		"summing":    {"_run UInt32) ENGINE SummingMergeTree(n) ORDER BY id", "merges rows"},
		"rolled up":  {"_run UInt32) ENGINE MergeTree ORDER BY id TTL day + 1 GROUP BY id SET n = sum(n)", "merges rows"},
		"ephemeral":  {"_run UInt32 EPHEMERAL) ENGINE MergeTree ORDER BY id", "lacks the columns"},
	} {
		t.Run(name, func(t *testing.T) {
			f := enginetest.New(t, fmt.Sprintf(steps, 1))
			f.Query(fmt.Sprintf(create, test.layout))
			f.Topic("in", 1).Send(`{"id":1}`, `{"id":2}`)
			runToEnd(f).exits(0)
			f.Edit(fmt.Sprintf(steps, 10))
			status, want := 2, "1\n2"
			if test.refusal == "" {
				status, want = 0, "10\n20"
			}
			start(f, "replay", "--from=0:0").exits(status, test.refusal)
			f.Expect("SELECT sum(n) FROM t GROUP BY id ORDER BY id", want)
		})
	}
}
