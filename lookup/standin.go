package lookup

import (
	"bytes"
	"context"
	"regexp"
	"slices"

	"streamer/batch"
)

// typeLikeTable gives types to the text of a file that stands in for a table, so that later steps type as they
// would with the table: those that are known, and else the ones that every value is plainly written in.
func (f *file) typeLikeTable(ctx context.Context, columns, known batch.Schema) error {
	guesses := make([]guess, len(columns))
	err := f.each(ctx, func(rows *batch.Batch, _ *batch.Failures) {
		for i, c := range rows.Columns {
			for row := range rows.Len() {
				if c.Type.Kind == batch.String && !c.IsNull(row) && len(c.Bytes(row)) > 0 {
					guesses[i].see(c.Bytes(row))
				}
			}
		}
	})
	for i := range columns {
		if at := known.Index(columns[i].Name); at >= 0 && columns[i].Type.Kind == batch.String {
			columns[i].Type = known[at].Type
		} else if len(guesses[i].possible) > 0 {
			columns[i].Type = guesses[i].best()
		}
	}
	return err
}

type plainForm struct {
	kind    batch.Kind
	pattern *regexp.Regexp
}

// plainForms is in order of preference. A number with a leading zero is a code, and stays text.
var plainForms = []plainForm{
	{batch.Bigint, regexp.MustCompile(`^-?(0|[1-9]\d{0,17})$`)},
	{batch.Decimal, regexp.MustCompile(`^-?(0|[1-9]\d{0,17})(\.\d{1,18})?$`)},
	{batch.Boolean, regexp.MustCompile(`^(?i:true|false)$`)},
	{batch.Date, regexp.MustCompile(`^\d{4}-\d\d-\d\d$`)},
	{batch.Timestamp, regexp.MustCompile(`^\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.Z+-]*)?$`)},
}

// guess narrows down the type of a column of text.
type guess struct {
	seen         bool
	possible     []plainForm
	whole, scale int // the most characters before a point, and after it
}

func (g *guess) see(text []byte) {
	if !g.seen {
		g.seen, g.possible = true, slices.Clone(plainForms)
	}
	g.possible = slices.DeleteFunc(g.possible, func(form plainForm) bool { return !form.pattern.Match(text) })
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	g.whole, g.scale = max(g.whole, len(whole)), max(g.scale, len(fraction))
}

func (g *guess) best() batch.Type {
	if kind := g.possible[0].kind; kind != batch.Decimal {
		return batch.Of(kind)
	}
	return batch.DecimalOf(max(g.whole+g.scale, batch.MaxNarrowPrecision), g.scale)
}
