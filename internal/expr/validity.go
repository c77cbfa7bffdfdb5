package expr

import (
	"fmt"
	"math"
	"strings"

	"streamer/internal/batch"
)

// validator reports whether text fits one of the types of IsValid.
type validator func(s *site, text []byte) bool

func parseDataType(name string) (validator, error) {
	name = strings.ToLower(strings.ReplaceAll(name, " ", ""))
	switch name {
	case "string", "ustring", "raw":
		return func(*site, []byte) bool { return true }, nil
	case "sfloat":
		return floatValidator(math.MaxFloat32), nil
	case "dfloat":
		return floatValidator(math.MaxFloat64), nil
	case "decimal":
		return func(_ *site, text []byte) bool { return isNumber(text) }, nil
	case "date":
		return timeValidator(percentDate), nil
	case "time":
		return timeValidator(percentTime), nil
	case "timestamp":
		return timeValidator(percentTimestamp), nil
	}
	for _, bits := range []int{8, 16, 32, 64} {
		least, greatest := batch.Wide(-1<<(bits-1)), batch.Int128{Lo: 1<<(bits-1) - 1}
		switch name {
		case fmt.Sprint("uint", bits):
			return exactValidator(batch.Int128{}, batch.Int128{Lo: 2*greatest.Lo + 1}, 0), nil
		case fmt.Sprint("int", bits):
			return exactValidator(least, greatest, 0), nil
		}
	}
	if t, err := batch.ParseType(strings.NewReplacer("[", "(", "]", ")").Replace(name)); err == nil && t.Kind == batch.Decimal {
		greatest, _ := batch.Pow10(t.Precision).Sub(batch.Wide(1))
		return exactValidator(greatest.Neg(), greatest, t.Scale), nil
	}
	return nil, fmt.Errorf("%s is not a type of IsValid; use one such as int32, uint8, dfloat, decimal[10,2], date or timestamp",
		batch.Quote([]byte(name)))
}

func exactValidator(least, greatest batch.Int128, scale int) validator {
	return func(_ *site, text []byte) bool {
		v, exact, err := batch.ParseDecimal(text, scale)
		return err == nil && exact && !v.Less(least) && !greatest.Less(v)
	}
}

func floatValidator(greatest float64) validator {
	return func(s *site, text []byte) bool {
		if !isNumber(text) {
			return false
		}
		f, err := s.parseDouble(text)
		return err == nil && math.Abs(f) <= greatest
	}
}

func timeValidator(usual *format) validator {
	return func(s *site, text []byte) bool {
		if len(s.args) > 2 {
			return prepared[*format](s, 2).matches(text)
		}
		return usual.matches(text)
	}
}
