package kafka

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// readAll reads f to its end, limit records at a time, and checks Position on the way.
func readAll(t testing.TB, f *Fetched, limit int) (all []plainRecord, err error) {
	t.Helper()
	for {
		records, err := f.Read(nil, limit)
		if err != nil {
			return all, err
		}
		if len(records) == 0 {
			same(t, "position at the end", f.Position(), f.Next())
			return all, nil
		}
		if last := records[len(records)-1].Offset; len(records) > limit || f.Position() <= last {
			t.Fatalf("%d records up to offset %d, and position %d", len(records), last, f.Position())
		}
		for _, r := range records {
			all = append(all, fromOurs(r))
		}
	}
}

func load(f *Fetched, offset int64, data []byte) error {
	f.reset(FetchRequest{Offset: offset})
	return f.index(data)
}

// testBatch holds count records whose values are their offsets, padded to width.
func testBatch(base int64, count, width int) []byte {
	var o Outgoing
	for i := range int64(count) {
		o.Add(Destination{MaxBatchBytes: 1 << 30}, Record{Time: 1000 + i, Value: fmt.Appendf(nil, "%*d", width, base+i)})
	}
	b := &o.used[0].batches[0]
	b.stamp(new(producer), 0)
	be.PutUint64(b.data, uint64(base))
	return b.data
}

// mended sets the length and checksum of an edited batch.
func mended(batch []byte) []byte {
	be.PutUint32(batch[atLength:], uint32(len(batch)-atLeaderEpoch))
	be.PutUint32(batch[atCRC:], batchCRC(batch))
	return batch
}

func edited(batch []byte, at int, value uint32) []byte {
	be.PutUint32(batch[at:], value)
	return mended(batch)
}

type testCodec struct {
	name   string
	number byte
	encode func([]byte) []byte
}

var testCodecs = []testCodec{
	{"none", codecNone, func(b []byte) []byte { return b }},
	{"gzip", codecGzip, func(b []byte) []byte {
		var out bytes.Buffer
		w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
		_, _ = w.Write(b)
		w.Close()
		return out.Bytes()
	}},
	{"snappy", codecSnappy, func(b []byte) []byte { return s2.EncodeSnappy(nil, b) }},
	{"xerial", codecSnappy, func(b []byte) []byte { return xerial.Encode(nil, b) }},
	{"lz4", codecLZ4, func(b []byte) []byte {
		var out bytes.Buffer
		w := lz4.NewWriter(&out)
		_ = w.Apply(lz4.BlockSizeOption(lz4.Block64Kb))
		_, _ = w.Write(b)
		w.Close()
		return out.Bytes()
	}},
	{"zstd", codecZstd, func(b []byte) []byte { return zstd.EncodeTo(nil, b) }},
}

func (c testCodec) compress(batch []byte) []byte {
	out := slices.Concat(batch[:batchHeaderBytes], c.encode(batch[batchHeaderBytes:]))
	out[atAttributes+1] |= c.number
	return mended(out)
}

func TestBatchWalk(t *testing.T) {
	batch := func(base int64) []byte { return testBatch(base, 2, 1) }
	flipped := batch(2)
	flipped[len(flipped)-2] ^= 1
	oldFormat := batch(0)
	oldFormat[atMagic] = 1
	emptied := edited(batch(2)[:batchHeaderBytes], atCount, 0)
	for name, c := range map[string]struct {
		from     int64
		data     [][]byte
		values   string
		position int64
		says     string
	}{
		"nothing":                {from: 7, position: 7},
		"begins inside a batch":  {from: 1, data: [][]byte{batch(0), batch(2)}, values: "123", position: 4},
		"gap":                    {data: [][]byte{batch(0), batch(6)}, values: "0167", position: 8},
		"tail compacted away":    {data: [][]byte{edited(batch(0), atLastOffsetDelta, 8)}, values: "01", position: 9},
		"emptied batch":          {data: [][]byte{batch(0), emptied}, values: "01", position: 4},
		"cut in the records":     {data: [][]byte{batch(0), batch(2)[:65]}, values: "01", position: 2},
		"cut in the header":      {data: [][]byte{batch(0), batch(2)[:10]}, values: "01", position: 2},
		"flipped bit, later":     {data: [][]byte{batch(0), flipped, batch(4)}, values: "01", position: 2},
		"flipped bit, first":     {from: 2, data: [][]byte{flipped, batch(4)}, position: 2, says: "checksum"},
		"old format":             {data: [][]byte{oldFormat}, says: "magic 1"},
		"claims too many":        {data: [][]byte{edited(batch(0), atCount, 3)}, values: "01", position: 2, says: "malformed"},
		"claims too few":         {data: [][]byte{edited(batch(0), atCount, 1)}, values: "0", position: 1, says: "more records"},
		"claims a negative many": {data: [][]byte{edited(batch(0), atCount, 1<<31)}, says: "claims"},
		"record past the batch":  {data: [][]byte{edited(batch(0), atLastOffsetDelta, 0)}, values: "0", position: 1, says: "malformed"},
	} {
		t.Run(name, func(t *testing.T) {
			var f Fetched
			var records []plainRecord
			err := load(&f, c.from, slices.Concat(c.data...))
			if err == nil {
				records, err = readAll(t, &f, 3)
			}
			if c.says == "" {
				check(t, err)
			} else {
				final(t, err, c.says)
			}
			values := ""
			for _, r := range records {
				values += string(r.Value)
			}
			same(t, "values", values, c.values)
			same(t, "position", f.Position(), c.position)
		})
	}
}

