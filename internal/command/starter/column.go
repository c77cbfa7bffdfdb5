package starter

import (
	"regexp"
	"slices"

	"streamer/internal/batch"
	"streamer/internal/guess"
)

// A fraction of up to exactScale digits, such as a price, is kept exact, with room for longer ones than the sample has.
const exactScale, roomyScale = 6, 12

// column is the sampled values of one port, as text.
type column struct {
	values []string
	blank  bool
}

func (c *column) see(text string) {
	if text == "" {
		c.blank = true
	} else {
		c.values = append(c.values, text)
	}
}

func (c *column) seen() bool { return c.blank || len(c.values) > 0 }

var (
	wholeNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)$`)
	anyNumber   = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)
)

func (c *column) all(pattern *regexp.Regexp) bool {
	return !slices.ContainsFunc(c.values, func(value string) bool { return !pattern.MatchString(value) })
}

// typed returns the widest type of the kind that every value is written in, as the sample is not the whole topic.
func (c *column) typed() (typ batch.Type, note string) {
	if len(c.values) == 0 {
		return batch.Of(batch.String), "always empty in the sample"
	}
	var plain guess.Column
	for _, value := range c.values {
		plain.See([]byte(value))
	}
	switch typ = plain.Type(); {
	case typ.Kind == batch.Bigint:
	case c.all(wholeNumber):
		typ = batch.DecimalOf(batch.MaxPrecision, 0)
	case typ.Kind == batch.Decimal && typ.Scale <= exactScale:
		typ = batch.DecimalOf(batch.MaxPrecision, roomyScale)
	case c.all(anyNumber):
		typ = batch.Of(batch.Double)
	}
	parsed := batch.NewColumn(typ)
	if slices.ContainsFunc(c.values, func(value string) bool { return parsed.AppendParsed([]byte(value), nil) != nil }) && typ.Kind != batch.String {
		if typ.Kind == batch.Timestamp {
			return batch.Of(batch.String), "has digits past the microsecond; to make it a timestamp, add nanoseconds: cut at the top"
		}
		return batch.Of(batch.String), "some values do not fit " + typ.String()
	}
	return typ, ""
}

// epochNote says how to read numbers that would all be times of this century in one unit.
func (c *column) epochNote(port string) string {
	var unit batch.TimeUnit
	for _, value := range c.values {
		likely, at, ok := batch.LikelyUnit([]byte(value))
		if !ok || likely == batch.UnitDays || unit != batch.NoUnit && likely != unit || at.Year() < 2000 || at.Year() >= 2100 {
			return ""
		}
		unit = likely
	}
	if unit == batch.NoUnit {
		return ""
	}
	return "if it is a time, make it a timestamp, and give the source " + batch.UnitSetting(port, unit)
}

// shortestCode is the fewest digits of what may be a postal code or an account number.
const shortestCode = 4

// typedText is typed for values that are not written as numbers. Digits of one width may be a code, whose
// leading zeros the sample happens to lack, so they stay text.
func (c *column) typedText() (typ batch.Type, note string) {
	typ, note = c.typed()
	otherWidth := func(value string) bool { return len(value) != len(c.values[0]) || len(value) < shortestCode }
	if typ.Kind.Numeric() && c.all(wholeNumber) && !slices.ContainsFunc(c.values, otherWidth) {
		return batch.Of(batch.String), "may be a code; if it is a number, make it " + typ.String()
	}
	return typ, note
}
