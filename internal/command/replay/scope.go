package replay

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"streamer/internal/engine/flow"
	"streamer/operators"
	"streamer/topology"
)

// shape is how a table's rows depend on the records.
type shape struct {
	target  *topology.Target
	sources []*topology.Source
	// windows are the nodes that cut the rows into fixed windows, the table's own first.
	// With none, each row comes from one record.
	windows []*operators.Node
	// port is the bound of the windows that the table has.
	port int
}

// shapeOf finds a table's shape, or says why a range cannot give it the right rows.
func shapeOf(plan *topology.Plan, target *topology.Target) (*shape, error) {
	w := &shapeWalk{plan: plan, shape: &shape{target: target}, seen: map[string][]*operators.Node{}}
	var err error
	if w.windows, err = w.walk(target.Node.Step); err != nil || len(w.windows) == 0 {
		return w.shape, err
	}
	for _, source := range w.sources {
		if source.Keyed {
			return nil, fmt.Errorf("its windows count each key of %s once, whenever that came", source.Step)
		} else if !source.Lateness.Limited {
			return nil, fmt.Errorf("its windows never close, as %s has lateness: none", source.Step)
		}
	}
	in := target.Input
	at := slices.IndexFunc(in.Write, func(port int) bool {
		name := in.Ports[port].Name
		return in.Ports[port].OfWindow && (strings.HasSuffix(name, windowStart) || strings.HasSuffix(name, windowEnd)) &&
			(!in.Keyed || slices.Contains(in.Key, port))
	})
	if at < 0 {
		return nil, errors.New("it has no window_start or window_end, in its key if it has one, to find its windows by")
	}
	w.port = in.Write[at]
	return w.shape, nil
}

const windowStart, windowEnd = "window_start", "window_end"

type shapeWalk struct {
	*shape
	plan *topology.Plan
	seen map[string][]*operators.Node
}

// walk returns the windows that a step's rows have been through.
func (w *shapeWalk) walk(name string) (windows []*operators.Node, err error) {
	if windows, seen := w.seen[name]; seen {
		return windows, nil
	}
	step := w.plan.StepNamed(name)
	for i, from := range step.From {
		upstream, route, _ := strings.Cut(from, ".")
		above, err := w.walk(upstream)
		switch {
		case err != nil:
			return nil, err
		case route == operators.ErrorsRoute && w.stateOf(upstream) != nil:
			return nil, fmt.Errorf("it takes the red link of step %s, which depends on other records", upstream)
		case i > 0 && !slices.Equal(above, windows):
			return nil, fmt.Errorf("step %s mixes rows of different windows", name)
		}
		windows = above
	}
	if i := slices.IndexFunc(w.plan.Sources, func(s *topology.Source) bool { return s.Step == name }); i >= 0 {
		if w.sources = append(w.sources, w.plan.Sources[i]); w.plan.Sources[i].Bounded {
			return nil, fmt.Errorf("it also has rows of %s, which is no topic", name)
		}
	}
	switch node := w.stateOf(name); {
	case node == nil:
	case node.Scope == operators.OwnWindow:
		windows = append([]*operators.Node{node}, windows...)
	case len(windows) == 0 || node.Scope != operators.InputWindow:
		return nil, fmt.Errorf("what step %s gives depends on records outside any range", name)
	}
	w.seen[name] = windows
	return windows, nil
}

// stateOf returns the last of a step's nodes that has state, or nil.
func (w *shapeWalk) stateOf(step string) *operators.Node {
	for _, node := range slices.Backward(w.plan.Nodes) {
		if node.Step == step && node.Remembers() {
			return node
		}
	}
	return nil
}

// byEnd reports whether the table's windows are found by their ends.
func (s *shape) byEnd() bool { return strings.HasSuffix(s.target.Input.Ports[s.port].Name, windowEnd) }

// lastEnd returns the end of the table's last window that an event time bears on.
func (s *shape) lastEnd(micros int64) int64 {
	for _, node := range slices.Backward(s.windows) {
		_, end := node.Windows(micros)
		micros = end - 1 // the event time of a window's row
	}
	return micros + 1
}

// firstNeeded returns the least event time that bears on the table's windows that end after a time.
func (s *shape) firstNeeded(micros int64) int64 {
	for _, node := range s.windows {
		micros, _ = node.Windows(micros)
	}
	return micros
}

// starts returns the half-open range in which the table's windows start that end after from, and by to.
func (s *shape) starts(from, to int64) (first, next int64) {
	first, _ = s.windows[0].Windows(from)
	next, _ = s.windows[0].Windows(to)
	return first, next
}

// fedBy returns the shapes that a step's rows can reach.
func fedBy(plan *topology.Plan, step string, shapes []*shape) []*shape {
	reached := flow.Downstream(plan, step)
	return slices.DeleteFunc(slices.Clone(shapes), func(s *shape) bool { return !reached[s.target.Node.Step] })
}
