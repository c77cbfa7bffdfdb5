package sqldb

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/bits"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"streamer/internal/batch"
)

// copyHeader starts COPY's binary format: a signature, no flags and no extension.
const copyHeader = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"

// postgresEpoch is 2000-01-01, in days.
const postgresEpoch = 10957

var be = binary.BigEndian

func (d postgres) insert(t *tx, table string, fields []field, rows []int32) {
	if t.err != nil {
		return
	}
	statement := fmt.Sprintf("COPY %s (%s) FROM STDIN (FORMAT binary)", table, strings.Join(quoteAll(d, namesOf(fields)), ", "))
	var copied pgconn.CommandTag
	t.err = t.conn.Raw(func(conn any) (err error) {
		copied, err = conn.(*stdlib.Conn).Conn().PgConn().CopyFrom(t.ctx, &copyReader{fields: fields, rows: rows, ready: []byte(copyHeader)}, statement)
		return err
	})
	t.expect(copied.RowsAffected(), int64(len(rows)))
}

// copyReader encodes rows as they are asked for, so that the server works meanwhile.
type copyReader struct {
	fields []field
	rows   []int32
	// ready is what has been encoded, and sent how much of it has been read.
	ready []byte
	sent  int
	ended bool
}

func (r *copyReader) Read(into []byte) (int, error) {
	if r.sent == len(r.ready) {
		if r.ended {
			return 0, io.EOF
		}
		r.ready, r.sent = r.ready[:0], 0
	}
	for r.sent == 0 && len(r.ready) < len(into)-len(into)/16 && len(r.rows) > 0 {
		r.ready = be.AppendUint16(r.ready, uint16(len(r.fields)))
		for i := range r.fields {
			r.ready = appendBinary(r.ready, &r.fields[i], int(r.rows[0]))
		}
		r.rows = r.rows[1:]
	}
	if len(r.rows) == 0 && !r.ended {
		r.ready, r.ended = be.AppendUint16(r.ready, math.MaxUint16), true
	}
	n := copy(into, r.ready[r.sent:])
	r.sent += n
	return n, nil
}

// appendBinary appends a value with its length.
func appendBinary(dst []byte, f *field, row int) []byte {
	c := f.values
	if c.IsNull(row) {
		return be.AppendUint32(dst, math.MaxUint32)
	}
	switch c.Type.Kind {
	case batch.Boolean:
		return append(dst, 0, 0, 0, 1, byte(c.Ints[row]))
	case batch.Integer, batch.Bigint:
		return appendSized(dst, uint64(c.Ints[row]), f.size)
	case batch.Decimal:
		return appendNumeric(dst, c.Decimal(row), c.Type.Scale)
	case batch.Double:
		if f.size == 4 {
			return appendSized(dst, uint64(math.Float32bits(float32(c.Floats[row]))), 4)
		}
		return appendSized(dst, math.Float64bits(c.Floats[row]), 8)
	case batch.Date:
		return appendSized(dst, uint64(c.Ints[row]-postgresEpoch), 4)
	case batch.Timestamp:
		return appendSized(dst, uint64(c.Ints[row]-postgresEpoch*batch.Day), 8)
	case batch.UUID:
		id := c.Wides[row].BigEndian()
		return append(be.AppendUint32(dst, uint32(len(id))), id[:]...)
	}
	value := c.Bytes(row)
	if f.is(versioned) {
		return append(append(be.AppendUint32(dst, uint32(len(value)+1)), 1), value...)
	}
	return append(be.AppendUint32(dst, uint32(len(value))), value...)
}

func appendSized(dst []byte, value uint64, size int) []byte {
	switch dst = be.AppendUint32(dst, uint32(size)); size {
	case 2:
		return be.AppendUint16(dst, uint16(value))
	case 4:
		return be.AppendUint32(dst, uint32(value))
	}
	return be.AppendUint64(dst, value)
}

// appendNumeric appends how many digits to the base 10,000 there are, the power of the first, the sign, the scale, and those digits.
func appendNumeric(dst []byte, value batch.Int128, scale int) []byte {
	const base, negative = 10_000, 0x4000
	var digits [11]uint16
	sign, first := uint16(0), len(digits)
	if value.Hi < 0 {
		sign, value = negative, value.Neg()
	}
	high, low := uint64(value.Hi), value.Lo
	if odd := scale % 4; odd > 0 {
		divisor := uint64(batch.Pow10Int(odd))
		var rest uint64
		low, rest = bits.Div64(high%divisor, low, divisor)
		high, first = high/divisor, first-1
		digits[first] = uint16(rest * (base / divisor))
	}
	for ; high != 0; high /= base {
		var rest uint64
		low, rest = bits.Div64(high%base, low, base)
		first--
		digits[first] = uint16(rest)
	}
	for ; low != 0; low /= base {
		first--
		digits[first] = uint16(low % base)
	}
	count := len(digits) - first
	dst = be.AppendUint32(dst, uint32(8+2*count))
	for _, word := range [...]uint16{uint16(count), uint16(count - (scale+3)/4 - 1), sign, uint16(scale)} {
		dst = be.AppendUint16(dst, word)
	}
	for _, digit := range digits[first:] {
		dst = be.AppendUint16(dst, digit)
	}
	return dst
}

// appendArray appends an array as PostgreSQL reads one from text.
func appendArray(dst []byte, c *batch.Column, row int) []byte {
	dst = append(dst, '{')
	for item := c.Spans[row].Start; item < c.Spans[row].End; item++ {
		if item > c.Spans[row].Start {
			dst = append(dst, ',')
		}
		if c.Items.IsNull(int(item)) {
			dst = append(dst, "NULL"...)
		} else {
			dst = append(append(append(dst, '"'), arrayEscapes.Replace(string(c.Items.AppendText(nil, int(item))))...), '"')
		}
	}
	return append(dst, '}')
}

var arrayEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
