// Package operators holds the steps of a topology: batches in, batches out.
// Each has its config, its typing and its batch loop in one file, and knows no Kafka, ClickHouse or goroutine.
package operators

import (
	"context"

	"streamer/internal/batch"
	"streamer/internal/expr"
	"streamer/state"
)

// Operator is the running half of a Node. Each shard has its own, and calls never overlap.
//
// A batch is only lent, in both directions: the receiver does not change it, and copies what it keeps.
// It may have any number of rows but none. A returned error stops the run; a bad row goes to Output.Reject.
type Operator interface {
	Process(in *batch.Batch, out Output) error
}

// Output takes an operator's results. Its calls run the steps downstream before they return.
type Output interface {
	// Emit passes rows down one of the node's routes; most nodes have only route 0. An empty batch is ignored.
	Emit(route int, rows *batch.Batch) error
	// Reject sends the failed rows, if there are any, down the step's red link. Ports are matched to it by name.
	Reject(rows *batch.Batch, failures *batch.Failures) error
	// Count adds to an outcome that the step reports, such as Filtered. Rows in, out and rejected are counted already.
	Count(outcome string, rows int)
}

// Filtered is the outcome of a row that a step has dropped on purpose.
const Filtered = "filtered"

// TwoInputs is an Operator that takes the links marked Second apart from the others.
type TwoInputs interface {
	ProcessSecond(in *batch.Batch, out Output) error
}

// FailureWatcher is an Operator that reads a source, and is shown each row that has failed there, in its turn among the others.
type FailureWatcher interface {
	// SeeFailed takes a row that is NULL where it could not be read.
	SeeFailed(rows *batch.Batch, row int)
}

// Flusher is an Operator that holds results back. Before every commit, upstream nodes first,
// Flush must emit them or put them in state: nothing else survives a crash.
type Flusher interface {
	Flush(out Output) error
}

// Timed is an Operator that uses event time. Advance follows Flush at every commit, with the least watermark of
// the inputs, and returns the watermark of the output. Neither goes back while an operator lives, but a
// restored operator may see an older watermark than the one before the crash.
type Timed interface {
	Advance(watermark int64, out Output) (int64, error)
}

// Waiter is an Operator that holds rows until something outside changes. A run does not end while one is waiting.
type Waiter interface {
	Waiting() bool
}

// Runtime is what one shard gives to its operators.
type Runtime struct {
	// Context ends when the shard stops.
	Context context.Context
	// Expr is for evaluators: the run's start, mapping variables and unconnected lookups.
	Expr *expr.Runtime
	// State has been restored before any operator is made.
	State *state.Store
	// NextVersion returns the version of a derived row: greater than all that this shard has given, in any run.
	NextVersion func() batch.Int128
	// Commit returns the number of the commit that is being filled.
	Commit func() int64
	// CatchingUp, if set, reports whether the shard has a long backlog, so that fresh results are worth less than speed.
	CatchingUp func() bool
}
