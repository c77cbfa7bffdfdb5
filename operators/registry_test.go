package operators_test

import (
	"reflect"
	"slices"
	"testing"

	"streamer/operators"
	"streamer/topology"
)

func TestEveryOperatorDeclaresItself(t *testing.T) {
	plan := planEveryStep(t)
	for field := range reflect.TypeFor[operators.Registry]().Fields() {
		switch reflect.Zero(field.Type).Interface().(type) {
		case operators.Transformer, operators.Splitter, operators.Combiner, operators.Enricher, operators.TableKeeper:
		default:
			t.Errorf("%s needs the methods Traits, Origins and Plan; see operators.Config", field.Type)
		}
		if name := field.Tag.Get("yaml"); !slices.ContainsFunc(plan.Steps, func(s *topology.Step) bool { return s.Operator == name }) {
			t.Errorf("add a %s step to testdata/every_step.yaml", name)
		}
	}
	for _, n := range plan.Nodes {
		if declared := n.Placement.Rule != 0 && n.Scope != 0; declared != (n.Fingerprint != "") {
			t.Errorf("node %s needs a Placement and a Scope if it has a Fingerprint, and only then", n.Name)
		} else if n.Scope == operators.OwnWindow && (n.Windows == nil || !n.Settles) {
			t.Errorf("node %s has the scope of its own windows, but none that close", n.Name)
		}
	}
}

func TestRowsArriveWhereTheirStateIs(t *testing.T) {
	for _, n := range planEveryStep(t).Nodes {
		if n.Placement.Rule == 0 {
			continue
		}
		link := n.Inputs[0]
		if link.Shuffle == nil && n.Placement.Rule != operators.PlacedWithInput {
			link = link.From.Inputs[0] // the node that keeps each key's last row has moved them already
		}
		arrives := operators.Placement{Rule: operators.PlacedWithInput}
		if link.Shuffle != nil && len(link.Shuffle.Ports) == 0 {
			arrives.Rule = operators.PlacedOnFirstShard
		} else if link.Shuffle != nil {
			arrives = operators.Placement{Rule: operators.PlacedByKey, Key: link.Shuffle.Ports}
		}
		if !reflect.DeepEqual(arrives, n.Placement) {
			t.Errorf("node %s has its state %+v, but its rows arrive %+v", n.Name, n.Placement, arrives)
		}
	}
}
