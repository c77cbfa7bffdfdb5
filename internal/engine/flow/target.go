package flow

import (
	"streamer/internal/batch"
	"streamer/operators"
)

// Writing returns the operator of a target, which counts the rows that write takes, and rejects those that it fails.
func Writing(write func(in *batch.Batch, failures *batch.Failures) error) operators.Operator {
	return &writing{write: write}
}

type writing struct {
	write              func(*batch.Batch, *batch.Failures) error
	failures, rejected batch.Failures
}

func (w *writing) Process(in *batch.Batch, out operators.Output) error {
	w.failures.Reset()
	if err := w.write(in, &w.failures); err != nil {
		return err
	}
	deletes := 0
	for row := range in.Meta {
		if in.Meta[row].Change == batch.Delete && !w.failures.Has(row) {
			deletes++
		}
	}
	out.Count(Deleted, deletes)
	out.Count(Written, in.Len()-w.failures.Len()-deletes)
	w.rejected.Reset()
	for _, f := range w.failures.List() {
		if f.Code != batch.CodeSkipped {
			w.rejected.Add(int(f.Row), f.Code, f.Message)
		}
	}
	if skipped := w.failures.Len() - w.rejected.Len(); skipped > 0 {
		out.Count(operators.Filtered, skipped)
	}
	return out.Reject(in, &w.rejected)
}
