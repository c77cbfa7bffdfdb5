package expr

import (
	"fmt"
	"slices"
	"strings"

	"streamer/batch"
	"streamer/internal/suggest"
)

// function is the one declaration of a function, from which typing, errors and the reference derive.
type function struct {
	names string // all spellings, with blanks between
	// params lists "name kind". [Brackets] make one optional, with "= literal" for a default.
	// After the kind, "?" says that the function handles NULL itself, and "..." that the parameter repeats.
	params  string
	doc     string
	example string // an expression, " → ", and its value as JSON; no value where it varies
	bind    binder
}

type category struct {
	title     string
	functions []function
}

// functionsNamed has the overloads of each name in upper case, in the order in which they are tried.
var functionsNamed = map[string][]overload{}

var categories []category

func init() {
	categories = []category{
		{"Conditions and NULL", choiceFunctions},
		{"Text", textFunctions},
		{"Trimming and padding", trimFunctions},
		{"Searching and replacing", searchFunctions},
		{"Regular expressions", patternFunctions},
		{"Numbers", numberFunctions},
		{"Conversion", conversionFunctions},
		{"Dates and times", dateFunctions},
		{"The clock", clockFunctions},
		{"Hashes, encodings and UUIDs", encodingFunctions},
		{"Arrays, maps and JSON", nestedFunctions},
		{"Errors, constants and variables", controlFunctions},
	}
	for _, category := range categories {
		for _, f := range category.functions {
			for name := range strings.FieldsSeq(f.names) {
				upper := strings.ToUpper(name)
				functionsNamed[upper] = append(functionsNamed[upper], overload{name, parseParams(f.params), f.bind})
			}
		}
	}
}

type overload struct {
	name   string
	params []param
	bind   binder
}

type param struct {
	name, kind, fallback         string
	optional, repeats, takesNull bool
}

func parseParams(text string) []param {
	var params []param
	for field := range strings.SplitSeq(text, ", ") {
		if field == "" {
			continue
		}
		p := param{optional: field[0] == '['}
		field, p.fallback, _ = strings.Cut(strings.Trim(field, "[]"), " = ")
		field, p.repeats = strings.CutSuffix(field, "...")
		field, p.takesNull = strings.CutSuffix(field, "?")
		p.name, p.kind, _ = strings.Cut(field, " ")
		params = append(params, p)
	}
	return params
}

func (o overload) signature() string {
	if slices.Contains(bareWords, strings.ToUpper(o.name)) {
		return o.name
	}
	spelled := make([]string, len(o.params))
	for i, p := range o.params {
		spelled[i] = p.name
		if p.repeats {
			spelled[i] += ", …"
		}
		if p.fallback != "" {
			spelled[i] += " = " + p.fallback
		}
		if p.optional {
			spelled[i] = "[" + spelled[i] + "]"
		}
	}
	return o.name + "(" + strings.Join(spelled, ", ") + ")"
}

// paramsFor returns the parameter of each of n arguments, then those that have defaults; ok is false for a wrong n.
func (o overload) paramsFor(n int) (params []param, ok bool) {
	for i, p := range o.params {
		for p.repeats && len(params)+len(o.params)-i < n {
			params = append(params, p)
		}
		switch {
		case len(params) < n || p.fallback != "":
			params = append(params, p)
		case !p.optional:
			return nil, false
		}
	}
	return params, len(params) >= n
}

// stateful names the functions that operators compute, and where they may stand.
var stateful = func() map[string]string {
	where := map[string]string{}
	for name := range strings.FieldsSeq("SUM AVG MIN MAX MEDIAN STDDEV VARIANCE COUNT FIRST LAST PERCENTILE MAX_BY MIN_BY") {
		where[name] = "is an aggregate, which may stand only in the ports of an aggregator, and not inside another aggregate"
	}
	for name := range strings.FieldsSeq("CUME MOVINGSUM MOVINGAVG") {
		where[name] = "is a running function, which may stand only in the vars and ports of an expression step"
	}
	return where
}()

// compileSubscript picks from an array or map, or takes the last characters of text.
func (c *compiler) compileSubscript(n *Node) *term {
	args, name := c.compileAll(n.Args), "RIGHT"
	if args[0].typ.Elem != nil {
		name = "GET"
	}
	return c.bindBest(functionsNamed[name], args, n.Offset)
}

