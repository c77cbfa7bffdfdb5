package expr

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"

	"streamer/internal/batch"
)

var nestedFunctions = []function{
	{"GET", "array array, i int", "The `i`-th item, from 1, or from the end if negative; NULL if there is none. The same as `array[i]`.",
		`GET(SPLIT('a,b,c', ','), -1) → "c"`, item(func(s *site) int {
			span, i := s.items(), s.int(1)
			if i < 0 {
				i += span.Len() + 1
			}
			if i < 1 || i > span.Len() {
				return -1
			}
			return int(span.Start) + i - 1
		})},
	{"GET", "map map, key text", "The key's value, or NULL. The same as `map[key]`.", `GET(JSON_MAP('{"a": "x"}'), 'a') → "x"`, item(findKey)},
	{"LENGTH", "array array", "The number of items.", `LENGTH(SPLIT('a,b', ',')) → 2`, itemCount},
	{"LENGTH", "map map", "The number of keys.", `LENGTH(JSON_MAP('{"a": 1}')) → 1`, itemCount},
	{"CONTAINS", "array array, value any", "Whether an item equals the value.", `CONTAINS(SPLIT('a,b', ','), 'b') → true`, containsItem},
	{"CONTAINS", "map map, key text", "Whether the map has the key.", `CONTAINS(JSON_MAP('{"a": 1}'), 'b') → false`,
		booleans(func(s *site) bool { return findKey(s) >= 0 })},
	{"MAP_KEYS", "map map", "An array of the keys.", `MAP_KEYS(JSON_MAP('{"a": 1, "b": 2}')) → ["a","b"]`, func(c *call) *term {
		return mapPart(c, batch.Of(batch.String).Required(), func(m *batch.Column) *batch.Column { return m.Keys })
	}},
	{"MAP_VALUES", "map map", "An array of the values.", `MAP_VALUES(JSON_MAP('{"a": "x"}')) → ["x"]`, func(c *call) *term {
		return mapPart(c, *c.args[0].typ.Elem, func(m *batch.Column) *batch.Column { return m.Items })
	}},
	{"SPLIT", "s text, delimiter text", "An array of the parts between delimiters; empty for `''`.", `SPLIT('a,,b', ',') → ["a","","b"]`, split},
	{"ARRAY_JOIN", "array array, delimiter text", "The items that are not NULL as text, with the delimiter between.",
		`ARRAY_JOIN(SPLIT('a b', ' '), '+') → "a+b"`, texts(joinItems)},
	{"JSON_VALUE JSON_EXTRACT", "json text, path path", "The value at a path such as `$.items[0].sku` or `$[\"odd key\"]`, as text; " +
		"an object or array stays JSON. NULL if it is missing or null. Indexes count from 0.",
		`JSON_VALUE('{"a": [{"n": 1.50}]}', '$.a[0].n') → "1.50"`, orNull(texts(jsonValue))},
	{"JSON_ARRAY", "json text", "A JSON array as an `array<string>`, whose items are as `JSON_VALUE` gives them.",
		`JSON_ARRAY('[1, "b", null]') → ["1","b",null]`,
		fromJSON(batch.ArrayOf(batch.Of(batch.String)))},
	{"JSON_MAP", "json text", "A JSON object as a `map<string>`, likewise.",
		`JSON_MAP('{"a": 1}') → {"a":"1"}`, fromJSON(batch.MapOf(batch.Of(batch.String)))},
	{"IS_JSON", "s text", "Whether it is valid JSON.", `IS_JSON('{"a": }') → false`, booleans(func(s *site) bool { return json.Valid(s.text(0)) })},
	{"TO_JSON", "value any", "Any value as JSON text.", `TO_JSON(SPLIT('a,b', ',')) → "[\"a\",\"b\"]"`,
		texts(func(s *site, dst []byte) []byte { return s.args[0].AppendJSON(dst, s.row) })},
}

func (s *site) items() batch.Span { return s.args[0].Spans[s.row] }

var itemCount = integers(func(s *site) int { return s.items().Len() })

// item picks from the first argument's items; find returns -1 for none.
func item(find func(s *site) int) binder {
	return orNull(func(c *call) *term {
		return c.columnwise(*c.args[0].typ.Elem, func(s *site) {
			s.out.Reset()
			for s.row = range s.rows {
				at := -1
				if !s.isNull(0) && !s.isNull(1) {
					at = find(s)
				}
				if at < 0 {
					s.out.AppendNull()
				} else {
					s.out.AppendRow(s.args[0].Items, at)
				}
			}
		})
	})
}

