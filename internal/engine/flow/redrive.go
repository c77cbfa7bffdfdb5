package flow

import (
	"slices"

	"streamer/internal/batch"
	"streamer/operators"
	"streamer/topology"
)

// Redrive runs rows from one of a step's inputs on. The other steps that read the same stream do not see them.
func (f *Flow) Redrive(step string, input int, rows *batch.Batch) error {
	s := f.steps[step]
	s.count(In, rows.Len())
	defer f.closeVisits(false)
	stream := s.plan.Inputs[input]
	for _, e := range f.byPlan[stream.From].routes[stream.Route] {
		if e.to.step != s || e.to.plan == nil {
			continue
		}
		if err := e.pass(rows); err != nil {
			return err
		}
	}
	return nil
}

// FailedInput tells, during a call of Config.DeadLetters, which of the step's inputs the rows came in by.
// It is -1 if they failed further on in the step, which has then taken its input in already.
func (f *Flow) FailedInput(step string, rows *batch.Batch) int {
	s := f.steps[step]
	if len(s.plan.Inputs) == 0 && len(s.rejecter.plan.Inputs) == 0 {
		return 0
	}
	found, first := -1, s.rejecter.plan
	// Neither a queue nor the node that hands a lookup's misses to a dimension has taken a row in.
	for len(first.Inputs) == 1 && first.Inputs[0].From.Step == step && (first.Inputs[0].From.Scope == operators.OwnRecord || first.Follows != nil) {
		first = first.Inputs[0].From
	}
	for i, stream := range s.plan.Inputs {
		reads := slices.ContainsFunc(first.Inputs, func(link operators.Link) bool { return link.From == stream.From && link.Route == stream.Route })
		if !reads || !slices.EqualFunc(stream.Ports, rows.Ports, func(a, b batch.Port) bool { return a.Name == b.Name }) {
			continue
		}
		if found >= 0 {
			return -1 // a stream is joined with itself, and the other side may have taken the row
		}
		found = i
	}
	return found
}

// Downstream returns the names of a step and of all that its rows can reach, by red links too.
func Downstream(plan *topology.Plan, step string) map[string]bool {
	reached := map[string]bool{step: true}
	for _, n := range plan.Nodes {
		if slices.ContainsFunc(n.Inputs, func(link operators.Link) bool { return reached[link.From.Step] }) {
			reached[n.Step] = true
		}
	}
	return reached
}

// NeedsWholeLoad names a step at or below the given one, if there is any, that can take no row once a load is over.
func NeedsWholeLoad(plan *topology.Plan, step *topology.Step) string {
	reached, bounded := Downstream(plan, step.Name), boundedSteps(plan)
	for _, target := range plan.Targets {
		if target.Whole() && target.Input.Bounded && reached[target.Node.Step] {
			return target.Node.Step
		}
	}
	for _, n := range plan.Nodes {
		if n.Remembers() && bounded[n.Step] && !n.Lasting && reached[n.Step] {
			return n.Step
		}
	}
	return ""
}

// Closed returns, by target, the watermark up to which its windows have been given their last rows.
func (f *Flow) Closed() map[string]int64 {
	closed := map[string]int64{}
	for _, target := range f.config.Plan.Targets {
		if seen := f.byPlan[target.Node].seen; seen != batch.NoTime {
			closed[target.Node.Step] = seen
		}
	}
	return closed
}
