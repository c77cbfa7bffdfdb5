package flow

import "streamer/operators"

// Refill has a step write all the rows of its table again, from its state.
func (f *Flow) Refill(step string) error {
	for _, n := range f.steps[step].nodes {
		if refiller, ok := n.operator.(operators.Refiller); ok {
			return n.step.blame(refiller.Refill(n))
		}
	}
	return nil
}
