package tester

import (
	"bytes"
	"errors"
	"math"
	"slices"

	"streamer/internal/batch"
	"streamer/internal/suggest"
)

// messagePort is compared by what it contains, so that a case need not spell out a whole message.
const messagePort = "error_message"

// tolerance is the share by which doubles may differ, as few decimal fractions have an exact double.
const tolerance = 1e-12

// appendTo adds the value to a column, unless its type would refuse or round it.
func (v *value) appendTo(c *batch.Column, zone *batch.Zone) error {
	if v.isNull() {
		c.AppendNull()
		return nil
	}
	if kind := c.Type.Kind; kind.Numeric() && kind != batch.Double {
		if _, exact, err := batch.ParseDecimal([]byte(v.Text.Value), c.Type.Scale); err == nil && !exact {
			return v.Pos.Errorf("the port is %s, which cannot hold %s", c.Type.Nullable(), v.Text.Value)
		}
	}
	if bad := (batch.TextReader{Zone: zone}).AppendFromJSON(c, v.appendJSON(nil)); bad != nil {
		return v.Pos.Errorf("%s", bad.Message)
	}
	return nil
}

// pattern is an expected row: the values of some ports.
type pattern struct {
	line   int
	ports  []int
	values []*batch.Column // of one row each
}

func newPatterns(step string, rows []row, ports batch.Schema, zone *batch.Zone) ([]pattern, error) {
	patterns := make([]pattern, len(rows))
	var problems []error
	for i, r := range rows {
		p := &patterns[i]
		p.line = r.Line
		for _, field := range r.Value {
			port := ports.Index(field.Key.Value)
			if port < 0 {
				problems = append(problems,
					field.Key.Errorf("%s has no port %q%s", step, field.Key.Value, suggest.Hint(field.Key.Value, ports.Names())))
				continue
			}
			column := batch.NewColumn(ports[port].Type)
			problems = append(problems, field.Value.appendTo(column, zone))
			p.ports, p.values = append(p.ports, port), append(p.values, column)
		}
	}
	return patterns, errors.Join(problems...)
}

// agrees compares the pattern's i-th value with a row's.
func (p *pattern) agrees(i int, rows *batch.Batch, row int) bool {
	want, got := p.values[i], rows.Columns[p.ports[i]]
	switch {
	case want.IsNull(0) || got.IsNull(row):
		return want.IsNull(0) == got.IsNull(row)
	case batch.Compare(want, 0, got, row) == 0:
		return true
	case want.Type.Kind == batch.Double:
		return math.Abs(got.Floats[row]/want.Floats[0]-1) <= tolerance
	}
	return rows.Ports[p.ports[i]].Name == messagePort && want.Type.Kind == batch.String && bytes.Contains(got.Bytes(row), want.Bytes(0))
}

// agreement counts the ports that agree.
func (p *pattern) agreement(rows *batch.Batch, row int) (n int) {
	for i := range p.ports {
		if p.agrees(i, rows, row) {
			n++
		}
	}
	return n
}

func (p *pattern) matches(rows *batch.Batch, row int) bool {
	for i := range p.ports {
		if !p.agrees(i, rows, row) {
			return false
		}
	}
	return true
}

// pair returns, for each row, the pattern that it meets, or -1. A pattern that names few ports may meet several rows,
// so it gives way to one that has no other choice.
func pair(patterns []pattern, rows *batch.Batch) (owners []int) {
	owners = slices.Repeat([]int{-1}, rows.Len())
	tried := make([]bool, rows.Len())
	var claim func(p int) bool
	claim = func(p int) bool {
		for _, free := range []bool{true, false} {
			for row, owner := range owners {
				if free == (owner < 0) && !tried[row] && patterns[p].matches(rows, row) {
					if tried[row] = true; free || claim(owner) {
						owners[row] = p
						return true
					}
				}
			}
		}
		return false
	}
	for p := range patterns {
		clear(tried)
		claim(p)
	}
	return owners
}

// compare says how rows differ from the patterns.
func compare(patterns []pattern, rows *batch.Batch, ordered bool) (differences []Difference) {
	owners := pair(patterns, rows)
	var named []int
	for i, p := range patterns {
		named = append(named, p.ports...)
		if slices.Contains(owners, i) {
			continue
		}
		nearest, most := -1, 0
		for row, owner := range owners {
			if n := p.agreement(rows, row); owner < 0 && n > most {
				nearest, most = row, n
			}
		}
		if nearest < 0 {
			differences = append(differences, Difference{Line: p.line, Expected: p.describe(rows.Ports)})
			continue
		}
		owners[nearest] = i
		d := Difference{Line: p.line, Expected: p.describe(rows.Ports), Got: describe(rows, nearest, p.ports)}
		for v, port := range p.ports {
			if !p.agrees(v, rows, nearest) {
				d.Ports = append(d.Ports, rows.Ports[port].Name)
			}
		}
		differences = append(differences, d)
	}
	slices.Sort(named)
	for row, owner := range owners {
		if owner < 0 {
			differences = append(differences, Difference{Got: describe(rows, row, slices.Compact(slices.Clone(named)))})
		}
	}
	if ordered && len(differences) == 0 {
		for row, p := range patterns {
			if !p.matches(rows, row) {
				return []Difference{{Line: p.line, Expected: p.describe(rows.Ports), Got: describe(rows, row, p.ports), Order: true}}
			}
		}
	}
	return differences
}

func (p *pattern) describe(ports batch.Schema) JSON {
	return JSON(visible(ports.Pick(p.ports), p.values).AppendJSON(nil, 0))
}

// describe spells some ports of a row, or with none, all.
func describe(rows *batch.Batch, row int, ports []int) JSON {
	if len(ports) > 0 {
		rows = visible(rows.Ports.Pick(ports), rows.Pick(nil, ports))
	}
	return JSON(rows.AppendJSON(nil, row))
}

func visible(ports batch.Schema, columns []*batch.Column) *batch.Batch {
	for i := range ports {
		ports[i].Hidden = false
	}
	return &batch.Batch{Ports: ports, Columns: columns}
}
