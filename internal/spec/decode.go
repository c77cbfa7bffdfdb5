package spec

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"streamer/internal/suggest"
)

const maxProblems = 50

// Decode reads a file's YAML into the struct that into points to, and returns all of its Problems.
// getenv gives the values of ${VAR}; nil reads the process's environment.
func Decode(name string, data []byte, into any, getenv func(string) string) error {
	if getenv == nil {
		getenv = os.Getenv
	}
	root, err := read(name, data, getenv)
	if err == nil {
		var d decoder
		d.value(root, reflect.ValueOf(into).Elem(), field{name: "the file"})
		err = errors.Join(d.problems...)
	}
	return Sorted(err)
}

// Sorted puts an error's Problems in the order of their files, each once, and cuts a flood of them short.
func Sorted(err error) error {
	problems := Problems(err)
	slices.SortStableFunc(problems, func(a, b *Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	problems = slices.CompactFunc(problems, func(a, b *Problem) bool { return *a == *b })
	if len(problems) > maxProblems {
		problems = append(problems[:maxProblems], &Problem{Message: fmt.Sprintf("and %d more problems", len(problems)-maxProblems)})
	}
	joined := make([]error, len(problems))
	for i, p := range problems {
		joined[i] = p
	}
	return errors.Join(joined...)
}

type decoder struct{ problems []error }

func (d *decoder) problem(at Pos, format string, args ...any) {
	d.problems = append(d.problems, at.Errorf(format, args...))
}

func (d *decoder) value(n *node, v reflect.Value, f field) {
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	switch target := v.Addr().Interface().(type) {
	case located:
		pos, inner := target.located()
		*pos = n.Pos
		d.value(n, reflect.ValueOf(inner).Elem(), f)
		return
	case Choice:
		setPlace(v, n)
		d.choice(n, target.Forms(), f)
		return
	}
	switch want := shapeOf(v.Type()); {
	case n.shape == blankShape && (want != mapShape || v.Kind() == reflect.Slice):
		d.problem(n.Pos, "%s has no value", f.name)
	case want == listShape:
		d.list(n, v, f)
	case want == mapShape && v.Kind() == reflect.Struct:
		d.record(n, v, f)
	case want != n.shape:
		d.problem(n.Pos, "%s takes %s, but this is %s", f.name, want, n.shape)
	case want == mapShape:
		v.Set(reflect.MakeSlice(v.Type(), len(n.entries), len(n.entries)))
		for i, entry := range n.entries {
			v.Index(i).Field(0).Set(reflect.ValueOf(entry.Key))
			d.value(entry.Value, v.Index(i).Field(1), field{name: entry.Key.Value})
		}
	case len(f.enum) > 0 && !slices.Contains(f.enum, n.Value):
		d.problem(n.Pos, "%s cannot be %q%s", f.name, n.Written(), suggest.Hint(n.Written(), f.enum))
	default:
		if err := scalar(n.Text, v); err != nil && n.Written() != n.Value {
			d.problem(n.Pos, "%s: the value of %s is not valid here", f.name, n.Written())
		} else if err != nil {
			d.problem(n.Pos, "%s: %v", f.name, err)
		}
	}
}

func (d *decoder) choice(n *node, forms []any, f field) {
	fits := func(s shape) int {
		return slices.IndexFunc(forms, func(form any) bool { return shapeOf(reflect.TypeOf(form)) == s })
	}
	i := fits(n.shape)
	if i < 0 {
		i = max(fits(listShape), 0)
	}
	d.value(n, reflect.ValueOf(forms[i]).Elem(), f)
}

func (d *decoder) list(n *node, v reflect.Value, f field) {
	items := n.items
	if n.shape != listShape {
		items = []*node{n}
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	f.name = "an item of " + f.name
	for i, item := range items {
		d.value(item, v.Index(i), f)
	}
}

func (d *decoder) record(n *node, v reflect.Value, owner field) {
	setPlace(v, n)
	fields, entries := fieldsOf(v.Type()), n.entries
	if n.shape != mapShape && n.shape != blankShape {
		i := slices.IndexFunc(fields, func(f field) bool { return f.short })
		if i < 0 {
			d.problem(n.Pos, "%s takes %s, but this is %s", owner.name, mapShape, n.shape)
			return
		}
		entries = Map[*node]{{Text{Value: fields[i].name}, n}}
	}
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	given, misspelt := make([]bool, len(fields)), false
	for _, entry := range gatherRest(entries, fields) {
		i := slices.Index(names, entry.Key.Value)
		if i < 0 {
			misspelt = true
			d.problem(entry.Key.Pos, "unknown field %q%s", entry.Key.Value, suggest.Hint(entry.Key.Value, names))
			continue
		}
		given[i] = true
		d.value(entry.Value, v.FieldByIndex(fields[i].index), fields[i])
	}
	for i, f := range fields {
		switch {
		case given[i]:
		case f.required && !misspelt:
			d.problem(n.Pos, "%s needs the field %q", owner.name, f.name)
		case f.fallback != "":
			d.value(&node{Text: Text{Value: f.fallback}, shape: scalarShape}, v.FieldByIndex(f.index), f)
		}
	}
}

// gatherRest moves the entries that name no field into one for the field tagged rest, if there is such a field.
func gatherRest(entries Map[*node], fields []field) Map[*node] {
	i := slices.IndexFunc(fields, func(f field) bool { return f.rest })
	if i < 0 {
		return entries
	}
	rest := &node{shape: mapShape}
	gathered := Map[*node]{{Text{Value: fields[i].name}, rest}}
	for _, entry := range entries {
		if slices.ContainsFunc(fields, func(f field) bool { return f.name == entry.Key.Value && !f.rest }) {
			gathered = append(gathered, entry)
		} else {
			rest.entries = append(rest.entries, entry)
		}
	}
	return gathered
}

// setPlace gives a struct, and the structs inline in it, their Pos and Written.
func setPlace(v reflect.Value, n *node) {
	if v.Kind() != reflect.Struct {
		return
	}
	for f, value := range v.Fields() {
		switch {
		case f.Name == "Pos" && f.Type == reflect.TypeFor[Pos]():
			value.Set(reflect.ValueOf(n.Pos))
		case f.Type == reflect.TypeFor[Written]():
			value.Set(reflect.ValueOf(Written{n}))
		case f.Tag.Get("yaml") == ",inline":
			setPlace(value, n)
		}
	}
}

func scalar(text Text, v reflect.Value) (err error) {
	switch target := v.Addr().Interface().(type) {
	case *Text:
		*target = text
		return nil
	case *time.Duration:
		*target, err = ParseDuration(text.Value)
		return err
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(text.Value))
	}
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(strings.EqualFold(text.Value, "true"))
		if !v.Bool() && !strings.EqualFold(text.Value, "false") {
			return fmt.Errorf("%q is neither true nor false", text.Value)
		}
	case reflect.Int, reflect.Int32, reflect.Int64:
		n, err := strconv.ParseInt(strings.ReplaceAll(text.Value, "_", ""), 10, v.Type().Bits())
		if err != nil {
			return fmt.Errorf("%q is not a whole number of at most %d bits", text.Value, v.Type().Bits())
		}
		v.SetInt(n)
	case reflect.Float64:
		n, err := strconv.ParseFloat(text.Value, 64)
		if err != nil || math.IsNaN(n) {
			return fmt.Errorf("%q is not a number", text.Value)
		}
		v.SetFloat(n)
	default:
		v.SetString(text.Value)
	}
	return nil
}
