package avro

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"golang.org/x/text/encoding/charmap"
)

const maxDefaultValues = 1 << 20

// A defaultWriter turns the JSON of a field's default into Avro's binary encoding,
// so that the decoder reads a default as it reads any value.
type defaultWriter struct {
	out    []byte
	budget int // defaults can refer to defaults, and so multiply
}

func (w *defaultWriter) long(n int) { w.out = binary.AppendVarint(w.out, int64(n)) }

func (w *defaultWriter) text(s string) {
	w.long(len(s))
	w.out = append(w.out, s...)
}

// write reports whether the value fits the schema.
func (w *defaultWriter) write(s *Schema, value any, depth int) bool {
	if w.budget--; w.budget < 0 || depth > MaxDepth {
		return false
	}
	switch s.kind {
	case kindUnion:
		start := len(w.out)
		for i, branch := range s.branches {
			w.out = w.out[:start]
			if w.long(i); w.write(branch, value, depth+1) {
				return true
			}
		}
		return false
	case kindRecord:
		members, ok := value.(map[string]any)
		for _, f := range s.fields {
			member, given := members[f.name]
			if !given {
				member, given = f.fallbackJSON, f.statesFallback
			}
			ok = ok && given && w.write(f.schema, member, depth+1)
		}
		return ok
	case kindArray:
		items, ok := value.([]any)
		for _, item := range items {
			w.long(1)
			ok = ok && w.write(s.items, item, depth+1)
		}
		w.long(0)
		return ok
	case kindMap:
		members, ok := value.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(members)) {
			w.long(1)
			w.text(key)
			ok = ok && w.write(s.items, members[key], depth+1)
		}
		w.long(0)
		return ok
	}
	return w.scalar(s, value)
}

func (w *defaultWriter) scalar(s *Schema, value any) bool {
	text, isText := value.(string)
	switch s.kind {
	case kindBoolean:
		if w.out = append(w.out, 0); value == true {
			w.out[len(w.out)-1] = 1
		}
		return value == true || value == false
	case kindInt, kindLong:
		number, _ := value.(json.Number)
		n, err := number.Int64()
		w.out = binary.AppendVarint(w.out, n)
		return err == nil && (s.kind == kindLong || n == int64(int32(n)))
	case kindFloat, kindDouble:
		f, err := strconv.ParseFloat(fmt.Sprint(value), 64) // "NaN" and "Infinity" come as strings
		if s.kind == kindFloat {
			w.out = binary.LittleEndian.AppendUint32(w.out, math.Float32bits(float32(f)))
		} else {
			w.out = binary.LittleEndian.AppendUint64(w.out, math.Float64bits(f))
		}
		return err == nil
	case kindString:
		w.text(text)
		return isText
	case kindEnum:
		w.long(slices.Index(s.symbols, text))
		return isText && slices.Contains(s.symbols, text)
	case kindBytes, kindFixed:
		raw, err := charmap.ISO8859_1.NewEncoder().String(text) // one code point a byte
		if s.kind == kindBytes {
			w.long(len(raw))
		}
		w.out = append(w.out, raw...)
		return isText && err == nil && (s.kind == kindBytes || len(raw) == s.size)
	}
	return value == nil
}
