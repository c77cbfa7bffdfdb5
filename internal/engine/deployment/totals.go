package deployment

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"streamer/operators"
	"streamer/sinks"
	"streamer/topology"
)

// StaleTotals finds the groups that a finished load has left as an earlier one with the same params had them. Their rows may
// count in other groups now, or the input may be another batch; only the target's mode tells. Groups by time are taken to add up.
func StaleTotals(ctx context.Context, plan *topology.Plan, load Load) (losses []Loss, err error) {
	if load.Since == 0 || load.Since == load.Millis || load.Rows.AllFailed() {
		return nil, nil
	}
	for _, target := range plan.Targets {
		table, keeps := target.Sink.(sinks.Upserter)
		in := target.Input
		byTime := slices.ContainsFunc(in.Key, func(port int) bool { return in.Ports[port].Type.Kind.Temporal() })
		if !keeps || !in.Bounded || byTime || target.Dimension != nil ||
			!grouped(plan, target.Node.Step) || len(Watermarks(plan, target)) > 0 {
			continue
		}
		if rows, err := table.UnaskedRows(ctx, load.Since, load.Millis); err != nil {
			return nil, err
		} else if rows > 0 {
			losses = append(losses, Loss{
				What:    fmt.Sprintf("table %s has the rows of this load, and still %d of groups that only earlier loads had", target.Name(), rows),
				Instead: "give its target mode: replace to remove those, or mode: upsert to keep them, and run it again",
			})
		}
	}
	return losses, nil
}

// grouped reports whether every row that leaves a step stands for a group of rows.
func grouped(plan *topology.Plan, name string) bool {
	step := plan.StepNamed(name)
	return step.Traits.Groups || len(step.From) > 0 && !slices.ContainsFunc(step.From, func(from string) bool {
		upstream, route, _ := strings.Cut(from, ".")
		return route == operators.ErrorsRoute || !grouped(plan, upstream)
	})
}
