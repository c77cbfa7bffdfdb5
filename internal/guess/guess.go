// Package guess finds the type that a column of text is written in.
package guess

import (
	"bytes"
	"regexp"
	"slices"

	"streamer/internal/batch"
)

type plainForm struct {
	kind    batch.Kind
	pattern *regexp.Regexp
}

// fits also asks the calendar, which lacks days such as MySQL's 0000-00-00.
func (f plainForm) fits(text []byte) bool {
	return f.pattern.Match(text) &&
		(!f.kind.Temporal() || batch.NewColumn(batch.Of(f.kind)).AppendParsed(text, batch.NewZone(nil).With(batch.CutNanos)) == nil)
}

// plainForms is in order of preference. A number with a leading zero is a code, and stays text.
var plainForms = []plainForm{
	{batch.Bigint, regexp.MustCompile(`^-?(0|[1-9]\d{0,17})$`)},
	{batch.Decimal, regexp.MustCompile(`^-?(0|[1-9]\d{0,17})(\.\d{1,18})?$`)},
	{batch.Boolean, regexp.MustCompile(`^(?i:true|false)$`)},
	{batch.Date, regexp.MustCompile(`^\d{4}-\d\d-\d\d$`)},
	{batch.Timestamp, regexp.MustCompile(`^\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.Z+-]*)?$`)},
}

// Column narrows down the type of a column of text. The zero value has seen nothing.
type Column struct {
	seen         bool
	possible     []plainForm
	whole, scale int // the most characters before a point, and after it
}

// See takes one more value into account.
func (g *Column) See(text []byte) {
	if !g.seen {
		g.seen, g.possible = true, slices.Clone(plainForms)
	}
	g.possible = slices.DeleteFunc(g.possible, func(form plainForm) bool { return !form.fits(text) })
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	g.whole, g.scale = max(g.whole, len(whole)), max(g.scale, len(fraction))
}

// Type returns the first type that every value is plainly written in, or else string.
func (g *Column) Type() batch.Type {
	if len(g.possible) == 0 {
		return batch.Of(batch.String)
	}
	if kind := g.possible[0].kind; kind != batch.Decimal {
		return batch.Of(kind)
	}
	return batch.DecimalOf(max(g.whole+g.scale, batch.MaxNarrowPrecision), g.scale)
}
