package operators

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"streamer/internal/batch"
	"streamer/internal/script"
	"streamer/internal/spec"
	"streamer/internal/suggest"
)

// Script runs a Starlark function on each row.
type Script struct {
	File  spec.Text            `yaml:"file" meaning:"script file" doc:"A file that defines transform(row)."`
	Code  spec.Text            `yaml:"code" meaning:"script" doc:"The same, in place."`
	Ports spec.Map[batch.Type] `yaml:"ports" doc:"The ports that the script adds, or gives another type."`
}

// Traits implements Config.
func (c *Script) Traits() Traits { return Traits{} }

// Origins implements Config. A script may set any port from any other.
func (c *Script) Origins(l *Lineage) Origins {
	var all Origin
	for _, name := range l.In.Ports.Names() {
		all = all.With(l.In.Of(name))
	}
	made := map[string]Origin{}
	for _, name := range l.Out.Names() {
		made[name] = all
	}
	return l.passing(made)
}

// Plan adds the script's node.
func (c *Script) Plan(p *Planner, in Stream) (Stream, error) {
	compiled, err := c.compile(p)
	if err = errors.Join(err, checkNewPorts(c.Ports)); err != nil {
		return Stream{}, err
	}
	var added batch.Schema
	for _, port := range c.Ports {
		added = append(added, batch.Port{Name: port.Key.Value, Type: port.Value})
	}
	out, layout := Reshape(in, nil, added)
	return pure(p.Then("", in, out, func(*Runtime) (Operator, error) {
		s := &scripted{runner: compiled.Runner(), out: out, from: layout.from, result: batch.New(out.Ports), zone: p.Env.NewZone()}
		for _, port := range in.Ports {
			s.names = append(s.names, starlark.String(port.Name))
		}
		return s, nil
	})), nil
}

const maxScriptSize = 1 << 20

func (c *Script) compile(p *Planner) (*script.Script, error) {
	if c.File.Set() == c.Code.Set() {
		return nil, p.Step.Errorf("give either file or code")
	}
	code, path := c.Code.Value, c.File.Value
	if c.File.Set() {
		if !filepath.IsAbs(path) {
			path = filepath.Join(p.Dir, path)
		}
		data, err := p.readFile(path)
		if err != nil {
			return nil, c.File.Errorf("%v", err)
		}
		if code = string(data); len(code) > maxScriptSize {
			return nil, c.File.Errorf("a script is at most %d bytes long", maxScriptSize)
		}
	}
	compiled, err := script.Compile(code)
	mistake, located := errors.AsType[*script.Error](err)
	switch {
	case !located:
		return compiled, err
	case c.File.Set():
		return nil, spec.Pos{File: path, Line: mistake.Line, Column: mistake.Column}.Errorf("%s", mistake.Message)
	}
	lines := strings.SplitAfter(code, "\n")
	line := min(mistake.Line, len(lines)) - 1
	before := []rune(lines[line])
	before = before[:min(max(mistake.Column-1, 0), len(before))]
	return nil, c.Code.At(len(strings.Join(lines[:line], ""))+len(string(before))).Errorf("%s", mistake.Message)
}

type scripted struct {
	runner *script.Runner
	out    Stream
	from   []int            // by output port: the input port; past those for a declared port
	names  []starlark.Value // by input port
	zone   *batch.Zone

	given    []starlark.Value // by input port: what the script got for this row
	returned []starlark.Value // by output port: what it has set
	result   *batch.Batch
	failures batch.Failures
}

func (s *scripted) Process(in *batch.Batch, out Output) error {
	s.failures.Reset()
	s.result.Reset()
	for row := range in.Meta {
		if s.resultIsFull() {
			if err := out.Emit(0, s.result); err != nil {
				return err
			}
			s.result.Reset()
		}
		before := s.result.Len()
		if failure := s.transform(in, row, out); failure != nil {
			s.failures.Add(row, failure.Code, failure.Message)
			s.result.Meta = s.result.Meta[:before]
			for _, column := range s.result.Columns {
				column.Truncate(before)
			}
		}
	}
	if err := out.Reject(in, &s.failures); err != nil {
		return err
	}
	return out.Emit(0, s.result)
}

