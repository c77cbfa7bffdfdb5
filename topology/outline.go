package topology

// Outline returns the steps in the file's order, with only their names and operators. It needs no service.
func (t *Topology) Outline() []*Step {
	steps := make([]*Step, len(t.steps))
	for i, d := range t.steps {
		steps[i] = &Step{Name: d.name.Value, Operator: d.operator.name}
	}
	return steps
}
