package avro

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"streamer/internal/batch"
	"streamer/internal/suggest"
)

func unfit(format string, args ...any) *batch.RowError {
	return &batch.RowError{Code: batch.CodeConversion, Message: fmt.Sprintf(format, args...)}
}

// A scalar is a value as its schema's kind has it, with no logical type.
type scalar struct {
	n     int64 // of a boolean, int or long; an enum's place
	f     float64
	bytes []byte
}

func (v scalar) appendTo(dst []byte, s *Schema) []byte {
	switch s.kind {
	case kindBoolean:
		if v.n != 0 {
			return append(dst, 1)
		}
		return append(dst, 0)
	case kindInt, kindLong, kindEnum:
		return binary.AppendVarint(dst, v.n)
	case kindFloat:
		return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(v.f)))
	case kindDouble:
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(v.f))
	case kindFixed:
		return append(dst, v.bytes...)
	}
	return append(binary.AppendVarint(dst, int64(len(v.bytes))), v.bytes...)
}

// scalarOf reads a column of the kind that s.scalarType gives. The result may share its memory, or that of scratch.
func scalarOf(s *Schema, c *batch.Column, row int, scratch []byte) (v scalar, err *batch.RowError) {
	if s.logical != "" {
		return logicalOf(s, c, row, scratch)
	}
	switch s.kind {
	case kindNull:
		err = unfit("it can only be null")
	case kindBoolean, kindInt, kindLong:
		v.n = c.Ints[row]
	case kindFloat, kindDouble:
		if v.f = c.Floats[row]; s.kind == kindFloat && math.IsInf(float64(float32(v.f)), 0) && !math.IsInf(v.f, 0) {
			err = overflow("%g does not fit a float", v.f)
		} else if s.kind == kindFloat && !floatKeepsWhole(v.f) {
			err = overflow("%.0f has more digits than a float holds; make the field a double or a long", v.f)
		}
	case kindEnum:
		symbol := c.Bytes(row)
		if v.n = int64(slices.IndexFunc(s.symbols, func(known string) bool { return known == string(symbol) })); v.n < 0 {
			err = unfit("%s is not a symbol of the enum%s", batch.Quote(symbol), suggest.Hint(string(symbol), s.symbols))
		}
	default:
		if v.bytes = c.Bytes(row); s.kind == kindFixed && len(v.bytes) != s.size {
			err = unfit("it has %d bytes, and the fixed needs %d", len(v.bytes), s.size)
		}
	}
	return v, err
}

// floatKeepsWhole is false for a whole number that is no float, written in full or with the fewest digits.
func floatKeepsWhole(f float64) bool {
	if float64(float32(f)) == f || f != math.Trunc(f) || math.Abs(f) >= 1<<53 {
		return true
	}
	back, _ := strconv.ParseFloat(strconv.FormatFloat(f, 'g', -1, 32), 64)
	return back == f
}

func logicalOf(s *Schema, c *batch.Column, row int, scratch []byte) (v scalar, err *batch.RowError) {
	switch s.logical {
	case "decimal":
		v.bytes, err = appendUnscaled(scratch, s, c.Decimal(row))
	case "big-decimal":
		v.bytes, err = bigDecimalBytes(c.Bytes(row))
	case "duration":
		v.bytes, err = durationBytes(c.Bytes(row))
	case "date":
		v.n = c.Ints[row]
	case "uuid":
		if s.kind == kindString {
			v.bytes = c.AppendText(scratch, row)
		} else {
			id := c.Wides[row].BigEndian()
			scratch = append(scratch, id[:]...)
			v.bytes = scratch
		}
	default:
		v.n, err = timeUnits(s, c, row)
	}
	return v, err
}

// timeUnits counts a timestamp, or the text of a time of day, in the schema's unit.
func timeUnits(s *Schema, c *batch.Column, row int) (int64, *batch.RowError) {
	var micros int64
	if c.Type.Kind == batch.Timestamp {
		micros = c.Ints[row]
	} else if clock, err := time.Parse(time.TimeOnly, string(c.Bytes(row))); err == nil {
		micros = clock.Sub(time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC)).Microseconds()
	} else {
		return 0, unfit("%s is not a time of day; expected a form such as 14:30:00 or 14:30:00.25", batch.Quote(c.Bytes(row)))
	}
	if s.perSecond >= batch.Second {
		n, fits := batch.Mul64(micros, s.perSecond/batch.Second).Int64()
		if !fits {
			return 0, overflow("%s is outside the range of a %s", c.AppendText(nil, row), s)
		}
		return n, nil
	}
	unit := batch.Second / s.perSecond
	if micros%unit != 0 {
		return 0, overflow("%s is finer than a %s holds", c.AppendText(nil, row), s)
	}
	return micros / unit, nil
}

// shortest drops the leading bytes of a two's-complement number that only repeat its sign.
func shortest(number []byte) []byte {
	for len(number) > 1 && number[0] == byte(int8(number[1])>>7) {
		number = number[1:]
	}
	return number
}

func appendUnscaled(dst []byte, s *Schema, v batch.Int128) ([]byte, *batch.RowError) {
	wide := v.BigEndian()
	number := shortest(wide[:])
	if s.kind == kindFixed {
		if len(number) > s.size {
			return nil, overflow("%s does not fit the %d bytes of its fixed", batch.AppendDecimalText(nil, v, s.scale), s.size)
		}
		for range s.size - len(number) {
			dst = append(dst, byte(v.Hi>>63))
		}
	}
	return append(dst, number...), nil
}

func bigDecimalBytes(text []byte) ([]byte, *batch.RowError) {
	whole, fraction, _ := strings.Cut(string(text[:min(len(text), maxBigDecimal)]), ".")
	unscaled, ok := new(big.Int).SetString(whole+fraction, 10)
	if !ok || len(text) > maxBigDecimal {
		return nil, unfit("%s is not a number of up to %d digits, as in -12.50", batch.Quote(text), maxBigDecimal)
	}
	number := make([]byte, unscaled.BitLen()/8+1)
	number = shortest(unscaled.Mod(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*len(number)))).FillBytes(number))
	return binary.AppendVarint(append(binary.AppendVarint(nil, int64(len(number))), number...), int64(len(fraction))), nil
}

var durationText = regexp.MustCompile(`^P(?:(\d+)M)?(?:(\d+)D)?(?:T(\d+)(?:\.(\d{1,3}))?S)?$`)

func durationBytes(text []byte) ([]byte, *batch.RowError) {
	var encoded []byte
	if m := durationText.FindStringSubmatch(string(text)); m != nil {
		for _, part := range []string{m[1], m[2], m[3] + (m[4] + "000")[:3]} {
			if n, err := strconv.ParseUint("0"+part, 10, 32); err == nil {
				encoded = binary.LittleEndian.AppendUint32(encoded, uint32(n))
			}
		}
	}
	if len(encoded) != durationSize {
		return nil, unfit("%s is not a duration of months, days and seconds, as in P1M2DT3.5S", batch.Quote(text))
	}
	return encoded, nil
}
