// Package script runs users' Starlark on rows, within limits of steps and memory, and with no way to files or the network.
package script

import (
	"errors"
	"fmt"

	"go.starlark.net/lib/json"
	"go.starlark.net/lib/math"
	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"streamer/internal/batch"
)

// The limits of one call, and of a script's top level.
const (
	maxSteps = 1_000_000
	maxBytes = 64 << 20
)

// Error is a mistake in a script, or a failure of its top level.
type Error struct {
	Line, Column int // from 1, in characters
	Message      string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

// Script is a compiled script. Its globals are frozen, so no row can affect another, and shards can share it.
type Script struct{ transform *starlark.Function }

var dialect = &syntax.FileOptions{Set: true, While: true, TopLevelControl: true, GlobalReassign: true}

// Compile runs a script's top level and finds its transform function. Its errors are of type *Error.
func Compile(code string) (*Script, error) {
	file, err := dialect.Parse("script", code, 0)
	if err != nil {
		return nil, locate(err)
	}
	predeclared := meter(file)
	predeclared["json"], predeclared["math"] = json.Module, math.Module
	program, err := starlark.FileProgram(file, predeclared.Has)
	if err != nil {
		return nil, locate(err)
	}
	globals, err := program.Init(newRunner(nil).start(), predeclared)
	if err != nil {
		return nil, locate(err)
	}
	globals.Freeze()
	transform, ok := globals["transform"].(*starlark.Function)
	if !ok || transform.NumParams() != 1 {
		return nil, &Error{1, 1, "a script needs def transform(row), which returns None, a dict, or a list of dicts"}
	}
	return &Script{transform}, nil
}

func locate(err error) *Error {
	at := func(pos syntax.Position, message string) *Error { return &Error{int(pos.Line), int(pos.Col), message} }
	if mistake, ok := errors.AsType[syntax.Error](err); ok {
		return at(mistake.Pos, mistake.Msg)
	}
	if mistakes, ok := errors.AsType[resolve.ErrorList](err); ok {
		return at(mistakes[0].Pos, mistakes[0].Msg)
	}
	if failure, ok := errors.AsType[*starlark.EvalError](err); ok {
		for depth := range failure.CallStack {
			if pos := failure.CallStack.At(depth).Pos; pos.Line > 0 {
				return at(pos, failure.Msg)
			}
		}
	}
	return &Error{1, 1, err.Error()}
}

// Runner calls a script. It is for one goroutine.
type Runner struct {
	script *Script
	thread starlark.Thread
	budget budget
	spent  bool // the steps ran out
}

// Runner returns a new runner of the script.
func (s *Script) Runner() *Runner { return newRunner(s) }

func newRunner(s *Script) *Runner {
	r := &Runner{script: s}
	r.thread.Print = func(*starlark.Thread, string) {} // values stay out of logs
	r.thread.Load = func(*starlark.Thread, string) (starlark.StringDict, error) {
		return nil, errors.New("a script cannot load files; json and math are there already")
	}
	r.thread.OnMaxSteps = func(thread *starlark.Thread) {
		r.spent = true
		thread.Cancel(fmt.Sprintf("it took more than %d steps", maxSteps))
	}
	r.thread.SetLocal(budgetKey, &r.budget)
	return r
}

func (r *Runner) start() *starlark.Thread {
	r.budget.left, r.spent = maxBytes, false
	r.thread.Uncancel()
	r.thread.SetMaxExecutionSteps(r.thread.ExecutionSteps() + maxSteps)
	return &r.thread
}

// Transform returns the rows that the script makes of one.
func (r *Runner) Transform(row *starlark.Dict) ([]*starlark.Dict, *batch.RowError) {
	result, err := starlark.Call(r.start(), r.script.transform, starlark.Tuple{row}, nil)
	if err == nil {
		// Lists that share their items are small here, but not once they are columns.
		err = (&budget{left: maxBytes}).chargeDeep(0, result)
	}
	switch {
	case r.spent || errors.Is(err, errMemory):
		return nil, &batch.RowError{Code: batch.CodeLimit, Message: locate(err).Error()}
	case err != nil:
		return nil, &batch.RowError{Code: batch.CodeScript, Message: locate(err).Error()}
	case result == starlark.None:
		return nil, nil
	}
	list, several := result.(*starlark.List)
	if !several {
		list = starlark.NewList([]starlark.Value{result})
	}
	rows := make([]*starlark.Dict, 0, list.Len())
	for item := range list.Elements() {
		dict, ok := item.(*starlark.Dict)
		if !ok {
			return nil, &batch.RowError{Code: batch.CodeScript,
				Message: "transform must return None, a dict or a list of dicts, but gave a row of type " + item.Type()}
		}
		rows = append(rows, dict)
	}
	return rows, nil
}
