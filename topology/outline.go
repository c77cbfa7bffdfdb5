package topology

import "streamer/operators"

// Outline returns the steps in the file's order, with only their names and operators. It needs no service.
func (t *Topology) Outline() []*Step {
	steps := make([]*Step, len(t.steps))
	for i, d := range t.steps {
		steps[i] = d.outline()
	}
	return steps
}

func (d *declared) outline() *Step {
	return &Step{Name: d.name.Value, Operator: d.operator.name, Traits: d.operator.traits()}
}

// Streams lists what has rows to show: each step or, of a router, each route; and each red link.
func (t *Topology) Streams() (names []string) {
	for _, d := range t.steps {
		routes := d.routes()
		if routes == nil {
			routes = []string{""}
		}
		for _, route := range append(routes, operators.ErrorsRoute) {
			names = append(names, link{step: d, route: route}.String())
		}
	}
	return names
}

// Tables lists the tables that the steps write.
func (t *Topology) Tables() (names []string) {
	for _, d := range t.steps {
		if name := d.table(); name != "" {
			names = append(names, name)
		}
	}
	return names
}
