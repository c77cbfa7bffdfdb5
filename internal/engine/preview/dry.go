package preview

import (
	"context"
	"time"

	"streamer/internal/batch"
	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
	"streamer/internal/expr"
	"streamer/operators"
	"streamer/state"
	"streamer/topology"
)

// Dry is a plan on one shard in memory. Its targets check their rows and drop them, and it has no dead letters.
type Dry struct {
	*flow.Flow
	State     *state.Store
	Variables *expr.VariableStore
}

// NewDry starts a plan empty, with the mapping variables that the given run started with.
func NewDry(ctx context.Context, plan *topology.Plan, run deployment.RunRecord, tracing *flow.Tracing) (d *Dry, err error) {
	d = &Dry{State: state.NewStore()}
	if d.Variables, err = (deployment.RunRecord{Variables: run.Variables}).Open(plan); err != nil {
		return nil, err
	}
	numbers := new(flow.Versions)
	numbers.Begin(0, 0)
	d.Flow, err = flow.New(flow.Config{
		Plan: plan, Shards: 1, Loading: true, Tracing: tracing,
		Runtime: flow.NewRuntime(ctx, plan, d.State, numbers, &expr.Runtime{Start: time.Now(), Variables: d.Variables}),
		Target: func(target *topology.Target) (operators.Operator, error) {
			check, err := target.Sink.NewCheck()
			return flow.Writing(check), err
		},
		DeadLetters: func(*topology.Step, *batch.Batch, []batch.Failure) error { return nil },
	})
	return d, err
}

// Settle is Flow.Settle, but also passes on the rows that go in portions.
func (d *Dry) Settle(sourceMark func(*topology.Source) flow.Mark) error {
	for {
		err, released := d.Flow.Settle(sourceMark), 0
		for rows := 1; rows > 0 && err == nil; released += rows {
			rows, err = d.Release()
		}
		if released == 0 || err != nil {
			return err
		}
	}
}
