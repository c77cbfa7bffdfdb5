package operators

import (
	"strings"
	"time"

	"streamer/internal/batch"
	"streamer/internal/expr"
	"streamer/internal/spec"
)

// initialValue is what a var holds before its group's first row.
type initialValue struct {
	program *expr.Program // nil for a constant
	stored  []byte        // the constant, as AppendValue writes it
}

// planInitial reads `initial`: a plain value of the var's type, or an expression if it looks like one. With none, a var
// starts as 0, empty text or 0001-01-01; but as NULL if it is tested for that, which is how a first row is told.
func planInitial(p *Planner, text spec.Text, t batch.Type, testedForNull bool) (initialValue, error) {
	column := batch.NewColumn(t)
	switch {
	case strings.ContainsAny(text.Value, `'"(`) || strings.HasPrefix(text.Value, "$$") || !text.Quoted() && strings.EqualFold(text.Value, "NULL"):
		program, err := p.Compute(Computed{Value: text, Type: spec.Value[batch.Type]{Pos: text.Pos, Value: t}}, nil)
		if err != nil {
			return initialValue{}, err
		}
		initial := initialValue{program: program}
		_, err = initial.appendTo(nil, nil)
		return initial, Locate(text, err)
	case text.Set():
		if err := column.AppendParsed([]byte(text.Value), p.Env.NewZone()); err != nil {
			return initialValue{}, text.Errorf("%v", err)
		}
	case testedForNull && !t.NotNull:
		column.AppendNull()
	case t.Kind == batch.Date:
		column.Ints = []int64{batch.Days(1, 1, 1)}
	case t.Kind == batch.Timestamp:
		column.Ints = []int64{time.Time{}.UnixMicro()}
	default:
		column.Resize(1)
	}
	return initialValue{stored: column.AppendValue(nil, 0)}, nil
}

func (v initialValue) appendTo(dst []byte, rt *expr.Runtime) ([]byte, error) {
	if v.program == nil {
		return append(dst, v.stored...), nil
	}
	var failures batch.Failures
	column, err := v.program.Evaluator(rt).Eval(&batch.Batch{Meta: make([]batch.Meta, 1)}, &failures)
	switch {
	case err != nil:
		return nil, err
	case failures.Len() > 0:
		return nil, &failures.List()[0].RowError
	}
	return column.AppendValue(dst, 0), nil
}

func (v initialValue) describe() string {
	if v.program == nil {
		return string(v.stored)
	}
	return v.program.Fingerprint()
}
