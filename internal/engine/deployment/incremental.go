package deployment

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"streamer/internal/engine/flow"
	"streamer/internal/expr"
	"streamer/sinks"
	"streamer/topology"
)

// Watermarks names the mapping variables that make a target's loads incremental: each run sets them, and a step on the
// way to the target reads them. The rows of earlier loads then do not come again.
func Watermarks(plan *topology.Plan, target *topology.Target) (names []string) {
	for _, step := range plan.Steps {
		for _, name := range step.Variables.Reads {
			set := slices.ContainsFunc(plan.Steps, func(s *topology.Step) bool { return slices.Contains(s.Variables.Sets, name) })
			if set && !slices.Contains(names, name) && flow.Downstream(plan, step.Name)[target.Node.Step] && flow.ReadsBounded(plan, target.Node) {
				names = append(names, name)
			}
		}
	}
	return names
}

// renamedVariables finds the watermarks that start anew while a saved variable goes, above rows that would then be added again.
func (a *Admission) renamedVariables(ctx context.Context) (losses []Loss, err error) {
	if len(a.Plan.Env.Variables) == 0 || len(a.Checkpoints) == 0 || a.Checkpoints[0] == nil {
		return nil, nil
	}
	run := a.Checkpoints[0].Run
	saved := expr.ValuesSet(run.Changes)
	for name, value := range run.Variables {
		if _, changed := saved[name]; !changed {
			saved[name] = value
		}
	}
	gone := slices.DeleteFunc(slices.Sorted(maps.Keys(saved)), func(name string) bool { return hasName(a.Plan.Env.Variables, name) })
	if len(gone) == 0 {
		return nil, nil
	}
	initial, err := RunRecord{}.Open(a.Plan)
	if err != nil {
		return nil, err
	}
	starts := initial.Values()
	for _, target := range a.Plan.Targets {
		anew := slices.DeleteFunc(Watermarks(a.Plan, target), func(name string) bool {
			return hasName(saved, name) || run.Ended && slices.ContainsFunc(gone, func(old string) bool { return saved[old] == starts[name] })
		})
		if len(anew) == 0 || !target.Sink.Traits().Appends {
			continue
		}
		if _, readable := target.Sink.(sinks.Rebuilder); readable {
			if contents, _, err := rowsIn(ctx, target); err != nil {
				return nil, err
			} else if contents == nil {
				continue
			}
		}
		instead := "undo the edit until a run has ended"
		if run.Ended {
			instead = fmt.Sprintf("if it takes the place of %s, give it initial: %q", gone[0], saved[gone[0]])
		}
		losses = append(losses, Loss{
			What: fmt.Sprintf("the saved variable %s is gone, and %s would start anew, so %s would get the rows of earlier loads a second time",
				strings.Join(gone, " and "), strings.Join(anew, " and "), target.Name()),
			Instead: instead, Flag: AcceptTable + " " + target.Name(),
		})
	}
	return losses, nil
}

func hasName[V any](byName map[string]V, name string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(byName)), func(known string) bool { return strings.EqualFold(known, name) })
}

// Reread says how a row that has failed at a bounded source is read again.
func Reread(plan *topology.Plan, step string) string {
	below := flow.Downstream(plan, step)
	if !slices.ContainsFunc(plan.Targets, func(t *topology.Target) bool { return below[t.Node.Step] && len(Watermarks(plan, t)) > 0 }) {
		return "a file or query is read again by the next run"
	}
	return fmt.Sprintf("a file or query cannot be redriven, and the variables may have passed this row; mend it, and if the source "+
		"still has the rows of all earlier loads, run: streamer replay %s --rebuild %s", plan.Args(), AcceptLoss)
}
