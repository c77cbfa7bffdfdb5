package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"math/bits"
)

// maxRow is more than any row of a topic's view takes in RowBinary.
const maxRow = 4096

// A field moves one value from the front of a RowBinary row to the end of a record.
type field func(record, row []byte) (longer, rest []byte)

// A recordEncoder turns RowBinary rows, each led by its partition, into Kafka records.
type recordEncoder struct {
	header  []byte
	fields  []field
	scratch []byte
}

// next returns io.EOF after the last row.
func (e *recordEncoder) next(rows *bufio.Reader) (partition int32, record []byte, err error) {
	row, err := rows.Peek(maxRow)
	if err != nil && (err != io.EOF || len(row) == 0) {
		return 0, nil, err
	}
	partition, rest := int32(row[0]), row[1:]
	e.scratch = append(e.scratch[:0], e.header...)
	for _, move := range e.fields {
		e.scratch, rest = move(e.scratch, rest)
	}
	_, err = rows.Discard(len(row) - len(rest))
	return partition, bytes.Clone(e.scratch), err
}

// long makes an Avro int, long or timestamp of an Int64 or DateTime64.
func long(record, row []byte) (longer, rest []byte) {
	return binary.AppendVarint(record, int64(binary.LittleEndian.Uint64(row))), row[8:]
}

// decimal makes the shortest Avro decimal of a Decimal64 that is not negative.
func decimal(record, row []byte) (longer, rest []byte) {
	unscaled := binary.LittleEndian.Uint64(row)
	size := bits.Len64(unscaled)/8 + 1
	var bigEndian [8]byte
	binary.BigEndian.PutUint64(bigEndian[:], unscaled)
	return append(binary.AppendVarint(record, int64(size)), bigEndian[8-size:]...), row[8:]
}

// text makes an Avro string of a String.
func text(record, row []byte) (longer, rest []byte) {
	size, _ := binary.Uvarint(row)
	return verbatim(binary.AppendVarint(record, int64(size)), row)
}

// optionalText makes an Avro ["null", "string"] of a Nullable(String).
func optionalText(record, row []byte) (longer, rest []byte) {
	if isNull := row[0] == 1; isNull {
		return binary.AppendVarint(record, 0), row[1:]
	}
	return text(binary.AppendVarint(record, 1), row[1:])
}

// verbatim copies the bytes of a String.
func verbatim(record, row []byte) (longer, rest []byte) {
	size, start := binary.Uvarint(row)
	end := start + int(size)
	return append(record, row[start:end]...), row[end:]
}
