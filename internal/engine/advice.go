package engine

import (
	"context"
	"fmt"
	"slices"

	"streamer/internal/connect"
	"streamer/topology"
)

// advise lists what a user may not expect of the next run. It is only advice, so a service that fails gives none.
func advise(ctx context.Context, plan *topology.Plan, services *connect.Services, checkpoints []*Checkpoint) (advice []string) {
	if !slices.ContainsFunc(checkpoints, func(c *Checkpoint) bool { return c.passed() > 0 }) {
		for _, source := range plan.Sources {
			for _, doubt := range source.DoubtfulPorts(ctx, services.Kafka) {
				advice = append(advice, fmt.Sprintf("step %s: %s", source.Step, doubt))
			}
		}
		return advice
	}
	for _, target := range plan.Targets {
		if target.Table != nil && !target.Input.Bounded && target.Table.Missing(ctx, services.ClickHouse) {
			advice = append(advice, fmt.Sprintf("table %s is new or was dropped, so it lacks the records that earlier runs have read; "+
				"to fill it, run: streamer replay %s --rebuild", target.Name(), plan.Path))
		}
	}
	return advice
}
