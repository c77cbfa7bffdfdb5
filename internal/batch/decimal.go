package batch

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
)

var powersOfTen = func() (powers [MaxPrecision + 1]Int128) {
	powers[0] = Wide(1)
	for n := 1; n < len(powers); n++ {
		powers[n], _ = powers[n-1].Mul(Wide(10))
	}
	return powers
}()

// Pow10 returns 10ⁿ, for n from 0 to MaxPrecision.
func Pow10(n int) Int128 { return powersOfTen[n] }

// Pow10Int returns 10ⁿ, for n from 0 to MaxNarrowPrecision.
func Pow10Int(n int) int64 { return int64(powersOfTen[:MaxNarrowPrecision+1][n].Lo) }

// FitsPrecision reports whether v has at most that many digits.
func FitsPrecision(v Int128, precision int) bool {
	v = v.Abs()
	return v.Hi >= 0 && v.Less(powersOfTen[precision])
}

// Rescale moves an unscaled value from one scale to another, rounding half away from zero; ok is false on overflow.
func Rescale(v Int128, from, to int) (rescaled Int128, ok bool) {
	switch {
	case from == to || v == Int128{}:
		return v, true
	case to-from > MaxPrecision:
		return Int128{}, false
	case from-to > MaxPrecision:
		return Int128{}, true
	case to > from:
		return v.Mul(Pow10(to - from))
	}
	return v.QuoRound(Pow10(from - to)), true
}

// QuoRound returns a/b, rounded half away from zero. It panics when b is zero.
func (a Int128) QuoRound(b Int128) Int128 {
	quotient, remainder := a.QuoRem(b)
	if rest, _ := b.Abs().Sub(remainder.Abs()); !remainder.Abs().Less(rest) {
		quotient, _ = quotient.Add(Wide((a.Hi^b.Hi)>>63 | 1))
	}
	return quotient
}

// Float64 returns the double nearest to a/10^scale.
func (a Int128) Float64(scale int) float64 {
	// When both operands are exact, so is the rounding of their quotient.
	if v, ok := a.Int64(); ok && (scale == 0 || -1<<53 < v && v < 1<<53 && scale <= 22) {
		return float64(v) / math.Pow10(scale)
	}
	var text [48]byte
	f, _ := strconv.ParseFloat(string(AppendDecimalText(text[:0], a, scale)), 64)
	return f
}

// DecimalFromFloat rounds f, as it prints, half away from zero to an unscaled value; ok is false when there is none.
func DecimalFromFloat(f float64, scale int) (v Int128, ok bool) {
	// Away from ties, the error of one multiplication cannot change the result.
	if scaled := f * math.Pow10(scale); math.Abs(scaled) < 1<<40 {
		if rounded := math.Round(scaled); math.Abs(scaled-rounded) < 0.49 {
			return Wide(int64(rounded)), true
		}
	}
	var text [32]byte
	v, _, err := ParseDecimal(strconv.AppendFloat(text[:0], f, 'e', -1, 64), scale)
	return v, err == nil
}

// Decimal returns the unscaled value of an integer, a bigint or a decimal of either width.
func (c *Column) Decimal(row int) Int128 {
	if len(c.Wides) > 0 {
		return c.Wides[row]
	}
	return Wide(c.Ints[row])
}

// AppendDecimal adds an unscaled value that is known to fit the column's type.
func (c *Column) AppendDecimal(v Int128) {
	if c.Type.Storage() == InWides {
		c.Wides = append(c.Wides, v)
	} else {
		c.Ints = append(c.Ints, int64(v.Lo))
	}
}

// Holds reports whether an unscaled value is in the range of an integer, bigint or decimal type.
func (t *Type) Holds(v Int128) bool {
	if t.Kind == Decimal {
		return FitsPrecision(v, t.Precision)
	}
	narrow, ok := v.Int64()
	return ok && (t.Kind == Bigint || narrow == int64(int32(narrow)))
}

// The errors of ParseDecimal.
var (
	ErrNotNumber = errors.New("not a number")
	ErrTooLarge  = errors.New("more than 38 digits")
)

