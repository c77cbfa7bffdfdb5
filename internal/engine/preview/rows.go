package preview

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"streamer/internal/batch"
	"streamer/internal/engine/flow"
	"streamer/internal/suggest"
	"streamer/operators"
	"streamer/topology"
)

// ErrNoStep is the error of a preview that is asked for a step which the topology does not have.
var ErrNoStep = errors.New("no such step")

// shownRows collects the changes of a stream, or of a target's table.
type shownRows struct {
	stream operators.Stream
	target *topology.Target
	rows   *batch.Batch
	keys   int // how many there were when only each key's last row was kept
	print  func(*batch.Batch) error
}

// add prints rows that are final if it can, and keeps no more of a changing stream than its keys need.
func (s *shownRows) add(rows *batch.Batch) error {
	appendAll(s.rows, rows)
	switch {
	case !s.stream.Changes && s.print != nil && rows.Len() > 0:
		defer s.rows.Reset()
		return s.print(s.final())
	case s.stream.Changes && s.rows.Len() > 2*s.keys+commitRows:
		last := batch.New(s.rows.Ports)
		last.Gather(s.rows, s.lastByKey())
		s.rows, s.keys = last, last.Len()
	}
	return nil
}

// CheckShown returns an ErrNoStep for a name that Options.Show cannot hold.
func CheckShown(plan *topology.Plan, name string) error {
	_, err := show(plan, name)
	return err
}

func show(plan *topology.Plan, name string) (*shownRows, error) {
	var names []string
	var found []*shownRows
	offer := func(known string, shown *shownRows) {
		if names = append(names, known); strings.EqualFold(known, name) {
			shown.rows, found = batch.New(shown.stream.Ports), append(found, shown)
		}
	}
	for _, step := range plan.Steps {
		for _, output := range step.Outputs {
			offer(strings.TrimSuffix(step.Name+"."+output.Route, "."), &shownRows{stream: output.Stream})
		}
		offer(step.Name+"."+operators.ErrorsRoute, &shownRows{stream: step.Errors})
	}
	for _, target := range plan.Targets {
		in := target.Input
		// A dimension's own name shows the rows that it passes on, and STEP.table its table.
		offer(strings.ReplaceAll(target.Node.Name, "/", "."),
			&shownRows{target: target, stream: operators.Stream{Ports: in.Ports, Changes: in.Keyed, Key: in.Key}})
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%w: %q%s", ErrNoStep, name, suggest.Hint(name, names))
	}
	return found[0], nil
}

// final returns what a table of the rows would show, in the order in which they first came.
func (s *shownRows) final() *batch.Batch {
	kept := batch.Sequence(nil, s.rows.Len())
	if s.stream.Changes {
		kept = s.lastByKey()
	}
	kept = slices.DeleteFunc(kept, func(row int32) bool { return s.rows.Meta[row].Change == batch.Delete })
	from := *s.rows
	if s.target != nil {
		from.Ports, from.Columns = from.Ports.Pick(s.target.Input.Write), from.Pick(nil, s.target.Input.Write)
		for i := range from.Ports {
			from.Ports[i].Hidden = false
		}
	}
	final := batch.New(from.Ports)
	final.Gather(&from, kept)
	return final
}

func (s *shownRows) lastByKey() (kept []int32) {
	places, key := map[string]int{}, s.rows.Pick(nil, s.stream.Key)
	var encoded []byte
	for row := range s.rows.Len() {
		encoded = batch.AppendValues(encoded[:0], key, row)
		if place, known := places[string(encoded)]; !known {
			places[string(encoded)], kept = len(kept), append(kept, int32(row))
		} else if !s.rows.Meta[row].Version.Less(s.rows.Meta[kept[place]].Version) {
			kept[place] = int32(row)
		}
	}
	return kept
}

// target returns an operator that fails the rows which a target would not take, and shows the others.
func (s *shard) target(target *topology.Target) (operators.Operator, error) {
	check, err := target.Sink.NewCheck()
	return flow.Writing(target.Merging(s.store, func(in *batch.Batch, failures *batch.Failures) error {
		if err := check(in, failures); err != nil {
			return err
		}
		for i, shown := range s.driver.shown {
			if shown.target == target {
				s.seen[i].AppendRows(in, failures.Survivors(nil, in.Len()))
			}
		}
		return nil
	})), err
}
