package conformance

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
)

// samples has some values of each type, as JSON.
var samples = map[string][]string{
	"boolean":        {`true`, `false`},
	"integer":        {`-2147483648`, `2147483647`, `0`},
	"bigint":         {`-9223372036854775808`, `9223372036854775807`},
	"decimal(9,2)":   {`-9999999.99`, `0.01`},
	"decimal(38,10)": {`9999999999999999999999999999.9999999999`, `-0.0000000001`},
	"double":         {`0.1`, `-1.7976931348623157e308`, `1e-300`},
	"string":         {`""`, `"a \"b\", 'c'\t\\N\r\n\\"`, `"größe 名前 🙂"`, `"NULL"`, `" padded "`},
	"binary":         {`"AP8KXCc="`, `""`},
	"date":           {`"1969-12-31"`, `"2024-02-29"`, `"1900-01-01"`},
	"timestamp":      {`"1969-12-31T23:59:59.999999Z"`, `"2100-03-28T01:30:00.000001Z"`},
	"uuid":           {`"00112233-4455-6677-8899-aabbccddeeff"`},
	"array<string>":  {`["a,\"b\"",null,""]`, `[]`, `["{}"]`, `[]`, `[]`, `[]`}, // ClickHouse has no NULL array or map
	"map<bigint>":    {`{"a":1,"b":null}`, `{}`, `{}`, `{}`, `{}`, `{}`},
}

const sampleRows = 6

func keepsEveryType(f *feed) {
	ports, declared := f.ports("id bigint"), "id: bigint"
	records := make([]string, sampleRows)
	for text, values := range samples {
		port := batch.Port{Name: "a_" + strings.Trim(strings.NewReplacer("(", "_", ",", "_", "<", "_").Replace(text), ")>"),
			Type: batchtest.Type(f.T, text)}
		if slices.Contains(f.kind.Lacks, port.Type.Kind) {
			continue
		}
		ports, declared = append(ports, port), fmt.Sprintf("%s, %s: %q", declared, port.Name, text)
		for row, value := range values {
			records[row] += fmt.Sprintf(",%q:%s", port.Name, value)
		}
	}
	for row := range records {
		records[row] = fmt.Sprintf(`{"id":%d%s}`, row, records[row])
	}
	f.writeEveryWay(declared, ports, "rows", records)
}

func keepsOddNames(f *feed) {
	const odd = "a'b\"c`d\\e; -- ?%s é"
	ports := batch.Schema{{Name: "id " + odd, Type: batch.Of(batch.Bigint)}, {Name: "select", Type: batch.Of(batch.String)},
		{Name: odd, Type: batch.Of(batch.String)}}
	id := Quote(ports[0].Name)
	f.writeEveryWay(id+": bigint, select: string, "+Quote(odd)+": string", ports, odd,
		[]string{fmt.Sprintf(`{%s:1,"select":%s,%[2]s:"x"}`, id, Quote(odd)), "{" + id + ":2}"})
}

// writeEveryWay checks that records come back from a target with no key, from one that the first port keys, and from
// one in which they update rows that had only that key.
func (f *feed) writeEveryWay(declared string, ports batch.Schema, name string, records []string) {
	key := "key: [" + Quote(ports[0].Name) + "]"
	var others, bare []string
	for _, port := range ports[1:] {
		others = append(others, Quote(port.Name))
	}
	rows := FromJSON(strings.Join(records, "\n"))
	for _, row := range rows {
		bare = append(bare, fmt.Sprintf(`{"bare":true,%s:%s}`, Quote(ports[0].Name), row[ports[0].Name]))
	}
	steps := []string{topicSource("ports: {bare: boolean, " + declared + "}"), "{name: full, filter: ISNULL(bare)}"}
	var names []string
	add := func(way, from, fields string) {
		names = append(names, way+"_"+name)
		steps = append(steps, fmt.Sprintf("{name: %s, from: %s, target: {%s%s}, drop: bare}", way, from, f.site.Target(way+"_"+name), fields))
	}
	if add("plain", "full", ""); f.kind.Keys {
		add("keyed", "src", ", "+key)
	}
	if f.kind.Updates {
		add("updated", "src", ", "+key+", update: ["+strings.Join(others, ", ")+"]")
	}
	f.define(steps...)
	in := f.Topic("in", 1)
	for _, values := range [][]string{bare, records} {
		in.Send(values...)
		f.Run()
	}
	for _, name := range names {
		f.expect(name, ports, rows)
	}
	f.expectLetters(nil)
}

// keepsEachKeysLastRow has a key of two ports, whose texts differ only in case and in spaces. Its deletes have only their keys.
func keepsEachKeysLastRow(f *feed) {
	f.define(topicSource("key: [n, s], ports: {n: bigint, s: string, v: string not null}"), f.target("keyed", "src"))
	in, ports := f.Topic("in", 1), f.ports("n bigint, s string, v string")
	want := map[string]Row{}
	for _, changes := range []string{"1,a,old|1,A,upper|1,a ,spaced|2,a,gone|2,a,|3,a,|4,a,gone|5,a,old|1,a,new",
		"4,a,|2,a,back|5,a,|5,a,again|6,a,"} {
		for change := range strings.SplitSeq(changes, "|") {
			parts := strings.Split(change, ",")
			key := fmt.Sprintf(`"n":%s,"s":%q`, parts[0], parts[1])
			record := &kgo.Record{Key: []byte("{" + key + "}")}
			if delete(want, key); parts[2] != "" {
				record.Value = fmt.Appendf(nil, `{%s,"v":%q}`, key, parts[2])
				want[key] = FromJSON(string(record.Value))[0]
			}
			in.SendRecords(record)
		}
		f.Run()
		f.expect("keyed", ports, slices.Collect(maps.Values(want)))
	}
	f.expectLetters(nil)
}
