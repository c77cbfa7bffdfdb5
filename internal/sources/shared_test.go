package sources

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"streamer/internal/batch"
	"streamer/internal/kafka"
)

// transcript is all that a caller can see of a source's rows.
type transcript struct {
	lines []string
	drift map[string]int
}

func (s *transcript) add(rows *batch.Batch, failures *batch.Failures, raw func(row int) []byte, drifting Drifting) {
	first := len(s.lines)
	for row, meta := range rows.Meta {
		s.lines = append(s.lines, fmt.Sprintf("%s %v %s", rows.AppendJSON(nil, row), meta, raw(row)))
	}
	for _, f := range failures.List() {
		s.lines[first+int(f.Row)] += " " + f.Message
	}
	for outcome, records := range drifting.TakeDrift() {
		s.drift[outcome] += records
	}
}

func (s *transcript) equals(t *testing.T, want *transcript) {
	t.Helper()
	for i := range min(len(s.lines), len(want.lines)) {
		if s.lines[i] != want.lines[i] {
			t.Fatalf("row %d is\n%s\nand on one core\n%s", i, s.lines[i], want.lines[i])
		}
	}
	if len(s.lines) != len(want.lines) || !maps.Equal(s.drift, want.drift) {
		t.Fatalf("%d rows with the drift %v, and on one core %d with %v", len(s.lines), s.drift, len(want.lines), want.drift)
	}
}

// awkwardCSV has quoted line ends, stray quotes, bad and empty rows, and headers that move the columns, each at its own rate.
func awkwardCSV(random *rand.Rand, rows int) string {
	rate := func() int { return []int{3, 500, 8000, 1 << 30}[random.IntN(4)] }
	quoted, stray, bad, header, moved := rate(), max(rate(), 500), rate(), max(rate(), 500), false
	var text strings.Builder
	text.WriteString("id,note\n")
	for id := range rows {
		cells := []string{fmt.Sprint(id), strings.Repeat("x", id%9)}
		switch {
		case id < 200: // which tell the dialect
		case random.IntN(quoted) == 0:
			cells[1] = "\"a\n7,b\nnote,id\n\"\"c\""
		case random.IntN(stray) == 0:
			cells[1] = `"open`
		case random.IntN(bad) == 0:
			cells = [][]string{{"x", "y"}, {"", ""}, {"1", "2", "3"}}[random.IntN(3)]
		case random.IntN(header) == 0:
			cells, moved = []string{"id", "note"}, random.IntN(2) == 0
		}
		if moved {
			slices.Reverse(cells)
		}
		text.WriteString(strings.Join(cells, ",") + "\n")
	}
	return text.String()
}

// driftingJSON renames a field at some row.
func driftingJSON(random *rand.Rand, rows int) (records []string) {
	renamed := rows/4 + random.IntN(rows/2)
	for id := range rows {
		name := map[bool]string{false: "note", true: "remark"}[id >= renamed]
		record := fmt.Sprintf(`{"id":%d,"%s":"n%d","tags":{"a":[%d],"b":[]},"spare":1}`, id, name, id%7, id)
		switch random.IntN(40) {
		case 0:
			record = fmt.Sprintf(`{"id":%d,"tags":{"a":[1],"b":"x"}}`, id)
		case 1:
			record = record[:random.IntN(len(record)-1)+1]
		}
		records = append(records, record)
	}
	return records
}

const driftingPorts = `ports: {id: bigint, note: string, tags: "map<array<bigint>>"}`

