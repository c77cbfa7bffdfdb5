package topology

import (
	"errors"
	"slices"

	"streamer/batch"
	"streamer/internal/spec"
	"streamer/operators"
	"streamer/sinks"
)

type targetConfig struct {
	Table sinks.TableConfig `yaml:",inline"`
	Key   []spec.Text       `yaml:"key" doc:"The ports that name a row: the table shows the last change of each. Default: the stream's key, if it has one."`
	Ports []spec.Text       `yaml:"ports" doc:"The ports to write, in order. Default: all."`
}

// Target is a target step. Its node has nil New and one input.
type Target struct {
	Node *operators.Node
	// Input says which of the input's ports are written, and which are the key.
	Input sinks.TableInput
	Table *sinks.Table
}

func (p *planning) target(planner *operators.Planner, config *targetConfig, in operators.Stream, drop []spec.Text) error {
	key, keyErr := planner.Ports(config.Key, in.Ports)
	write, writeErr := config.written(planner, in.Ports, drop)
	if err := errors.Join(keyErr, writeErr); err != nil {
		return err
	}
	if len(key) == 0 {
		key = in.Key
	}
	for _, i := range key {
		if port := in.Ports[i]; !slices.Contains(write, i) && !port.Hidden {
			return planner.Step.Errorf("port %q is part of the key, so it must be written; add it to ports, or give another key", port.Name)
		} else if !slices.Contains(write, i) {
			write = append(write, i)
		}
	}
	keyed := len(key) > 0 || in.Changes
	if in.Flagged && !keyed {
		return planner.Step.Errorf("an update_strategy upstream may give DD_DELETE, and a table with no key cannot tell which row to delete; add key: [PORT, …]")
	}
	if keyed {
		var err error
		if in, err = operators.KeyedBy(planner, in, key); err != nil {
			return err
		}
	}
	target := &Target{
		Node:  planner.Add("", operators.Node{Inputs: []operators.Link{{Stream: in}}}),
		Input: sinks.TableInput{Ports: in.Ports, Write: write, Key: key, Keyed: keyed, Bounded: in.Bounded, Zone: p.Zone},
	}
	if err := p.table(config.Table, target); err != nil {
		return err
	}
	p.Targets = append(p.Targets, target)
	return nil
}

// written returns the ports that the target lists, else all that are visible, less those that the step drops.
func (c *targetConfig) written(planner *operators.Planner, ports batch.Schema, drop []spec.Text) ([]int, error) {
	write, listErr := planner.Ports(c.Ports, ports)
	dropped, dropErr := planner.Ports(drop, ports)
	if len(write) == 0 {
		for i, port := range ports {
			if !port.Hidden {
				write = append(write, i)
			}
		}
	}
	return slices.DeleteFunc(write, func(i int) bool { return slices.Contains(dropped, i) }), errors.Join(listErr, dropErr)
}

func (p *planning) table(config sinks.TableConfig, target *Target) error {
	name := config.Table
	if other := p.writerOf(name.Value); other != nil {
		return name.Errorf("step %s writes this table too; use one target, with both inputs in its from", other.Node.Step)
	}
	existing, err := p.existingTable(name.Value)
	if err != nil {
		return err
	}
	target.Table, err = sinks.PlanTable(config, target.Input, existing)
	return err
}

// writerOf returns the target, among those planned so far, that writes a table; or nil.
func (p *planning) writerOf(table string) *Target {
	for _, target := range p.Targets {
		if target.Table != nil && target.Table.Name() == table {
			return target
		}
	}
	return nil
}
