package sources

import (
	"bytes"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/linkedin/goavro/v2"

	"streamer/internal/batch"
)

func avroWithFields(t *testing.T, fields string, records ...any) string {
	var file bytes.Buffer
	w, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &file, Schema: `{"type":"record","name":"R","fields":[` + fields + `]}`})
	if err == nil {
		err = w.Append(records)
	}
	if err != nil {
		t.Fatal(err)
	}
	return file.String()
}

func TestEveryFormatTakesAUnit(t *testing.T) {
	dir := folderOf(t, "a.csv", "at\n1735689600\n", "a.jsonl", `{"at":1735689600}`, "text.jsonl", `{"at":"1735689600"}`,
		"a.avro", avroWithFields(t, `{"name":"at","type":"long"}`, map[string]any{"at": 1735689600}),
		"text.avro", avroWithFields(t, `{"name":"at","type":"string"}`, map[string]any{"at": "1735689600"}))
	for _, name := range []string{"a.csv", "a.jsonl", "text.jsonl", "a.avro", "text.avro"} {
		file := "file: " + name
		wantFileLines(t, fileLines(t, dir, file+", ports: {at: timestamp}"), "give the source encodings: {at: seconds}")
		wantFileLines(t, fileLines(t, dir, file+", ports: {at: timestamp}, encodings: {at: seconds}"), `{"at":"2025-01-01T00:00:00Z"}`)
		wantFileLines(t, fileLines(t, dir, file+", encodings: {AT: seconds}"), `{"at":"2025-01-01T00:00:00Z"}`)
		wantFileLines(t, fileLines(t, dir, file+", ports: {at: bigint}, encodings: {at: seconds}"), "declare it as a timestamp or a date")
		wantFileLines(t, fileLines(t, dir, file+", encodings: {when: seconds}"), `no port "when"`)
		wantFileLines(t, fileLines(t, dir, file+", encodings: {at: s}"), "days, seconds, millis, micros or nanos")
	}
}

func TestADeclaredPortRoundsNothing(t *testing.T) {
	dir := folderOf(t, "a.avro", avroWithFields(t,
		`{"name":"n","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":3}},{"name":"day","type":"string"}`,
		map[string]any{"n": big.NewRat(1250, 1000), "day": "03/05/2026"}, map[string]any{"n": big.NewRat(1255, 1000), "day": "2026-05-03"}))
	wantFileLines(t, fileLines(t, dir, `file: a.avro, ports: {n: "decimal(9,2)"}`), `{"n":1.25}`, `"1.255" does not fit decimal(9,2)`)
	wantFileLines(t, fileLines(t, dir, `file: a.avro, ports: {day: date}`), "either the day or the month may come first", `{"day":"2026-05-03"}`)
	wantFileLines(t, fileLines(t, dir, `file: a.avro, ports: {day: date}, date_order: dmy`), `{"day":"2026-05-03"}`, `{"day":"2026-05-03"}`)
}

func TestASpreadsheetsDateNumberIsNotTakenForDaysSince1970(t *testing.T) {
	wantFileLines(t, fileLines(t, folderOf(t, "a.csv", "day\n46086\n"), "file: a.csv, ports: {day: date}"), "1899-12-30")
}

func TestCSVFilesThatAreAllEmptyAreRefused(t *testing.T) {
	dir := folderOf(t, "a.csv.gz", gzipped(""), "b1.csv", "", "b2.csv", "\n")
	for _, name := range []string{"a.csv.gz", `"b*.csv"`} {
		wantFileLines(t, fileLines(t, dir, "file: "+name+", ports: {id: bigint}"), "is empty")
	}
}

func TestAMisspeltPortOfAFileIsDoubted(t *testing.T) {
	dir := folderOf(t, "a.jsonl", `{"schema":{"type":"struct"},"payload":{"id":1,"to":{"city":"Oslo"},"from":null}}`)
	file, err := planFileText(dir, "file: a.jsonl, ports: {id: bigint, to.cty: string, from.city: string}")
	if err != nil {
		t.Fatal(err)
	}
	doubts := (&Source{File: file}).DoubtfulPorts(t.Context(), nil)
	if len(doubts) != 1 || !strings.HasSuffix(doubts[0], `have no field "to.cty"; did you mean "to.city"?`) {
		t.Errorf("got %q", doubts)
	}
}

