package engine

import (
	"context"
	"time"

	"streamer/internal/batch"
	"streamer/internal/expr"
	"streamer/operators"
	"streamer/state"
	"streamer/topology"
)

// versions numbers the rows that a shard derives.
type versions struct{ millis, commit, row int64 }

func (v *versions) begin(after *Checkpoint) {
	*v = versions{millis: max(after.Millis, time.Now().UnixMilli()), commit: after.Commit + 1}
}

func (v *versions) next() batch.Int128 {
	v.row++
	return batch.DerivedVersion(v.millis, v.commit, v.row)
}

// newRuntime returns what one shard's operators share.
func newRuntime(ctx context.Context, plan *topology.Plan, store *state.Store, v *versions,
	variables *expr.VariableStore, started time.Time) *operators.Runtime {
	rt := &operators.Runtime{
		Context: ctx, State: store, Expr: &expr.Runtime{Start: started, Variables: variables},
		NextVersion: v.next, Commit: func() int64 { return v.commit },
	}
	rt.Expr.Lookup = plan.Lookups(rt)
	return rt
}
