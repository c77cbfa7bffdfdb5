package spec

import (
	"encoding/json"
	"reflect"
)

// schema is the part of JSON Schema (draft 7, which editors know best) that configs need.
type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Ref         string             `json:"$ref,omitempty"`
	Type        any                `json:"type,omitempty"` // a name, or several
	Enum        []string           `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Default     json.RawMessage    `json:"default,omitempty"`
	AllOf       []*schema          `json:"allOf,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Others      any                `json:"additionalProperties,omitempty"` // false, or a schema
	Required    []string           `json:"required,omitempty"`
	Definitions definitions        `json:"definitions,omitempty"`
}

// definitions holds each struct's schema once, by its Go name.
type definitions map[string]*schema

// JSONSchema describes the files that Decode reads into a T.
func JSONSchema[T any](title string) ([]byte, error) {
	defined := definitions{
		"text":        {Type: []string{"string", "number", "boolean", "null"}},
		"environment": {Type: "string", Pattern: `\$\{`},
	}
	root := defined.record(reflect.TypeFor[T]())
	root.Dialect, root.Title, root.Definitions = "http://json-schema.org/draft-07/schema#", title, defined
	text, err := json.MarshalIndent(root, "", "  ")
	return append(text, '\n'), err
}

func reference(name string) *schema { return &schema{Ref: "#/definitions/" + name} }

func anyOf(forms ...*schema) *schema { return &schema{AnyOf: forms} }

func (d definitions) of(t reflect.Type, enum []string) *schema {
	t = bare(t)
	if choice, ok := reflect.New(t).Interface().(Choice); ok {
		all := anyOf()
		for _, form := range choice.Forms() {
			all.AnyOf = append(all.AnyOf, d.of(reflect.TypeOf(form), enum))
		}
		return all
	}
	switch shape := shapeOf(t); {
	case shape == listShape:
		item := d.of(t.Elem(), enum)
		return anyOf(&schema{Type: "array", Items: item}, item)
	case shape == mapShape && t.Kind() == reflect.Slice:
		return &schema{Type: "object", Others: d.of(entryValue(t), nil)}
	case shape == mapShape:
		if d[t.String()] == nil {
			d[t.String()] = d.record(t)
		}
		return reference(t.String())
	case len(enum) > 0:
		return anyOf(&schema{Enum: enum}, reference("environment"))
	case scalarName(t) == "integer", scalarName(t) == "number", scalarName(t) == "boolean":
		return anyOf(&schema{Type: scalarName(t)}, reference("environment"))
	}
	return reference("text")
}

func (d definitions) record(t reflect.Type) *schema {
	object := &schema{Type: "object", Properties: map[string]*schema{}, Others: false}
	var short *schema
	for _, f := range fieldsOf(t) {
		if f.rest {
			object.Others = d.of(entryValue(f.typ), nil)
			continue
		}
		property := d.of(f.typ, f.enum)
		if property.Ref != "" {
			property = &schema{AllOf: []*schema{property}} // draft 7 ignores what stands beside a $ref
		}
		property.Description, property.Default = f.doc, json.RawMessage(f.fallback)
		if f.fallback != "" && !json.Valid(property.Default) {
			property.Default, _ = json.Marshal(f.fallback)
		}
		object.Properties[f.name] = property
		if f.required {
			object.Required = append(object.Required, f.name)
		}
		if f.short {
			short = d.of(f.typ, f.enum)
		}
	}
	if short != nil {
		return anyOf(object, short)
	}
	return object
}
