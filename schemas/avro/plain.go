package avro

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/linkedin/goavro/v2"
)

// plainNames makes the schemas that goavro is given. They encode as the real ones do, but have no logical types,
// defaults or names of the user's, where goavro panics, wraps values or writes zeros. An enum is its int, a map is
// an array of entries so that its order is fixed, and a union's branch is a record of one field so that none clash.
type plainNames map[plainType]string

// A plainType is a record of the plain schema: the schema's own, its entries', or the one around a branch.
type plainType struct {
	schema *Schema
	branch int
}

const noBranch = -1

func (p plainNames) of(s *Schema, branch int) string {
	key := plainType{s, branch}
	if p[key] == "" {
		p[key] = "t" + strconv.Itoa(len(p))
	}
	return p[key]
}

func plainField(i int) string { return "f" + strconv.Itoa(i) }

// plainRecord returns what goavro takes for a record of the plain schema.
func plainRecord(values ...any) map[string]any {
	record := make(map[string]any, len(values))
	for i, value := range values {
		record[plainField(i)] = value
	}
	return record
}

// branch returns what goavro takes for a value of a union.
func (p plainNames) branch(union *Schema, i int, value any) any {
	return goavro.Union(p.of(union, i), plainRecord(value))
}

func (p plainNames) tree(s *Schema, defined map[string]bool) any {
	named := func(branch int, define func() object) any {
		name := p.of(s, branch)
		if defined[name] {
			return name
		}
		defined[name] = true
		o := define()
		o["name"] = name
		return o
	}
	record := func(branch int, members ...*Schema) any {
		return named(branch, func() object {
			fields := make([]object, len(members))
			for i, member := range members {
				fields[i] = object{"name": plainField(i), "type": p.tree(member, defined)}
			}
			return object{"type": "record", "fields": fields}
		})
	}
	switch s.kind {
	case kindUnion:
		branches := make([]any, len(s.branches))
		for i, branch := range s.branches {
			branches[i] = record(i, branch)
		}
		return branches
	case kindRecord:
		members := make([]*Schema, len(s.fields))
		for i, f := range s.fields {
			members[i] = f.schema
		}
		return record(noBranch, members...)
	case kindEnum:
		return "int"
	case kindFixed:
		return named(noBranch, func() object { return object{"type": "fixed", "size": s.size} })
	case kindArray:
		return object{"type": "array", "items": p.tree(s.items, defined)}
	case kindMap:
		return object{"type": "array", "items": record(noBranch, &Schema{kind: kindString}, s.items)}
	}
	return kindNames[s.kind]
}

func (p plainNames) codec(s *Schema) (codec *goavro.Codec, err error) {
	defer recovered(&err)
	text, err := json.Marshal(p.tree(s, map[string]bool{}))
	if err != nil {
		return nil, err
	}
	return goavro.NewCodec(string(text))
}

func appendNative(dst []byte, codec *goavro.Codec, native any) (out []byte, err error) {
	defer recovered(&err)
	return codec.BinaryFromNative(dst, native)
}

// recovered turns a panic of goavro's into an error.
func recovered(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("goavro failed: %v", cause)
	}
}
