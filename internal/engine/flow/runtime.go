package flow

import (
	"context"
	"time"

	"streamer/internal/batch"
	"streamer/internal/expr"
	"streamer/operators"
	"streamer/state"
	"streamer/topology"
)

// Versions numbers the rows that a shard derives.
type Versions struct {
	// Millis is the time in them, which never goes back, and Commit the number of the commit that is being filled.
	Millis, Commit int64
	row            int64
}

// Begin starts the commit after one that had this time and number.
func (v *Versions) Begin(millis, commit int64) {
	*v = Versions{Millis: max(millis, time.Now().UnixMilli()), Commit: commit + 1}
}

func (v *Versions) next() batch.Int128 {
	v.row++
	return batch.DerivedVersion(v.Millis, v.Commit, v.row)
}

// NewRuntime returns what one shard's operators share.
func NewRuntime(ctx context.Context, plan *topology.Plan, store *state.Store, v *Versions, scope *expr.Runtime) *operators.Runtime {
	rt := &operators.Runtime{Context: ctx, State: store, Expr: scope, NextVersion: v.next, Now: time.Now, Commit: func() int64 { return v.Commit }}
	rt.Expr.Lookup = plan.Lookups(rt)
	return rt
}
