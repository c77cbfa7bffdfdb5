package sinks_test

import (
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
		}
		if got, want := batchtest.JSON(back), batchtest.JSON(rows); !slices.Equal(got, want) {
			t.Fatalf("got %s, want %s", got, want)
		}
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
		rows, want := batch.New(ports), 0
		if letter.Row.AppendTo(rows) == nil {
			want = 1
		}
		if rows.Columns[0].Len() != want || rows.Columns[1].Len() != want {
			t.Errorf("the columns have %d and %d values, want %d", rows.Columns[0].Len(), rows.Columns[1].Len(), want)
		}
	})
}
