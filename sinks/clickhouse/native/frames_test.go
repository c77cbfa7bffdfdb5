package native

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"streamer/internal/batch/batchtest"
)

func TestFramesComeBackInStreamOrder(t *testing.T) {
	batchtest.Check(t, func(t *rapid.T) {
		streams := []Stream{{codec: compressed}, {codec: 4}, {codec: 8}, {codec: 16}}
		written := make([][]byte, len(streams))
		var frames []byte
		for _, number := range rapid.SliceOf(rapid.IntRange(0, len(streams)-1)).Draw(t, "order") {
			base, spread := rapid.Uint64().Draw(t, "base"), rapid.IntRange(0, 64).Draw(t, "spread")
			for _, v := range rapid.SliceOf(rapid.Uint64()).Draw(t, "values") {
				value := streams[number].extend(16)
				binary.LittleEndian.PutUint64(value, base+v>>spread)
				binary.LittleEndian.PutUint64(value[8:], base-v>>spread)
				written[number] = append(written[number], value...)
			}
			frames = streams[number].Flush(frames, number)
		}
		reader, err := NewReader([]Column{{"a", "A", 1}, {"b", "B", 3}}, 7, frames)
		if err != nil {
			t.Fatal(err)
		}
		want := slices.Concat([]byte("\x02\x07\x01a\x01A"), written[0], []byte("\x01b\x01B"), written[1], written[2], written[3])
		if got, err := io.ReadAll(reader); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("got %x, %v\nwant %x", got, err, want)
		}
	})
}

func FuzzReader(f *testing.F) {
	for _, codec := range []byte{compressed, 4, 16} {
		stream := Stream{codec: codec, pending: bytes.Repeat([]byte{1, 2, 3, 4, 5, 6}, 8)}
		f.Add(stream.Flush(nil, 0))
	}
	f.Fuzz(func(_ *testing.T, frames []byte) {
		if reader, err := NewReader([]Column{{"a", "A", 2}}, 1, frames); err == nil {
			_, _ = io.Copy(io.Discard, reader)
		}
	})
}
