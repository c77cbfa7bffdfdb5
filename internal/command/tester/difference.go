package tester

import (
	"fmt"
	"strings"
)

// JSON is a row as a JSON object.
type JSON string

// MarshalJSON implements json.Marshaler.
func (j JSON) MarshalJSON() ([]byte, error) { return []byte(j), nil }

// Difference is one way in which a run differs from its case.
type Difference struct {
	Step string `json:"step,omitempty"`
	// Line is where the expected row is written.
	Line int `json:"line,omitempty"`
	// A missing row has no Got, and an unexpected one no Expected.
	Expected JSON `json:"expected,omitempty"`
	Got      JSON `json:"got,omitempty"`
	// Ports names those that differ. Order is set if only the order of the rows does.
	Ports []string `json:"ports,omitempty"`
	Order bool     `json:"order,omitempty"`
	// Error is a row error or a failed run that was not expected, or says that an expected one did not happen.
	Error string `json:"error,omitempty"`
}

// Lines spells the difference for people.
func (d Difference) Lines() []string {
	expected, got := "  - "+string(d.Expected), "  + "+string(d.Got)
	switch {
	case d.Error != "" && d.Got == "":
		return []string{d.Error}
	case d.Error != "":
		return []string{fmt.Sprintf("%s: a row failed, and the case does not expect %[1]s.errors: %s", d.Step, d.Error), got}
	case d.Got == "":
		return []string{fmt.Sprintf("%s: the row on line %d is missing", d.Step, d.Line), expected}
	case d.Expected == "":
		return []string{d.Step + ": a row that is not expected", got}
	case d.Order:
		return []string{fmt.Sprintf("%s: the rows are right, but another stands in the place of line %d", d.Step, d.Line), expected, got}
	}
	return []string{fmt.Sprintf("%s: the row on line %d differs in %s", d.Step, d.Line, strings.Join(d.Ports, ", ")), expected, got}
}
