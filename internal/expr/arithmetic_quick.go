package expr

import (
	"math"

	"streamer/internal/batch"
)

// quickArithmetic is the tight loops. They look at no NULL and report no error:
// where a value is out of range, or the types have no such loop, it returns false.
func (s *site) quickArithmetic(operator byte) bool {
	a, b, out := s.args[0], s.args[1], s.out
	aShift, bShift := out.Type.Scale-a.Type.Scale, out.Type.Scale-b.Type.Scale
	narrow := len(a.Ints) > 0 && len(b.Ints) > 0 && max(aShift, bShift) <= batch.MaxNarrowPrecision
	switch operator {
	case '*':
		if aShift != b.Type.Scale {
			return false // the product is rounded
		}
		return narrow && multiplyNarrow(out, a.Ints, b.Ints) || !narrow && len(out.Wides) > 0 && multiplyWide(out, a, b)
	case '%':
		return narrow && out.Type.Kind == batch.Bigint && remainders(out.Ints, a.Ints, b.Ints)
	case '/':
		shift := aShift + b.Type.Scale
		return narrow && len(out.Wides) > 0 && shift <= batch.MaxNarrowPrecision && divideNarrow(out, a.Ints, b.Ints, batch.Pow10Int(shift))
	}
	direction := 1 - 2*bit(operator == '-')
	if narrow {
		return addNarrow(out, a.Ints, b.Ints, batch.Pow10Int(aShift), direction*batch.Pow10Int(bShift))
	}
	return aShift == 0 && bShift == 0 && len(out.Wides) > 0 && addWide(out, a, b, operator == '-')
}

// narrowLimit returns the greatest magnitude in a narrow column. It leaves the least bigint to the slow way.
func narrowLimit(t batch.Type) int64 {
	if t.Kind == batch.Decimal {
		return batch.Pow10Int(t.Precision) - 1
	}
	return math.MaxInt64
}

// outside is not 0 when the magnitude of v is above limit.
func outside(v batch.Int128, limit int64) int64 {
	return v.Hi ^ int64(v.Lo)>>63 | bit(v.Lo+uint64(limit) > 2*uint64(limit))
}

// allFit reports whether a wide column's values are within its precision. Their high halves mostly tell.
func allFit(out *batch.Column) bool {
	limit := batch.Pow10(out.Type.Precision).Hi
	for _, v := range out.Wides {
		if v.Hi^v.Hi>>63 >= limit && !batch.FitsPrecision(v, out.Type.Precision) {
			return false
		}
	}
	return true
}

func multiplyNarrow(out *batch.Column, a, b []int64) bool {
	b = b[:len(a)]
	if len(out.Wides) > 0 {
		products := out.Wides[:len(a)]
		for row := range a {
			products[row] = batch.Mul64(a[row], b[row])
		}
		return allFit(out)
	}
	products, limit, bad := out.Ints[:len(a)], narrowLimit(out.Type), int64(0)
	for row := range a {
		product := batch.Mul64(a[row], b[row])
		products[row] = int64(product.Lo)
		bad |= outside(product, limit)
	}
	return bad == 0
}

// multiplyWide is for the usual values of wide types, which would fit narrow ones.
func multiplyWide(out, a, b *batch.Column) bool {
	for row := range out.Wides {
		x, xFits := a.Decimal(row).Int64()
		y, yFits := b.Decimal(row).Int64()
		if !xFits || !yFits {
			return false
		}
		out.Wides[row] = batch.Mul64(x, y)
	}
	return allFit(out)
}

func addNarrow(out *batch.Column, a, b []int64, aFactor, bFactor int64) bool {
	b = b[:len(a)]
	if len(out.Wides) > 0 {
		sums := out.Wides[:len(a)]
		for row := range a {
			sums[row], _ = batch.Mul64(a[row], aFactor).Add(batch.Mul64(b[row], bFactor))
		}
		return allFit(out)
	}
	sums, limit, bad := out.Ints[:len(a)], narrowLimit(out.Type), int64(0)
	for row := range a {
		sum, _ := batch.Mul64(a[row], aFactor).Add(batch.Mul64(b[row], bFactor))
		sums[row] = int64(sum.Lo)
		bad |= outside(sum, limit)
	}
	return bad == 0
}

func addWide(out, a, b *batch.Column, subtract bool) bool {
	for row := range out.Wides {
		var ok bool
		if subtract {
			out.Wides[row], ok = a.Decimal(row).Sub(b.Decimal(row))
		} else {
			out.Wides[row], ok = a.Decimal(row).Add(b.Decimal(row))
		}
		if !ok {
			return false
		}
	}
	return allFit(out)
}

func remainders(out, a, b []int64) bool {
	for row := range out {
		if b[row] == 0 {
			return false
		}
		out[row] = a[row] % b[row]
	}
	return true
}

func divideNarrow(out *batch.Column, a, b []int64, factor int64) bool {
	for row := range out.Wides {
		switch {
		case b[row] != 0:
			out.Wides[row] = batch.Mul64(a[row], factor).QuoRound(batch.Wide(b[row]))
		case !out.IsNull(row):
			return false
		}
	}
	return allFit(out)
}
