package guardtest

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"streamer/internal/clickhouse"
	"streamer/test/enginetest"
)

// ODD stands for the odd text in a YAML string, and TICKED for the same inside backticks.
// NEW is for ports that a step adds, whose names cannot hold a backtick.
const (
	oddLoad = `
steps:
  - name: file
    source: {file: rows.jsonl, ports: {"id ODD": integer, "item ODD": string}}
  - {name: whole, target: {table: "` + "`whole TICKED`" + `", mode: replace}}
  - {name: keyed, from: file, target: {table: "` + "`keyed TICKED`" + `", key: ["id ODD"], mode: replace}}
  - name: dim
    from: file
    dimension: {table: "` + "`dim TICKED`" + `", key: ["id ODD"], surrogate: "sk NEW", history: ["item ODD"]}
`
	oddFeed = `
params: {text: "ODD", suffix: "?' $1"}
steps:
  - name: topic
    source: {topic: "${NAME}-in.a-b", format: json, ports: {id: integer, "note ODD": stringMORE}}
  - name: by_table
    lookup: {table: "` + "`whole TICKED`" + `", match: {"id ODD": id}, ports: {"whole NEW": "item ODD"}, order_by: ["item ODD"]}
  - name: by_dimension
    lookup: {table: "` + "`dim TICKED`" + `", match: {"item ODD": "$$text"}, ports: ["sk NEW"]}
  - name: by_query
    lookup:
      query: "SELECT ` + "`id TICKED`, $$text AS bound FROM `keyed TICKED` WHERE `item TICKED` = $$text" + `"
      match: {"id ODD": id}
      ports: [bound]
  - {name: lines, target: {table: "` + "`lines TICKED`" + `", order_by: ["note ODD"]}}
  - {name: last, from: by_query, target: {table: "last $$suffix", key: ["note ODD"], version: "sk NEW"}}
`
)

func TestNamesStayText(t *testing.T) {
	t.Parallel()
	together(t, map[string]string{
		"quotes":       "a'b\"c`d\\e",
		"placeholders": "? $1 {x:String} {} @a %s",
		"statements":   "a.b); DROP TABLE kept -- /* FORMAT JSON",
		"scripts":      "größe 名前 שם 🙂",
	}, func(t *testing.T, odd string) {
		inString := func(text string) string {
			quoted, _ := json.Marshal(text)
			return string(quoted[1 : len(quoted)-1])
		}
		ticked := clickhouse.QuoteName(odd)
		fresh := strings.ReplaceAll(odd, "`", "")
		spell := strings.NewReplacer("NEW", inString(fresh), "ODD", inString(odd), "TICKED", inString(ticked[1:len(ticked)-1])).Replace
		name := func(start string) string { return clickhouse.QuoteName(start + " " + odd) }
		f := enginetest.New(t, spell(oddLoad))
		f.Query("CREATE TABLE kept (n Int8) ENGINE Memory")
		f.WriteFile("rows.jsonl", spell(`{"id ODD":1,"item ODD":"ODD"}`))
		for range 2 {
			start(f, "run").exits(0)
		}
		for _, table := range []string{"whole", "keyed", "dim"} {
			f.Expect(fmt.Sprintf("SELECT %s, %s = %s FROM %s", name("id"), name("item"), clickhouse.QuoteString(odd), name(table)), "1\t1")
		}

		// The second run adds a column, and so alters the tables and replaces the view.
		f.Name += "_feed"
		f.Env["NAME"] = f.Name
		in := f.Topic("in.a-b", 1)
		for _, more := range []string{"", `, "more ODD": integer`} {
			f.Edit(spell(strings.Replace(oddFeed, "MORE", more, 1)))
			in.Send(spell(`{"id":1,"note ODD":"ODD","more ODD":7}`))
			runToEnd(f).exits(0)
		}
		for table, rows := range map[string]int{name("lines"): 2, "`last ?' $1`": 1} {
			f.Expect(fmt.Sprintf("SELECT countIf(%s = %[2]s AND %s = %[2]s AND bound = %[2]s AND %[4]s = 1), sum(%s) FROM %s",
				name("note"), clickhouse.QuoteString(odd), clickhouse.QuoteName("whole "+fresh),
				clickhouse.QuoteName("sk "+fresh), name("more"), table), fmt.Sprint(rows, "\t7"))
		}
		f.Expect("EXISTS kept", "1")
	})
}
