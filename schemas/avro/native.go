package avro

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"streamer/internal/batch"
)

// native returns what goavro takes for a scalar.
func (v scalar) native(s *Schema) any {
	switch s.kind {
	case kindBoolean:
		return v.n != 0
	case kindInt, kindEnum:
		return int32(v.n)
	case kindLong:
		return v.n
	case kindFloat:
		return float32(v.f)
	case kindDouble:
		return v.f
	}
	return v.bytes
}

// A spelling says where some JSON is from, and so how it writes values.
type spelling uint8

const (
	inPort   spelling = iota // as the decoder writes what no column holds
	inSchema                 // as a field's default
)

// natives turns JSON into the values that goavro encodes, and makes the range checks that goavro lacks.
type natives struct {
	names    plainNames
	defaults int // values taken from them
}

func (n *natives) of(s *Schema, tree any, from spelling, depth int) (any, *batch.RowError) {
	if from == inSchema {
		n.defaults++
	}
	switch {
	case depth > MaxDepth:
		return nil, errTooDeep
	case n.defaults > maxDefaultValues:
		return nil, errTooMany
	case s.kind == kindUnion:
		return n.union(s, tree, from, depth)
	}
	switch tree := tree.(type) {
	case nil:
		if s.kind == kindNull {
			return nil, nil
		}
	case []any:
		if s.kind == kindArray {
			return n.array(s, tree, from, depth)
		}
	case map[string]any:
		switch s.kind {
		case kindRecord:
			return n.record(s, tree, from, depth)
		case kindMap:
			return n.entries(s, tree, from, depth)
		}
	default:
		if from == inPort && s.isScalar() && spelledAs(s.scalarType(), tree) {
			return portScalar(s, tree)
		} else if native, fits := defaultScalar(s, tree); from == inSchema && fits {
			return native, nil
		}
	}
	return nil, notOfType(s, tree)
}

func notOfType(s *Schema, tree any) *batch.RowError {
	text, _ := json.Marshal(tree)
	return unfit("%s is not of the type %s", batch.Quote(text), s)
}

func portScalar(s *Schema, tree any) (any, *batch.RowError) {
	c := batch.NewColumn(s.scalarType())
	if err := c.AppendParsed(fmt.Append(nil, tree), nil); err != nil {
		return nil, err
	}
	v, err := scalarOf(s, c, 0, nil)
	return v.native(s), err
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

// union takes the branch that a value names, and else the first that fits, unless that would be a guess.
func (n *natives) union(s *Schema, tree any, from spelling, depth int) (chosen any, _ *batch.RowError) {
	members, _ := tree.(map[string]any)
	for i, branch := range s.branches {
		if key := branch.tagKey(); from == inPort && s.tags[i] != "" && members[key] == s.tags[i] {
			if tree = members[valueKey]; branch.kind == kindRecord {
				untagged := maps.Clone(members)
				delete(untagged, key)
				tree = untagged
			}
			native, err := n.of(branch, tree, from, depth)
			return n.names.branch(s, i, native), err
		}
	}
	var first *Schema
	for i, branch := range s.branches {
		if first != nil && (from == inSchema || branch.kind != first.kind || s.tags[i] == "") {
			continue
		}
		native, err := n.of(branch, tree, from, depth)
		switch _, optional := nullTag(s); {
		case err == nil && first != nil:
			return nil, unfit("the value fits both the %s and the %s; name one, as in {%q: %q, …}", first, branch, branch.tagKey(), s.tags[i])
		case err == nil:
			first, chosen = branch, n.names.branch(s, i, native)
		case optional && tree != nil && branch.kind != kindNull:
			return nil, err
		}
	}
	if first == nil {
		return nil, notOfType(s, tree)
	}
	return chosen, nil
}

func (n *natives) array(s *Schema, items []any, from spelling, depth int) (_ any, err *batch.RowError) {
	native := make([]any, len(items))
	for i := 0; i < len(items) && err == nil; i++ {
		native[i], err = n.of(s.items, items[i], from, depth+1)
	}
	return native, err
}

func (n *natives) entries(s *Schema, members map[string]any, from spelling, depth int) (any, *batch.RowError) {
	native := make([]any, 0, len(members))
	for _, key := range slices.Sorted(maps.Keys(members)) {
		value, err := n.of(s.items, members[key], from, depth+1)
		if err != nil {
			return nil, err
		}
		native = append(native, plainRecord(key, value))
	}
	return native, nil
}

func (n *natives) record(s *Schema, members map[string]any, from spelling, depth int) (_ any, err *batch.RowError) {
	values := make([]any, len(s.fields))
	for i, f := range s.fields {
		switch member, given := members[f.name]; {
		case !given && (f.fallback != nil || from == inSchema && f.statesFallback):
			values[i], err = n.of(f.schema, f.fallbackJSON, inSchema, depth+1)
		case !given && from == inSchema:
			err = unfit("it is missing")
		default:
			values[i], err = n.of(f.schema, member, from, depth+1)
		}
		if err != nil {
			return nil, unfit("%s: %s", f.name, err.Message)
		}
	}
	for key := range members {
		if from == inPort && !slices.ContainsFunc(s.fields, func(f *field) bool { return f.name == key }) {
			return nil, unfit("the %s has no field %q", s, key)
		}
	}
	return plainRecord(values...), nil
}
