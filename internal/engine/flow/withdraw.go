package flow

import (
	"slices"

	"streamer/internal/batch"
	"streamer/operators"
)

// withdrawing is the target of a changing stream. When it refuses a stateful step's result, it gets a delete of
// that key instead: the result that it took before is out of date, and which one that is depends on when commits fell.
type withdrawing struct {
	operators.Output // of the call that is under way
	target           operators.Operator
	key              []int
	deletes          *batch.Batch
}

func (w *withdrawing) Process(in *batch.Batch, out operators.Output) error {
	w.Output = out
	if err := w.target.Process(in, w); err != nil || w.deletes.Len() == 0 {
		return err
	}
	defer w.deletes.Reset()
	return w.target.Process(w.deletes, unaccounted{})
}

// Reject notes the refused results that are the last change of their key in the batch. A topic has no versions,
// so the delete of any other would come after a newer row.
func (w *withdrawing) Reject(rows *batch.Batch, failures *batch.Failures) error {
	refusedResult := func(f batch.Failure) bool {
		return rows.Meta[f.Row].Supersedes() && rows.Meta[f.Row].Change != batch.Delete
	}
	if slices.ContainsFunc(failures.List(), refusedResult) {
		columns, last := rows.Pick(nil, w.key), map[string]int32{}
		for row := range rows.Meta {
			last[string(batch.AppendValues(nil, columns, row))] = int32(row)
		}
		for _, f := range failures.List() {
			if refusedResult(f) && last[string(batch.AppendValues(nil, columns, int(f.Row)))] == f.Row {
				w.deletes.AppendRows(rows, []int32{f.Row})
				w.deletes.Meta[w.deletes.Len()-1].Change = batch.Delete
			}
		}
	}
	return w.Output.Reject(rows, failures)
}

// unaccounted is the output of those deletes. Their rows are on the red link already, and a key that the target
// refuses has no row there.
type unaccounted struct{}

func (unaccounted) Emit(int, *batch.Batch) error               { return nil }
func (unaccounted) Reject(*batch.Batch, *batch.Failures) error { return nil }
func (unaccounted) Count(string, int)                          {}
