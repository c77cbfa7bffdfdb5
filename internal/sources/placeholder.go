package sources

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"streamer/internal/batch"
	"streamer/schemas/debezium"
)

const defaultPlaceholder, noPlaceholder = "__debezium_unavailable_value", "none"

// placeholderGuard keeps Debezium's placeholder out of a port for which nothing remembers the value that it stands for.
type placeholderGuard struct {
	port  int
	forms [][]byte // as batch.Column.AppendValue writes them
	// sizes has a bit for the length of each form, so that most values need no second look.
	sizes   uint64
	message string
}

func sizeBit(s batch.Span) uint64 { return 1 << min(uint(s.Len()), 63) }

func (s *Source) planPlaceholderGuards(stated string) {
	placeholder, columns := cmp.Or(stated, defaultPlaceholder), s.fields
	advice := "to keep the key's last value, write format: debezium in the source and rebuild; to store the text as it is, write placeholder: none"
	switch {
	case s.Changes != nil && stated == noPlaceholder:
		placeholder, columns, advice = defaultPlaceholder, s.Changes.columns, "remove placeholder: none, and take a new snapshot of the table"
	case s.Changes != nil || stated == noPlaceholder || s.sql != nil:
		return
	}
	for i, port := range s.Ports[:columns] {
		guard := placeholderGuard{port: i, forms: debezium.Placeholders(placeholder, port.Type),
			message: fmt.Sprintf("%s holds %s, which Debezium writes for an unchanged large value; %s", port.Name, placeholder, advice)}
		for _, form := range guard.forms {
			c := batch.NewColumn(port.Type)
			if _, err := c.ReadValue(form); err == nil {
				guard.sizes |= sizeBit(c.Spans[0])
			}
		}
		if guard.sizes != 0 {
			s.guards = append(s.guards, guard)
		}
	}
}

func (g *placeholderGuard) check(rows *batch.Batch, failures *batch.Failures) {
	c := rows.Columns[g.port]
	var room [128]byte
	for row, span := range c.Spans {
		if g.sizes&sizeBit(span) == 0 || !g.mayStart(c, span) || rows.Meta[row].Change == batch.Delete {
			continue
		}
		value := c.AppendValue(room[:0], row)
		if slices.ContainsFunc(g.forms, func(form []byte) bool { return bytes.Equal(form, value) }) {
			failures.Add(row, batch.CodeNull, g.message)
		}
	}
}

// mayStart looks at the first byte of text. A form ends with its text.
func (g *placeholderGuard) mayStart(c *batch.Column, span batch.Span) bool {
	return c.Items != nil || slices.ContainsFunc(g.forms, func(form []byte) bool {
		return len(form) > span.Len() && form[len(form)-span.Len()] == c.Data[span.Start]
	})
}
