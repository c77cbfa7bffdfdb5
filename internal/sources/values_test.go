package sources

import (
	"bytes"
	"math/big"
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"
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
