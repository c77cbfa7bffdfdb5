package spec

import "reflect"

// FirstSet returns where the first of the values in the decoded struct at root is written, or the zero Pos if it has none.
func FirstSet(root any) Pos { return firstSet(reflect.ValueOf(root)) }

func firstSet(v reflect.Value) (found Pos) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			return firstSet(v.Elem())
		}
	case reflect.Slice:
		if v.Len() > 0 {
			return firstSet(v.Index(0))
		}
	case reflect.Struct:
		switch value := v.Addr().Interface().(type) {
		case *Text:
			return value.Pos
		case located:
			at, _ := value.located()
			return *at
		}
		for f, value := range v.Fields() {
			if f.IsExported() && !found.Set() {
				found = firstSet(value)
			}
		}
	}
	return found
}
