package expr

import (
	"strings"
	"testing"

	"streamer/internal/batch/batchtest"
)

func TestNotWithTwoReadingsIsRefused(t *testing.T) {
	scope := Scope{
		Ports: batchtest.Ports(t, "kind integer, name string, paid boolean, sent boolean"),
		Env:   &Env{Routines: map[string]Routine{"other": {Args: batchtest.Ports(t, "n integer"), Value: "NOT n = 2"}}},
	}
	for text, readings := range map[string][]string{
		"NOT kind = 2":                {"NOT (kind = 2),", "(NOT kind) = 2,"},
		"NOT kind = 1":                {"NOT (kind = 1),", "(NOT kind) = 1,"},
		"paid AND not kind>2 OR sent": {"NOT (kind>2),", "(NOT kind)>2,"},
		"NOT name <> 'a'":             {"NOT (name <> 'a'),", "(NOT name) <> 'a',"},
		"IIF(Not(kind) + 1 > 2, 1)":   {"NOT ((kind) + 1 > 2),", "(NOT (kind)) + 1 > 2,"},
		"NOT paid = kind":             {"NOT (paid = kind),"},
		"NOT paid < sent":             {"NOT (paid < sent),"},
		"NOT paid = sent = kind":      {"NOT (paid = sent = kind),"},
		"paid = NOT kind = 2":         {"NOT (kind = 2),"},
		"NOT paid || name":            {"NOT (paid || name),"},
		"other(kind)":                 {"NOT (n = 2),"},
	} {
		_, err := Compile(text, scope)
		for _, reading := range readings {
			if err == nil || !strings.Contains(err.Error(), reading) {
				t.Errorf("%s gives %v, which lacks %q", text, err, reading)
			}
		}
	}
	for _, text := range []string{
		"NOT (kind = 2)", "(NOT kind) = 2", "NOT paid AND kind = 2", "kind = NOT paid",
		"NOT paid = sent", "NOT ISNULL(name) <> 1", "NOT kind = 0", "NOT kind = FALSE",
	} {
		if _, err := Compile(text, scope); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
}
