package batch

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
)

// An encoded batch is its version, its row count, the fields of Meta one after another, and the columns.
// A column is its kind, its count of null flags, those flags, and its values: numbers in 8 or 16 bytes,
// or lengths in 4 bytes followed by the text, or by the columns of keys and items. All is little-endian.
const (
	encodingVersion = 1
	encodedMetaSize = 5*8 + 2
)

var le = binary.LittleEndian

// extend lengthens dst by n bytes, which the caller fills.
func extend(dst []byte, n int) (all, added []byte) {
	all = slices.Grow(dst, n)[:len(dst)+n]
	return all, all[len(dst):]
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// Encode appends the batch's columns and Meta, not its port names. It does not compress.
func (b *Batch) Encode(dst []byte) []byte {
	n := b.Len()
	dst, out := extend(le.AppendUint32(append(dst, encodingVersion), uint32(n)), n*encodedMetaSize)
	for i := range b.Meta {
		m := &b.Meta[i]
		le.PutUint64(out[8*i:], m.Version.Lo)
		le.PutUint64(out[8*(n+i):], uint64(m.Version.Hi))
		le.PutUint64(out[8*(2*n+i):], uint64(m.Source)<<32|uint64(uint32(m.Partition)))
		le.PutUint64(out[8*(3*n+i):], uint64(m.Offset))
		le.PutUint64(out[8*(4*n+i):], uint64(m.Time))
		out[40*n+i], out[41*n+i] = byte(m.Change), flag(m.Late)
	}
	for _, c := range b.Columns {
		dst = c.encode(dst)
	}
	return dst
}

func (c *Column) encode(dst []byte) []byte {
	dst, out := extend(le.AppendUint32(append(dst, byte(c.Type.Kind)), uint32(len(c.Nulls))), len(c.Nulls))
	for i, null := range c.Nulls {
		out[i] = flag(null)
	}
	dst, out = extend(dst, c.Len()*encodedWidths[c.Type.Storage()])
	for i, v := range c.Ints {
		le.PutUint64(out[8*i:], uint64(v))
	}
	for i, v := range c.Wides {
		le.PutUint64(out[16*i:], v.Lo)
		le.PutUint64(out[16*i+8:], uint64(v.Hi))
	}
	for i, v := range c.Floats {
		le.PutUint64(out[8*i:], math.Float64bits(v))
	}
	packed, end := true, uint32(0)
	for i, span := range c.Spans {
		le.PutUint32(out[4*i:], span.End-span.Start)
		if span.End > span.Start {
			packed, end = packed && span.Start == end, span.End
		}
	}
	switch {
	case c.Items != nil:
		if !packed || int(end) != c.Items.Len() {
			src := c
			c = NewColumn(c.Type)
			c.AppendRows(src, Sequence(nil, src.Len()))
		}
		if c.Keys != nil {
			dst = c.Keys.encode(dst)
		}
		return c.Items.encode(dst)
	case packed:
		return append(dst, c.Data[:end]...)
	}
	for row := range c.Spans {
		dst = append(dst, c.Bytes(row)...)
	}
	return dst
}

var encodedWidths = [...]int{InInts: 8, InWides: 16, InFloats: 8, InBytes: 4, InItems: 4}

// Decode resets b to what Encode wrote from a batch with the same port types. It borrows text from src.
// After an error b is empty.
func (b *Batch) Decode(src []byte) error {
	b.Reset()
	if len(src) < 5 {
		return ErrCorrupt
	}
	if src[0] != encodingVersion {
		return fmt.Errorf("rows are stored in format %d, and this streamer reads format %d; run the version that wrote them", src[0], encodingVersion)
	}
	n, in := int(le.Uint32(src[1:])), src[5:]
	if len(in) < n*encodedMetaSize {
		return ErrCorrupt
	}
	b.Meta = Sized(b.Meta, n)
	for i := range b.Meta {
		m := &b.Meta[i]
		m.Version = Int128{le.Uint64(in[8*i:]), int64(le.Uint64(in[8*(n+i):]))}
		place := le.Uint64(in[8*(2*n+i):])
		m.Position = Position{uint32(place >> 32), int32(place), int64(le.Uint64(in[8*(3*n+i):]))}
		m.Time, m.Change, m.Late = int64(le.Uint64(in[8*(4*n+i):])), Change(in[40*n+i]), in[41*n+i] != 0
	}
	in, ok := in[n*encodedMetaSize:], true
	for i := 0; ok && i < len(b.Columns); i++ {
		in, ok = b.Columns[i].decode(in, n)
	}
	if !ok || len(in) > 0 {
		b.Reset()
		return ErrCorrupt
	}
	return nil
}

func (c *Column) decode(in []byte, n int) (rest []byte, ok bool) {
	if len(in) < 5 || Kind(in[0]) != c.Type.Kind {
		return nil, false
	}
	nulls, size := int(le.Uint32(in[1:])), n*encodedWidths[c.Type.Storage()]
	if in = in[5:]; nulls > n || len(in) < nulls+size {
		return nil, false
	}
	c.Resize(n)
	c.Nulls = Sized(c.Nulls, nulls)
	for i := range c.Nulls {
		c.Nulls[i] = in[i] != 0
	}
	in, rest = in[nulls:], in[nulls+size:]
	for i := range c.Ints {
		c.Ints[i] = int64(le.Uint64(in[8*i:]))
	}
	for i := range c.Wides {
		c.Wides[i] = Int128{le.Uint64(in[16*i:]), int64(le.Uint64(in[16*i+8:]))}
	}
	for i := range c.Floats {
		c.Floats[i] = math.Float64frombits(le.Uint64(in[8*i:]))
	}
	end := 0
	for i := range c.Spans {
		start := end
		end += int(le.Uint32(in[4*i:]))
		c.Spans[i] = Span{uint32(start), uint32(end)}
	}
	if end > len(rest) {
		return nil, false
	}
	if c.Keys != nil {
		if rest, ok = c.Keys.decode(rest, end); !ok {
			return nil, false
		}
	}
	if c.Items != nil {
		return c.Items.decode(rest, end)
	}
	if c.Type.Storage() == InBytes {
		c.Borrow(rest[:end])
	}
	return rest[end:], true
}
