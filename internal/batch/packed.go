package batch

import "math/bits"

// Packed integers are their least value (8 bytes), a shift (1), a width (1), and each value's distance from the
// least, shifted, in that many bytes. On integers this is several times as fast as a general codec.
const packedHeader = 8 + 1 + 1

// AppendPacked appends integers, without their count, in as few bytes each as their range allows.
func AppendPacked(dst []byte, values []int64) []byte {
	if len(values) == 0 {
		return dst
	}
	first := values[0]
	least, greatest, differing := first, first, int64(0)
	for _, v := range values {
		least, greatest, differing = min(least, v), max(greatest, v), differing|(v^first)
	}
	shift := uint(bits.TrailingZeros64(uint64(differing))) % 64
	width := (bits.Len64(uint64(greatest-least)>>shift) + 7) / 8
	dst = append(le.AppendUint64(dst, uint64(least)), byte(shift), byte(width))
	if width == 0 {
		return dst
	}
	// Whole words are written, each over the unused end of the one before.
	dst, out := extend(dst, width*len(values)+8)
	for i, v := range values {
		le.PutUint64(out[i*width:i*width+8], uint64(v-least)>>shift)
	}
	return dst[:len(dst)-8]
}

// ReadPacked fills values from what AppendPacked wrote of as many, and returns the rest of src.
func ReadPacked(values []int64, src []byte) (rest []byte, ok bool) {
	if len(values) == 0 {
		return src, true
	}
	if len(src) < packedHeader || src[9] > 8 || len(src) < packedHeader+int(src[9])*len(values) {
		return nil, false
	}
	least, shift, width, in := le.Uint64(src), uint(src[8])%64, int(src[9]), src[packedHeader:]
	mask, i := uint64(1)<<(8*width)-1, 0
	for ; i < len(values) && i*width+8 <= len(in); i++ {
		values[i] = int64(least + le.Uint64(in[i*width:i*width+8])&mask<<shift)
	}
	for ; i < len(values); i++ {
		var word [8]byte
		copy(word[:], in[i*width:(i+1)*width])
		values[i] = int64(least + le.Uint64(word[:])<<shift)
	}
	return in[width*len(values):], true
}
