package topology

import (
	"cmp"
	"slices"
	"strings"

	"streamer/internal/batch"
	"streamer/internal/expr"
	"streamer/internal/sources"
	"streamer/internal/spec"
	"streamer/lookup"
	"streamer/operators"
)

// ColumnLineage is where one column of a target comes from.
type ColumnLineage struct {
	Target string `json:"target"`
	Column string `json:"column"`
	Origin
}

// Origin is what a port's values depend on. Conditions that only choose rows are left out.
type Origin struct {
	// From holds the fields that the value is computed from, as TOPIC.field, STEP.field for a bounded source, or TABLE.column.
	From []string `json:"from"`
	// MatchedBy holds the fields by which a lookup found it.
	MatchedBy []string `json:"matched_by,omitempty"`
	// Steps holds those that computed it, upstream first.
	Steps []string `json:"steps,omitempty"`
}

func (o Origin) with(others ...Origin) Origin {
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
		o = Origin{add(o.From, other.From), add(o.MatchedBy, other.MatchedBy), add(o.Steps, other.Steps)}
	}
	return o
}

// asKey is the origin of a value that was found by o.
func (o Origin) asKey() Origin {
	return Origin{MatchedBy: slices.Concat(o.From, o.MatchedBy), Steps: o.Steps}
}

// origins holds a stream's ports by lower-case name. The name eventTime stands for its rows' event time.
type origins map[string]Origin

const eventTime = ""

// of finds a port as an expression does, also behind "in." or a step's name.
func (in origins) of(name string) Origin {
	name = strings.ToLower(name)
	if origin, ok := in[name]; ok {
		return origin
	}
	if _, rest, ok := strings.Cut(name, "."); ok && rest != eventTime {
		return in[rest]
	}
	return in[strings.TrimPrefix(name, "_key_")]
}

func (in origins) ofAll(names []spec.Text) (all Origin) {
	for _, name := range names {
		all = all.with(in.of(name.Value))
	}
	return all
}

// columnTracer works out the origins of each step's ports, once.
type columnTracer struct {
	*Plan
	outputs map[*declared]origins
}

// Lineage returns the origin of every column that the targets write.
func (p *Plan) Lineage() (columns []ColumnLineage) {
	t := &columnTracer{p, map[*declared]origins{}}
	for _, target := range p.Targets {
		out := t.output(p.steps[slices.IndexFunc(p.steps, func(d *declared) bool { return d.name.Value == target.Node.Step })])
		for _, port := range target.Input.Ports.Pick(target.Input.Write) {
			// A hidden key that stands for a row, and not for a port, has no origin.
			if origin := (Origin{}).with(out.of(port.Name)); !port.Hidden || len(origin.From) > 0 {
				columns = append(columns, ColumnLineage{target.Name(), port.Name, origin})
			}
		}
	}
	return columns
}

func (t *columnTracer) planned(d *declared) *Step { return t.Steps[slices.Index(t.steps, d)] }

// input returns the union of some of a step's links.
func (t *columnTracer) input(links ...link) origins {
	in := origins{}
	for _, l := range links {
		from, ports := t.output(l.step), t.planned(l.step).Errors.Ports
		if l.route != operators.ErrorsRoute {
			ports = t.planned(l.step).Outputs[0].Ports
		} else if len(t.planned(l.step).Inputs) == 1 {
			from = t.input(l.step.links...)
		}
		in[eventTime] = in[eventTime].with(from[eventTime])
		for _, port := range ports {
			name, origin := strings.ToLower(port.Name), from.of(port.Name)
			if l.route == operators.ErrorsRoute && ErrorPorts.Index(name) >= 0 {
				origin = Origin{Steps: []string{l.step.name.Value}}
			}
			in[name] = in[name].with(origin)
		}
	}
	return in
}

// output may hold more ports than the step passes on.
func (t *columnTracer) output(d *declared) origins {
	if out, known := t.outputs[d]; known {
		return out
	}
	var out origins
	switch config := d.operator.config.(type) {
	case *sources.Config:
		out = t.source(d, config)
	case *operators.Joiner:
		out = t.joined(d)
	default:
		out = t.input(d.links...)
		for name, origin := range t.computed(d, out) {
			name = strings.ToLower(name)
			if _, kept := out["_key_"+name]; !kept {
				out["_key_"+name] = out[name] // a key port that is replaced stays under this name
			}
			out[name] = origin.with(Origin{Steps: []string{d.name.Value}})
		}
	}
	t.outputs[d] = out
	return out
}

func (t *columnTracer) source(d *declared, config *sources.Config) origins {
	source := t.Sources[slices.IndexFunc(t.Sources, func(s *Source) bool { return s.Step == d.name.Value })]
	out := origins{}
	for _, port := range source.Ports {
		out[strings.ToLower(port.Name)] = Origin{From: []string{source.Name() + "." + port.Name}}
	}
	out[eventTime] = out.of(config.EventTime.Value)
	return out
}

