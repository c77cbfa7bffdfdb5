package avro

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	// MaxDepth is the deepest nesting of a schema or a value.
	MaxDepth = 200
	// MaxSchemaBytes is the size of the largest schema.
	MaxSchemaBytes = 8 << 20
	maxBranches    = 2000
)

// Parse reads a schema. The references are schemas whose named types it may use, each after those that it needs.
func Parse(text []byte, references ...[]byte) (*Schema, error) {
	p := parser{named: map[string]*Schema{}}
	var schema *Schema
	for _, text := range append(slices.Clip(references), text) {
		if len(text) > MaxSchemaBytes {
			return nil, fmt.Errorf("the schema is larger than the limit of %d MiB", MaxSchemaBytes>>20)
		}
		var tree any
		if err := unmarshal(text, &tree); err != nil {
			return nil, fmt.Errorf("the schema is not JSON: %w", err)
		}
		var err error
		if schema, err = p.parse(tree, "", 0); err != nil {
			return nil, err
		}
	}
	// A default may be of a record that was still open where it was written, so defaults come last.
	if err := encodeDefaults(p.defaults); err != nil {
		return nil, err
	}
	return schema, nil
}

// unmarshal is json.Unmarshal with exact numbers.
func unmarshal(text []byte, into *any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		return err
	}
	if len(bytes.TrimSpace(text[decoder.InputOffset():])) > 0 {
		return errors.New("more text follows its end")
	}
	return nil
}

type parser struct {
	named    map[string]*Schema
	defaults []*field
}

// object is a JSON object of a schema.
type object map[string]any

func (o object) text(key string) string {
	s, _ := o[key].(string)
	return s
}

// number reads a whole number, which some writers quote.
func (o object) number(key string, absent int) int {
	if o[key] == nil {
		return absent
	}
	n, err := json.Number(fmt.Sprint(o[key])).Int64()
	if err != nil || n > 1<<30 {
		return -1
	}
	return int(n)
}

func (o object) texts(key string) (texts []string, ok bool) {
	list, ok := o[key].([]any)
	for _, item := range list {
		s, isText := item.(string)
		texts, ok = append(texts, s), ok && isText
	}
	return texts, ok
}

func (p *parser) parse(tree any, namespace string, depth int) (*Schema, error) {
	if depth > MaxDepth {
		return nil, fmt.Errorf("the schema nests deeper than the limit of %d", MaxDepth)
	}
	switch tree := tree.(type) {
	case string:
		return p.byName(tree, namespace)
	case []any:
		return p.union(tree, namespace, depth)
	case map[string]any:
		return p.object(tree, namespace, depth)
	case nil:
		return nil, errors.New(`a type is missing; the null type is written "null", in quotes`)
	}
	return nil, fmt.Errorf("%v is not a type", tree)
}

func (p *parser) byName(name, namespace string) (*Schema, error) {
	if k := slices.Index(kindNames[:kindRecord], name); k >= 0 {
		return &Schema{kind: kind(k)}, nil
	}
	for _, full := range []string{fullName(name, namespace), name} {
		if s := p.named[full]; s != nil {
			return s, nil
		}
	}
	return nil, fmt.Errorf("the type %q is not defined; use one of %s, or define it first", name, strings.Join(kindNames[:kindRecord], ", "))
}

func fullName(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}

func (p *parser) union(branches []any, namespace string, depth int) (*Schema, error) {
	s := &Schema{kind: kindUnion}
	for _, tree := range branches {
		branch, err := p.parse(tree, namespace, depth+1)
		if err != nil {
			return nil, err
		}
		if branch.kind == kindUnion {
			return nil, errors.New("a union cannot hold another union")
		}
		s.branches = append(s.branches, branch)
	}
	if len(s.branches) > maxBranches {
		return nil, fmt.Errorf("a union has more than the limit of %d branches", maxBranches)
	}
	s.tagBranches()
	return s, nil
}

func (p *parser) object(o object, namespace string, depth int) (s *Schema, err error) {
	switch name := o.text("type"); name {
	case "record", "error":
		return p.record(o, namespace, depth)
	case "enum":
		s = &Schema{kind: kindEnum, fallback: o.text("default")}
		var ok bool
		if s.symbols, ok = o.texts("symbols"); !ok {
			return nil, fmt.Errorf(`the enum %q needs "symbols", a list of strings`, o.text("name"))
		}
		return s, p.define(s, o, namespace)
	case "array", "map":
		s = &Schema{kind: kindArray}
		items := o["items"]
		if name == "map" {
			s.kind, items = kindMap, o["values"]
		}
		s.items, err = p.parse(items, namespace, depth+1)
		return s, err
	case "fixed":
		if s = (&Schema{kind: kindFixed, size: o.number("size", -1)}); s.size < 0 {
			return nil, fmt.Errorf(`the fixed %q needs a "size" in bytes`, o.text("name"))
		}
		err = p.define(s, o, namespace)
	default:
		if s, err = p.parse(o["type"], namespace, depth+1); err != nil || s.kind >= kindRecord || s.logical != "" {
			return s, err
		}
	}
	s.connect = o.connectNotes()
	s.precision, s.scale = o.number("precision", 0), o.number("scale", 0)
	if logical := o.text("logicalType"); s.logicalFits(logical) {
		s.logical, s.perSecond = logical, unitsPerSecond(logical)
	}
	return s, err
}

func (p *parser) define(s *Schema, o object, namespace string) error {
	if o.text("name") == "" {
		return fmt.Errorf(`a %s needs a "name"`, kindNames[s.kind])
	}
	if own, stated := o["namespace"].(string); stated {
		namespace = own
	}
	// Referenced schemas often each hold a copy of one type, so a name may be defined again.
	s.name = fullName(o.text("name"), namespace)
	p.named[s.name] = s
	return nil
}

func (p *parser) record(o object, namespace string, depth int) (*Schema, error) {
	s := &Schema{kind: kindRecord}
	if err := p.define(s, o, namespace); err != nil {
		return nil, err
	}
	s.aliases, _ = o.texts("aliases")
	namespace = s.name[:max(0, strings.LastIndexByte(s.name, '.'))]
	list, ok := o["fields"].([]any)
	if !ok {
		return nil, fmt.Errorf(`the record %q needs a list of "fields"`, s.name)
	}
	seen := map[string]bool{}
	for i, tree := range list {
		members, _ := tree.(map[string]any)
		f := &field{name: object(members).text("name")}
		if f.name == "" || seen[f.name] {
			return nil, fmt.Errorf(`field %d of the record %q needs a "name" of its own`, i+1, s.name)
		}
		seen[f.name] = true
		var err error
		if f.schema, err = p.parse(members["type"], namespace, depth+1); err != nil {
			return nil, fmt.Errorf("field %q: %w", f.name, err)
		}
		f.aliases, _ = object(members).texts("aliases")
		if f.fallbackJSON, f.statesFallback = members["default"]; f.statesFallback {
			p.defaults = append(p.defaults, f)
		}
		s.fields = append(s.fields, f)
	}
	return s, nil
}
