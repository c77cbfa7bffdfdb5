package workflow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"streamer/internal/batch"
	"streamer/internal/command/replay"
	"streamer/internal/connect"
	"streamer/internal/engine"
	"streamer/internal/engine/flow"
	"streamer/internal/expr"
	"streamer/internal/spec"
	"streamer/internal/sqldb"
	"streamer/internal/suggest"
	"streamer/topology"
)

// action is what a task does.
type action struct {
	// attempt does it once, and fills in what the result should say of it. It gives up when ctx ends.
	attempt func(ctx context.Context, options Options, result *Result) error
	// topology is the name of the one that it runs, if any. Two tasks with one topology take turns.
	topology string
	// values are those of the params that it gets.
	values []string
}

func valuesOf(params topology.Params) (values []string) {
	for _, param := range params {
		values = append(values, param.Value.Value)
	}
	return values
}

func (w *Workflow) actionOf(c *taskConfig) (action, error) {
	written := slices.DeleteFunc([]bool{c.Run.Set(), c.Replay != nil, len(c.SQL) > 0, len(c.Command) > 0}, func(set bool) bool { return !set })
	switch {
	case len(written) != 1:
		return action{}, c.Name.Errorf("a task needs exactly one of run, replay, sql and command")
	case c.Connection.Set() && len(c.SQL) == 0:
		return action{}, c.Connection.Errorf("only sql has a connection; remove it")
	}
	own, err := w.ownParams(c)
	switch {
	case err != nil:
		return action{}, err
	case c.Run.Set():
		return w.runAction(c.Run, own)
	case c.Replay != nil:
		return w.replayAction(c.Replay, own)
	case len(c.SQL) > 0:
		return w.sqlAction(c, append(own, w.doc.Params...))
	}
	return w.commandAction(c.Command, append(own, w.doc.Params...))
}

// ownParams returns a task's params with the workflow's put in. One that is just a $$param keeps that one's type.
func (w *Workflow) ownParams(c *taskConfig) (topology.Params, error) {
	own, problems := slices.Clone(c.Params), make([]error, len(c.Params))
	for i := range own {
		value := &own[i].Value
		if whole := wholeParam(*value, w.doc.Params); whole != nil {
			*value = *whole
		} else {
			value.Value, problems[i] = topology.ExpandParams(*value, w.doc.Params)
		}
	}
	return own, errors.Join(problems...)
}

// wholeParam returns the param that a text names and is no more than, or nil.
func wholeParam(text spec.Text, params topology.Params) *spec.Text {
	if name, isParam := strings.CutPrefix(text.Value, "$$"); isParam {
		return params.Find(name)
	}
	return nil
}

// loadTopology does not plan it, as earlier tasks may yet make the tables and files that it reads.
func (w *Workflow) loadTopology(file spec.Text, params topology.Params) (*topology.Topology, error) {
	path := file.Value
	if !filepath.IsAbs(path) {
		path = filepath.Join(w.dir(), path)
	}
	if _, err := os.Stat(path); err != nil {
		return nil, file.Errorf("there is no topology %s", path)
	}
	t, err := topology.Load(path, topology.Options{})
	if err != nil {
		return nil, err
	}
	values := map[string]string{}
	for _, param := range params {
		name := param.Key
		if !slices.ContainsFunc(t.ParamNames(), func(known string) bool { return strings.EqualFold(known, name.Value) }) {
			return nil, name.Errorf("%s has no param %q%s", file.Value, name.Value, suggest.Hint(name.Value, t.ParamNames()))
		}
		values[name.Value] = param.Value.Value
	}
	return topology.Load(path, topology.Options{Params: values})
}

// engineAction returns the action of a task whose work is a run of the engine.
func engineAction(t *topology.Topology, values []string, run func(context.Context, *connect.Services, Options) (engine.Report, error)) action {
	return action{topology: t.Name, values: values, attempt: func(ctx context.Context, options Options, result *Result) error {
		services, err := connect.Open(t.Connections)
		if err != nil {
			return err
		}
		defer services.Close()
		report, err := run(ctx, services, options)
		if report.Plan != nil {
			result.Rows.Read += report.Read()
			result.Rows.Written += report.Counts.Total(flow.Written)
			result.Rows.Rejected += report.Counts.Total(flow.Rejected)
		}
		return cmp.Or(context.Cause(ctx), err) // to the engine a stop is clean, but the task is not done
	}}
}

func (w *Workflow) runAction(file spec.Text, params topology.Params) (action, error) {
	t, err := w.loadTopology(file, params)
	if err != nil {
		return action{}, err
	}
	return engineAction(t, valuesOf(params), func(ctx context.Context, services *connect.Services, options Options) (engine.Report, error) {
		return options.Run(ctx, t, services, engine.Options{UntilEnd: true, Repeats: options.repeats, Log: options.Log})
	}), nil
}

func (w *Workflow) replayAction(c *replayConfig, params topology.Params) (action, error) {
	if c.Rebuild == c.From.Set() || c.Rebuild && c.To.Set() {
		return action{}, c.Topology.Errorf("a replay needs either from, with an optional to, or rebuild: true")
	}
	t, err := w.loadTopology(c.Topology, params)
	from, fromErr := topology.ExpandParams(c.From, w.doc.Params)
	to, toErr := topology.ExpandParams(c.To, w.doc.Params)
	if c.From.Set() && from == "" {
		fromErr = c.From.Errorf("from is empty; give a time, earliest, or PARTITION:OFFSET")
	}
	if err := errors.Join(err, fromErr, toErr); err != nil {
		return action{}, err
	}
	return engineAction(t, append(valuesOf(params), from, to),
		func(ctx context.Context, services *connect.Services, options Options) (engine.Report, error) {
			how := replay.Options{Engine: engine.Options{Log: options.Log}}
			if c.Rebuild {
				return replay.Rebuild(ctx, t, services, how)
			}
			return replay.Range(ctx, t, services, from, to, how)
		}), nil
}

func (w *Workflow) sqlAction(c *taskConfig, params topology.Params) (action, error) {
	values := func(name string) *batch.Column {
		if param := params.Find(name); param != nil {
			return expr.ParseConstant(param.Value, param.Quoted()).Column()
		}
		return nil
	}
	eachStatement := func(do func(*sqldb.DB, spec.Text) error) error {
		services, err := connect.Open(w.doc.Connections)
		if err != nil {
			return err
		}
		defer services.Close()
		db, err := services.Databases.Find(c.Connection)
		for i := 0; i < len(c.SQL) && err == nil; i++ {
			err = do(db, c.SQL[i])
		}
		return err
	}
	var bound []string
	noting := func(name string) *batch.Column {
		if param := params.Find(name); param != nil {
			bound = append(bound, param.Value)
		}
		return values(name)
	}
	err := eachStatement(func(db *sqldb.DB, statement spec.Text) error {
		if err := db.CheckParams(statement.Value, noting); err != nil {
			return statement.Errorf("%v", err)
		}
		return nil
	})
	return action{values: bound, attempt: func(ctx context.Context, _ Options, _ *Result) error {
		return eachStatement(func(db *sqldb.DB, statement spec.Text) error {
			if err := db.Exec(ctx, statement.Value, values); err != nil {
				return fmt.Errorf("the statement on line %d: %w", statement.Line, err)
			}
			return nil
		})
	}}, err
}