// joined goes by the joiner's layout: the detail's ports, and then the master's, which give way in a clash of names.
func (t *columnTracer) joined(d *declared) origins {
	step, master, out := t.planned(d), t.input(d.links[0]), t.input(d.links[1])
	for _, port := range step.Inputs[0].Ports {
		name := strings.ToLower(port.Name)
		if i := step.Inputs[1].Ports.Index(name); i >= 0 && step.Inputs[1].Ports[i].Hidden && !port.Hidden {
			out["detail."+name] = out[name]
			delete(out, name)
		}
		for _, taken := out[name]; taken; _, taken = out[name] {
			name = "master." + name
		}
		out[name] = master.of(port.Name)
	}
	return out
}

// computed returns the ports that a step with one input adds or replaces.
func (t *columnTracer) computed(d *declared, in origins) map[string]Origin {
	made := map[string]Origin{}
	windowed := func(window *operators.Window) {
		if window != nil {
			made["window_start"], made["window_end"] = in[eventTime], in[eventTime]
		}
	}
	step := t.planned(d)
	switch c := d.operator.config.(type) {
	case *operators.Expression:
		for _, port := range c.Ports {
			made[port.Key.Value] = t.reads(port.Value.Value.Value, in, c.Vars)
		}
	case *operators.Lookup:
		for _, port := range c.Ports.Entries() {
			made[port.Key.Value] = t.lookedUp(&c.Config, d.name.Value, port, in)
		}
	case *operators.Aggregator:
		windowed(c.Window)
		scope := origins{}
		for _, ports := range []map[string]Origin{in, made} {
			for name, origin := range ports {
				scope[name] = origin
			}
		}
		for _, port := range c.Ports {
			made[port.Key.Value] = t.reads(port.Value.Value.Value, scope, nil)
		}
	case *operators.Pivot:
		windowed(c.Window)
		for _, name := range c.Names {
			made[name.Value] = in.ofAll([]spec.Text{c.ValuePort, c.NamePort})
		}
	case *operators.Unpivot:
		spread, value := in.ofAll(c.Ports), "value"
		if c.Array.Set() {
			if spread = in.of(c.Array.Value); step.Inputs[0].Ports[step.Inputs[0].Ports.Index(c.Array.Value)].Type.Kind == batch.Array {
				value = c.Array.Value
			}
		}
		if made[cmp.Or(c.ValuePort.Value, value)] = spread; c.NamePort.Set() || value == "value" {
			made[cmp.Or(c.NamePort.Value, "name")] = spread
		}
	case *operators.Rank:
		windowed(c.Window)
		order := in.of(c.By.Value)
		for _, then := range c.ThenBy {
			order = order.with(in.of(strings.Fields(then.Value)[0]))
		}
		made["rankindex"] = order.with(in.ofAll(c.GroupBy))
	case *operators.Script:
		// A script may set any port from any other.
		var all Origin
		for _, name := range step.Inputs[0].Ports.Names() {
			all = all.with(in.of(name))
		}
		for _, name := range step.Outputs[0].Ports.Names() {
			made[name] = all
		}
	case *operators.Sequence:
		made[c.Port.Value] = Origin{}
	case *operators.Dimension:
		if len(c.History) > 0 {
			since := in[eventTime]
			if c.Effective.Set() {
				since = t.reads(c.Effective.Value, in, nil)
			}
			made["valid_from"], made["valid_to"], made["is_current"], made["version"] = since, since, in.ofAll(c.History), in.ofAll(c.History)
		}
		if c.Surrogate.Set() {
			made[c.Surrogate.Value] = in.ofAll(c.Key).asKey()
		}
	}
	return made
}

// reads returns the origin of an expression, which the plan has found valid. Each var and routine is opened once.
func (t *columnTracer) reads(text string, in origins, vars spec.Map[operators.Var]) (all Origin) {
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
		_, _ = expr.Rewrite(root, func(n *expr.Node) (*expr.Node, error) {
			switch n.Kind {
			case expr.PortNode:
				if v := vars.Find(n.Name); v != nil && !inRoutine {
					open(n.Name, v.Value.Value, false)
				} else if !inRoutine { // there it is an argument, which the call has read
					all = all.with(in.of(n.Name))
				}
			case expr.CallNode, expr.RoutineNode:
				if routine := t.doc.Library.Routines.Find(n.Name); routine != nil {
					open(n.Name+"()", routine.Value.Value, true)
				}
			case expr.LookupNode:
				called := t.doc.Library.Lookups.Find(n.Name)
				all = all.with(Origin{From: []string{lookupName(&called.Config, n.Name) + "." + called.Ports.Entries()[0].Value.Value}})
			}
			return nil, nil
		})
	}
	walk(text, false)
	return all
}

func (t *columnTracer) lookedUp(c *lookup.Config, step string, port spec.Entry[spec.Text], in origins) Origin {
	origin := Origin{From: []string{lookupName(c, step) + "." + port.Value.Value}}
	for _, match := range c.Match {
		origin = origin.with(t.reads(match.Value.Value, in, nil).asKey())
	}
	if c.AsOf.Set() {
		origin = origin.with(t.reads(c.AsOf.Value, in, nil).asKey())
	}
	if fallback := c.Default.Find(port.Key.Value); fallback != nil {
		origin = origin.with(t.reads(fallback.Value, in, nil))
	}
	return origin
}

// lookupName is the table that a lookup reads, or else its own name.
func lookupName(c *lookup.Config, name string) string { return cmp.Or(c.Table.Value, name) }
