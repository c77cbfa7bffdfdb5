package topology

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"streamer/internal/sources"
	"streamer/internal/spec"
	"streamer/internal/suggest"
	"streamer/operators"
)

// declared is a step as the file gives it, with its operator chosen and its links resolved.
type declared struct {
	name spec.Text
	action
	operator operator // has no config if the step names none, or several
	links    []link
	reused   *action // nil unless the step has use
}

// link is one item of a step's from.
type link struct {
	spec.Pos
	step  *declared
	route string // empty for the step's only output
}

func (l link) String() string { return strings.TrimSuffix(l.step.name.Value+"."+l.route, ".") }

// declare finds each step's operator and inputs.
func (t *Topology) declare() error {
	configs := t.doc.Steps
	if len(configs) == 0 || len(configs) > maxSteps {
		return t.doc.Name.Errorf("a topology has from 1 to %d steps", maxSteps)
	}
	var problems []error
	var names []spec.Text
	for _, config := range configs {
		step := &declared{name: config.Name, action: config.Action}
		problems = append(problems, within("step", step.name, step.choose(config.Use, t.doc.Library.Reusable)))
		t.steps, names = append(t.steps, step), append(names, step.name)
	}
	for i, step := range t.steps {
		if step.operator.config != nil {
			problems = append(problems, step.blame(t.connect(i, configs[i].From)))
		}
	}
	return errors.Join(append(problems, checkNames("step", names), t.findCycle())...)
}

// choose settles the step's one operator, which may be a reusable step's.
func (d *declared) choose(use spec.Text, reusable spec.Map[action]) error {
	written, names := d.Operators.split()
	at := d.name.Pos
	if use.Set() {
		shared := reusable.Find(use.Value)
		if shared == nil {
			return use.Errorf("no reusable step %q%s", use.Value, suggest.Hint(use.Value, reusable.Keys()))
		}
		more, _ := shared.Operators.split()
		written, at, d.reused = append(written, more...), use.Pos, shared
		d.Drop = slices.Concat(shared.Drop, d.Drop)
		if d.Description == "" {
			d.Description = shared.Description
		}
		if !d.OnError.Set() {
			d.OnError = shared.OnError
		}
	}
	switch len(written) {
	case 0:
		return at.Errorf("no operator; add one of %s", strings.Join(names, ", "))
	case 1:
		d.operator = written[0]
		return nil
	}
	return at.Errorf("a step has one operator, but this has %s and %s; make each a step of its own", written[0].name, written[1].name)
}

// routes names the step's outputs, apart from its red link.
func (d *declared) routes() []string {
	switch config := d.operator.config.(type) {
	case operators.Splitter:
		return config.Routes()
	case *targetConfig:
		return nil
	}
	return []string{""}
}

// table names the table that the step writes, if any.
func (d *declared) table() string {
	switch config := d.operator.config.(type) {
	case *targetConfig:
		return config.Kinds.Table()
	case operators.TableKeeper:
		return config.Keeps().Qualified()
	}
	return ""
}

func (t *Topology) connect(index int, from []spec.Text) error {
	step := t.steps[index]
	switch config := step.operator.config.(type) {
	case *sources.Config:
		if len(from) > 0 {
			return from[0].Errorf("a source reads no other step; remove from")
		}
		return nil
	case operators.Combiner:
		if len(from) > 0 {
			return from[0].Errorf("a joiner reads its master and detail; remove from")
		}
		master, detail := config.Inputs()
		return errors.Join(t.link(step, master), t.link(step, detail))
	}
	if len(from) == 0 {
		return t.linkAbove(index)
	}
	var problems []error
	for i, name := range from {
		if slices.ContainsFunc(from[:i], func(earlier spec.Text) bool { return strings.EqualFold(earlier.Value, name.Value) }) {
			return name.Errorf("from lists %s twice", name.Value)
		}
		problems = append(problems, t.link(step, name))
	}
	return errors.Join(problems...)
}

func (t *Topology) linkAbove(index int) error {
	step := t.steps[index]
	if index == 0 {
		return step.name.Errorf("there is no step above to read; start with a source, or add from")
	}
	above := t.steps[index-1]
	switch routes := above.routes(); {
	case len(routes) == 0:
		hint := "add from"
		if len(above.links) == 1 {
			hint = fmt.Sprintf(`add from, such as "from: %s"`, above.links[0])
		}
		return step.name.Errorf("the step above is a target, which passes no rows on; %s", hint)
	case routes[0] != "":
		return step.name.Errorf(`the step above is a router; name one of its routes, such as "from: %s"`, link{step: above, route: routes[0]})
	}
	step.links = []link{{Pos: step.name.Pos, step: above}}
	return nil
}

func (t *Topology) link(reader *declared, name spec.Text) error {
	stepName, route, _ := strings.Cut(name.Value, ".")
	i := slices.IndexFunc(t.steps, func(d *declared) bool { return strings.EqualFold(d.name.Value, stepName) })
	if i < 0 {
		return name.Errorf("no step %q%s", stepName, suggest.Hint(stepName, t.stepNames()))
	}
	from := t.steps[i]
	routes := append(from.routes(), operators.ErrorsRoute)
	r := slices.IndexFunc(routes, func(known string) bool { return strings.EqualFold(known, route) })
	switch {
	case from.operator.config == nil:
		return nil // already reported
	case r < 0 && route == "" && len(routes) == 1:
		return name.Errorf("%s is a target, which passes no rows on; read the step that feeds it", stepName)
	case r < 0 && route == "":
		return name.Errorf(`%s is a router; name one of its routes, such as "%s"`, stepName, link{step: from, route: routes[0]})
	case r < 0:
		routes = slices.DeleteFunc(routes, func(route string) bool { return route == "" })
		return name.At(len(stepName)+1).Errorf("%s has no route %q%s", stepName, route, suggest.Hint(route, routes))
	case routes[r] == operators.ErrorsRoute && from.OnError.Value == "fail":
		return name.Errorf(`%s has "on_error: fail", so no row takes its red link; remove one of the two`, stepName)
	}
	reader.links = append(reader.links, link{name.Pos, from, routes[r]})
	return nil
}

func (t *Topology) stepNames() []string {
	names := make([]string, len(t.steps))
	for i, step := range t.steps {
		names[i] = step.name.Value
	}
	return names
}

// findCycle reports the first loop of links.
func (t *Topology) findCycle() error {
	cleared := map[*declared]bool{}
	var visit func(path []*declared) error
	visit = func(path []*declared) error {
		step := path[len(path)-1]
		for _, l := range step.links {
			if start := slices.Index(path, l.step); start >= 0 {
				loop := step.name.Value
				for _, member := range path[start:] {
					loop += " reads " + member.name.Value
				}
				return step.blame(l.Errorf("the links form a loop: %s", loop))
			}
			if !cleared[l.step] {
				if err := visit(append(path, l.step)); err != nil {
					return err
				}
			}
		}
		cleared[step] = true
		return nil
	}
	for _, step := range t.steps {
		if err := visit([]*declared{step}); err != nil {
			return err
		}
	}
	return nil
}

func (d *declared) blame(err error) error { return within(d.operator.name, d.name, err) }

// within starts each problem with the thing that it is in, and gives it that thing's place if it has none.
func within(kind string, name spec.Text, err error) error {
	var problems []error
	for _, problem := range spec.Problems(err) {
		at := problem.Pos
		if !at.Set() {
			at = name.Pos
		}
		problems = append(problems, at.Errorf("%s %q: %s", kind, name.Value, problem.Message))
	}
	return errors.Join(problems...)
}
