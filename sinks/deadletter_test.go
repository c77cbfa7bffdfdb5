package sinks_test

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
	"streamer/internal/kafka"
	"streamer/sinks"
)

func letterOf(writer *sinks.LetterWriter, rows *batch.Batch, row int) kafka.Record {
	return writer.Encode(&sinks.DeadLetter{Step: "EXP", Failure: batch.Failure{Row: int32(row)}, Rows: rows}, 1<<20)
}

// One reader meets letters of ever new ports, as it does in a topic.
func TestLettersGiveTheirRowsBack(t *testing.T) {
	var reader sinks.LetterReader
	batchtest.Check(t, func(t *rapid.T) {
		ports := batchtest.DrawPorts(t)
		rows, back, writer := batchtest.DrawBatch(t, ports, 4), batch.New(ports), sinks.NewLetterWriter(ports)
		for row, meta := range rows.Meta {
			letter, err := reader.Read(0, letterOf(writer, rows, row))
			if err == nil {
				err = letter.Row.AppendTo(back)
			}
			if err != nil {
				t.Fatal(err)
			}
			if got := letter.Meta; got.Version != meta.Version || got.Time != meta.Time || got.Change != meta.Change {
				t.Fatalf("got %+v, want %+v", got, meta)
			}
			back.Meta = append(back.Meta, letter.Meta)
			checkShown(t, letter)
		}
		if got, want := batchtest.JSON(back), batchtest.JSON(rows); !slices.Equal(got, want) {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}

func checkShown(t rapid.TB, letter *sinks.Letter) {
	shown := letter.Shown()
	want, err := json.Marshal(shown)
	var values [2]any
	for i, text := range [][]byte{shown.AppendJSON(nil), want} {
		decoder := json.NewDecoder(bytes.NewReader(text))
		if decoder.UseNumber(); err == nil {
			err = decoder.Decode(&values[i])
		}
	}
	if err != nil || !reflect.DeepEqual(values[0], values[1]) {
		t.Fatalf("got %s, want %s; error %v", shown.AppendJSON(nil), want, err)
	}
}

// A reader and a writer each remember the last letter, of which nothing may show in the next.
func TestLettersKeepTheirOrigins(t *testing.T) {
	ports := batchtest.Ports(t, "id bigint")
	rows, writer := batchtest.Rows(t, ports, `{"id":1}`), sinks.NewLetterWriter(ports)
	var reader sinks.LetterReader
	batchtest.Check(t, func(t *rapid.T) {
		few := rapid.IntRange(0, 1)
		record := kafka.Record{Time: int64(few.Draw(t, "time")), Value: []byte{byte(few.Draw(t, "value"))}}
		for range 70 * few.Draw(t, "headers") {
			record.Headers = record.Headers.Add(sinks.HeaderStep, []byte("own"))
		}
		sent := sinks.DeadLetter{Step: "EXP", Rows: rows, Record: &record, Source: "orders", AtSource: few.Draw(t, "source") == 1,
			Origin: sinks.Origin{Topology: `a"b`, Shard: few.Draw(t, "shard"), Input: -few.Draw(t, "input")}}
		got, err := reader.Read(0, writer.Encode(&sent, 1<<20))
		if err != nil || got.Origin != sent.Origin || got.Step != "EXP" || (got.Row == nil) != sent.AtSource ||
			!reflect.DeepEqual(got.SourceRecord(), record) {
			t.Fatalf("got %+v and error %v for %+v", got, err, sent)
		}
		checkShown(t, got)
	})
}

func FuzzStoredRow(f *testing.F) {
	ports := batchtest.Ports(f, "id bigint not null, tags array<string>")
	record := letterOf(sinks.NewLetterWriter(ports), batchtest.Rows(f, ports, `{"id":1,"tags":["a"]}`), 0)
	f.Add(record.Headers.Get(sinks.HeaderRow))
	f.Add([]byte(`{"ports":[{"name":"id","type":"bigint"},{"name":"tags","type":"array<string>"}],"values":{"id":1}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		letter, err := new(sinks.LetterReader).Read(0, kafka.Record{Headers: record.Headers.Add(sinks.HeaderRow, text)})
		if err != nil || letter.Row == nil {
			return
		}
		if !json.Valid(text) {
			t.Errorf("%s was taken for a row", text)
		}
		rows, want := batch.New(ports), 0
		if letter.Row.AppendTo(rows) == nil {
			want = 1
		}
		if rows.Columns[0].Len() != want || rows.Columns[1].Len() != want {
			t.Errorf("the columns have %d and %d values, want %d", rows.Columns[0].Len(), rows.Columns[1].Len(), want)
		}
	})
}

func BenchmarkLetters(b *testing.B) {
	ports := batchtest.Ports(b, "id bigint, customer bigint, price decimal(12,2), status string, city string, email string, note string, at timestamp")
	rows := batchtest.Rows(b, ports,
		`{"id":7001,"customer":4711,"price":12.5,"status":"PAID","city":"City of 17","email":"c@example.com","at":"2026-01-01T00:00:07Z"}`)
	sent := sinks.DeadLetter{Step: "EXP", Rows: rows, Source: "orders", Record: &kafka.Record{Time: 1, Value: make([]byte, 90)}}
	writer, back := sinks.NewLetterWriter(ports), batch.New(ports)
	record := writer.Encode(&sent, 1<<20)
	b.Run("write", func(b *testing.B) {
		for b.Loop() {
			record = writer.Encode(&sent, 1<<20)
		}
	})
	b.Run("read", func(b *testing.B) {
		var reader sinks.LetterReader
		for b.Loop() {
			if letter, err := reader.Read(0, record); err != nil || letter.Row.AppendTo(back) != nil {
				b.Fatal("the letter does not fit")
			}
			back.Reset()
		}
	})
}