func (c *compiler) compileCall(n *Node) *term {
	overloads := slices.DeleteFunc(slices.Clone(functionsNamed[n.Name]), func(o overload) bool {
		_, ok := o.paramsFor(len(n.Args))
		return !ok
	})
	starred := len(n.Args) > 0 && n.Args[0].Kind == StarNode
	switch where := stateful[n.Name]; {
	case where != "" && (len(overloads) == 0 || starred || n.Distinct):
		return c.fail(n.Offset, "%s %s", n.Name, where)
	case functionsNamed[n.Name] == nil && !n.Distinct:
		valid := slices.Concat(namesOf(c.Env.Routines), namesOf(functionsNamed), namesOf(stateful))
		return c.fail(n.Offset, "no function %q%s", n.Name, suggest.Hint(n.Name, valid))
	case n.Distinct:
		return c.fail(n.Offset, "DISTINCT stands only in an aggregator's COUNT(DISTINCT x)")
	case len(overloads) == 0:
		var signatures []string
		for _, o := range functionsNamed[n.Name] {
			signatures = append(signatures, o.signature())
		}
		return c.fail(n.Offset, "this call has %s; write %s", countArguments(len(n.Args)), strings.Join(signatures, " or "))
	}
	return c.bindBest(overloads, c.compileAll(n.Args), n.Offset)
}

// bindBest takes the overload that suits the first argument, or else the first.
func (c *compiler) bindBest(overloads []overload, args []*term, offset int) *term {
	fitting := slices.IndexFunc(overloads, func(o overload) bool { return len(args) == 0 || suits(o.params[0].kind, args[0].typ.Kind) })
	return c.bindOverload(overloads[max(fitting, 0)], args, offset)
}

func countArguments(n int) string {
	if n == 1 {
		return "1 argument"
	}
	return fmt.Sprint(n, " arguments")
}

// suits reports whether a first argument picks the overload whose first parameter is of a kind.
func suits(param string, arg batch.Kind) bool {
	switch param {
	case "number":
		return arg.Countable()
	case "date":
		return arg.Temporal()
	}
	return param == arg.String() || param == "text" && arg == batch.String
}

func (c *compiler) bindOverload(o overload, args []*term, offset int) *term {
	params, _ := o.paramsFor(len(args))
	k := &call{compiler: c, name: o.name, offset: offset, prepared: make([]preparedArg, len(params))}
	for i, p := range params {
		if i == len(args) {
			fallback, _ := parse(p.fallback)
			args = append(args, c.compile(fallback))
		}
		arg := c.coerce(args[i], p.kind, p.name+" in "+o.signature())
		if prepare := preparers[p.kind]; prepare != nil {
			k.prepared[i] = c.prepare(arg, p, prepare)
		}
		k.args, k.takesNull = append(k.args, arg), append(k.takesNull, p.takesNull)
	}
	if c.err != nil {
		return nullTerm(batch.Type{})
	}
	return o.bind(k)
}

// preparers has the kinds of text parameter that are compiled before use.
var preparers = map[string]preparer{
	"set":       preparing(newCharSet),
	"option":    preparing(parseTrimOption),
	"regexp":    preparing(compilePattern),
	"whole":     preparing(compileWholePattern),
	"format":    preparing(parseFormat),
	"percent":   preparing(parsePercentFormat),
	"unit":      preparing(parseUnit),
	"precision": preparing(parsePrecision),
	"datatype":  preparing(parseDataType),
	"path":      preparing(parseJSONPath),
}

func preparing[T any](prepare func(string) (T, error)) preparer {
	return func(text string) (any, error) { return prepare(text) }
}

func (c *compiler) prepare(arg *term, p param, prepare preparer) preparedArg {
	if arg.constant == nil || c.err != nil || arg.isNull() && !p.takesNull {
		return preparedArg{prepare: prepare}
	}
	value, err := prepare(string(arg.constant.Bytes(0)))
	if err != nil {
		c.fail(arg.offset, "%v", err)
	}
	return preparedArg{value: value}
}

// Function describes a built-in function.
type Function struct {
	Category    string   `json:"category"`
	Signatures  []string `json:"signatures"` // one for each spelling
	Description string   `json:"description"`
	Example     string   `json:"example"`
	Result      string   `json:"result,omitempty"` // the example's value as JSON; empty where it varies
}

// Functions lists the built-in functions by category.
func Functions() []Function {
	var list []Function
	for _, category := range categories {
		for _, f := range category.functions {
			entry := Function{Category: category.title, Description: f.doc}
			entry.Example, entry.Result, _ = strings.Cut(f.example, " → ")
			for name := range strings.FieldsSeq(f.names) {
				entry.Signatures = append(entry.Signatures, overload{name: name, params: parseParams(f.params)}.signature())
			}
			list = append(list, entry)
		}
	}
	return list
}
