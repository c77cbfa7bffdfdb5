package topology

import (
	"context"
	"slices"
)

// A source decodes a record's metadata, such as kafka.offset, only if the topology names it. A step that keeps whole rows
// then has it in its state, and goes on carrying it when nothing names it any more.

// carries is asked about each metadata port that a source could add.
func (p *planning) carries(port string) bool {
	wanted := p.meaning.mentions(port) || slices.Contains(p.carried, port)
	if !slices.Contains(p.offered, port) {
		if p.offered = append(p.offered, port); wanted {
			p.Metadata = append(p.Metadata, port)
		}
	}
	return wanted
}

// Carrying returns the plan whose sources have these metadata ports too. That is p itself if they have them already.
func (p *Plan) Carrying(ctx context.Context, metadata []string) (*Plan, error) {
	if !slices.ContainsFunc(metadata, func(port string) bool { return !slices.Contains(p.Metadata, port) }) {
		return p, nil
	}
	return p.plan(ctx, p.catalog, metadata)
}