// findKey takes the last of equal keys, as Kafka does with headers.
func findKey(s *site) int {
	span, key := s.items(), s.text(1)
	for at := int(span.End) - 1; at >= int(span.Start); at-- {
		if bytes.Equal(s.args[0].Keys.Bytes(at), key) {
			return at
		}
	}
	return -1
}

func containsItem(c *call) *term {
	array := c.args[0]
	pair, common := c.unify([]*term{portTerm(0, *array.typ.Elem), c.args[1]})
	common.NotNull = array.typ.Elem.NotNull
	return booleans(func(s *site) bool {
		for span := s.items(); span.Start < span.End; span.Start++ {
			if batch.Compare(s.args[0].Items, int(span.Start), s.args[1], s.row) == 0 {
				return true
			}
		}
		return false
	})(c.with(c.convert(array, batch.ArrayOf(common)), pair[1]))
}

func mapPart(c *call, elem batch.Type, part func(*batch.Column) *batch.Column) *term {
	t := batch.ArrayOf(elem)
	t.NotNull = c.args[0].typ.NotNull
	return &term{typ: t, args: c.args, harmless: true, run: func(s *site) *batch.Column {
		m, view := s.inputs[0].eval(s.frame), stateOf[batch.Column](s)
		*view = batch.Column{Type: t, Nulls: slices.Clip(m.Nulls), Spans: m.Spans, Items: part(m)}
		return view
	}}
}

func split(c *call) *term {
	parts := func(s *site) batch.Span {
		items, rest, delimiter := s.out.Items, s.args[0].Spans[s.row], s.text(1)
		first := len(items.Spans)
		for more := rest.Len() > 0; more; {
			part := rest
			at := afterDelimiters(items.Data[rest.Start:rest.End], delimiter, 1)
			if more = at >= 0; more {
				rest.Start += uint32(at)
				part.End = rest.Start - uint32(len(delimiter))
			}
			items.Spans = append(items.Spans, part)
		}
		return batch.Span{Start: uint32(first), End: uint32(len(items.Spans))}
	}
	return c.columnwise(batch.ArrayOf(batch.Of(batch.String).Required()), func(s *site) {
		s.out.Items.Borrow(s.args[0].Data)
		eachRow(s, s.out.Spans, parts)
	})
}

func joinItems(s *site, dst []byte) []byte {
	items, span := s.args[0].Items, s.items()
	var delimiter []byte
	for at := int(span.Start); at < int(span.End) && !s.full(dst); at++ {
		if !items.IsNull(at) {
			dst, delimiter = items.AppendText(append(dst, delimiter...), at), s.text(1)
		}
	}
	return dst
}

func fromJSON(t batch.Type) binder {
	return func(c *call) *term { return c.convert(c.args[0], t) }
}

// jsonPath is a path in gjson's syntax, with every key escaped.
type jsonPath string

var pathStep = regexp.MustCompile(`^(?:\.([^.\[\]*"]+)|\[(\d+)\]|\["([^"]+)"\]|\['([^']+)'\]|\."([^"]+)")`)

func parseJSONPath(text string) (jsonPath, error) {
	rest, rooted := strings.CutPrefix(text, "$")
	if !rooted && !strings.HasPrefix(rest, "[") {
		rest = "." + rest
	}
	var keys []string
	for rest != "" {
		step := pathStep.FindStringSubmatch(rest)
		if step == nil {
			return "", fmt.Errorf(`%s is not a JSON path; write keys and indexes, as in $.items[0].sku or $["odd key"]`, batch.Quote([]byte(text)))
		}
		keys, rest = append(keys, gjson.Escape(strings.Join(step[1:], ""))), rest[len(step[0]):]
	}
	return jsonPath(cmp.Or(strings.Join(keys, "."), "@this")), nil
}

func jsonValue(s *site, dst []byte) []byte {
	text := s.text(0)
	// gjson reads what it can of broken text, and its own check has no limit of depth.
	if !json.Valid(text) {
		s.fail(batch.CodeConversion, "%s is not JSON; test it first with IS_JSON", s.show(0))
		return dst
	}
	// The string only lives until its part is copied, below.
	switch value := gjson.Get(unsafe.String(&text[0], len(text)), string(prepared[jsonPath](s, 1))); value.Type {
	case gjson.Null:
		s.setNull()
		return dst
	case gjson.String:
		return append(dst, value.Str...)
	default:
		return append(dst, value.Raw...)
	}
}
