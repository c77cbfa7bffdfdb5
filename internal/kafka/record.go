package kafka

import (
	"encoding/binary"
	"hash/crc32"
	"iter"
	"math/bits"
	"slices"
)

// Record is one Kafka record.
type Record struct {
	Offset     int64
	Time       int64  // Unix milliseconds; the broker's if the topic uses LogAppendTime
	Key, Value []byte // nil is null, which differs from empty
	Headers    Headers
}

// Headers are a record's headers in wire form. The zero value has none.
type Headers []byte

// All yields each name and value in order. They share h's memory.
func (h Headers) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for count, at := varint(h, 0); count > 0; count-- {
			var name, value []byte
			name, at = field(h, at)
			value, at = field(h, at)
			if at < 0 || !yield(name, value) {
				return
			}
		}
	}
}

// Get returns the value of the last header of that name, or nil.
func (h Headers) Get(name string) (last []byte) {
	for n, value := range h.All() {
		if string(n) == name {
			last = value
		}
	}
	return last
}

// Add returns h and one more header, in new memory.
func (h Headers) Add(name string, value []byte) Headers {
	count, at := varint(h, 0)
	b := make([]byte, 0, len(h)+len(name)+len(value)+3*binary.MaxVarintLen32)
	b = append(binary.AppendVarint(b, count+1), h[max(0, at):]...)
	b = append(binary.AppendVarint(b, int64(len(name))), name...)
	return appendField(b, value)
}

// Where the fields of a record batch (format 2) begin.
const (
	atBaseOffset      = 0
	atLength          = 8 // of what follows it
	atLeaderEpoch     = 12
	atMagic           = 16
	atCRC             = 17 // of what follows it
	atAttributes      = 21
	atLastOffsetDelta = 23
	atBaseTime        = 27
	atMaxTime         = 35
	atProducerID      = 43
	atProducerEpoch   = 51
	atSequence        = 53
	atCount           = 57
	batchHeaderBytes  = 61

	batchMagic = 2
)

// Bits of a batch's attributes.
const (
	codecBits        = 0x07
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func batchCRC(batch []byte) uint32 { return crc32.Checksum(batch[atAttributes:], castagnoli) }

// parseRecord reads the record at the start of b, with its offset and time
// relative to the batch's. It returns the record's size, negative if malformed.
func parseRecord(b []byte, r *Record) int {
	body, size := field(b, 0)
	at := 1 // past the attributes
	r.Time, at = varint(body, at)
	r.Offset, at = varint(body, at)
	r.Key, at = field(body, at)
	r.Value, at = field(body, at)
	if at < 0 || at >= len(body) {
		return -1
	}
	r.Headers = nil
	if body[at] != 0 {
		r.Headers = body[at:]
	}
	return size
}

// recordBodySize is the size that appendRecord writes after the record's length.
func recordBodySize(r *Record, timeDelta, offsetDelta int64) int {
	return 1 + varintSize(timeDelta) + varintSize(offsetDelta) +
		varintSize(fieldLength(r.Key)) + len(r.Key) +
		varintSize(fieldLength(r.Value)) + len(r.Value) + max(1, len(r.Headers))
}

func appendRecord(b []byte, r *Record, timeDelta, offsetDelta int64, bodySize int) []byte {
	b = slices.Grow(b, binary.MaxVarintLen32+bodySize)
	b = append(binary.AppendVarint(b, int64(bodySize)), 0)
	b = binary.AppendVarint(binary.AppendVarint(b, timeDelta), offsetDelta)
	b = appendField(appendField(b, r.Key), r.Value)
	if len(r.Headers) == 0 {
		return append(b, 0)
	}
	return append(b, r.Headers...)
}

func varintSize(v int64) int {
	return (bits.Len64(uint64(v<<1^v>>63)|1) + 6) / 7
}
