package avro

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/linkedin/goavro/v2"

	"streamer/internal/batch"
)

// native returns what goavro takes for a scalar.
func (v scalar) native(s *Schema) any {
	switch s.kind {
	case kindBoolean:
		return v.n != 0
	case kindInt:
		return int32(v.n)
	case kindLong:
		return v.n
	case kindFloat:
		return float32(v.f)
	case kindDouble:
		return v.f
	case kindEnum:
		return s.symbols[v.n]
	}
	return v.bytes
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
			v, err := scalarOf(s, c, 0, nil)
			if err != nil {
				return nil, err
			}
			return v.native(s), nil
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