// ParseDecimal reads a number, with optional outer blanks, sign, point and exponent, as an unscaled value.
// Digits past the scale are rounded half away from zero; exact says that all of them were zeros.
func ParseDecimal(text []byte, scale int) (v Int128, exact bool, err error) {
	if narrow, ok := parsePlainDecimal(text, scale); ok {
		return Wide(narrow), true, nil
	}
	negative, text := cutSign(bytes.TrimSpace(text))
	whole, text := cutDigits(text)
	var fraction []byte
	if len(text) > 0 && text[0] == '.' {
		fraction, text = cutDigits(text[1:])
	}
	exponent, ok := parseExponent(text)
	if !ok || len(whole)+len(fraction) == 0 {
		return Int128{}, false, ErrNotNumber
	}
	kept, roundUp := len(whole)+exponent+scale, false
	exact = true
	for _, digits := range [...][]byte{whole, fraction} {
		for _, digit := range digits {
			switch {
			case kept <= 0:
				roundUp = roundUp || kept == 0 && digit >= '5'
				exact = exact && digit == '0'
			case !v.Less(Pow10(MaxPrecision - 1)):
				return Int128{}, false, ErrTooLarge
			default:
				v, _ = v.Mul(Wide(10))
				v, _ = v.Add(Wide(int64(digit - '0')))
			}
			kept--
		}
	}
	if roundUp {
		v, _ = v.Add(Wide(1))
	}
	if v, ok = Rescale(v, 0, max(kept, 0)); !ok || !FitsPrecision(v, MaxPrecision) {
		return Int128{}, false, ErrTooLarge
	}
	return v.negIf(negative), exact, nil
}

// parsePlainDecimal is the quick way for the usual text: digits and a point, with a result that fits 64 bits.
func parsePlainDecimal(text []byte, scale int) (v int64, ok bool) {
	negative, text := cutSign(text)
	whole, places := len(text), 0
	for i, char := range text {
		switch {
		case isDigit(char):
			v = v*10 + int64(char-'0')
		case char == '.' && whole == len(text) && len(text) > 1:
			whole, places = i, len(text)-i-1
		default:
			return 0, false
		}
	}
	if len(text) == 0 || places > scale || whole+scale > MaxNarrowPrecision {
		return 0, false
	}
	if negative {
		v = -v
	}
	return v * Pow10Int(scale-places), true
}

// parseExponent reads all of text as nothing or as "e-12". Exponents far past any type's range are clamped.
func parseExponent(text []byte) (exponent int, ok bool) {
	if len(text) == 0 || text[0]|lowerCase != 'e' {
		return 0, len(text) == 0
	}
	negative, text := cutSign(text[1:])
	digits, text := cutDigits(text)
	for _, digit := range digits {
		exponent = min(exponent*10+int(digit-'0'), 1<<27)
	}
	if negative {
		exponent = -exponent
	}
	return exponent, len(digits) > 0 && len(text) == 0
}

// lowerCase is the bit that makes an ASCII letter small.
const lowerCase = 0x20

func isDigit(char byte) bool { return char-'0' <= 9 }

func cutSign(text []byte) (negative bool, rest []byte) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		return text[0] == '-', text[1:]
	}
	return false, text
}

func cutDigits(text []byte) (digits, rest []byte) {
	n := 0
	for n < len(text) && isDigit(text[n]) {
		n++
	}
	return text[:n], text[n:]
}

// AppendDecimalText appends an unscaled value with exactly scale digits after the point.
func AppendDecimalText(dst []byte, v Int128, scale int) []byte {
	if v.Hi < 0 {
		dst = append(dst, '-')
	}
	var buffer [40]byte
	digits := buffer[:0]
	if magnitude := v.Abs(); magnitude.Hi == 0 {
		digits = strconv.AppendUint(digits, magnitude.Lo, 10)
	} else {
		high, low := v.QuoRem(Pow10(19))
		digits = appendPadded(strconv.AppendUint(digits, high.Abs().Lo, 10), low.Abs().Lo, 19)
	}
	whole := len(digits) - scale
	switch {
	case scale == 0:
		return append(dst, digits...)
	case whole > 0:
		return append(append(append(dst, digits[:whole]...), '.'), digits[whole:]...)
	}
	return append(appendPadded(append(dst, '0', '.'), 0, -whole), digits...)
}

// BigDecimalText spells an unscaled value of any size, given in big-endian two's complement. The scale may be negative.
func BigDecimalText(unscaled []byte, scale int) string {
	v := new(big.Int).SetBytes(unscaled)
	if unscaled[0] >= 0x80 {
		v.Sub(v, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
	}
	number, _ := new(big.Rat).SetString(fmt.Sprintf("%de%d", v, -scale))
	return number.FloatString(max(scale, 0))
}

// appendPadded appends the last width digits of v, with leading zeros.
func appendPadded(dst []byte, v uint64, width int) []byte {
	start := len(dst)
	dst = append(dst, make([]byte, width)...)
	for i := len(dst) - 1; i >= start; i-- {
		dst[i], v = '0'+byte(v%10), v/10
	}
	return dst
}
