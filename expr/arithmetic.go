package expr

import (
	"bytes"
	"math"
	"math/big"

	"streamer/batch"
)

const (
	// quotientScale is the least number of decimal places in a quotient of exact numbers.
	quotientScale = 16
	// productScale is the least number of decimal places kept of a product whose type would pass 38 digits.
	productScale = 20
)

func arithmetic(operator byte) binder {
	return func(c *call) *term {
		a, b := c.args[0], c.args[1]
		if a.typ.Kind == batch.Double || b.typ.Kind == batch.Double {
			double := batch.Of(batch.Double)
			return c.with(c.convert(a, double), c.convert(b, double)).columnwise(double, func(s *site) { s.floatArithmetic(operator) })
		}
		typ, slow := resultType(operator, a, b), exactOperation(operator)
		t := c.columnwise(typ, func(s *site) {
			if !s.quickArithmetic(operator) {
				s.fillExact(slow)
			}
		})
		if t.holdsToType = typ.Kind == batch.Decimal; operator == '/' {
			return withoutLastZeros(c.fold(t))
		}
		return t
	}
}

// withoutLastZeros gives a constant decimal only the places that it needs.
func withoutLastZeros(t *term) *term {
	if t.constant == nil || t.isNull() {
		return t
	}
	text := batch.AppendDecimalText(nil, t.constant.Decimal(0), t.typ.Scale)
	value, _ := parseNumber(string(bytes.TrimRight(text, "0")))
	return constantTerm(value)
}

func resultType(operator byte, a, b *term) batch.Type {
	if integral(a.typ.Kind) && integral(b.typ.Kind) && operator != '/' {
		return batch.Of(batch.Bigint)
	}
	x, y := digitsOf(a), digitsOf(b)
	scale := max(x.Scale, y.Scale)
	switch operator {
	case '*':
		whole := wholeDigits(x) + wholeDigits(y)
		return decimalType(whole, min(x.Scale+y.Scale, max(batch.MaxPrecision-whole, productScale, scale)))
	case '/':
		return decimalType(wholeDigits(x)+y.Scale, max(x.Scale, quotientScale))
	case '%':
		return decimalType(min(wholeDigits(x), wholeDigits(y)), scale)
	}
	return decimalType(max(wholeDigits(x), wholeDigits(y))+1, scale)
}

func (s *site) floatArithmetic(operator byte) {
	out := s.out.Floats
	a, b := s.args[0].Floats[:len(out)], s.args[1].Floats[:len(out)]
	switch operator {
	case '+':
		for row := range out {
			out[row] = a[row] + b[row]
		}
	case '-':
		for row := range out {
			out[row] = a[row] - b[row]
		}
	case '*':
		for row := range out {
			out[row] = a[row] * b[row]
		}
	default:
		for row := range out {
			switch {
			case b[row] == 0 && s.enter(row):
				s.divisionByZero()
			case operator == '/':
				out[row] = a[row] / b[row]
			default:
				out[row] = math.Mod(a[row], b[row])
			}
		}
	}
	s.checkFinite()
}

func (s *site) divisionByZero() {
	s.report(s.row, batch.CodeArgument, "division by zero: "+s.show(0)+" is divided by 0; test the divisor with IIF or NULLIF")
	s.setNull()
}

