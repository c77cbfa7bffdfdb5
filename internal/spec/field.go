package spec

import (
	"encoding"
	"reflect"
	"strings"
)

// field is a struct field as its tags declare it.
type field struct {
	name, doc, fallback string
	enum                []string
	required, short     bool
	rest                bool
	index               []int
	typ                 reflect.Type
}

// fieldsOf lists a struct's fields, with those of its inline structs.
func fieldsOf(t reflect.Type) []field {
	var fields []field
	for f := range t.Fields() {
		switch name := f.Tag.Get("yaml"); name {
		case "", "-":
		case ",inline":
			for _, inner := range fieldsOf(f.Type) {
				inner.index = append([]int{f.Index[0]}, inner.index...)
				fields = append(fields, inner)
			}
		default:
			fields = append(fields, field{
				name: name, doc: f.Tag.Get("doc"), fallback: f.Tag.Get("default"),
				enum:     strings.FieldsFunc(f.Tag.Get("enum"), func(r rune) bool { return r == ',' }),
				required: f.Tag.Get("required") == "true", short: f.Tag.Get("short") == "true", rest: f.Tag.Get("rest") == "true",
				index: f.Index, typ: f.Type,
			})
		}
	}
	return fields
}

// located is a Value of any type.
type located interface{ located() (*Pos, any) }

// ordered is a Map of any type.
type ordered interface{ isMap() }

// bare strips the pointers and Values from around a type.
func bare(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return bare(t.Elem())
	}
	if v, ok := reflect.New(t).Interface().(located); ok {
		_, inner := v.located()
		return bare(reflect.TypeOf(inner))
	}
	return t
}

// shapeOf returns the full form in which a type is written.
func shapeOf(t reflect.Type) shape {
	t = bare(t)
	switch reflect.New(t).Interface().(type) {
	case *Text, encoding.TextUnmarshaler:
		return scalarShape
	case ordered:
		return mapShape
	}
	switch t.Kind() {
	case reflect.Slice:
		return listShape
	case reflect.Struct:
		return mapShape
	}
	return scalarShape
}

// VisitTexts calls visit for each Text under a pointer that is a field of a struct, with that field's name.
func VisitTexts(root any, visit func(field string, text *Text)) {
	var walk func(v reflect.Value, name string)
	walk = func(v reflect.Value, name string) {
		switch {
		case v.Type() == reflect.TypeFor[Text]():
			visit(name, v.Addr().Interface().(*Text))
		case v.Kind() == reflect.Pointer && !v.IsNil():
			walk(v.Elem(), name)
		case v.Kind() == reflect.Slice:
			for i := range v.Len() {
				walk(v.Index(i), "")
			}
		case v.Kind() == reflect.Struct:
			for f, value := range v.Fields() {
				if f.IsExported() || f.Anonymous {
					walk(value, f.Tag.Get("yaml"))
				}
			}
		}
	}
	walk(reflect.ValueOf(root), "")
}

// entryValue returns the T of a Map[T].
func entryValue(t reflect.Type) reflect.Type { return t.Elem().Field(1).Type }

// scalarName calls a plain type what JSON Schema does, and any other, such as a duration, by its own name.
func scalarName(t reflect.Type) string {
	switch {
	case t == reflect.TypeFor[Text](), t.Kind() == reflect.String:
		return "text"
	case t.PkgPath() != "":
		return strings.ToLower(t.Name())
	case t.Kind() == reflect.Bool:
		return "boolean"
	case t.Kind() == reflect.Float64:
		return "number"
	}
	return "integer"
}
