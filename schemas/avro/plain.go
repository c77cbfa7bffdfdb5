package avro

import (
	"encoding/json"
	"strconv"

	"github.com/linkedin/goavro/v2"
)

// plainNames makes the schemas that goavro is given. They encode as the real ones do, but have no logical types,
// defaults or namespaces, where goavro panics, wraps values or writes zeros. The Encoder converts those itself.
type plainNames map[*Schema]string

// of returns the name by which goavro knows a union's branch.
func (p plainNames) of(s *Schema) string {
	if s.name == "" {
		return kindNames[s.kind]
	}
	if p[s] == "" {
		p[s] = "t" + strconv.Itoa(len(p))
	}
	return p[s]
}

func (p plainNames) codec(s *Schema) (*goavro.Codec, error) {
	text, err := json.Marshal(p.tree(s, map[*Schema]bool{}))
	if err != nil {
		return nil, err
	}
	return goavro.NewCodec(string(text))
}

func (p plainNames) tree(s *Schema, defined map[*Schema]bool) any {
	if defined[s] {
		return p.of(s)
	}
	defined[s] = s.name != ""
	var members []any
	switch s.kind {
	case kindUnion:
		for _, branch := range s.branches {
			members = append(members, p.tree(branch, defined))
		}
		return members
	case kindRecord:
		members = []any{}
		for _, f := range s.fields {
			members = append(members, object{"name": f.name, "type": p.tree(f.schema, defined)})
		}
		return object{"type": "record", "name": p.of(s), "fields": members}
	case kindEnum:
		return object{"type": "enum", "name": p.of(s), "symbols": s.symbols}
	case kindFixed:
		return object{"type": "fixed", "name": p.of(s), "size": s.size}
	case kindArray:
		return object{"type": "array", "items": p.tree(s.items, defined)}
	case kindMap:
		return object{"type": "map", "values": p.tree(s.items, defined)}
	}
	return p.of(s)
}

// fallback returns a field's default as goavro holds it.
func (p plainNames) fallback(f *field) (any, error) {
	codec, err := p.codec(f.schema)
	if err != nil {
		return nil, err
	}
	native, _, err := codec.NativeFromBinary(f.fallback)
	return native, err
}
