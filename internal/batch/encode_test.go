package batch_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
)

func TestEncodeRoundTrip(t *testing.T) {
	metas := rapid.Make[batch.Meta]()
	batchtest.Check(t, func(t *rapid.T) {
		ports := batchtest.DrawPorts(t)
		b, back := batch.New(ports), batch.New(ports)
		for range 3 {
			src := batchtest.DrawBatch(t, ports, 10)
			b.Gather(src, drawRows(t, src.Len()))
			for i := range b.Meta {
				b.Meta[i] = metas.Draw(t, "meta")
				b.Meta[i].Flag %= batch.FlaggedUpdate + 1
			}
			for _, c := range b.Columns {
				slices.Reverse(c.Spans)
			}
			encoded := b.Encode([]byte("head"))[4:]
			if err := back.Decode(encoded); err != nil || !slices.Equal(back.Meta, b.Meta) {
				t.Fatalf("%v: %v, want %v", err, back.Meta, b.Meta)
			}
			sameRows(t, back, batchtest.JSON(b))
			if err := back.Decode(encoded[:rapid.IntRange(0, len(encoded)-1).Draw(t, "cut")]); err == nil || back.Len() > 0 {
				t.Fatalf("short input gives %d rows and %v", back.Len(), err)
			}
		}
	})
}

func TestDecodeRefusesOtherTypesAndVersions(t *testing.T) {
	b := batchtest.Rows(t, batchtest.Ports(t, "a bigint"), `{"a":1}`)
	encoded := b.Encode(nil)
	if err := batch.New(batchtest.Ports(t, "a double")).Decode(encoded); err == nil {
		t.Error("a bigint was read as a double")
	}
	encoded[0]++
	if err := b.Decode(encoded); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("a later format gives %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	b := sampleBatch(f)
	f.Add(b.Encode(nil))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		first, second := batch.New(b.Ports), batch.New(b.Ports)
		if first.Decode(encoded) != nil {
			return
		}
		if err := second.Decode(first.Encode(nil)); err != nil {
			t.Fatal(err)
		}
		sameRows(t, second, batchtest.JSON(first))
	})
}

func BenchmarkEncodeDecode(b *testing.B) {
	ports := batchtest.Ports(b, "id bigint, price decimal(12,2), country string, at timestamp")
	rows := batchtest.Rows(b, ports, slices.Repeat([]string{`{"id":1,"price":2.5,"country":"DE","at":"2022-03-05"}`}, batch.Size)...)
	back, encoded := batch.New(ports), rows.Encode(nil)
	b.SetBytes(int64(len(encoded)))
	for b.Loop() {
		if err := back.Decode(rows.Encode(encoded[:0])); err != nil {
			b.Fatal(err)
		}
	}
}