func TestReadBoundsItsMemory(t *testing.T) {
	const batches, perBatch, width = 30, 500, 1000
	for _, codec := range testCodecs {
		t.Run(codec.name, func(t *testing.T) {
			var data []byte
			for i := range int64(batches) {
				data = append(data, codec.compress(testBatch(i*perBatch, perBatch, width))...)
			}
			for _, limit := range []int{333, batches * perBatch} {
				var f Fetched
				check(t, load(&f, 0, data))
				records, err := readAll(t, &f, limit)
				check(t, err)
				same(t, "count", len(records), batches*perBatch)
				for i, r := range records {
					if r.Offset != int64(i) || string(bytes.TrimSpace(r.Value)) != fmt.Sprint(i) {
						t.Fatalf("record %d has offset %d and value %q", i, r.Offset, bytes.TrimSpace(r.Value))
					}
				}
				if size := cap(f.inflater.plain); size > 5*plainBudget/2 {
					t.Errorf("kept %d decompressed bytes", size)
				}
			}
		})
	}
}

func TestBatchThatInflatesTooFarIsRefused(t *testing.T) {
	for codec, claimsGigabytes := range map[uint16][]byte{
		codecSnappy: {0xff, 0xff, 0xff, 0xff, 0x07},
		codecZstd:   {0x28, 0xb5, 0x2f, 0xfd, 0x80, 0x00, 0xff, 0xff, 0xff, 0x7f},
	} {
		_, err := new(inflater).inflate(codec, claimsGigabytes)
		final(t, err, "decompresses to more than")
	}
	// gzip and lz4 are streams, which state no size.
	is(t, new(inflater).drain(nil, rand.Reader, func(io.Reader) error { return nil }), errInflatesTooFar)
}

func TestReadDoesNotAllocate(t *testing.T) {
	var f Fetched
	data, records := testBatch(0, 1000, 10), make([]Record, 0, 100)
	same(t, "allocations", testing.AllocsPerRun(5, func() { readThrough(t, &f, data, records) }), 0)
}

func readThrough(t testing.TB, f *Fetched, data []byte, records []Record) {
	err := load(f, 0, data)
	for err == nil && f.Position() < f.Next() {
		_, err = f.Read(records, cap(records))
	}
	if err != nil {
		t.Fatal(err)
	}
}

func FuzzBatchWalk(f *testing.F) {
	for _, codec := range testCodecs {
		f.Add(codec.compress(testBatch(0, 3, 20)), int64(1))
	}
	f.Fuzz(func(t *testing.T, batch []byte, from int64) {
		// With a right checksum, the fuzzer gets as far as the records.
		data := slices.Clone(batch)
		if len(data) >= batchHeaderBytes {
			mended(data)
		}
		fetched := Fetched{reply: batch}
		_ = fetched.parseReply("")
		if load(&fetched, from, append(data, batch...)) != nil {
			return
		}
		records, _ := readAll(t, &fetched, 2)
		for _, r := range records {
			if r.Offset < from || r.Offset >= fetched.Next() {
				t.Fatalf("offset %d is outside [%d, %d)", r.Offset, from, fetched.Next())
			}
			from = r.Offset + 1
		}
	})
}

func BenchmarkRead(b *testing.B) {
	const batches, perBatch = 20, 500
	for _, codec := range testCodecs {
		b.Run(codec.name, func(b *testing.B) {
			var data []byte
			for i := range int64(batches) {
				data = append(data, codec.compress(testBatch(i*perBatch, perBatch, 100))...)
			}
			var f Fetched
			records := make([]Record, 0, 4096)
			b.ReportAllocs()
			for b.Loop() {
				readThrough(b, &f, data, records)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*batches*perBatch), "ns/record")
		})
	}
}