// quickArithmetic is the tight loops. They look at no NULL and report no error:
// where a value is out of range, or the types have no such loop, it returns false.
func (s *site) quickArithmetic(operator byte) bool {
	a, b, out := s.args[0], s.args[1], s.out
	aShift, bShift := out.Type.Scale-a.Type.Scale, out.Type.Scale-b.Type.Scale
	narrow := len(a.Ints) > 0 && len(b.Ints) > 0 && max(aShift, bShift) <= batch.MaxNarrowPrecision
	switch operator {
	case '*':
		return narrow && aShift == b.Type.Scale && multiplyNarrow(out, a.Ints, b.Ints)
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

// wideLimit bounds the high half of values that surely fit a wide column.
func wideLimit(t batch.Type) int64 { return batch.Pow10(t.Precision).Hi }

// surelyFit reports whether all of a wide column's values are within its precision.
func surelyFit(out *batch.Column) bool {
	limit := wideLimit(out.Type)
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
		return surelyFit(out)
	}
	products, limit, bad := out.Ints[:len(a)], narrowLimit(out.Type), int64(0)
	for row := range a {
		product := batch.Mul64(a[row], b[row])
		products[row] = int64(product.Lo)
		bad |= outside(product, limit)
	}
	return bad == 0
}

func addNarrow(out *batch.Column, a, b []int64, aFactor, bFactor int64) bool {
	b = b[:len(a)]
	if len(out.Wides) > 0 {
		sums := out.Wides[:len(a)]
		for row := range a {
			sums[row], _ = batch.Mul64(a[row], aFactor).Add(batch.Mul64(b[row], bFactor))
		}
		return surelyFit(out)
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
	return surelyFit(out)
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
	return surelyFit(out)
}

// exactOperation computes one row in 128 bits or, where a step needs more, in big integers.
func exactOperation(operator byte) func(s *site) (batch.Int128, bool) {
	return func(s *site) (v batch.Int128, ok bool) {
		a, b := s.decimal(0), s.decimal(1)
		if (operator == '/' || operator == '%') && b.Sign() == 0 {
			s.divisionByZero()
			return v, true
		}
		aShift, bShift, excess := shifts(operator, s.args[0].Type.Scale, s.args[1].Type.Scale, s.out.Type.Scale)
		x, xFits := batch.Rescale(a, 0, aShift)
		y, yFits := batch.Rescale(b, 0, bShift)
		switch _, narrowDivisor := y.Int64(); {
		case !xFits || !yFits:
		case operator == '+':
			v, ok = x.Add(y)
		case operator == '-':
			v, ok = x.Sub(y)
		case operator == '*' && excess <= batch.MaxNarrowPrecision:
			v, ok = x.Mul(y)
			v, _ = batch.Rescale(v, excess, 0)
		case operator == '/' && narrowDivisor:
			v, ok = x.QuoRound(y), true
		case operator == '%' && narrowDivisor:
			_, v = x.QuoRem(y)
			ok = true
		}
		if ok {
			return v, true
		}
		return stateOf[bigOperands](s).compute(operator, a, b, aShift, bShift, excess)
	}
}

// shifts returns the places to add to each operand, and those to round off the result.
func shifts(operator byte, aScale, bScale, scale int) (aShift, bShift, excess int) {
	switch operator {
	case '*':
		return 0, 0, aScale + bScale - scale
	case '/':
		return scale - aScale + bScale, 0, 0
	}
	return scale - aScale, scale - bScale, 0
}

// bigOperands is reused, so that the slow way allocates nothing either.
type bigOperands struct{ x, y, result, rest big.Int }

var bigPowersOfTen = func() (powers [2*batch.MaxPrecision + 1]*big.Int) {
	for n := range powers {
		powers[n] = new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil)
	}
	return powers
}()

func (o *bigOperands) load(into *big.Int, v batch.Int128, shift int) {
	magnitude := v.Abs().BigEndian()
	if into.Mul(o.rest.SetBytes(magnitude[:]), bigPowersOfTen[shift]); v.Hi < 0 {
		into.Neg(into)
	}
}

func (o *bigOperands) compute(operator byte, a, b batch.Int128, aShift, bShift, excess int) (batch.Int128, bool) {
	o.load(&o.x, a, aShift)
	o.load(&o.y, b, bShift)
	switch operator {
	case '+':
		return batch.FromBig(o.result.Add(&o.x, &o.y))
	case '-':
		return batch.FromBig(o.result.Sub(&o.x, &o.y))
	case '*':
		o.x.Set(o.result.Mul(&o.x, &o.y))
		o.y.Set(bigPowersOfTen[excess])
	}
	if o.result.QuoRem(&o.x, &o.y, &o.rest); operator == '%' {
		return batch.FromBig(&o.rest)
	}
	if o.rest.Lsh(&o.rest, 1).CmpAbs(&o.y) >= 0 {
		o.result.Add(&o.result, o.rest.SetInt64(int64(o.x.Sign()*o.y.Sign())))
	}
	return batch.FromBig(&o.result)
}
