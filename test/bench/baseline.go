package main

import (
	"context"
	"fmt"
)

const baselineName = "baseline"

// besideBaseline times two builds of streamer in turns, and prints how they compare. The machine and the broker
// change speed from minute to minute by more than builds differ, so each goes first in every other round.
func (t *trial) besideBaseline(ctx context.Context, opts options) (comparison, error) {
	names := [2]string{baselineName, streamerName}
	builds := [2]engine{streamer{t.stack, t.workload, opts.baseline}.run, streamer{t.stack, t.workload, opts.binary}.run}
	if _, err := t.once(ctx, "warm-up", builds[0]); err != nil {
		return comparison{}, err
	}
	var samples [2][]sample
	for turn := range 2 * opts.runsOr(3) {
		i := (turn + turn/2) % 2
		s, err := t.once(ctx, names[i], builds[i])
		if err != nil {
			return comparison{}, err
		}
		samples[i] = append(samples[i], s)
	}
	old, own := costOf(t.records, samples[0]), costOf(t.records, samples[1])
	fmt.Printf("%s against the baseline: %+.1f%% time; CPU %+.1f s own, %+.1f s Kafka's, %+.1f s ClickHouse's\n",
		t.workload.name, 100*(own.Seconds/old.Seconds-1), own.CPU-old.CPU, own.KafkaCPU-old.KafkaCPU, own.ClickHouseCPU-old.ClickHouseCPU)
	return comparison{t.workload.name, streamerName, own}, nil
}
