package operators

import (
	"streamer/internal/batch"
	"streamer/internal/expr"
)

// Formula evaluates an expression over a stream. On a changing stream a delete holds only its key for sure,
// and must reach the target whatever happens: so there it never fails, and what cannot be computed is NULL.
type Formula struct {
	evaluator *expr.Evaluator
	changes   bool
	trial     batch.Failures
}

// NewFormula returns one shard's evaluator of a program over a stream.
func NewFormula(program *expr.Program, in Stream, rt *Runtime) *Formula {
	f := &Formula{evaluator: program.Evaluator(rt.Expr), changes: in.Changes}
	if in.Changes {
		f.evaluator.SpareDeletes()
	}
	return f
}

// Eval is expr.Evaluator.Eval, under the rule for deletes.
func (f *Formula) Eval(in *batch.Batch, failures *batch.Failures) (*batch.Column, error) {
	if !f.changes {
		return f.evaluator.Eval(in, failures)
	}
	f.trial.Reset()
	addUpserts(&f.trial, failures, in)
	column, err := f.evaluator.Eval(in, &f.trial)
	addUpserts(failures, &f.trial, in)
	return column, err
}

// addUpserts copies the failures of the rows that are not deletes.
func addUpserts(to, from *batch.Failures, rows *batch.Batch) {
	for _, failure := range from.List() {
		if rows.Meta[failure.Row].Change != batch.Delete {
			to.Add(int(failure.Row), failure.Code, failure.Message)
		}
	}
}
