package engine

import (
	"context"
	"time"

	"streamer/internal/expr"
	"streamer/state"
	"streamer/topology"
)

// Eval returns as JSON the value of an expression that reads no ports. It sees the topology's zone, params, routines
// and unconnected lookups, and its variables at their initial values. The errors are those of expr.EvalJSON and of a plan.
func Eval(ctx context.Context, t *topology.Topology, catalog topology.Catalog, text string) ([]byte, error) {
	plan, err := t.PlanExpression(ctx, catalog, text)
	if err != nil {
		return nil, err
	}
	variables, err := RunRecord{}.open(plan)
	if err != nil {
		return nil, err
	}
	return expr.EvalJSON(text, plan.Env, newRuntime(ctx, plan, state.NewStore(), &versions{}, variables, time.Now()).Expr)
}
