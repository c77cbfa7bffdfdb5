package sqldb

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"

	"streamer/internal/batch"
)

// field is a column with the values for it.
type field struct {
	*column
	values *batch.Column
}

func namesOf(fields []field) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	return names
}

// typeFor returns the type that a port's values are converted to, and whether the column can take them at all.
func (c *column) typeFor(port batch.Type) (batch.Type, bool) {
	to := c.holds
	if to.Kind == batch.Decimal && to.Precision > batch.MaxPrecision {
		scale := min(to.Scale, batch.MaxNarrowPrecision)
		if port.Kind.Countable() && port.Kind != batch.Double {
			scale = min(to.Scale, port.Scale)
		}
		to = batch.DecimalOf(min(to.Precision-to.Scale+scale, batch.MaxPrecision), scale)
	}
	return to, to.Kind != batch.Null && batch.CanConvert(port, to)
}

// fitter converts one port's values for a column. It is for one goroutine.
type fitter struct {
	*column
	converter *batch.Converter
	zone      *batch.Zone
	// spelled holds the text of values that have another type, and shown what the zone's clocks show. Either may be nil.
	spelled, shown *batch.Column
}

func newFitter(port batch.Type, c *column, zone *batch.Zone) *fitter {
	f := &fitter{column: c, zone: zone}
	to, _ := c.typeFor(port)
	if to.Kind == batch.String && port.Kind != batch.Null && port.Storage() != batch.InBytes {
		port = batch.Of(batch.String)
		f.spelled = batch.NewColumn(port)
	}
	if c.is(wallClock) {
		f.shown = batch.NewColumn(to)
	}
	f.converter = batch.NewExactConverter(port, to, batch.PortText(zone))
	return f
}

// fit returns the values as the column stores them, until the next call. It fails those that the database would change.
func (f *fitter) fit(values *batch.Column, unfit *batch.Failures) *batch.Column {
	if f.spelled != nil {
		values = f.spell(values)
	}
	if values = f.converter.Convert(values, unfit); f.shown != nil {
		values = f.show(values, unfit)
	}
	problem := f.problem(values)
	for row := 0; problem != nil && row < values.Len(); row++ {
		if values.IsNull(row) {
			continue
		}
		if what := problem(row); what != "" {
			unfit.Add(row, batch.CodeOverflow, batch.Quote(values.AppendText(nil, row))+" "+what)
		}
	}
	return values
}

func (f *fitter) spell(values *batch.Column) *batch.Column {
	out := f.spelled
	out.Reset()
	for row := range values.Len() {
		start := len(out.Data)
		if f.is(arrayOfText) && values.Type.Kind == batch.Array && !values.IsNull(row) {
			out.Data = appendArray(out.Data, values, row)
		} else {
			out.Data = values.AppendText(out.Data, row)
		}
		out.EndBytes(start)
	}
	out.Nulls = append(out.Nulls, values.Nulls...)
	return out
}

func (f *fitter) show(instants *batch.Column, unfit *batch.Failures) *batch.Column {
	out := f.shown
	out.Resize(instants.Len())
	out.Nulls = append(out.Nulls, instants.Nulls...)
	for row, instant := range instants.Ints {
		if instants.IsNull(row) {
			continue
		}
		switch out.Ints[row] = f.zone.ToLocal(instant); {
		case out.Ints[row] < batch.MinTimestamp || out.Ints[row] > batch.MaxTimestamp:
			unfit.Add(row, batch.CodeOverflow,
				fmt.Sprintf("%s is outside the years 1 to 9999 in the topology's timezone", instants.AppendText(nil, row)))
		case f.zone.FromLocal(out.Ints[row]) != instant:
			unfit.Add(row, batch.CodeOverflow, fmt.Sprintf("%s is in an hour that the clocks show twice, and the column has no zone to tell which; "+
				"give it one, or set the topology's timezone to UTC", instants.AppendText(nil, row)))
		}
	}
	return out
}

