package sinks

import (
	"encoding/json"
	"slices"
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
		s.Row = l.Row.Values
	case !utf8.Valid(l.Value) || slices.Contains(l.Value, 0):
		s.ValueBase64 = slices.Clone(l.Value)
	case l.Value != nil:
		s.Value = new(string(l.Value))
	}
	return s
}
