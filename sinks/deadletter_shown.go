package sinks

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"streamer/internal/batch"
)

// ShownLetter is a dead letter as people and their scripts read it.
type ShownLetter struct {
	Step      string          `json:"step"`
	Code      string          `json:"code"`
	Error     string          `json:"error"`
	FailedAt  time.Time       `json:"failed_at"`
	Topic     string          `json:"topic,omitempty"`
	Partition *int32          `json:"partition,omitempty"`
	Offset    *int64          `json:"offset,omitempty"`
	Delete    bool            `json:"delete,omitempty"`
	Row       json.RawMessage `json:"row,omitempty"`
	// A record that gave no row is shown as text if it is text, and else in base64.
	Value       *string `json:"value,omitempty"`
	ValueBase64 []byte  `json:"value_base64,omitempty"`
}

// Shown returns the letter in that form. It shares no memory with the record.
func (l *Letter) Shown() ShownLetter {
	s := ShownLetter{Step: l.Step, Code: l.Code, Error: l.Error, FailedAt: time.UnixMilli(l.Time).UTC(),
		Topic: l.Source, Delete: l.Meta.Change == batch.Delete}
	if l.Source != "" {
		s.Partition, s.Offset = new(l.Meta.Partition), new(l.Meta.Offset)
	}
	switch {
	case l.Row != nil:
		s.Row = slices.Clone(l.Row.Values)
	case !utf8.Valid(l.Value) || slices.Contains(l.Value, 0):
		s.ValueBase64 = slices.Clone(l.Value)
	case l.Value != nil:
		s.Value = new(string(l.Value))
	}
	return s
}

// AppendJSON appends what encoding/json would, on one line, and without parsing the row again.
func (s *ShownLetter) AppendJSON(dst []byte) []byte {
	text := func(member, value string) { dst = batch.AppendJSONString(append(dst, member...), []byte(value)) }
	text(`{"step":`, s.Step)
	text(`,"code":`, s.Code)
	text(`,"error":`, s.Error)
	dst = append(s.FailedAt.AppendFormat(append(dst, `,"failed_at":"`...), time.RFC3339Nano), '"')
	if s.Topic != "" {
		text(`,"topic":`, s.Topic)
		dst = strconv.AppendInt(append(dst, `,"partition":`...), int64(*s.Partition), 10)
		dst = strconv.AppendInt(append(dst, `,"offset":`...), *s.Offset, 10)
	}
	if s.Delete {
		dst = append(dst, `,"delete":true`...)
	}
	switch {
	case s.Row != nil:
		dst = append(dst, `,"row":`...)
		for line := range bytes.SplitSeq(s.Row, []byte("\n")) {
			dst = append(dst, line...)
		}
	case s.Value != nil:
		text(`,"value":`, *s.Value)
	case s.ValueBase64 != nil:
		dst = append(base64.StdEncoding.AppendEncode(append(dst, `,"value_base64":"`...), s.ValueBase64), '"')
	}
	return append(dst, '}')
}
