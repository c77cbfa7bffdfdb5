package sources

import (
	"fmt"
	"strings"
	"testing"

	"streamer/internal/batch"
	"streamer/internal/kafka"
)

// deletedBy reads records, given as key and value, and then a tombstone. It returns the key that is deleted, or "red".
func deletedBy(t testing.TB, ports string, before []string, tombstone string) string {
	t.Helper()
	key := "[id]"
	if strings.Contains(ports, "line") {
		key = "[id, line]"
	}
	source, err := planSourceText(t, fmt.Sprintf("topic: t, key: %s, ports: {%s}", key, ports), Env{})
	if err != nil {
		t.Fatal(err)
	}
	var records []kafka.Record
	for i := 0; i < len(before); i += 2 {
		records = append(records, kafka.Record{Offset: int64(i), Key: []byte(before[i]), Value: []byte(before[i+1])})
	}
	progress := StartAt(0)
	if _, _, err := source.NewRecordDecoder().Decode(t.Context(), 0, records, &progress); err != nil {
		t.Fatal(err)
	}
	// Only the progress outlives a run.
	rows, failures, err := source.NewRecordDecoder().Decode(t.Context(), 0, []kafka.Record{{Offset: 99, Key: []byte(tombstone)}}, &progress)
	switch {
	case err != nil || rows.Len() != 1 || rows.Meta[0].Change != batch.Delete:
		t.Fatal(rows, err)
	case failures.Len() > 0:
		return "red"
	}
	return string(rows.AppendJSON(nil, 0))
}

func TestTombstoneDeletesWhatItsRecordKeyWrote(t *testing.T) {
	const text, number, pair, envelope = "id: string", "id: integer", "id: integer, line: string", `{"schema":{"type":"string"},"payload":"a"}`
	for _, c := range []struct {
		ports           string
		before          []string
		tombstone, want string
	}{
		{text, []string{`"a"`, `{"id":"a"}`}, `"a"`, `{"id":"a"}`},
		{text, []string{`"a"`, `{"id":"\"a\""}`}, `"a"`, `{"id":"\"a\""}`},
		{text, []string{`"a"`, `{"id":"a"}`, `"b"`, `{"id":"\"b\""}`}, `"a"`, "red"},
		{text, []string{`"a"`, `{"id":"a"}`, `b`, `{"id":"b"}`}, `b`, `{"id":"b"}`},
		{text, nil, `"a"`, "red"},
		{text, nil, `a`, `{"id":"a"}`},
		{text, []string{`Struct{id=a}`, `{"id":"a"}`}, `Struct{id=a}`, `{"id":"a"}`},
		{text, []string{`Struct{other=a}`, `{"id":"a"}`}, `Struct{other=a}`, "red"},
		{text, []string{envelope, `{"id":"a"}`}, envelope, `{"id":"a"}`},
		{text, []string{`a`, `{"id":"a"}`, `user-b`, `{"id":"b"}`}, `user-b`, "red"},
		{pair, nil, `Struct{line=x,y,id=7}`, `{"id":7,"line":"x,y"}`},
		{pair, []string{`7|x`, `{"id":7,"line":"x"}`}, `7|x`, "red"},
		{pair, nil, `{"id":7}`, "red"},
		{number, nil, `u-12`, "red"},
		{number, []string{`u-12`, `{"id":12}`}, `u-12`, "red"},
		{number, []string{`u-12`, `{"id":12}`}, `12`, "red"},
		{number, []string{`u-12`, `{"id":12}`, `5`, `{"id":5}`}, `5`, `{"id":5}`},
		{number, []string{`u-12`, `{"id":1965895986}`}, `u-12`, `{"id":1965895986}`},
		{number, []string{`1234`, `{"id":825373492}`}, `1234`, `{"id":825373492}`},
		{number, []string{`1`, `{"id":1}`, `2`, `{"id":2}`, `3`, `{"id":4}`, `5`, `{"id":5}`}, `3`, "red"},
		{number, []string{"\x00\x00\x00\x07", `{"id":8}`}, "\x00\x00\x00\x07", "red"},
		{number, []string{`{"id":1}`, `{"id":2}`}, `{"id":1}`, "red"},
		{number, nil, `"7"`, `{"id":7}`},
		{number, nil, `{"schema":{"type":"struct","fields":[{"field":"id","type":"int32"}]},"payload":{"id":7}}`, `{"id":7}`},
		{number, nil, "\x00\x00\x00\x00\x01" + `{"id":7}`, `{"id":7}`},
	} {
		if got := deletedBy(t, c.ports, c.before, c.tombstone); got != c.want {
			t.Errorf("after %q, the tombstone %q gives %s, want %s", c.before, c.tombstone, got, c.want)
		}
	}
}

func FuzzTombstoneNeverDeletesAnotherRow(f *testing.F) {
	for _, key := range []string{`7`, `"7"`, `Struct{id=7}`, `{"id":7}`, "\x00\x00\x00\x07", `u-12`, `Struct{}`, `"`} {
		f.Add(key, `8`)
		f.Add(`8`, key)
	}
	f.Fuzz(func(t *testing.T, key, other string) {
		if key == "" || key == other {
			return
		}
		if got := deletedBy(t, "id: integer", []string{other, `{"id":8}`, key, `{"id":7}`}, key); got != "red" && got != `{"id":7}` {
			t.Errorf("the tombstone deletes %s", got)
		}
	})
}

func BenchmarkKeyedJSON(b *testing.B) {
	for _, key := range []string{"", `%d`, `{"id":%d}`} {
		b.Run(key, func(b *testing.B) {
			source, err := planSourceText(b, "topic: t, key: [id], ports: {id: bigint, city: string, status: string}", Env{})
			if err != nil {
				b.Fatal(err)
			}
			decoder, records, progress := source.NewRecordDecoder(), make([]kafka.Record, batch.Size), StartAt(0)
			for i := range records {
				if records[i].Value = fmt.Appendf(nil, `{"id":%d,"city":"Hamburg","status":"SHIPPED"}`, 1e6+i); key != "" {
					records[i].Key = fmt.Appendf(nil, key, 1e6+i)
				}
			}
			for b.Loop() {
				if _, failures, err := decoder.Decode(b.Context(), 0, records, &progress); err != nil || failures.Len() > 0 {
					b.Fatal(err, failures)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(records)), "ns/row")
		})
	}
}
