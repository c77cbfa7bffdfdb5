package avro

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/text/encoding/charmap"
)

// maxDefaultValues bounds defaults, which can refer to defaults and so multiply.
const maxDefaultValues = 1 << 20

// encodeDefaults gives fields their defaults in the binary encoding, so that the decoder reads one as it reads any value.
// Registries accept defaults that do not fit their field; those count as absent.
func encodeDefaults(fields []*field) error {
	n, all := natives{names: plainNames{}}, &Schema{kind: kindUnion}
	var fitting []*field
	var values []any
	for _, f := range fields {
		if value, unfit := n.of(f.schema, f.fallbackJSON, inSchema, 0); unfit == nil {
			fitting, values, all.branches = append(fitting, f), append(values, value), append(all.branches, f.schema)
		}
	}
	switch {
	case n.defaults > maxDefaultValues:
		return fmt.Errorf("the schema's defaults hold more than the limit of %d values", maxDefaultValues)
	case len(fitting) == 0:
		return nil
	}
	// One codec for the union of them all spares compiling a type again for each field that has it.
	codec, err := n.names.codec(all)
	if err != nil {
		return fmt.Errorf("the schema's defaults cannot be read: %w", err)
	}
	for i, f := range fitting {
		data, err := appendNative(nil, codec, n.names.branch(all, i, values[i]))
		if err != nil {
			return fmt.Errorf("the default of the field %q cannot be read: %w", f.name, err)
		}
		_, tag := binary.Varint(data)
		f.fallback = data[tag:]
	}
	return nil
}

// defaultScalar reads a scalar as a schema spells it, which is without its logical type.
func defaultScalar(s *Schema, tree any) (native any, fits bool) {
	text, isText := tree.(string)
	switch s.kind {
	case kindBoolean:
		return tree, tree == true || tree == false
	case kindInt, kindLong:
		number, _ := tree.(json.Number)
		n, err := number.Int64()
		return scalar{n: n}.native(s), err == nil && (s.kind == kindLong || n == int64(int32(n)))
	case kindFloat, kindDouble:
		f, err := strconv.ParseFloat(fmt.Sprint(tree), 64) // "NaN" and "Infinity" come as strings
		return scalar{f: f}.native(s), err == nil
	case kindEnum:
		return int32(slices.Index(s.symbols, text)), isText && slices.Contains(s.symbols, text)
	case kindBytes, kindFixed:
		raw, err := charmap.ISO8859_1.NewEncoder().String(text) // one code point a byte
		return []byte(raw), isText && err == nil && (s.kind == kindBytes || len(raw) == s.size)
	}
	return text, isText && s.kind == kindString
}
