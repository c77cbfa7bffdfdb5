package topology

import (
	"errors"
	"slices"

	"streamer/internal/batch"
	"streamer/internal/clickhouse"
	"streamer/internal/sources"
	"streamer/internal/spec"
	"streamer/operators"
	"streamer/sinks"
)

type targetConfig struct {
	Table  sinks.TableConfig `yaml:",inline"`
	Topic  spec.Text         `yaml:"topic" doc:"The Kafka topic to write, in place of a table. It is created if it is missing."`
	File   spec.Text         `yaml:"file" doc:"The CSV or JSON Lines file to write, in place of a table. It is gzipped if its name ends in .gz."`
	Format spec.Text         `yaml:"format" enum:"json,avro,csv" doc:"How a topic (json, the default, or avro) or a file (by default, as its extension says) is written."`
	Key    []spec.Text       `yaml:"key" doc:"The ports that name a row: the table shows the last change of each. Default: the stream's key, if it has one."`
	Ports  []spec.Text       `yaml:"ports" doc:"The ports to write, in order. Default: all."`
}

// Target is a target step. Its node has nil New and one input.
type Target struct {
	Node *operators.Node
	// Input says which of the input's ports are written, and which are the key.
	Input sinks.TableInput
	// One of these is set.
	Table *sinks.Table
	Topic *sinks.Topic
	File  *sinks.File
	// Dimension is set if the target is the table of a dimension step.
	Dimension *DimensionTable
}

// Name returns the table, topic or path that the target writes.
func (t *Target) Name() string {
	switch {
	case t.Topic != nil:
		return t.Topic.Name
	case t.File != nil:
		return t.File.Path
	}
	return t.Table.Name()
}

// Whole reports whether the target is written out of sight, and put in place in one step.
func (t *Target) Whole() bool { return t.File != nil || t.Table != nil && t.Table.Replaces() }

// check refuses fields that do not go together.
func (c *targetConfig) check() error {
	table := &c.Table
	switch {
	case c.Topic.Set() && c.File.Set():
		return c.File.Errorf("a target writes one table, topic or file; make a second step for the other")
	case !c.Topic.Set() && !c.File.Set():
		if c.Format.Set() {
			return c.Format.Errorf("format is for a topic or a file; remove it")
		}
		return nil
	case table.Table.Set():
		return table.Table.Errorf("a target writes one table, topic or file; make a second step for the other")
	}
	for _, field := range append([]spec.Text{table.PartitionBy, table.TTL, table.Version, table.Mode}, table.OrderBy...) {
		if field.Set() {
			return field.Errorf("only a table has this field; remove it")
		}
	}
	return nil
}

func (p *planning) target(planner *operators.Planner, config *targetConfig, in operators.Stream, drop []spec.Text) error {
	key, keyErr := planner.Ports(config.Key, in.Ports)
	write, writeErr := config.written(planner, in.Ports, drop)
	if err := errors.Join(config.check(), keyErr, writeErr); err != nil {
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
		return planner.Step.Errorf("an update_strategy upstream may give DD_DELETE, and a table with no key cannot tell which row to delete; " +
			"add key: [PORT, …]")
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
	var err error
	switch {
	case config.Topic.Set():
		err = p.topic(config, target)
	case config.File.Set():
		err = p.file(config, target)
	default:
		err = p.table(config.Table, target)
	}
	if err != nil {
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
	target.Input.Writer, target.Input.Run, target.Input.Rebuild = sources.IDOf(p.Name), uint32(p.catalog.Replay), p.catalog.Rebuild
	cluster := p.Connections.ClickHouse.Cluster
	target.Input.Placement = clickhouse.Placement{Cluster: cluster, Replicated: cluster != ""}
	target.Table, err = sinks.PlanTable(config, target.Input, existing)
	return err
}

func (p *planning) topic(config *targetConfig, target *Target) (err error) {
	name := config.Topic
	if name.Value == p.DeadLetters || slices.ContainsFunc(p.Sources, func(s *Source) bool { return s.Topic == name.Value }) {
		return name.Errorf("this topology reads that topic, or keeps its dead letters there; write to another")
	}
	target.Topic, err = sinks.PlanTopic(name, config.Format, target.Input)
	return err
}

func (p *planning) file(config *targetConfig, target *Target) (err error) {
	if target.File, err = sinks.PlanFile(config.File, config.Format, p.Dir(), target.Input); err != nil {
		return err
	}
	for _, other := range p.Targets {
		if other.File != nil && other.File.Path == target.File.Path {
			return config.File.Errorf("step %s writes this file too; use one target, with both inputs in its from", other.Node.Step)
		}
	}
	for _, source := range p.Sources {
		if source.File != nil && source.File.Includes(target.File.Path) {
			return config.File.Errorf("step %s reads this file, which would be overwritten; write to another", source.Step)
		}
	}
	// One shard writes the file.
	target.Node.Inputs[0].Shuffle, target.Node.Fingerprint = &operators.Shuffle{}, target.File.Fingerprint()
	return nil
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
