package topology

import (
	"context"

	"streamer/internal/spec"
)

// WithShards loads the topology, which has `shards`, as if that were another number. For 0 it leaves the field out.
func (t *Topology) WithShards(shards int) (*Topology, error) {
	var field spec.Value[int]
	if shards != 0 {
		field.Pos, field.Value = t.doc.Shards.Pos, shards
	}
	return load(t.Path, t.options, &field)
}

// Resharded plans the topology again, for a feed that has changed its shards; see operators.Planner.
func (p *Plan) Resharded(ctx context.Context) (*Plan, error) {
	if p.catalog.resharded {
		return p, nil
	}
	catalog := p.catalog
	catalog.resharded = true
	return p.plan(ctx, catalog, p.carried)
}
