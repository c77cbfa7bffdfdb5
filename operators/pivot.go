package operators

import (
	"errors"
	"strings"
	"time"

	"streamer/internal/batch"
	"streamer/internal/expr"
	"streamer/internal/spec"
)

// Pivot turns rows into ports. It is an aggregator with one filtered aggregate for each name.
type Pivot struct {
	Pos         spec.Pos
	GroupBy     []spec.Text               `yaml:"group_by" doc:"The ports that make one output row. Default: all rows make one."`
	NamePort    spec.Text                 `yaml:"name_port" required:"true" doc:"The port that says which of the names a row is for."`
	ValuePort   spec.Text                 `yaml:"value_port" required:"true" doc:"The port that holds the value."`
	Names       []spec.Text               `yaml:"names" required:"true" doc:"The values of name_port that become ports, each of that name."`
	Aggregate   spec.Text                 `yaml:"aggregate" enum:"last,first,sum,min,max,avg,count" default:"last" doc:"What a port holds when several rows of a group have its name."`
	Window      *Window                   `yaml:"window" doc:"Cuts each group by event time, and adds window_start and window_end."`
	Emit        spec.Text                 `yaml:"emit" enum:"updates,final" default:"updates" doc:"Whether rows show at every commit and are corrected, or once, when their window closes."`
	ForgetAfter spec.Value[time.Duration] `yaml:"forget_after" doc:"Forgets a group, and a key of a changing input, that has had no row for this long. Default: never."`
}

// Traits implements Config.
func (c *Pivot) Traits() Traits {
	return Traits{ByArrival: goesByArrival(strings.ToUpper(c.Aggregate.Value))}
}

// Origins implements Config.
func (c *Pivot) Origins(l *Lineage) Origins {
	made := c.Window.origins(l)
	for _, name := range c.Names {
		made[name.Value] = l.In.ofAll([]spec.Text{c.ValuePort, c.NamePort})
	}
	return l.passing(made)
}

// Plan checks the step against its input, and adds its nodes.
func (c *Pivot) Plan(p *Planner, in Stream) (Stream, error) {
	name, nameErr := p.Port(c.NamePort, in.Ports)
	value, valueErr := p.Port(c.ValuePort, in.Ports)
	if err := errors.Join(nameErr, valueErr); err != nil {
		return Stream{}, err
	}
	if len(c.Names) == 0 {
		return Stream{}, c.Pos.Errorf("a pivot needs `names`: the values of %s that become ports", c.NamePort.Value)
	}
	aggregator := Aggregator{Pos: c.Pos, GroupBy: c.GroupBy, Window: c.Window, Emit: c.Emit, ForgetAfter: c.ForgetAfter}
	for _, text := range c.Names {
		literal, err := literalOf(text, in.Ports[name], p.Env)
		if err != nil {
			return Stream{}, err
		}
		call := expr.Node{Kind: expr.CallNode, Name: strings.ToUpper(c.Aggregate.Value), Args: []*expr.Node{
			{Kind: expr.PortNode, Name: in.Ports[value].Name},
			{Kind: expr.OperatorNode, Name: "=", Args: []*expr.Node{{Kind: expr.PortNode, Name: in.Ports[name].Name}, literal}},
		}}
		aggregator.Ports = append(aggregator.Ports,
			spec.Entry[Computed]{Key: text, Value: Computed{Value: spec.Text{Pos: c.ValuePort.Pos, Value: call.String()}}})
	}
	if err := checkNewPorts(aggregator.Ports); err != nil {
		return Stream{}, err
	}
	return aggregator.Plan(p, in)
}

// literalOf spells one of a port's values as an expression.
func literalOf(text spec.Text, port batch.Port, env *expr.Env) (*expr.Node, error) {
	column, zone := batch.NewColumn(port.Type), env.NewZone()
	if err := column.AppendParsed([]byte(text.Value), zone); err != nil {
		return nil, text.Errorf("port %q never holds this: %v", port.Name, err)
	}
	literal := &expr.Node{Kind: expr.TextNode, Name: string(column.AppendText(nil, 0))}
	switch {
	case port.Type.Kind == batch.Boolean:
		literal.Kind, literal.Name = expr.CallNode, strings.ToUpper(literal.Name)
	case port.Type.Kind.Numeric():
		literal.Kind = expr.NumberNode
	}
	return literal, nil
}
