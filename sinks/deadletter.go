package sinks

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strconv"

	"streamer/internal/batch"
	"streamer/internal/kafka"
	"streamer/internal/lineage"
)

// The headers that a dead letter adds to its source record's.
const (
	HeaderFormat    = "streamer.format"
	HeaderStep      = "streamer.step"
	HeaderCode      = "streamer.code"
	HeaderError     = "streamer.error"
	HeaderTopic     = "streamer.topic"
	HeaderPartition = "streamer.partition"
	HeaderOffset    = "streamer.offset"
	HeaderRow       = "streamer.row"
	HeaderOrigin    = "streamer.origin"
	// HeaderOmitted names the parts that were left out because the topic takes no record that large.
	HeaderOmitted = "streamer.omitted"
)

// DeadLetterFormat is the value of HeaderFormat.
const DeadLetterFormat = "1"

const omittedAll = "key,value,headers,row"

// maxErrorBytes bounds a message that ERROR() may have built from a whole record.
const maxErrorBytes = 16 << 10

// DeadLetter is a failed row on its way to the dead-letter topic.
type DeadLetter struct {
	Step string
	batch.Failure
	Rows *batch.Batch
	// Source is the topic, or the bounded source, that the row's position is in. It is empty if the row has none.
	Source string
	// Record is the row's source record. It is nil for a row made from several records, or from none.
	Record *kafka.Record
	// AtSource is true when the record itself could not be read, so that there is no row to keep.
	AtSource bool
	// Traceparent names the failed step's span. It is nil if the row is not traced.
	Traceparent []byte
	Origin      Origin
}

// LetterWriter encodes the dead letters of one batch, whose ports it spells once.
type LetterWriter struct {
	visible, all batch.JSONWriter
	origins      originWriter
	row          []byte // the last StoredRow
	head         int    // its bytes before the values

	headers     headerList
	value, text []byte
}

// NewLetterWriter returns a writer for failed rows with these ports.
func NewLetterWriter(ports batch.Schema) *LetterWriter {
	text, _ := json.Marshal(ports) // it holds nothing that can fail
	head := fmt.Appendf(nil, `{"ports":%s,"values":`, text)
	return &LetterWriter{visible: batch.NewJSONWriter(ports), all: batch.NewJSONWriter(Unhidden(ports)), row: head, head: len(head)}
}

// Encode returns a dead letter as a record of at most maxBytes. It is valid until the next call.
func (w *LetterWriter) Encode(d *DeadLetter, maxBytes int) kafka.Record {
	var record kafka.Record
	if d.Record != nil {
		record = kafka.Record{Key: d.Record.Key, Value: d.Record.Value, Headers: d.Record.Headers}
	} else {
		w.value = w.visible.Append(w.value[:0], d.Rows.Columns, int(d.Row))
		record.Value = w.value
	}
	var row []byte
	if !d.AtSource {
		row = w.storedRow(d)
	}
	own := record.Headers
	w.describe(d, own, own)
	// What is left out can still be read from the source topic, at the position in the headers.
	switch size := len(record.Key) + len(record.Value) + len(w.headers.wire()); {
	case size > maxBytes:
		record = kafka.Record{}
		w.describe(d, nil, own)
		addHeader(&w.headers, HeaderOmitted, omittedAll)
	case size+len(row) > maxBytes:
		addHeader(&w.headers, HeaderOmitted, "row")
	case row != nil:
		addHeader(&w.headers, HeaderRow, row)
	}
	record.Headers = w.headers.wire()
	return record
}

// describe starts the headers anew, with those that are kept of the source record's own.
func (w *LetterWriter) describe(d *DeadLetter, kept, own kafka.Headers) {
	meta, headers, message := &d.Rows.Meta[d.Row], &w.headers, d.Message
	if len(message) > maxErrorBytes {
		message = fmt.Sprintf("%.*s", maxErrorBytes, message)
	}
	headers.reset(kept)
	addHeader(headers, HeaderFormat, DeadLetterFormat)
	addHeader(headers, HeaderStep, d.Step)
	addHeader(headers, HeaderCode, string(d.Code))
	addHeader(headers, HeaderError, message)
	var recordTime int64
	if d.Record != nil {
		recordTime = d.Record.Time
	}
	w.text = w.origins.append(w.text[:0], d.Origin, meta.Version, recordTime)
	addHeader(headers, HeaderOrigin, w.text)
	if d.Source != "" {
		addHeader(headers, HeaderTopic, d.Source)
		addHeader(headers, HeaderPartition, strconv.AppendInt(w.text[:0], int64(meta.Partition), 10))
		addHeader(headers, HeaderOffset, strconv.AppendInt(w.text[:0], meta.Offset, 10))
	}
	if traceparent := d.traceparent(own); traceparent != string(kept.Get(lineage.Header)) {
		addHeader(headers, lineage.Header, traceparent)
	}
}

func (d *DeadLetter) traceparent(own kafka.Headers) string {
	switch meta := &d.Rows.Meta[d.Row]; {
	case len(d.Traceparent) > 0:
		return string(d.Traceparent)
	case d.Source != "":
		return lineage.Traceparent(lineage.Parent(d.Source, meta.Partition, meta.Offset, own.Get(lineage.Header)))
	default:
		return lineage.Traceparent(lineage.Parent(d.Step, int32(meta.Version.Hi), int64(meta.Version.Lo), nil))
	}
}

// storedRow appends the values itself, since json.Marshal would parse them again.
func (w *LetterWriter) storedRow(d *DeadLetter) []byte {
	meta := &d.Rows.Meta[d.Row]
	w.row = appendVersion(w.all.Append(w.row[:w.head], d.Rows.Columns, int(d.Row)), meta.Version)
	if meta.Change == batch.Delete {
		w.row = append(w.row, `,"delete":true`...)
	} else if meta.Flag != batch.Unflagged {
		w.row = strconv.AppendInt(append(w.row, `,"flag":`...), int64(meta.Flag), 10)
	}
	if meta.Time != batch.NoTime {
		w.row = strconv.AppendInt(append(w.row, `,"event_time":`...), meta.Time, 10)
	}
	w.row = append(w.row, '}')
	return w.row
}

// headerList builds a record's headers in memory that it uses again, where Headers.Add would copy them all for each.
type headerList struct {
	data  []byte // room for the count, then the headers
	count int64
}

const countRoom = binary.MaxVarintLen64

func (h *headerList) reset(first kafka.Headers) {
	count, size := binary.Varint(first)
	h.data, h.count = append(batch.Sized(h.data, countRoom), first[max(size, 0):]...), count
}

func addHeader[T string | []byte](h *headerList, name string, value T) {
	h.data = append(binary.AppendVarint(h.data, int64(len(name))), name...)
	h.data = append(binary.AppendVarint(h.data, int64(len(value))), value...)
	h.count++
}

func (h *headerList) wire() kafka.Headers {
	var count [countRoom]byte
	size := binary.PutVarint(count[:], h.count)
	copy(h.data[countRoom-size:], count[:size])
	return h.data[countRoom-size:]
}
