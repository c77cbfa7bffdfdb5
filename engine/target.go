package engine

import (
	"streamer/batch"
	"streamer/engine/flow"
	"streamer/operators"
	"streamer/sinks"
)

// tableTarget buffers a table's rows until the next commit.
type tableTarget struct {
	writer   *sinks.TableWriter
	failures batch.Failures
}

func (t *tableTarget) Process(in *batch.Batch, out operators.Output) error {
	t.failures.Reset()
	t.writer.Write(in, &t.failures)
	countWritten(in, &t.failures, out)
	return out.Reject(in, &t.failures)
}

func countWritten(in *batch.Batch, failures *batch.Failures, out operators.Output) {
	deletes := 0
	for row := range in.Meta {
		if in.Meta[row].Change == batch.Delete && !failures.Has(row) {
			deletes++
		}
	}
	out.Count(flow.Deleted, deletes)
	out.Count(flow.Written, in.Len()-failures.Len()-deletes)
}
