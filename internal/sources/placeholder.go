package sources

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"

	"streamer/internal/batch"
	"streamer/schemas/debezium"
)

const defaultPlaceholder, noPlaceholder = "__debezium_unavailable_value", "none"

// placeholderGuard keeps Debezium's placeholder out of a port for which nothing remembers the value that it stands for.
type placeholderGuard struct {
	port  int
	forms [][]byte // as batch.Column.AppendValue writes them
	// sizes has, by the first byte of a text, a bit for the length of each form, so that next to no value needs a second look.
	sizes    [256]uint64
	shortest int
	message  string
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
		guard := placeholderGuard{port: i, shortest: math.MaxInt, forms: debezium.Placeholders(placeholder, port.Type),
			message: fmt.Sprintf("%s holds %s, which Debezium writes for an unchanged large value; %s", port.Name, placeholder, advice)}
		for _, form := range guard.forms {
			c := batch.NewColumn(port.Type)
			if _, err := c.ReadValue(form); err == nil {
				guard.sizes[textOf(c)[0]] |= sizeBit(c.Spans[0])
				guard.shortest = min(guard.shortest, c.Spans[0].Len())
			}
		}
		if len(guard.forms) > 0 {
			s.guards = append(s.guards, guard)
		}
	}
}

// textOf returns a zero byte for a column that has no text, such as one of arrays.
func textOf(c *batch.Column) []byte {
	if len(c.Data) == 0 {
		return []byte{0}
	}
	return c.Data
}

func (g *placeholderGuard) check(rows *batch.Batch, failures *batch.Failures) {
	c := rows.Columns[g.port]
	text, shortest := textOf(c), g.shortest
	for row, span := range c.Spans {
		if span.Len() < shortest || g.sizes[text[min(uint(span.Start), uint(len(text)-1))]]&sizeBit(span) == 0 {
			continue
		}
		if g.holds(c, row) && rows.Meta[row].Change != batch.Delete {
			failures.Add(row, batch.CodeNull, g.message)
		}
	}
}

func (g *placeholderGuard) holds(c *batch.Column, row int) bool {
	var room [128]byte
	value := c.AppendValue(room[:0], row)
	return slices.ContainsFunc(g.forms, func(form []byte) bool { return bytes.Equal(form, value) })
}
