package lineage

import (
	"strings"

	"streamer/internal/batch"
)

// longestValue is in bytes.
const longestValue = 200

// RowOf returns the given ports of a row, as JSON spells them; or with no ports given, all that are not hidden.
func RowOf(rows *batch.Batch, row int, ports ...int) Row {
	if len(ports) == 0 {
		for i, port := range rows.Ports {
			if !port.Hidden {
				ports = append(ports, i)
			}
		}
	}
	values := make(Row, len(ports))
	for i, port := range ports {
		values[i] = Value{rows.Ports[port].Name, Shorten(string(rows.Columns[port].AppendJSON(nil, row)), longestValue)}
	}
	return values
}

// Shorten cuts text that has more than limit bytes, and marks the cut.
func Shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
