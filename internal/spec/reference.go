package spec

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// FieldTable returns a Markdown table of the fields at a path of names below a T.
func FieldTable[T any](path []string) (string, error) {
	t := reflect.TypeFor[T]()
	for _, name := range path {
		fields := fieldsOf(t)
		i := slices.IndexFunc(fields, func(f field) bool { return f.name == name })
		if i < 0 {
			return "", fmt.Errorf("%s has no field %q", t, name)
		}
		for t = bare(fields[i].typ); t.Kind() == reflect.Slice; {
			if shapeOf(t) == mapShape {
				t = bare(entryValue(t))
			} else {
				t = bare(t.Elem())
			}
		}
	}
	var table strings.Builder
	table.WriteString("| Field | Takes | Meaning |\n|---|---|---|\n")
	for _, f := range fieldsOf(t) {
		takes, meaning := describe(f.typ), markdown.Replace(f.doc)
		if f.rest {
			takes = describe(entryValue(f.typ))
		} else if len(f.enum) > 0 {
			takes = "`" + strings.Join(f.enum, "`, `") + "`"
		}
		if f.required {
			meaning += " Required."
		}
		if f.short {
			meaning += " May be written alone."
		}
		if f.fallback != "" {
			meaning += " Default: `" + f.fallback + "`."
		}
		fmt.Fprintf(&table, "| `%s` | %s | %s |\n", f.name, takes, meaning)
	}
	return table.String(), nil
}

var markdown = strings.NewReplacer("|", `\|`, "$", `\$`, "<", `\<`, "*", `\*`)

func describe(t reflect.Type) string {
	t = bare(t)
	if choice, ok := reflect.New(t).Interface().(Choice); ok {
		var forms []string
		for _, form := range choice.Forms() {
			forms = append(forms, describe(reflect.TypeOf(form)))
		}
		return strings.Join(forms, " or ")
	}
	switch shape := shapeOf(t); {
	case shape == listShape:
		return "list"
	case shape == mapShape && t.Kind() == reflect.Slice:
		return "map"
	case shape == mapShape:
		return "fields"
	}
	return scalarName(t)
}
