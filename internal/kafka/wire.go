package kafka

import "encoding/binary"

var be = binary.BigEndian

// cursor reads big-endian fields. Past the end it gives zeros and sets short.
type cursor struct {
	rest  []byte
	short bool
}

func (c *cursor) take(n int) []byte {
	if n < 0 || n > len(c.rest) {
		c.rest, c.short = nil, true
		return nil
	}
	b := c.rest[:n:n]
	c.rest = c.rest[n:]
	return b
}

func (c *cursor) unsigned(size int) (v uint64) {
	for _, b := range c.take(size) {
		v = v<<8 | uint64(b)
	}
	return v
}

func (c *cursor) int16() int16 { return int16(c.unsigned(2)) }
func (c *cursor) int32() int32 { return int32(c.unsigned(4)) }
func (c *cursor) int64() int64 { return int64(c.unsigned(8)) }

func (c *cursor) skipString()   { c.take(max(0, int(c.int16()))) }
func (c *cursor) bytes() []byte { return c.take(max(0, int(c.int32()))) }

// compactLength reads the length of a string or an array in a flexible version, where null counts as empty.
func (c *cursor) compactLength() int { return max(c.uvarint()-1, 0) }

func (c *cursor) uvarint() int {
	n, size := binary.Uvarint(c.rest)
	if size <= 0 || n > maxReplyBytes {
		c.take(-1)
		return 0
	}
	c.take(size)
	return int(n)
}

func (c *cursor) skipTags() {
	for tags := c.uvarint(); tags > 0 && !c.short; tags-- {
		c.uvarint()
		c.take(c.uvarint())
	}
}

func appendString(b []byte, s string) []byte {
	return append(be.AppendUint16(b, uint16(len(s))), s...)
}

// varint reads the zigzag number at b[at:] and returns where it ends. That is
// negative if the number is malformed or at was negative, so a run of reads
// needs one check.
func varint(b []byte, at int) (v int64, end int) {
	var u uint64
	for shift := uint(0); uint(at) < uint(len(b)) && shift < 64; shift += 7 {
		next := b[at]
		at++
		u |= uint64(next&0x7f) << shift
		if next < 0x80 {
			return int64(u>>1) ^ -int64(u&1), at
		}
	}
	return 0, -1
}

// field reads bytes that follow their varint length, which is -1 for null. Its
// end is as varint's.
func field(b []byte, at int) (value []byte, end int) {
	size, at := varint(b, at)
	if size == -1 {
		return nil, at
	}
	if at < 0 || uint64(size) > uint64(len(b)-at) {
		return nil, -1
	}
	end = at + int(size)
	return b[at:end:end], end
}

func appendField(b, value []byte) []byte {
	return append(binary.AppendVarint(b, fieldLength(value)), value...)
}

func fieldLength(value []byte) int64 {
	if value == nil {
		return -1
	}
	return int64(len(value))
}
