package expr

import (
	"cmp"
	"math"

	"streamer/internal/batch"
)

var numberFunctions = []function{
	{"ROUND", "n number, [places int = 0]", "Rounds half away from zero. Negative places are left of the point.",
		`ROUND(2.675, 2) → 2.68`, rounding(nearest)},
	{"TRUNC", "n number, [places int = 0]", "Drops the further digits.", `TRUNC(-1999, -2) → -1900`, rounding(towardsZero)},
	{"CEIL", "n number", "The least whole number that is not below it.", `CEIL(-1.5) → -1`, rounding(upwards)},
	{"FLOOR", "n number", "The greatest whole number that is not above it.", `FLOOR(-1.5) → -2`, rounding(downwards)},
	{"ABS", "n number", "The magnitude.", `ABS(-4.20) → 4.20`, func(c *call) *term {
		t := c.args[0].typ
		switch t.Kind {
		case batch.Double:
			return doubles(func(s *site) float64 { return math.Abs(s.float(0)) })(c)
		case batch.Integer:
			t = batch.Of(batch.Bigint)
		}
		return exacts(t, func(s *site) (batch.Int128, bool) { return s.decimal(0).Abs(), true })(c)
	}},
	{"SIGN", "n number", "-1, 0 or 1.", `SIGN(-0.5) → -1`, integers(func(s *site) int {
		if s.args[0].Type.Kind == batch.Double {
			return cmp.Compare(s.float(0), 0)
		}
		return s.decimal(0).Sign()
	})},
	{"MOD", "a number, b number", "The remainder, with the sign of `a`; the same as `a % b`.", `MOD(-7, 3) → -1`, arithmetic('%')},
	{"POWER", "base double, exponent double", "The power, as a double. With a negative base, the exponent is rounded.",
		`POWER(2, 10) → 1024`, doubles(power)},
	{"SQRT", "n double", "The square root, as a double.", `SQRT(6.25) → 2.5`, doubles(func(s *site) float64 {
		s.require(s.float(0) >= 0, 0, "0 or more")
		return math.Sqrt(s.float(0))
	})},
	{"EXP", "n double", "e to the power of `n`.", `EXP(0) → 1`, doubles(func(s *site) float64 { return math.Exp(s.float(0)) })},
	{"LN", "n double", "The natural logarithm.", `LN(1) → 0`, doubles(func(s *site) float64 {
		s.require(s.float(0) > 0, 0, "above 0")
		return math.Log(s.float(0))
	})},
	{"LOG", "base double, n double", "The logarithm to a base.", `LOG(10, 1000) → 3`, doubles(logarithm)},
}

// require fails the row unless an argument is as it must be.
func (s *site) require(ok bool, arg int, mustBe string) {
	if !ok {
		s.fail(batch.CodeArgument, "the argument %s must be %s", s.show(arg), mustBe)
	}
}

func power(s *site) float64 {
	base, exponent := s.float(0), s.float(1)
	s.require(base != 0 || exponent >= 0, 1, "0 or more when the base is 0")
	if base < 0 {
		exponent = math.Round(exponent)
	}
	return math.Pow(base, exponent)
}

func logarithm(s *site) float64 {
	base, n := s.float(0), s.float(1)
	s.require(base > 0 && base != 1, 0, "above 0 and not 1")
	s.require(n > 0, 1, "above 0")
	quotient := math.Log(n) / math.Log(base)
	// The quotient of two rounded logarithms can just miss a whole answer.
	if whole := math.Round(quotient); math.Abs(quotient-whole) < 1e-9 && math.Pow(base, whole) == n {
		return whole
	}
	return quotient
}

type roundingMode uint8

const (
	nearest roundingMode = iota
	towardsZero
	upwards
	downwards
)

// away reports whether a value between two steps goes to the one further from zero.
func (m roundingMode) away(negative, halfOrMore bool) bool {
	return m == nearest && halfOrMore || m == upwards && !negative || m == downwards && negative
}

func rounding(mode roundingMode) binder {
	return func(c *call) *term {
		if len(c.args) == 1 {
			c = c.with(c.args[0], intTerm(0))
		}
		value, places := c.args[0], c.args[1]
		t := batch.Of(batch.Bigint)
		switch value.typ.Kind {
		case batch.Double:
			return doubles(func(s *site) float64 { return roundDouble(s.float(0), s.int(1), mode) })(c)
		case batch.Decimal:
			scale := value.typ.Scale
			if places.constant != nil {
				scale = int(min(max(places.constant.Ints[0], 0), int64(scale)))
			}
			t = decimalType(wholeDigits(value.typ)+int(bit(mode != towardsZero)), scale)
		}
		return exacts(t, func(s *site) (batch.Int128, bool) {
			from := s.args[0].Type.Scale
			kept := min(s.int(1), from)
			return batch.Rescale(dropDigits(s.decimal(0), from-kept, mode), kept, t.Scale)
		})(c)
	}
}

// dropDigits divides by a power of ten.
func dropDigits(v batch.Int128, digits int, mode roundingMode) batch.Int128 {
	if mode == nearest || digits == 0 || digits > batch.MaxPrecision {
		v, _ = batch.Rescale(v, digits, 0)
		return v
	}
	quotient, remainder := v.QuoRem(batch.Pow10(digits))
	if mode.away(v.Hi < 0, false) {
		quotient, _ = quotient.Add(batch.Wide(int64(remainder.Sign())))
	}
	return quotient
}

// roundDouble rounds a double as it prints: 2.675 is a tie, though the nearest double is a little less.
func roundDouble(f float64, places int, mode roundingMode) float64 {
	const mostPlaces = 308
	factor := math.Pow10(min(max(places, -places), mostPlaces))
	magnitude, steps := math.Abs(f), math.Floor(math.Abs(f)*factor)
	valueOf := func(steps float64) float64 { return steps / factor }
	if places < 0 {
		steps, valueOf = math.Floor(magnitude/factor), func(steps float64) float64 { return steps * factor }
	}
	switch {
	case steps >= 1<<52 || places > mostPlaces:
		return f
	case places < -mostPlaces:
		return 0
	case valueOf(steps) > magnitude:
		steps--
	case valueOf(steps+1) <= magnitude:
		steps++
	}
	if valueOf(steps) < magnitude && mode.away(f < 0, magnitude >= valueOf(steps+0.5)) {
		steps++
	}
	if steps == 0 {
		return 0
	}
	return math.Copysign(valueOf(steps), f)
}
