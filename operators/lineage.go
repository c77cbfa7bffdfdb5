package operators

import (
	"maps"
	"slices"
	"strings"

	"streamer/internal/batch"
	"streamer/internal/expr"
	"streamer/internal/spec"
)

// Origin is what a port's values depend on. Conditions that only choose rows are left out.
type Origin struct {
	// From holds the fields that the value is computed from, as TOPIC.field, STEP.field for a bounded source, or TABLE.column.
	From []string `json:"from"`
	// MatchedBy holds the fields by which a lookup found it.
	MatchedBy []string `json:"matched_by,omitempty"`
	// Steps holds those that computed it, upstream first.
	Steps []string `json:"steps,omitempty"`
	// Formulas holds the fingerprints of their expressions.
	Formulas []string `json:"-"`
}

// With returns the origin of a value that depends on the others too.
func (o Origin) With(others ...Origin) Origin {
	add := func(list, more []string) []string {
		list = append([]string{}, list...)
		for _, name := range more {
			if !slices.Contains(list, name) {
				list = append(list, name)
			}
		}
		return list
	}
	for _, other := range others {
		o = Origin{add(o.From, other.From), add(o.MatchedBy, other.MatchedBy), add(o.Steps, other.Steps), add(o.Formulas, other.Formulas)}
	}
	return o
}

// asKey is the origin of a value that was found by o.
func (o Origin) asKey() Origin {
	return Origin{MatchedBy: slices.Concat(o.From, o.MatchedBy), Steps: o.Steps, Formulas: o.Formulas}
}

// Origins holds a stream's ports by lower-case name.
type Origins map[string]Origin

// EventTime is the name in Origins that stands for the rows' event time.
const EventTime = ""

// Of finds a port as an expression does, also behind "in." or a step's name.
func (in Origins) Of(name string) Origin {
	name = strings.ToLower(name)
	if origin, ok := in[name]; ok {
		return origin
	}
	if _, rest, ok := strings.Cut(name, "."); ok && rest != EventTime {
		return in[rest]
	}
	return in[strings.TrimPrefix(name, hiddenKeyPrefix)]
}

func (in Origins) ofAll(names []spec.Text) (all Origin) {
	for _, name := range names {
		all = all.With(in.Of(name.Value))
	}
	return all
}

// Lineage is what a planned step's operator works out its Origins from.
type Lineage struct {
	Step string
	// In is the step's input. A Combiner's is its detail, and Master the other.
	In, Master LineageInput
	// Out is the ports that the step passes on.
	Out batch.Schema
	// Routine returns the expression of a routine, if there is one of that name.
	Routine func(name string) (string, bool)
	// Lookup returns the origin of an unconnected lookup's value.
	Lookup func(name string) Origin
	// Formulas is the Planner's.
	Formulas map[string]string
}

// LineageInput is a stream's ports, and where they come from.
type LineageInput struct {
	Ports batch.Schema
	Origins
}

// passing returns the input's origins, with those of the ports that the step adds or replaces.
func (l *Lineage) passing(made map[string]Origin) Origins {
	out := maps.Clone(l.In.Origins)
	for name, origin := range made {
		name = strings.ToLower(name)
		if _, kept := out[hiddenKeyPrefix+name]; !kept {
			out[hiddenKeyPrefix+name] = out[name] // a key port that is replaced stays under this name
		}
		out[name] = origin.With(Origin{Steps: []string{l.Step}})
	}
	return out
}

// reads returns the origin of an expression, which the plan has found valid. Each var and routine is opened once.
func (l *Lineage) reads(text string, in Origins, vars spec.Map[Var]) (all Origin) {
	opened := map[string]bool{}
	var walk func(text string, inRoutine bool)
	open := func(name, text string, isRoutine bool) {
		if name = strings.ToLower(name); !opened[name] {
			opened[name] = true
			walk(text, isRoutine)
		}
	}
	walk = func(text string, inRoutine bool) {
		root, _ := expr.Parse(text)
		if formula := l.Formulas[text]; formula != "" && root.Kind != expr.PortNode { // a copy computes nothing
			all = all.With(Origin{Formulas: []string{formula}})
		}
		for n := range root.All() {
			switch n.Kind {
			case expr.PortNode:
				if v := vars.Find(n.Name); v != nil && !inRoutine {
					open(n.Name, v.Value.Value, false)
				} else if !inRoutine { // there it is an argument, which the call has read
					all = all.With(in.Of(n.Name))
				}
			case expr.CallNode, expr.RoutineNode:
				if body, ok := l.Routine(n.Name); ok {
					open(n.Name+"()", body, true)
				}
			case expr.LookupNode:
				all = all.With(l.Lookup(n.Name))
			}
		}
	}
	walk(text, false)
	return all
}
