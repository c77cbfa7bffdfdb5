package guess

import (
	"strings"
	"testing"
)

func TestType(t *testing.T) {
	for values, want := range map[string]string{
		"1,-20":                          "bigint",
		"1,007":                          "string",
		"1,2.50":                         "decimal(18,2)",
		"TRUE,false":                     "boolean",
		"2026-01-31":                     "date",
		"2026-01-31,2026-01-31 14:30:00": "timestamp",
		"2026-01-31,0000-00-00":          "string",
		"2026-01-31 24:30":               "string",
	} {
		var column Column
		for value := range strings.SplitSeq(values, ",") {
			column.See([]byte(value))
		}
		if got := column.Type().String(); got != want {
			t.Errorf("%s gave %s, want %s", values, got, want)
		}
	}
}
