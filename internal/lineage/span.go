package lineage

import (
	"fmt"
	"regexp"
	"strconv"
	"time"
)

// The outcomes of a step. An update strategy's is its flag, such as DD_DELETE.
const (
	Passed     = "passed"
	Filtered   = "filtered"
	Routed     = "routed"
	Hit        = "hit"
	Miss       = "miss"
	Joined     = "joined"
	Unmatched  = "unmatched"
	Aggregated = "aggregated"
	Held       = "held" // a step with state took the row, and did not pass it on
	Written    = "written"
	Deleted    = "deleted"
	Failed     = "error"
)

// Place names a source record: in a topic, or by a bounded source's step, file number and line.
// It has no Source for a row that was made from several records.
type Place struct {
	Source    string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

func (p Place) String() string {
	if p.Source == "" {
		return "an aggregate"
	}
	return fmt.Sprintf("%s:%d:%d", p.Source, p.Partition, p.Offset)
}

var placePattern = regexp.MustCompile(`^([^:]+):(\d{1,9}):(\d{1,18})$`)

// ParsePlace reads TOPIC:PARTITION:OFFSET.
func ParsePlace(text string) (place Place, ok bool) {
	parts := placePattern.FindStringSubmatch(text)
	if parts == nil {
		return place, false
	}
	partition, _ := strconv.ParseInt(parts[2], 10, 32)
	offset, _ := strconv.ParseInt(parts[3], 10, 64)
	return Place{Source: parts[1], Partition: int32(partition), Offset: offset}, true
}

// Ref names a span, by ids in hexadecimal.
type Ref struct {
	Record  Place  `json:"record"` // the one that the trace is of
	TraceID string `json:"trace_id"`
	SpanID  string `json:"span_id"`
}

// Traceparent returns the value of Header that continues the span.
func (r Ref) Traceparent() string { return "00-" + r.TraceID + "-" + r.SpanID + "-01" }

// Span is what one step did with one record's rows.
type Span struct {
	Ref
	ParentID string    `json:"parent_id,omitempty"`
	Step     string    `json:"step"`
	Operator string    `json:"operator"`
	Start    time.Time `json:"start"`
	End      time.Time `json:"end"`
	Rerun    bool      `json:"rerun,omitempty"`
	AtSource bool      `json:"-"`

	Outcome string   `json:"outcome"`
	Routes  []string `json:"routes,omitempty"`
	// Target is the table, topic or file that took the row, and Version the row's, in decimal.
	Target  string `json:"target,omitempty"`
	Version string `json:"version,omitempty"`
	Code    string `json:"code,omitempty"`
	// Links names the other side of a join, and the other traced rows of an aggregate.
	Links []Ref `json:"links,omitempty"`
	Values
}

// Values is the part of a span that shows what rows hold. Error messages quote values, so they are part of it.
type Values struct {
	Error string `json:"error,omitempty"`
	Group Row    `json:"group,omitempty"`
	// Rows is the first few that left the step, or failed in it.
	Rows []Row `json:"rows,omitempty"`
}

// Row is some ports of a row, in order.
type Row []Value

// Value is one port of a row, as text. A long one ends in "…".
type Value struct {
	Port string `json:"port"`
	Text string `json:"text"`
}

func (r Row) String() string {
	var text []byte
	for i, value := range r {
		if i > 0 {
			text = append(text, ", "...)
		}
		text = fmt.Append(text, value.Port, "=", value.Text)
	}
	return string(text)
}
