package kafka

import (
	"bytes"
	"testing"

	"github.com/segmentio/kafka-go/compress"
)

func TestLargeBatchesInflateWhole(t *testing.T) {
	plain := bytes.Repeat([]byte("0123456789"), usualPlainBytes/10+1000)
	for _, codec := range []compress.Compression{compress.Gzip, compress.Lz4, compress.Zstd} {
		var packed bytes.Buffer
		w := codec.Codec().NewWriter(&packed)
		_, err := w.Write(plain)
		check(t, err)
		check(t, w.Close())
		z := inflater{plain: []byte("an earlier batch")}
		if got, err := z.inflate(uint16(codec), packed.Bytes()); err != nil || !bytes.Equal(got, plain) {
			t.Errorf("%s gave %d bytes, want %d: %v", codec, len(got), len(plain), err)
		}
	}
}
