package schemas_test

import (
	"fmt"
	"strings"
	"testing"

	"streamer/internal/batch/batchtest"
	"streamer/schemas"
)

// amountIn makes a record of one field, with a name and perhaps aliases.
func amountIn(name string, aliases ...string) string {
	return fmt.Sprintf(`{"type":"record","name":%q,"aliases":["%s"],"fields":[{"name":"amount","type":"int"}]}`, name, strings.Join(aliases, `","`))
}

func union(branches ...string) string { return "[" + strings.Join(branches, ",") + "]" }

func arrayOf(items string) string { return `{"type":"array","items":` + items + `}` }

var credit, debit = amountIn("Credit"), amountIn("Debit")

func TestAvroRecordsMatchByName(t *testing.T) {
	r := newRegistry(t)
	for _, c := range []struct {
		writer, reader string
		data           []any
		want           string
	}{
		{amountIn("Refunded"), amountIn("Paid"), []any{5}, `decode: it is a record Refunded, where the reader has record Paid; if they are the same`},
		{amountIn("old.Paid"), amountIn("new.Paid"), []any{5}, `{"amount":5}`},
		{amountIn("a.Payment"), amountIn("Paid", "Payment"), []any{5}, `{"amount":5}`},
		{union(credit, debit), credit, []any{0, 5}, `{"amount":5}`},
		{union(credit, debit), credit, []any{1, 5}, `decode: field "value": it is a record Debit`},
		{union(amountIn("a.E"), amountIn("b.E")), amountIn("a.E"), []any{1, 5}, `decode: field "value": it is a record b.E`},
		{record("v:" + debit), record("v:" + credit), []any{5}, `decode: field "v": it is a record Debit`},
		{record("v:" + union(credit, debit)), record("v:" + union(`"null"`, credit)), []any{1, 5}, `decode: field "v": it is a record Debit`},
		{record("v:" + arrayOf(debit)), record("v:" + arrayOf(credit)), []any{1, 5, 0}, `decode: field "v": it is a record Debit`},
		{amountIn("Fee"), union(credit, debit), []any{5}, `decode: it is a record Fee`},
		{debit, union(credit, debit), []any{5}, `{"value":"{\"_type\":\"Debit\",\"amount\":5}"}`},
		{amountIn("Out"), union(credit, amountIn("Debit", "Out")), []any{5}, `{"value":"{\"_type\":\"Debit\",\"amount\":5}"}`},
	} {
		reader := must(schemas.AvroReaderFromFile([]byte(c.reader)))
		wantPrefix(t, outcome(t, reader.NewDecoder(r.Registry, reader.Ports()), reader.Ports(), frame(r.add("s", c.writer), c.data...)), c.want)
	}
}

func TestASubjectsVersionsMatchByName(t *testing.T) {
	r := newRegistry(t)
	r.add("mixed", amountIn("Paid"))
	r.add("mixed", amountIn("Refunded"))
	_, err := r.Reader(t.Context(), "mixed")
	wantError(t, err, "version 1 has the record Paid where version 2 has the record Refunded", "union", "name its .avsc file in schema")

	first := r.add("renamed", amountIn("A"))
	r.add("renamed", amountIn("B", "A"))
	r.add("renamed", amountIn("C", "B"))
	reader := must(r.Reader(t.Context(), "renamed"))
	d := reader.NewDecoder(r.Registry, reader.Ports())
	wantPrefix(t, outcome(t, d, reader.Ports(), frame(first, 5)), `{"amount":5}`)
	wantPrefix(t, outcome(t, d, reader.Ports(), frame(r.add("other", amountIn("D")), 5)), `decode: it is a record D`)

	first = r.add("widened", record("v:"+credit))
	r.add("widened", record("v:"+union(credit, debit)))
	reader = must(r.Reader(t.Context(), "widened"))
	wantPrefix(t, outcome(t, reader.NewDecoder(r.Registry, reader.Ports()), reader.Ports(), frame(first, 5)), `{"v":"{\"_type\":\"Credit\",`)
}

// A value names its branch where its form does not show it, and is written back into that branch.
func TestAUnionsBranchCanBeRead(t *testing.T) {
	r := newRegistry(t)
	flags := `{"type":"enum","name":"Flag","symbols":["RED"]}`
	for _, c := range []struct {
		schema string
		data   []any
		want   string
	}{
		{union(credit, debit), []any{0, 5}, `{"_type":"Credit","amount":5}`},
		{union(`"null"`, credit, debit), []any{2, 5}, `{"_type":"Debit","amount":5}`},
		{union(amountIn("a.E"), amountIn("b.E")), []any{1, 5}, `{"_type":"b.E","amount":5}`},
		{union(`{"type":"map","values":"int"}`, credit), []any{1, 5}, `{"_type":"Credit","amount":5}`},
		{union(credit, `{"type":"record","name":"T","fields":[{"name":"_type","type":"int"}]}`), []any{1, 5}, `{"__type":"T","_type":5}`},
		{union(`"int"`, arrayOf(union(credit, debit))), []any{1, 1, 1, 5, 0}, `[{"_type":"Debit","amount":5}]`},
		{union(colours, flags), []any{1, 0}, `{"_type":"Flag","value":"RED"}`},
		{union(`"string"`, `"bytes"`), []any{1, "abc"}, `{"_type":"bytes","value":"YWJj"}`},
		{union(`"string"`, `"bytes"`), []any{0, "YWJj"}, `"YWJj"`},
		{union(`"string"`, credit), []any{1, 5}, `{"amount":5}`},
	} {
		avsc := record("v:" + c.schema)
		reader, id := must(schemas.AvroReaderFromFile([]byte(avsc))), r.add("s", avsc)
		got := outcome(t, reader.NewDecoder(r.Registry, reader.Ports()), reader.Ports(), frame(id, c.data...))
		wantPrefix(t, got, fmt.Sprintf(`{"v":%q}`, c.want))
		encoder := must(must(schemas.AvroWriterFromFile([]byte(avsc))).NewEncoder(id, reader.Ports()))
		if again := must(encoder.Encode(nil, batchtest.Rows(t, reader.Ports(), got), 0)); string(again) != string(frame(id, c.data...)) {
			t.Errorf("%s was written as %q", got, again)
		}
	}
	writer := must(schemas.AvroWriterFromFile([]byte(record("v:" + union(credit, debit)))))
	_, err := must(writer.NewEncoder(1, writer.Ports())).Encode(nil, batchtest.Rows(t, writer.Ports(), `{"v":"{\"amount\":5}"}`), 0)
	wantError(t, err, `fits both the record Credit and the record Debit; name one, as in {"_type": "Debit", …}`)
}

func TestALongMustFitTheReadersDouble(t *testing.T) {
	r := newRegistry(t)
	reader, id := must(schemas.AvroReaderFromFile([]byte(record(`v:"double"`)))), r.add("s", record(`v:"long"`))
	d := reader.NewDecoder(r.Registry, reader.Ports())
	wantPrefix(t, outcome(t, d, reader.Ports(), frame(id, 1<<53+2)), `{"v":9007199254740994}`)
	wantPrefix(t, outcome(t, d, reader.Ports(), frame(id, 1<<53+1)), `overflow: field "v": the long 9007199254740993`)
}
