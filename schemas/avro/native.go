package avro

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/linkedin/goavro/v2"

	"streamer/batch"
	"streamer/internal/suggest"
)

func unfit(format string, args ...any) *batch.RowError {
	return &batch.RowError{Code: batch.CodeConversion, Message: fmt.Sprintf(format, args...)}
}

// nativeScalar returns what goavro takes for a value, from a column of the kind that s.scalarType gives.
func nativeScalar(s *Schema, c *batch.Column, row int) (any, *batch.RowError) {
	if s.logical != "" {
		return nativeLogical(s, c, row)
	}
	switch s.kind {
	case kindNull:
		return nil, unfit("it can only be null")
	case kindBoolean:
		return c.Ints[row] != 0, nil
	case kindInt:
		return int32(c.Ints[row]), nil
	case kindLong:
		return c.Ints[row], nil
	case kindFloat:
		f := c.Floats[row]
		if math.IsInf(float64(float32(f)), 0) && !math.IsInf(f, 0) {
			return nil, overflow("%g does not fit a float", f)
		}
		return float32(f), nil
	case kindDouble:
		return c.Floats[row], nil
	case kindEnum:
		symbol := string(c.Bytes(row))
		if !slices.Contains(s.symbols, symbol) {
			return nil, unfit("%s is not a symbol of the enum%s", batch.Quote(c.Bytes(row)), suggest.Hint(symbol, s.symbols))
		}
		return symbol, nil
	case kindFixed:
		if size := len(c.Bytes(row)); size != s.size {
			return nil, unfit("it has %d bytes, and the fixed needs %d", size, s.size)
		}
	}
	return c.Bytes(row), nil
}

func nativeLogical(s *Schema, c *batch.Column, row int) (any, *batch.RowError) {
	switch s.logical {
	case "decimal":
		return nativeDecimal(s, c.Decimal(row))
	case "big-decimal":
		return nativeBigDecimal(c.Bytes(row))
	case "duration":
		return nativeDuration(c.Bytes(row))
	case "date":
		return int32(c.Ints[row]), nil
	case "uuid":
		if s.kind == kindString {
			return c.AppendText(nil, row), nil
		}
		id := c.Wides[row].BigEndian()
		return id[:], nil
	}
	var micros int64
	if s.isTimestamp() {
		micros = c.Ints[row]
	} else if clock, err := time.Parse(time.TimeOnly, string(c.Bytes(row))); err == nil {
		micros = clock.Sub(time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC)).Microseconds()
	} else {
		return nil, unfit("%s is not a time of day; expected a form such as 14:30:00 or 14:30:00.25", batch.Quote(c.Bytes(row)))
	}
	units, rest := batch.Mul64(micros, s.perSecond).QuoRem(batch.Wide(batch.Second))
	n, fits := units.Int64()
	switch {
	case !fits:
		return nil, overflow("%s is outside the range of a %s", c.AppendText(nil, row), s)
	case rest.Sign() != 0:
		return nil, overflow("%s is finer than a %s holds", c.AppendText(nil, row), s)
	case s.kind == kindInt:
		return int32(n), nil
	}
	return n, nil
}

// shortest drops the leading bytes of a two's-complement number that only repeat its sign.
func shortest(number []byte) []byte {
	for len(number) > 1 && number[0] == byte(int8(number[1])>>7) {
		number = number[1:]
	}
	return number
}

func nativeDecimal(s *Schema, v batch.Int128) (any, *batch.RowError) {
	wide := v.BigEndian()
	number := shortest(wide[:])
	switch {
	case s.kind == kindBytes:
		return number, nil
	case len(number) > s.size:
		return nil, overflow("%s does not fit the %d bytes of its fixed", batch.AppendDecimalText(nil, v, s.scale), s.size)
	}
	return append(bytes.Repeat([]byte{byte(v.Hi >> 63)}, s.size-len(number)), number...), nil
}

func nativeBigDecimal(text []byte) (any, *batch.RowError) {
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

func nativeDuration(text []byte) (any, *batch.RowError) {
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

// fromJSON converts the JSON that the decoder writes for what no column holds. A union takes the first branch that fits.
func (e *Encoder) fromJSON(s *Schema, tree any, depth int) (any, *batch.RowError) {
	if depth > MaxDepth {
		return nil, errTooDeep
	}
	if s.kind == kindUnion {
		for _, branch := range s.branches {
			if native, err := e.fromJSON(branch, tree, depth); err == nil {
				return goavro.Union(e.names.of(branch), native), nil
			} else if _, optional := nullTag(s); optional && tree != nil && branch.kind != kindNull {
				return nil, err
			}
		}
	}
	switch tree := tree.(type) {
	case nil:
		if s.kind == kindNull {
			return nil, nil
		}
	case []any:
		if s.kind == kindArray {
			return e.arrayFromJSON(s, tree, depth)
		}
	case map[string]any:
		if s.kind == kindRecord || s.kind == kindMap {
			return e.objectFromJSON(s, tree, depth)
		}
	default:
		if s.isScalar() && spelledAs(s.scalarType(), tree) {
			c := batch.NewColumn(s.scalarType())
			if err := c.AppendParsed(fmt.Append(nil, tree), nil); err != nil {
				return nil, err
			}
			return nativeScalar(s, c, 0)
		}
	}
	text, _ := json.Marshal(tree)
	return nil, unfit("%s is not of the type %s", batch.Quote(text), s)
}

// spelledAs reports whether a JSON scalar is of the sort in which a type is written.
func spelledAs(t batch.Type, scalar any) bool {
	switch scalar := scalar.(type) {
	case bool:
		return t.Kind == batch.Boolean
	case json.Number:
		return t.Kind.Numeric() && t.Precision <= batch.MaxPrecision
	case string:
		if t.Kind == batch.Double {
			return scalar == "NaN" || strings.TrimPrefix(scalar, "-") == "Infinity"
		}
	}
	return t.Kind > batch.Double
}

func (e *Encoder) arrayFromJSON(s *Schema, items []any, depth int) (_ any, err *batch.RowError) {
	native := make([]any, len(items))
	for i := 0; i < len(items) && err == nil; i++ {
		native[i], err = e.fromJSON(s.items, items[i], depth+1)
	}
	return native, err
}

func (e *Encoder) objectFromJSON(s *Schema, members map[string]any, depth int) (_ any, err *batch.RowError) {
	native := make(map[string]any, len(members))
	for _, f := range s.fields {
		if member, given := members[f.name]; given || f.fallback == nil {
			native[f.name], err = e.fromJSON(f.schema, member, depth+1)
		} else if fallback, unwritable := e.names.fallback(f); unwritable == nil {
			native[f.name] = fallback
		}
		if err != nil {
			return nil, unfit("%s: %s", f.name, err.Message)
		}
	}
	for key, member := range members {
		if s.kind == kindMap {
			native[key], err = e.fromJSON(s.items, member, depth+1)
		} else if _, known := native[key]; !known {
			err = unfit("the %s has no field %q", s, key)
		}
		if err != nil {
			return nil, err
		}
	}
	return native, nil
}
