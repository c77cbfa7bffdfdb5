package console

import (
	"context"
	"crypto/rand"
	"sync"

	"streamer/internal/batch"
	"streamer/internal/console/graph"
	"streamer/topology"
)

// view is what stays the same for as long as the run keeps its plan.
type view struct {
	// id tells the page when to ask for the graph again.
	id      string
	plan    *topology.Plan
	secrets *secrets
	// picture is laid out when it is first asked for, so a process that nobody looks at pays nothing.
	picture func() (string, error)
}

func newView(ctx context.Context, plan *topology.Plan) *view {
	v := &view{id: rand.Text(), plan: plan, secrets: newSecrets(plan.Secrets())}
	v.picture = sync.OnceValues(func() (string, error) {
		g := graph.Of(plan)
		for i := range g.Steps {
			g.Steps[i].Description = "" // the picture needs no token
		}
		return g.SVG(ctx)
	})
	return v
}

type graphReply struct {
	SVG   string     `json:"svg"`
	Steps []stepName `json:"steps"`
}

type stepName struct {
	Name     string `json:"name"`
	Operator string `json:"operator"`
	// Ends is true of a step that passes no rows on.
	Ends bool `json:"ends,omitempty"`
}

func (c *Console) graph(r request) (reply graphReply, err error) {
	for _, step := range r.plan.Steps {
		reply.Steps = append(reply.Steps, stepName{step.Name, step.Operator, len(step.Outputs) == 0})
	}
	reply.SVG, err = r.picture()
	return reply, err
}

// stepReply is what a step opens to.
type stepReply struct {
	topology.Definition
	Ports   batch.Schema `json:"ports"`
	Key     []string     `json:"key,omitempty"`
	Changes bool         `json:"changes"`
	// Traceable is true if the step writes a table, whose rows can be traced.
	Traceable bool `json:"traceable,omitempty"`
	// Columns and TableKey are the table's, where Ports and Key are those of the rows passed on.
	Columns  batch.Schema `json:"columns,omitempty"`
	TableKey []string     `json:"table_key,omitempty"`
}

func (c *Console) steps(r request) ([]stepReply, error) {
	var steps []stepReply
	described := r.plan.Describe().Steps
	for i, definition := range r.plan.Definitions() {
		definition.Description = r.secrets.hide(definition.Description)
		r.secrets.hideInSettings(definition.Settings)
		d := described[i]
		steps = append(steps, stepReply{definition, d.Ports, d.Key, d.Changes, d.Table != "", d.Columns, d.TableKey})
	}
	return steps, nil
}
