package expr

import (
	"bytes"
	"math"
	"math/big"

	"streamer/internal/batch"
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
