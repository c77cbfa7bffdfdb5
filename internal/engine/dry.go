package engine

import (
	"context"
	"time"

	"streamer/internal/batch"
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
func NewDry(ctx context.Context, plan *topology.Plan, run RunRecord, tracing *flow.Tracing) (d *Dry, err error) {
	d = &Dry{State: state.NewStore()}
	if d.Variables, err = (RunRecord{Variables: run.Variables}).open(plan); err != nil {
		return nil, err
	}
	numbers, nowhere := new(versions), &previewShard{preview: &preview{}}
	numbers.begin(&Checkpoint{})
	d.Flow, err = flow.New(flow.Config{
		Plan: plan, Shards: 1, Loading: true, Tracing: tracing,
		Runtime:     newRuntime(ctx, plan, d.State, numbers, d.Variables, time.Now()),
		Target:      func(target *topology.Target) (operators.Operator, error) { return nowhere.target(target) },
		DeadLetters: func(*topology.Step, *batch.Batch, []batch.Failure) error { return nil },
	})
	return d, err
}
