package spec

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Role is what a Text stands for.
type Role struct {
	// Field is the name of the nearest field that holds it.
	Field string
	// Language is the word in that field's meaning tag, or empty for plain text and for the keys of a Map.
	Language string
}

// Meaning writes out what the decoded struct at root says, and nothing of how it was written. Fields go by name, and
// those that are missing or at their default are left out, so a new field changes nothing for files that do not use it.
// read returns the meaning of each Text.
//
// A field tagged `meaning:"none"` is left out: a description, an address or tuning. In a Map tagged `meaning:"unordered"`
// the order does not count. Any other word in the tag, before any ",unordered", is the Language of the field's texts.
func Meaning(root any, read func(Role, Text) string) string {
	return meaningWriter(read).value(reflect.ValueOf(root), meaningTag{})
}

type meaningWriter func(Role, Text) string

type meaningTag struct {
	Role
	unordered bool
}

func (w meaningWriter) value(v reflect.Value, tag meaningTag) string {
	if v.Kind() == reflect.Pointer {
		v = v.Elem()
	}
	switch value := v.Addr().Interface().(type) {
	case *Text:
		return strconv.Quote(w(tag.Role, *value))
	case located:
		_, inner := value.located()
		return w.value(reflect.ValueOf(inner), tag)
	case Choice:
		for _, form := range value.Forms() {
			if !reflect.ValueOf(form).Elem().IsZero() {
				return w.value(reflect.ValueOf(form), tag)
			}
		}
		return ""
	case encoding.TextMarshaler:
		text, _ := value.MarshalText() // it was read from text
		return strconv.Quote(string(text))
	}
	switch shape := shapeOf(v.Type()); {
	case shape == scalarShape:
		return strconv.Quote(fmt.Sprint(v.Interface()))
	case v.Kind() == reflect.Struct:
		return w.record(v)
	}
	return w.items(v, tag)
}

// items writes a list or a Map.
func (w meaningWriter) items(v reflect.Value, tag meaningTag) string {
	items := make([]string, v.Len())
	for i := range items {
		if item := v.Index(i); shapeOf(v.Type()) == listShape {
			items[i] = w.value(item, tag)
		} else {
			items[i] = w.value(item.Field(0), meaningTag{}) + ":" + w.value(item.Field(1), meaningTag{Role: tag.Role})
		}
	}
	if tag.unordered {
		slices.Sort(items)
	}
	return "[" + strings.Join(items, ",") + "]"
}

func (w meaningWriter) record(v reflect.Value) string {
	var written []string
	for _, f := range fieldsOf(v.Type()) {
		language, unordered := strings.CutSuffix(v.Type().FieldByIndex(f.index).Tag.Get("meaning"), "unordered")
		value, tag := v.FieldByIndex(f.index), meaningTag{Role{f.name, strings.TrimSuffix(language, ",")}, unordered}
		if language == "none" || value.IsZero() && f.fallback == "" {
			continue
		}
		if text := w.value(value, tag); f.fallback == "" || text != w.value(f.defaultValue(), tag) {
			written = append(written, f.name+":"+text)
		}
	}
	slices.Sort(written)
	return "{" + strings.Join(written, ",") + "}"
}

func (f field) defaultValue() reflect.Value {
	value := reflect.New(f.typ).Elem()
	new(decoder).value(&node{Text: Text{Value: f.fallback}, shape: scalarShape}, value, f)
	return value
}
