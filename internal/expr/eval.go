package expr

import (
	"fmt"
	"time"

	"streamer/internal/batch"
)

// Runtime is what the evaluators of one shard share. A nil Runtime, and each of its fields, has a default.
type Runtime struct {
	Start     time.Time        // of the run; by default, of the process
	Now       func() time.Time // by default, the system's clock
	Lookup    func(name string) (Lookup, error)
	Variables *VariableStore // by default, all are unset and no change is kept
}

var processStart = time.Now()

// Evaluator runs a program on one goroutine.
type Evaluator struct {
	root     *site
	env      *Env
	runtime  Runtime
	zone     *batch.Zone
	meta     []batch.Meta
	failures *batch.Failures
	err      error // ends the run
	masked   *batch.Column
	sequence []int32

	sparesDeletes bool
}

// Evaluator returns a new evaluator of the program.
func (p *Program) Evaluator(rt *Runtime) *Evaluator { return newEvaluator(p.root, p.env, rt) }

func newEvaluator(root *term, env *Env, rt *Runtime) *Evaluator {
	e := &Evaluator{env: env, zone: env.NewZone(), masked: batch.NewColumn(root.typ)}
	if rt != nil {
		e.runtime = *rt
	}
	if e.runtime.Start.IsZero() {
		e.runtime.Start = processStart
	}
	if e.runtime.Now == nil {
		e.runtime.Now = time.Now
	}
	e.root = e.newSite(root)
	return e
}

// Eval returns the value of each row of in. The column is valid until the next Eval, and may be, or borrow from,
// a column of in: do not change it. A row error is added to failures, and that row's value is NULL. Rows that are
// in failures already raise no ABORT and make no lookups. The error is an ABORT or a failed service.
func (e *Evaluator) Eval(in *batch.Batch, failures *batch.Failures) (*batch.Column, error) {
	if in.Len() == 0 {
		e.masked.Reset()
		return e.masked, nil
	}
	before := failures.Len()
	e.meta, e.failures, e.err = in.Meta, failures, nil
	result := e.root.eval(frame{columns: in.Columns, rows: in.Len()})
	if e.err != nil {
		return nil, e.err
	}
	if failures.Len() == before {
		return result, nil
	}
	e.sequence = batch.Sequence(e.sequence, in.Len())
	e.masked.Gather(result, e.sequence)
	for _, failure := range failures.List() {
		e.masked.SetNull(int(failure.Row))
	}
	return e.masked, nil
}

func (e *Evaluator) stop(err error) {
	if e.err == nil {
		e.err = err
	}
}

// frame is the rows that a term runs on; there is at least one. Kernels see them as dense columns.
type frame struct {
	rows    int
	columns []*batch.Column // the ports, or a routine's arguments
	pick    []int32         // where each row is in columns; nil is all, in order
	origin  []int32         // where each row is in the batch; nil is all, in order
}

// kernel computes a term for the rows of its site's frame.
type kernel func(s *site) *batch.Column

// site is one term in one evaluator, with the memory that it reuses.
type site struct {
	*Evaluator
	frame
	term   *term
	name   string
	inputs []*site
	args   []*batch.Column
	out    *batch.Column

	row   int // where a row function stands
	start int // of that row's text in out.Data
	memos []memo
	stale []int // the arguments whose memos depend on the row

	chosen, subPick, subOrigin []int32
	local                      batch.Failures // by the frame's rows
	state                      any            // whatever else the kernel keeps: see stateOf
}

func (e *Evaluator) newSite(t *term) *site {
	s := &site{Evaluator: e, term: t, name: t.name, args: make([]*batch.Column, len(t.args)), out: batch.NewColumn(t.typ)}
	for _, arg := range t.args {
		s.inputs = append(s.inputs, e.newSite(arg))
	}
	for i, arg := range t.prepared {
		if s.memos = append(s.memos, memo{value: arg.value}); arg.prepare != nil {
			s.stale = append(s.stale, i)
		}
	}
	return s
}

// stateOf returns the site's own value of a type, which starts as zero.
func stateOf[T any](s *site) *T {
	state, ok := s.state.(*T)
	if !ok {
		state = new(T)
		s.state = state
	}
	return state
}

func (s *site) eval(f frame) *batch.Column {
	s.frame = f
	return s.term.run(s)
}

func (s *site) evalArgs() {
	for i, input := range s.inputs {
		s.args[i] = input.eval(s.frame)
	}
}

// evalOn computes an argument for some of the frame's rows, given in order.
func (s *site) evalOn(arg int, rows []int32) *batch.Column {
	if len(rows) == s.rows {
		return s.inputs[arg].eval(s.frame)
	}
	return s.inputs[arg].eval(frame{len(rows), s.columns, compose(&s.subPick, s.pick, rows), compose(&s.subOrigin, s.origin, rows)})
}

// compose returns the given rows of outer, in memory that it keeps in buffer.
func compose(buffer *[]int32, outer, rows []int32) []int32 {
	if outer == nil {
		return rows
	}
	composed := batch.Sized(*buffer, len(rows))
	for i, row := range rows {
		composed[i] = outer[row]
	}
	*buffer = composed
	return composed
}

func (s *site) batchRow(row int) int {
	if s.origin == nil {
		return row
	}
	return int(s.origin[row])
}

func (s *site) failed(row int) bool { return s.failures.Has(s.batchRow(row)) }

func (s *site) isDelete(row int) bool { return s.meta[s.batchRow(row)].Change == batch.Delete }

func (s *site) report(row int, code batch.Code, message string) {
	if s.name != "" {
		message = s.name + ": " + message
	}
	s.failures.Add(s.batchRow(row), code, message)
}

// fail makes the current row a row error.
func (s *site) fail(code batch.Code, format string, args ...any) {
	s.report(s.row, code, fmt.Sprintf(format, args...))
	s.out.SetNull(s.row)
}

func (s *site) adoptFailures() {
	for _, failure := range s.local.List() {
		s.report(int(failure.Row), failure.Code, failure.Message)
	}
	s.local.Reset()
}

func (s *site) allNull() *batch.Column {
	s.out.Resize(s.rows)
	nulls := s.out.NullMask()
	for row := range nulls {
		nulls[row] = true
	}
	return s.out
}

func repeatConstant(s *site) *batch.Column { return s.repeat(s.term.constant) }

// repeat returns the one row of value for each row of the frame. value is the same at every call.
func (s *site) repeat(value *batch.Column) *batch.Column {
	out := s.out
	if out.Len() == 0 {
		out.AppendRow(value, 0)
	}
	out.Ints, out.Wides, out.Floats = repeated(out.Ints, s.rows), repeated(out.Wides, s.rows), repeated(out.Floats, s.rows)
	out.Spans, out.Nulls = repeated(out.Spans, s.rows), repeated(out.Nulls, s.rows)
	if !value.IsNull(0) {
		out.Nulls = out.Nulls[:0]
	}
	return out
}

// repeated makes a slice of equal values n long, unless it is empty.
func repeated[T any](values []T, n int) []T {
	for len(values) > 0 && len(values) < n {
		values = append(values, values[:min(len(values), n-len(values))]...)
	}
	return values[:min(n, len(values))]
}