func TestResumingBehindASecondHeaderKeepsItsOrder(t *testing.T) {
	file, err := planFileText(folderOf(t, "a.csv", "a,b\n1,2\nb,a\n20,10\n40,30\n"), "file: a.csv")
	var got []string
	if err == nil {
		err = eachFileRow(t, file, batch.Position{Offset: 4}, func(_ *FileReader, b *batch.Batch, row int, _ string) {
			got = append(got, string(b.AppendJSON(nil, row)))
		})
	}
	if err != nil {
		t.Fatal(err)
	}
	wantFileLines(t, got, `{"a":"30","b":"40"}`)
}

func TestATitleThatMayBeTheHeaderIsDoubted(t *testing.T) {
	dir := folderOf(t, "a.csv", "name\nSmith, John\nDoe, Jane\nRoe, Al\n", "b.csv", "name\nSmith,John\nDoe,Jane\nRoe,Al\n")
	if _, err := planFileText(dir, "file: a.csv"); err == nil || !strings.Contains(err.Error(), `may be one column named "name"`) {
		t.Errorf("got %v, want a refusal", err)
	}
	wantFileLines(t, fileLines(t, dir, "file: a.csv, delimiter: tab"), `{"name":"Smith, John"}`, "Doe", "Roe")
	wantFileLines(t, fileLines(t, dir, `file: a.csv, delimiter: ", "`), `{"Smith":"Doe","John":"Jane"}`, "Roe")
	file, err := planFileText(dir, "file: b.csv")
	if err != nil {
		t.Fatal(err)
	}
	wantFileLines(t, (&Source{File: file}).DoubtfulPorts(t.Context(), nil), `"name" is skipped as a title`)
}

func TestAnyFileThatFillsNoPortIsFound(t *testing.T) {
	for second, want := range map[string]bool{`{"error":"rate limited"}`: true, `{}`: true, "{}\n{\"id\":2}": false, "": false} {
		file, err := planFileText(folderOf(t, "1.jsonl", `{"id":1}`, "2.jsonl", second, "3.jsonl", `{"id":3}`), `file: "*", ports: {id: bigint}`)
		if err != nil || (&Source{File: file}).FillsNoPort(t.Context()) != want {
			t.Errorf("%q: want %v, %v", second, want, err)
		}
	}
}

func TestAvroVersionsThatDisagreeOnALogicalType(t *testing.T) {
	const millis, micros = `{"type":"long","logicalType":"timestamp-millis"}`, `{"type":"long","logicalType":"timestamp-micros"}`
	const instant = `{"v":"2023-11-14T22:13:20Z"}`
	at := time.Unix(1700000000, 0)
	for _, c := range []struct {
		fields   string
		versions []any // a type and its value, for each
		want     []string
	}{
		{"", []any{`"long"`, at.UnixMilli(), millis, at}, []string{instant, instant}},
		{"", []any{`"long"`, at.UnixMicro(), micros, at}, []string{instant, instant}},
		{"", []any{`"long"`, at.Unix(), millis, at}, []string{"encodings: {v: seconds}", instant}},
		{", encodings: {v: seconds}", []any{`"long"`, at.Unix(), millis, at}, []string{instant, instant}},
		{"", []any{millis, at, `"long"`, 1}, []string{`{"v":1700000000000}`, `{"v":1}`}},
		{"", []any{micros, at, millis, at, `"long"`, 1}, []string{"not all mean the same", "not all mean the same", `{"v":1}`}},
		{"", []any{`{"type":"int","logicalType":"date"}`, at, `"long"`, 1}, []string{"not all mean the same", `{"v":1}`}},
		{"", []any{`"bytes"`, []byte("12.5"), `{"type":"bytes","logicalType":"decimal","precision":12,"scale":2}`, big.NewRat(5, 4)},
			[]string{"written as bytes", `{"v":1.25}`}},
	} {
		var files []string
		for v := range slices.Chunk(c.versions, 2) {
			files = append(files, fmt.Sprint(len(files), ".avro"),
				avroWithFields(t, fmt.Sprintf(`{"name":"v","type":%s}`, v[0]), map[string]any{"v": v[1]}))
		}
		wantFileLines(t, fileLines(t, folderOf(t, files...), `file: "*"`+c.fields), c.want...)
	}
}
