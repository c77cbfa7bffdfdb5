package sinks

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/tidwall/gjson"

	"streamer/internal/batch"
	"streamer/internal/kafka"
)

// Origin is the value of HeaderOrigin: who wrote a dead letter, and what a redrive needs beside the record and the row.
type Origin struct {
	Topology   string `json:"topology"`
	Generation int    `json:"generation,omitempty"`
	Replay     int    `json:"replay,omitempty"`
	// Redrive is the redrive that was under way.
	Redrive int `json:"redrive,omitempty"`
	Shard   int `json:"shard"`
	// Input is the input of the step that the row came in by, or -1 if the step failed on a row of its own making.
	Input      int    `json:"input,omitempty"`
	Version    string `json:"version"`
	RecordTime int64  `json:"record_time,omitempty"` // the source record's timestamp, in ms
}

func versionText(v batch.Int128) string {
	digits := v.BigEndian()
	return hex.EncodeToString(digits[:])
}

// Letter is a dead letter as it is read back. It borrows its record's memory.
type Letter struct {
	kafka.Record
	Partition int32
	Origin

	Step, Code, Error string
	// Source is the topic or bounded source that Meta's position is in. It is empty if the row has none.
	Source string
	Meta   batch.Meta
	// Row is nil if a source failed, or the row was too large.
	Row *StoredRow
	// RecordOmitted is true if the source record was too large.
	RecordOmitted bool

	ownHeaders int // how many of the headers are the source record's
}

// ErrNoLetter marks a record that streamer has not written as a dead letter.
var ErrNoLetter = errors.New("not a dead letter")

// LetterReader reads the records of a dead-letter topic. Its zero value is ready.
type LetterReader struct {
	// Most letters have the ports of the one before, and parsing those is most of the work.
	portsText string
	ports     batch.Schema
	added     map[string][]byte
}

// Read reads one record. Letters may share their ports.
func (r *LetterReader) Read(partition int32, record kafka.Record) (*Letter, error) {
	l := &Letter{Record: record, Partition: partition, Meta: batch.Meta{Time: batch.NoTime}}
	// The source record may itself be a dead letter, so only the headers from the last format on count.
	if clear(r.added); r.added == nil {
		r.added = map[string][]byte{}
	}
	added, seen := r.added, 0
	for name, value := range record.Headers.All() {
		if string(name) == HeaderFormat {
			l.ownHeaders = seen
			clear(added)
		}
		added[string(name)], seen = value, seen+1
	}
	if format := string(added[HeaderFormat]); format != "" && format != DeadLetterFormat {
		return nil, fmt.Errorf("it is in format %q, and this streamer knows format %s; use a newer streamer", format, DeadLetterFormat)
	} else if format == "" || json.Unmarshal(added[HeaderOrigin], &l.Origin) != nil || l.Shard < 0 {
		return nil, ErrNoLetter
	}
	version, err := hex.DecodeString(l.Version)
	if err != nil || len(version) != 16 {
		return nil, ErrNoLetter
	}
	l.Meta.Version = batch.FromBigEndian(version)
	l.Step, l.Code, l.Error = string(added[HeaderStep]), string(added[HeaderCode]), string(added[HeaderError])
	l.RecordOmitted = string(added[HeaderOmitted]) == omittedAll
	if l.Source = string(added[HeaderTopic]); l.Source != "" {
		number, partitionErr := strconv.ParseInt(string(added[HeaderPartition]), 10, 32)
		offset, offsetErr := strconv.ParseInt(string(added[HeaderOffset]), 10, 64)
		if partitionErr != nil || offsetErr != nil || number < 0 {
			return nil, ErrNoLetter
		}
		l.Meta.Partition, l.Meta.Offset = int32(number), offset
	}
	if row := added[HeaderRow]; row != nil {
		if l.Row = r.storedRow(row); l.Row == nil {
			return nil, ErrNoLetter
		}
		if l.Meta.Flag = l.Row.Flag; l.Row.Delete {
			l.Meta.Change = batch.Delete
		}
		if l.Row.Time != nil {
			l.Meta.Time = *l.Row.Time
		}
	}
	return l, nil
}

// storedRow returns nil if the text is none.
func (r *LetterReader) storedRow(text []byte) *StoredRow {
	var row StoredRow
	for name, value := range gjson.ParseBytes(text).ForEach {
		switch name.Str {
		case "ports":
			if !r.readPorts(value.Raw) {
				return nil
			}
			row.Ports = r.ports
		case "values":
			row.Values = json.RawMessage(value.Raw)
		case "delete":
			row.Delete = value.Bool()
		case "flag":
			row.Flag = batch.Flag(min(value.Uint(), uint64(batch.FlaggedUpdate)))
		case "event_time":
			row.Time = new(value.Int())
		}
	}
	if !json.Valid(row.Values) {
		return nil
	}
	return &row
}

func (r *LetterReader) readPorts(text string) bool {
	if text != r.portsText {
		var ports batch.Schema
		if json.Unmarshal([]byte(text), &ports) != nil {
			return false
		}
		r.portsText, r.ports = text, ports
	}
	return true
}

// SourceRecord returns the record as its topic had it.
func (l *Letter) SourceRecord() kafka.Record {
	record, left := kafka.Record{Offset: l.Meta.Offset, Time: l.RecordTime, Key: l.Key, Value: l.Value}, l.ownHeaders
	for name, value := range l.Headers.All() {
		if left--; left >= 0 {
			record.Headers = record.Headers.Add(string(name), value)
		}
	}
	return record
}

// AppendTo adds the row's values to the columns of rows, or adds nothing and says why they do not fit.
// Ports are matched by name. A type may have grown, and ports may have gone.
func (r *StoredRow) AppendTo(rows *batch.Batch) error {
	values := make(map[string]string, len(r.Ports))
	for name, value := range gjson.ParseBytes(r.Values).ForEach {
		values[name.Str] = value.Raw
	}
	for i, port := range rows.Ports {
		if err := r.appendValue(rows.Columns[i], port, values); err != nil {
			for _, column := range rows.Columns[:i] {
				column.Truncate(rows.Len())
			}
			return err
		}
	}
	return nil
}

func (r *StoredRow) appendValue(column *batch.Column, port batch.Port, values map[string]string) error {
	at := r.Ports.Index(port.Name)
	if at < 0 {
		return fmt.Errorf("the step now reads a port %q, which the row lacks", port.Name)
	}
	was, now, value := r.Ports[at].Type.Nullable(), port.Type.Nullable(), values[r.Ports[at].Name]
	if common, ok := batch.Common(was, now); !was.Equal(now) && (!ok || !common.Nullable().Equal(now)) {
		return fmt.Errorf("port %q was %s, and is now %s", port.Name, was, now)
	}
	if r.Delete && value == "null" {
		column.AppendNull()
	} else if failure := (batch.TextReader{}).AppendFromJSON(column, []byte(value)); failure != nil {
		return fmt.Errorf("port %q: %s", port.Name, failure.Message)
	}
	return nil
}
