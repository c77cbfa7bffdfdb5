package deployment

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"streamer/internal/engine/flow"
	"streamer/operators"
	"streamer/sinks"
	"streamer/topology"
)

// Yield is how much of a load came through to a step. Rows that are dropped on purpose do not lessen it.
type Yield struct {
	// Share is that of the rows which no step on the way has rejected. It is 0 if there were none.
	Share float64

	read int64 // by the sources upstream
	// failing holds the steps on the way that rejected rows, and empty tells of those that read or found none.
	failing, empty []string
	// summed is true if the number of rows that arrive says nothing of how many were read.
	summed bool
}

// YieldOf works out a step's yield from the counts of one load.
func YieldOf(plan *topology.Plan, counts flow.Counts, name string) Yield {
	return yields{plan, counts, map[string]Yield{}}.of(name)
}

type yields struct {
	plan   *topology.Plan
	counts flow.Counts
	known  map[string]Yield
}

func (all yields) of(name string) Yield {
	if y, known := all.known[name]; known {
		return y
	}
	step := all.plan.StepNamed(name)
	in, rejected := all.counts[name][flow.In], all.counts[name][flow.Rejected]
	y := Yield{Share: 1, read: in}
	if len(step.From) > 0 {
		y = all.into(step)
	} else if in == 0 {
		y = Yield{empty: []string{"step " + name + " read no rows"}}
	}
	if counts := all.counts[name]; counts[operators.Misses] > 0 && counts[operators.Hits] == 0 {
		y.empty = append(y.empty, "the lookup of step "+name+" found no row")
	}
	if rejected > 0 {
		y.Share, y.failing = y.Share*max(1-float64(rejected)/float64(max(in, 1)), 0), append(y.failing, name)
	}
	y.summed = y.summed || slices.ContainsFunc(all.plan.Nodes, func(n *operators.Node) bool { return n.Step == name && n.Remembers() })
	all.known[name] = y
	return y
}

// into returns the yield of a step's inputs: the mean of a union, and the least of a pair. A red link is free to carry no rows.
func (all yields) into(step *topology.Step) (y Yield) {
	least, passed := 1.0, 0.0
	for _, from := range step.From {
		upstream, route, _ := strings.Cut(from, ".")
		if route == operators.ErrorsRoute {
			continue
		}
		above := all.of(upstream)
		least, passed, y.read = min(least, above.Share), passed+above.Share*float64(above.read), y.read+above.read
		y.failing, y.empty, y.summed = append(y.failing, above.failing...), append(y.empty, above.empty...), y.summed || above.summed
	}
	if y.Share = least; len(step.Inputs) == 1 && y.read > 0 {
		y.Share = passed / float64(y.read)
	}
	return y
}

// LoadLoss says what a load that replaces a whole target would take away, if that is an accident and not a smaller input:
// its yield is less than half of the usual one, or a source or lookup gave nothing and less than half of the rows are left.
// last is Load.Yields.
func LoadLoss(ctx context.Context, plan *topology.Plan, target *topology.Target, counts flow.Counts, last map[string]float64) (string, error) {
	step := target.Node.Step
	y := YieldOf(plan, counts, step)
	usual, known := last[step]
	if !known {
		usual = 1
	}
	counter, counted := target.Sink.(sinks.Counter)
	for _, source := range plan.Sources {
		if counted && flow.Downstream(plan, source.Step)[step] && source.FillsNoPort(ctx) {
			y.Share, y.summed, y.empty = 0, true, append(y.empty, "the records of step "+source.Step+" have none of the ports")
		}
	}
	fell := y.Share < usual/2
	if !counted || !fell && len(y.empty) == 0 {
		return "", nil
	}
	had, err := counter.PublishedRows(ctx)
	written := counts[step][flow.Written]
	if halved := 2*written < had; had == 0 || !halved && (!fell || !known && !y.summed) {
		return "", err
	}
	causes := slices.Compact(slices.Sorted(slices.Values(y.empty)))
	for _, name := range slices.Compact(slices.Sorted(slices.Values(y.failing))) {
		if in, rejected := counts[name][flow.In], counts[name][flow.Rejected]; rejected >= in {
			causes = append(causes, fmt.Sprintf("every row failed at step %s", name))
		} else {
			causes = append(causes, fmt.Sprintf("%d of %d rows failed at step %s", rejected, in, name))
		}
	}
	with := strconv.FormatInt(written, 10)
	if target.Input.Keyed && written > 0 { // a key may have been written many times
		with = "the results of a part of its input"
	}
	return fmt.Sprintf("%s has %d rows, which the load would replace with %s, as %s", target.Name(), had, with, strings.Join(causes, ", and ")), nil
}