// problem returns what says of a value why the column would not keep it, or nil if it keeps all of its type.
func (c *column) problem(values *batch.Column) func(row int) string {
	when := func(wrong bool, what string) string {
		if wrong {
			return what
		}
		return ""
	}
	switch kind := values.Type.Kind; {
	case c.greatest != 0:
		what := fmt.Sprintf("is outside %d to %d", c.least, c.greatest)
		return func(row int) string { return when(values.Ints[row] < c.least || values.Ints[row] > c.greatest, what) }
	case kind == batch.Timestamp && c.unit > 0:
		return func(row int) string { return when(values.Ints[row]%c.unit != 0, finerThanKept) }
	case kind == batch.Double && (c.size == 4 || c.is(finite)):
		return func(row int) string { return c.floatProblem(values.Floats[row]) }
	case kind == batch.Binary && c.size > 0:
		what := fmt.Sprintf("does not have %d bytes", c.size)
		return func(row int) string { return when(values.Spans[row].Len() != c.size, what) }
	case kind == batch.String && (c.is(padded|noNUL) || c.labels != nil || c.unit > 0):
		return func(row int) string { return c.textProblem(values.Bytes(row)) }
	}
	return nil
}

const finerThanKept = "has a finer fraction of a second than the column keeps; use TRUNC"

func (c *column) floatProblem(value float64) string {
	switch single := float32(value); {
	case math.IsNaN(value) || math.IsInf(value, 0):
		if c.is(finite) {
			return "is no number that this database stores"
		}
	case c.size == 4 && float64(single) != value:
		if shortest, _ := strconv.ParseFloat(strconv.FormatFloat(float64(single), 'g', -1, 32), 64); shortest != value {
			return "has more digits than the column keeps; use ROUND"
		}
	}
	return ""
}

func (c *column) textProblem(text []byte) string {
	switch {
	case c.is(noNUL) && bytes.IndexByte(text, 0) >= 0:
		return "holds a NUL character, which no text of this database does; remove it with REPLACECHR"
	case c.is(padded) && bytes.HasSuffix(text, []byte(" ")):
		return "ends in a space, which the column drops; use RTRIM"
	case c.labels != nil && !slices.Contains(c.labels, string(text)):
		return "is no value of the column's ENUM"
	case c.unit > 0:
		_, fraction, _ := bytes.Cut(text, []byte("."))
		fraction = bytes.TrimRight(fraction[:len(fraction)-len(bytes.TrimLeft(fraction, "0123456789"))], "0")
		if len(fraction) > 6 || batch.Pow10Int(6-len(fraction)) < c.unit {
			return finerThanKept
		}
	}
	return ""
}

// rowFitter converts whole rows for a table. It is for one goroutine.
type rowFitter struct {
	*binding
	fitters []*fitter // by port; nil where the table has no column
	unfit   batch.Failures
}

func (b *binding) newFitter() *rowFitter {
	f, zone := &rowFitter{binding: b, fitters: make([]*fitter, len(b.Ports))}, batch.NewZone(b.zone).With(b.Nanos)
	for port, c := range b.columns {
		if c != nil {
			f.fitters[port] = newFitter(b.Ports[port].Type, c, zone)
		}
	}
	return f
}

// fit returns a field for each port, and adds the rows that the table cannot take to failures. A field may have no column.
func (f *rowFitter) fit(columns []*batch.Column, meta []batch.Meta, failures *batch.Failures) []field {
	for row := 0; !f.Keyed && row < len(meta); row++ {
		if meta[row].Change == batch.Delete {
			failures.Add(row, batch.CodeRejected, "a delete cannot go into a table that has no key")
		}
	}
	fields := make([]field, len(columns))
	for port, fitter := range f.fitters {
		if fitter == nil {
			continue
		}
		f.unfit.Reset()
		fields[port] = field{fitter.column, fitter.fit(columns[port], &f.unfit)}
		isKey, effect := slices.Contains(f.Key, port), ""
		// An update leaves a column alone that it does not list, so only the database can tell whether that needs a value.
		if isKey || fitter.notNull && (!f.Partial || slices.Contains(f.Update, port)) {
			for row, null := range columns[port].Nulls {
				if null {
					f.unfit.Add(row, batch.CodeNull, "NULL is not allowed")
				}
			}
		}
		if f.Keyed && !isKey {
			effect = "; any earlier row of this key is still in the table"
		}
		for _, failure := range f.unfit.List() {
			if isKey || meta[failure.Row].Change != batch.Delete {
				failures.Add(int(failure.Row), failure.Code, fmt.Sprintf("column %q: %s%s", fitter.name, failure.Message, effect))
			}
		}
	}
	return fields
}
