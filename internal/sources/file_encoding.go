package sources

import (
	"bytes"

	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"
)

// strictEncoding is an encoding that has no U+FFFD of its own, so that each one its decoder writes stands for bad bytes.
// Those become invalid UTF-8, which fails their row.
type strictEncoding struct{ encoding.Encoding }

func (e strictEncoding) NewDecoder() *encoding.Decoder {
	return &encoding.Decoder{Transformer: strictDecoder{e.Encoding.NewDecoder()}}
}

type strictDecoder struct{ transform.Transformer }

func (d strictDecoder) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	nDst, nSrc, err = d.Transformer.Transform(dst, src, atEOF)
	if replacement := []byte("\ufffd"); bytes.Contains(dst[:nDst], replacement) {
		nDst = copy(dst, bytes.ReplaceAll(dst[:nDst], replacement, []byte{0xff}))
	}
	return nDst, nSrc, err
}
