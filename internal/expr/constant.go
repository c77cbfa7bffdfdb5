package expr

import (
	"strconv"
	"strings"

	"streamer/internal/batch"
)

// Constant is one typed value, with the text that it was read from. The zero value is empty text.
type Constant struct {
	text string
	kind constantKind
}

type constantKind uint8

const (
	textConstant constantKind = iota
	numberConstant
	booleanConstant
)

// ParseConstant reads a number or a boolean from text that is not quoted, and else takes it as a string.
// Digits with a leading zero, such as a postal code, are a string.
func ParseConstant(text string, quoted bool) Constant {
	switch _, err := parseNumber(text); {
	case quoted:
	case strings.EqualFold(text, "true") || strings.EqualFold(text, "false"):
		return Constant{text, booleanConstant}
	case err == nil && (len(text) == 1 || text[0] != '0' || !isDigit(text[1])):
		return Constant{text, numberConstant}
	}
	return Constant{text, textConstant}
}

// String returns the text that the constant was read from.
func (c Constant) String() string { return c.text }

// Column returns a new column whose one row is the constant.
func (c Constant) Column() *batch.Column {
	switch c.kind {
	case numberConstant:
		column, _ := parseNumber(c.text)
		return column
	case booleanConstant:
		return intColumn(batch.Boolean, bit(strings.EqualFold(c.text, "true")))
	}
	column := batch.NewColumn(batch.Of(batch.String).Required())
	column.AppendString(c.text)
	return column
}

// node returns the literal that stands for the constant.
func (c Constant) node() *Node {
	switch c.kind {
	case numberConstant:
		return &Node{Kind: NumberNode, Name: c.text}
	case booleanConstant:
		return &Node{Kind: CallNode, Name: strings.ToUpper(c.text)}
	}
	return &Node{Kind: TextNode, Name: c.text}
}

// parseNumber gives a literal the narrowest type that holds it exactly; one with an exponent is a double.
func parseNumber(text string) (*batch.Column, error) {
	digits := strings.TrimLeft(text, "+-")
	if digits == "" || numberPattern.FindString(digits) != digits {
		return nil, batch.ErrNotNumber
	}
	if strings.ContainsAny(text, "eE") {
		f, err := strconv.ParseFloat(text, 64)
		return &batch.Column{Type: batch.Of(batch.Double).Required(), Floats: []float64{f}}, err
	}
	whole, fraction, pointed := strings.Cut(digits, ".")
	t := batch.DecimalOf(max(len(strings.TrimLeft(whole, "0"))+len(fraction), 1), len(fraction))
	if t.Precision > batch.MaxPrecision {
		return nil, batch.ErrTooLarge
	}
	v, _, err := batch.ParseDecimal([]byte(text), t.Scale)
	for _, narrower := range []batch.Type{batch.Of(batch.Bigint), batch.Of(batch.Integer)} {
		if !pointed && narrower.Holds(v) {
			t = narrower
		}
	}
	column := batch.NewColumn(t.Required())
	column.AppendDecimal(v)
	return column, err
}

func intColumn(kind batch.Kind, v int64) *batch.Column {
	return &batch.Column{Type: batch.Of(kind).Required(), Ints: []int64{v}}
}

func bit(b bool) int64 {
	if b {
		return 1
	}
	return 0
}
