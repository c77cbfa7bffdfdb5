package expr

import (
	"bytes"

	"streamer/internal/batch"
)

// compare builds all six comparisons from "equal" and "less". As in sorting and grouping, NaN equals itself.
func compare(c *call) *term {
	a, b := c.args[0], c.args[1]
	if exact(a.typ.Kind) && exact(b.typ.Kind) {
		x, y := digitsOf(a), digitsOf(b)
		if max(wholeDigits(x), wholeDigits(y))+max(x.Scale, y.Scale) > batch.MaxPrecision {
			a, b = integers(compareScaled)(c.with(a, b)), intTerm(0)
		}
	}
	aligned := c.with(c.align([]*term{a, b})...)
	test, left, right, inverted := less, 0, 1, c.name == "<>" || c.name == "<=" || c.name == ">="
	switch c.name {
	case "=", "<>":
		test = equal
	case ">", "<=":
		left, right = 1, 0
	}
	return harmless(aligned.columnwise(batch.Of(batch.Boolean), func(s *site) {
		test(s.out.Ints, s.args[left], s.args[right], bit(inverted))
	}))
}

// compareScaled orders decimals that no one type holds. One that overflows at the other's scale is the larger.
func compareScaled(s *site) int {
	a, b, aScale, bScale := s.decimal(0), s.decimal(1), s.args[0].Type.Scale, s.args[1].Type.Scale
	x, aFits := batch.Rescale(a, aScale, max(aScale, bScale))
	y, bFits := batch.Rescale(b, bScale, max(aScale, bScale))
	switch {
	case !aFits:
		return a.Sign()
	case !bFits:
		return -b.Sign()
	}
	return x.Cmp(y)
}

// equal sets each of out to whether the columns' values are equal, exclusive-or flip. It does not look at NULLs.
func equal(out []int64, a, b *batch.Column, flip int64) {
	switch a.Type.Storage() {
	case batch.InInts:
		equalValues(out, a.Ints, b.Ints, flip)
	case batch.InWides:
		equalValues(out, a.Wides, b.Wides, flip)
	case batch.InFloats:
		equalValues(out, a.Floats, b.Floats, flip)
		compareNaNs(out, a, b, 0, flip)
	case batch.InBytes:
		xs, ys := a.Spans[:len(out)], b.Spans[:len(out)]
		for row := range out {
			x, y := xs[row], ys[row]
			out[row] = flip
			if x.Len() == y.Len() {
				out[row] ^= bit(bytes.Equal(a.Data[x.Start:x.End], b.Data[y.Start:y.End]))
			}
		}
	}
}

func equalValues[T comparable](out []int64, a, b []T, flip int64) {
	a, b = a[:len(out)], b[:len(out)]
	for row := range out {
		out[row] = bit(a[row] == b[row]) ^ flip
	}
}

// less is as equal, for a < b.
func less(out []int64, a, b *batch.Column, flip int64) {
	switch {
	case len(a.Ints) > 0:
		lessValues(out, a.Ints, b.Ints, flip)
	case len(a.Floats) > 0:
		lessValues(out, a.Floats, b.Floats, flip)
		compareNaNs(out, a, b, -1, flip)
	case a.Type.Kind == batch.Decimal:
		for row, x := range a.Wides {
			y := b.Wides[row]
			out[row] = bit(x.Hi-bit(x.Lo < y.Lo) < y.Hi) ^ flip
		}
	default:
		for row := range out {
			out[row] = bit(batch.Compare(a, row, b, row) < 0) ^ flip
		}
	}
}

func lessValues[T int64 | float64](out []int64, a, b []T, flip int64) {
	a, b = a[:len(out)], b[:len(out)]
	for row := range out {
		out[row] = bit(a[row] < b[row]) ^ flip
	}
}

// compareNaNs mends the rows that the processor's comparison leaves unordered.
func compareNaNs(out []int64, a, b *batch.Column, order int, flip int64) {
	ys := b.Floats[:len(a.Floats)]
	for row, x := range a.Floats {
		if !isFinite(x - ys[row]) {
			out[row] = bit(batch.Compare(a, row, b, row) == order) ^ flip
		}
	}
}
