package guardtest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"streamer/test/enginetest"
)

// withProfiles restarts the server with a user for each profile, of the same name and the password "p".
func (g *guardedClickHouse) withProfiles(profiles map[string]string, users ...string) {
	var xml string
	for name, settings := range profiles {
		xml += fmt.Sprintf("<%s>%s</%[1]s>", name, settings)
		users = append(users, strings.Replace(user(name, "p", "ALL ON *.*"), "<profile>default", "<profile>"+name, 1))
	}
	g.feed.Must(os.WriteFile(filepath.Join(g.dir, "users.xml"), fmt.Appendf(nil,
		"<clickhouse><profiles><default/>%s</profiles><users>%s</users></clickhouse>", xml, user("default", "", "ALL ON *.*")+strings.Join(users, "")),
		0o600))
	g.feed.Must(g.Restart(g.feed.T.Context()))
}

func profileOf(settings string, locked bool) (xml string) {
	var constraints string
	for setting := range strings.FieldsSeq(settings) {
		name, value, _ := strings.Cut(setting, "=")
		xml, constraints = fmt.Sprintf("%s<%s>%s</%[2]s>", xml, name, value), fmt.Sprintf("%s<%s><readonly/></%[2]s>", constraints, name)
	}
	if locked {
		xml += "<constraints>" + constraints + "</constraints>"
	}
	return xml
}

const profileSteps = `
connections: {%s}
steps:
  - {name: topic, source: {topic: "${NAME}-in", format: json, ports: {id: integer not null}}}
  - {name: scaled, expression: {ports: {n: id * %d}}}
  - {name: added, target: {table: added}}
  - {name: keyed, from: scaled, target: {table: keyed, key: [id]}}
`

func TestProfiles(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, "")
	refusals := map[string]string{
		"nodedup": "deduplicate_insert = 'enable'", "limited": "limit", "breaks": "set_overflow_mode = 'throw'", "reader": "can only read",
		"threads": "max_threads = '1'",
	}
	guardClickHouse(f).withProfiles(map[string]string{
		"nodedup": profileOf("deduplicate_insert=disable", true),
		"limited": profileOf("limit=2", true),
		"breaks":  profileOf("set_overflow_mode=break", true),
		"reader":  profileOf("readonly=2", false),
		"threads": "<max_threads>4</max_threads><constraints><max_threads><min>2</min></max_threads></constraints>",
		"hasty":   profileOf("lightweight_deletes_sync=0 join_use_nulls=1 insert_deduplicate=1", true),
		"careless": profileOf(`limit=1 offset=1 use_query_cache=1 final=1 join_use_nulls=1 join_default_strictness=ANY
			async_insert=1 wait_for_async_insert=0 deduplicate_insert=disable lightweight_deletes_sync=0 enable_lightweight_delete=0
			data_type_default_nullable=1 aggregate_functions_null_for_empty=1 empty_result_for_aggregation_by_empty_set=1 apply_deleted_mask=0
			session_timezone=Asia/Tokyo insert_deduplication_token=same send_progress_in_http_headers=1
			output_format_json_quote_64bit_integers=1 output_format_json_named_tuples_as_objects=0 extremes=1`, false),
	}, user("adder", "p", "SELECT, INSERT, CREATE TABLE, DROP TABLE ON *.*"))
	f.Topic("in", 1).Send(`{"id":1}`, `{"id":2}`, `{"id":3}`)
	as := func(name string, factor int) { f.Edit(fmt.Sprintf(profileSteps, warehouseAs(name, "p"), factor)) }
	expect := func(factor int) {
		t.Helper()
		f.Expect("SELECT (SELECT sum(n) FROM added), (SELECT sum(n) FROM keyed)", fmt.Sprintf("%d\t%[1]d", 6*factor))
	}
	for name, why := range refusals {
		as(name, 1)
		runToEnd(f).exits(2, why)
	}
	f.Expect("SHOW TABLES", "")

	as("careless", 1)
	runToEnd(f).exits(0)
	expect(1)
	f.Expect("SELECT DISTINCT toTypeName(id) FROM added", "Int32")
	for factor, flag := range []string{"--from=0:0", "--rebuild"} {
		as("careless", factor+2)
		start(f, "replay", flag).exits(0)
		expect(factor + 2)
	}

	// What only a replay needs stops only a replay, and before its first row.
	for name, why := range map[string]string{"hasty": "lightweight_deletes_sync", "adder": "GRANT ALTER DELETE"} {
		as(name, 3)
		runToEnd(f).exits(0)
		start(f, "replay", "--from=0:0").exits(2, why)
		expect(3)
	}
}
