package preview

import (
	"context"
	"time"

	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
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
	variables, err := deployment.RunRecord{}.Open(plan)
	if err != nil {
		return nil, err
	}
	runtime := flow.NewRuntime(ctx, plan, state.NewStore(), &flow.Versions{}, &expr.Runtime{Start: time.Now(), Variables: variables})
	return expr.EvalJSON(text, plan.Env, runtime.Expr)
}