func TestFilesReadOnAllCoresAsOnOne(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(5))
	const rows = 20_000
	shared := 0
	for seed := range uint64(16) {
		random := rand.New(rand.NewPCG(seed, 0))
		fields, texts := "file: '*.csv', ports: {id: bigint, note: string}", []string{"a.csv", awkwardCSV(random, rows), "b.csv", awkwardCSV(random, 300)}
		if seed%4 == 0 {
			fields, texts = "file: a.jsonl, "+driftingPorts, []string{"a.jsonl", strings.Join(driftingJSON(random, rows), "\n")}
		}
		file, err := planFileText(folderOf(t, texts...), fields)
		if err != nil {
			t.Fatal(err)
		}
		after := batch.Position{Offset: int64(seed % 3 * 1500)}
		want, got := &transcript{drift: map[string]int{}}, &transcript{drift: map[string]int{}}
		alone, err := file.OpenAfter(t.Context(), after)
		if err == nil {
			err = Drain(alone, func(rows *batch.Batch, failures *batch.Failures) error {
				want.add(rows, failures, alone.Raw, alone)
				return nil
			})
		}
		var wide *FileReader
		ahead, openErr := ReadAhead(t.Context(), func(ctx context.Context) (_ Reader, err error) {
			wide, err = file.OpenAfter(ctx, after)
			return wide, err
		})
		if err = errors.Join(err, openErr); err != nil {
			t.Fatal(err)
		}
		for p, err := ahead.Next(t.Context()); !errors.Is(err, io.EOF); p, err = ahead.Next(t.Context()) {
			if err != nil {
				t.Fatal(err)
			}
			got.add(p.Rows, &p.Failures, func(row int) []byte { raw, _ := p.Raw(row); return raw }, p)
		}
		ahead.Close()
		if got.equals(t, want); seed%4 == 0 && len(want.drift) == 0 {
			t.Error("the renamed field is no drift")
		}
		shared += len(wide.part.(*textPart).stretches)
	}
	if shared == 0 {
		t.Error("no file was shared out")
	}
}

func TestRecordsDecodeOnAllCoresAsOnOne(t *testing.T) {
	const count = 24_000
	for name, c := range map[string]struct {
		fields string
		record func(random *rand.Rand, id int, value string) (key, _ []byte)
	}{
		"drift": {driftingPorts, func(_ *rand.Rand, _ int, value string) (_, _ []byte) { return nil, []byte(value) }},
		// What a tombstone deletes goes by how the records before it have spelled their keys.
		"keys": {"key: [id], " + driftingPorts, func(random *rand.Rand, id int, value string) (_, _ []byte) {
			key := fmt.Append(nil, id)
			if id == 6500 {
				key = []byte("1")
			} else if id > 1000 && random.IntN(10) == 0 {
				return key, nil
			}
			return key, []byte(value)
		}},
		"debezium": {`format: debezium, key: [id], ports: {id: bigint, name: string}`, func(random *rand.Rand, id int, _ string) (_, _ []byte) {
			deleted := fmt.Appendf(nil, `{"before":{"id":%d},"after":null,"op":"d","source":{"connector":"postgresql","lsn":%d}}`, id/4, id)
			return fmt.Appendf(nil, `{"id":%d}`, id/4), [][]byte{productEvent(id / 4), deleted, deleted, nil, []byte("null")}[random.IntN(5)]
		}},
	} {
		t.Run(name, func(t *testing.T) {
			source, err := planSourceText(t, "topic: t, "+c.fields, Env{})
			if err != nil {
				t.Fatal(err)
			}
			random := rand.New(rand.NewPCG(1, 0))
			var records []kafka.Record
			for id, value := range driftingJSON(random, count) {
				r := kafka.Record{Offset: int64(id), Time: 1_600_000_000_000}
				r.Key, r.Value = c.record(random, id, value)
				records = append(records, r)
			}
			decode := func(width int) (*transcript, Progress, *RecordDecoder) {
				seen, progress, decoder := &transcript{drift: map[string]int{}}, Progress{}, source.NewRecordDecoder()
				decoder.Width = width
				for some := range slices.Chunk(records, 6000) {
					rows, failures, err := decoder.Decode(t.Context(), 0, some, &progress)
					if err != nil {
						t.Fatal(err)
					}
					seen.add(rows, failures, func(int) []byte { return fmt.Append(nil, decoder.Skipped) }, decoder)
				}
				return seen, progress, decoder
			}
			want, wantProgress, _ := decode(1)
			got, progress, decoder := decode(7)
			if got.equals(t, want); progress.Keys != wantProgress.Keys || progress.Deleted != wantProgress.Deleted || len(decoder.shares) < 3 {
				t.Errorf("with %d shares the progress is %+v, and on one core %+v", len(decoder.shares), progress, wantProgress)
			}
		})
	}
}
