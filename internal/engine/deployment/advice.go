package deployment

import (
	"context"
	"fmt"
	"slices"

	"streamer/internal/connect"
	"streamer/sinks"
	"streamer/topology"
)

// Advise lists what a user may not expect of the next run. It is only advice, so a service that fails gives none.
func Advise(ctx context.Context, plan *topology.Plan, services *connect.Services, checkpoints []*Checkpoint) (advice []string) {
	if !slices.ContainsFunc(checkpoints, func(c *Checkpoint) bool { return c.Passed() > 0 }) {
		for _, source := range plan.Sources {
			for _, doubt := range source.DoubtfulPorts(ctx, services.Kafka) {
				advice = append(advice, fmt.Sprintf("step %s: %s", source.Step, doubt))
			}
		}
		return advice
	}
	for _, target := range plan.Targets {
		table, isTable := target.Sink.(sinks.Table)
		// A range replay may have made the table already, and filled a part of it.
		added := slices.ContainsFunc(checkpoints, func(c *Checkpoint) bool {
			return c != nil && c.Wiring != nil && c.Wiring.writerOf(target.Name()) == ""
		})
		if isTable && !target.Input.Bounded && (added || table.Missing(ctx)) {
			advice = append(advice, fmt.Sprintf("table %s is new or was dropped, so it lacks the records that earlier runs have read; "+
				"to fill it, run: streamer replay %s --rebuild", target.Name(), plan.Args()))
		}
	}
	return advice
}