// maxScriptText is how much text a script's results may gather before they are passed on.
const maxScriptText = 16 << 20

func (s *scripted) resultIsFull() bool {
	text := 0
	for _, column := range s.result.Columns {
		for ; column != nil; column = column.Items {
			text += len(column.Data) + column.Len()
		}
	}
	return s.result.Len() >= batch.Size || text >= maxScriptText
}

func (s *scripted) transform(in *batch.Batch, row int, out Output) *batch.RowError {
	if s.out.Changes && in.Meta[row].Change == batch.Delete {
		s.appendDelete(in, row)
		return nil
	}
	argument := starlark.NewDict(len(in.Ports))
	s.given = batch.Sized(s.given, len(in.Ports))
	for i, port := range in.Ports {
		if !port.Hidden {
			s.given[i] = script.Value(in.Columns[i], row)
			_ = argument.SetKey(s.names[i], s.given[i]) // a new dict takes any string
		}
	}
	rows, failure := s.runner.Transform(argument)
	switch {
	case failure != nil:
		return failure
	case len(rows) > 1 && s.out.Changes:
		return &batch.RowError{Code: batch.CodeScript,
			Message: fmt.Sprintf("transform returned %d rows, but a changing stream has one row a key", len(rows))}
	case len(rows) == 0:
		out.Count(Filtered, 1)
		if s.out.Changes {
			s.appendDelete(in, row)
		}
	}
	for _, values := range rows {
		if failure := s.appendRow(in, row, values); failure != nil {
			return failure
		}
	}
	return nil
}

func (s *scripted) appendDelete(in *batch.Batch, row int) {
	for i, from := range s.from {
		if from < len(in.Columns) {
			s.result.Columns[i].AppendRow(in.Columns[from], row)
		} else {
			s.result.Columns[i].AppendNull()
		}
	}
	s.result.Meta = append(s.result.Meta, in.Meta[row])
	s.result.Meta[s.result.Len()-1].Change = batch.Delete
}

func (s *scripted) appendRow(in *batch.Batch, row int, values *starlark.Dict) *batch.RowError {
	ports := s.out.Ports
	s.returned = batch.Sized(s.returned, len(ports))
	clear(s.returned)
	for key, value := range values.Entries() {
		name, _ := starlark.AsString(key)
		i := ports.Index(name)
		if i < 0 || ports[i].Hidden {
			return &batch.RowError{Code: batch.CodeScript, Message: fmt.Sprintf("transform returned %s, which is not declared under ports%s",
				batch.Quote([]byte(name)), suggest.Hint(name, ports.Names()))}
		}
		s.returned[i] = value
	}
	for i, value := range s.returned {
		column, from := s.result.Columns[i], s.from[i]
		var failure *batch.RowError
		switch passes := from < len(in.Columns); {
		case passes && (value == nil || unchanged(value, s.given[from])):
			column.AppendRow(in.Columns[from], row)
		case slices.Contains(s.out.Key, i):
			failure = &batch.RowError{Code: batch.CodeScript, Message: "it is part of the stream's key, so to change it, declare it under ports"}
		case value == nil:
			failure = script.Append(column, starlark.None, s.zone)
		default:
			failure = script.Append(column, value, s.zone)
		}
		if failure != nil {
			return &batch.RowError{Code: failure.Code, Message: "port " + ports[i].Name + ": " + failure.Message}
		}
	}
	s.result.Meta = append(s.result.Meta, in.Meta[row])
	return nil
}

// unchanged lets a value pass as it came, so that a decimal loses nothing to its trip through a float.
// A list or a dict may have been changed in place.
func unchanged(returned, given starlark.Value) bool {
	switch given.(type) {
	case *starlark.List, *starlark.Dict:
		return false
	}
	equal, err := starlark.Equal(returned, given)
	return err == nil && equal
}
