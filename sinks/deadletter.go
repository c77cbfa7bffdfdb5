package sinks

import (
	"cmp"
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
	// Origin gets its version and time from the row and the record.
	Origin Origin
}

// StoredRow is the value of HeaderRow: the failed step's input, for a redrive.
type StoredRow struct {
	Ports   batch.Schema    `json:"ports"`
	Values  json.RawMessage `json:"values"`
	Version string          `json:"version"` // 32 hex digits
	Delete  bool            `json:"delete,omitempty"`
	Flag    batch.Flag      `json:"flag,omitempty"`
	Time    *int64          `json:"event_time,omitempty"` // µs
}

// LetterWriter encodes the dead letters of one batch, whose ports it spells once.
type LetterWriter struct {
	visible, all batch.JSONWriter
	row          []byte // the last StoredRow
	head         int    // its bytes before the values
}

// NewLetterWriter returns a writer for failed rows with these ports.
func NewLetterWriter(ports batch.Schema) *LetterWriter {
	text, _ := json.Marshal(ports) // it holds nothing that can fail
	head := fmt.Appendf(nil, `{"ports":%s,"values":`, text)
	return &LetterWriter{batch.NewJSONWriter(ports), batch.NewJSONWriter(Unhidden(ports)), head, len(head)}
}

// Encode returns a dead letter as a record of at most maxBytes.
func (w *LetterWriter) Encode(d *DeadLetter, maxBytes int) kafka.Record {
	var record kafka.Record
	if d.Record != nil {
		record = kafka.Record{Key: d.Record.Key, Value: d.Record.Value, Headers: d.Record.Headers}
	} else {
		record.Value = w.visible.Append(nil, d.Rows.Columns, int(d.Row))
	}
	var row []byte
	if !d.AtSource {
		row = w.storedRow(d)
	}
	own := record.Headers
	record.Headers = d.describe(own, own)
	// What is left out can still be read from the source topic, at the position in the headers.
	switch size := len(record.Key) + len(record.Value) + len(record.Headers); {
	case size > maxBytes:
		record = kafka.Record{Headers: d.describe(nil, own).Add(HeaderOmitted, []byte(omittedAll))}
	case size+len(row) > maxBytes:
		record.Headers = record.Headers.Add(HeaderOmitted, []byte("row"))
	case row != nil:
		record.Headers = record.Headers.Add(HeaderRow, row)
	}
	return record
}

func (d *DeadLetter) describe(headers, own kafka.Headers) kafka.Headers {
	meta := &d.Rows.Meta[d.Row]
	add := func(name, value string) { headers = headers.Add(name, []byte(value)) }
	add(HeaderFormat, DeadLetterFormat)
	add(HeaderStep, d.Step)
	add(HeaderCode, string(d.Code))
	add(HeaderError, fmt.Sprintf("%.*s", maxErrorBytes, d.Message))
	origin := d.Origin
	if origin.Version = versionText(meta.Version); d.Record != nil {
		origin.RecordTime = d.Record.Time
	}
	text, _ := json.Marshal(origin) // it holds nothing that can fail
	add(HeaderOrigin, string(text))
	parent := lineage.Parent(d.Step, int32(meta.Version.Hi), int64(meta.Version.Lo), nil)
	if d.Source != "" {
		add(HeaderTopic, d.Source)
		add(HeaderPartition, strconv.Itoa(int(meta.Partition)))
		add(HeaderOffset, strconv.FormatInt(meta.Offset, 10))
		parent = lineage.Parent(d.Source, meta.Partition, meta.Offset, own.Get(lineage.Header))
	}
	if traceparent := cmp.Or(string(d.Traceparent), lineage.Traceparent(parent)); traceparent != string(headers.Get(lineage.Header)) {
		add(lineage.Header, traceparent)
	}
	return headers
}

// storedRow appends the values itself, since json.Marshal would parse them again.
func (w *LetterWriter) storedRow(d *DeadLetter) []byte {
	meta := &d.Rows.Meta[d.Row]
	w.row = append(w.all.Append(w.row[:w.head], d.Rows.Columns, int(d.Row)), `,"version":"`+versionText(meta.Version)+`"`...)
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
