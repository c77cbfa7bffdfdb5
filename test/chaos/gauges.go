package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const memory, goroutines, parts = "resident MB", "goroutines", "active parts"

// gauges holds samples of what must not grow, by name.
type gauges map[string][]float64

// watch samples a feed for a while.
func watch(ctx context.Context, d time.Duration, samplers ...func(context.Context, gauges) error) (gauges, error) {
	const samples = 60
	g, clock := gauges{}, time.Tick(d/samples)
	for range samples {
		for _, sample := range samplers {
			if err := sample(ctx, g); err != nil {
				return nil, err
			}
		}
		select {
		case <-clock:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return g, nil
}

// sampleProcesses adds up the three, since shards may move among them.
func (f *feed) sampleProcesses(ctx context.Context, g gauges) error {
	var bytes, routines float64
	for _, n := range f.nodes {
		page, err := fetch(ctx, http.MethodGet, "http://"+n.metrics+"/metrics", "")
		if err != nil {
			return err
		}
		for name, sum := range map[string]*float64{"process_resident_memory_bytes": &bytes, "go_goroutines": &routines} {
			_, rest, _ := strings.Cut(page, "\n"+name+" ")
			var value float64
			if _, err := fmt.Sscan(rest, &value); err != nil {
				return fmt.Errorf("reading the metric %s: %w", name, err)
			}
			*sum += value
		}
	}
	g[memory], g[goroutines] = append(g[memory], bytes/(1<<20)), append(g[goroutines], routines)
	return nil
}

func (f *feed) sampleParts(ctx context.Context, g gauges) error {
	answer, err := f.query(ctx, "SELECT count() FROM system.parts WHERE active AND database = currentDatabase()")
	if err != nil {
		return err
	}
	count, err := strconv.ParseFloat(answer, 64)
	g[parts] = append(g[parts], count)
	return err
}

// sampleTopics counts the offsets that each internal topic still holds. Kafka frees the disk a segment at a time.
func (f *feed) sampleTopics(ctx context.Context, g gauges) error {
	for _, suffix := range internalTopics {
		starts, startErr := offsets(ctx, f.cluster.admin.ListStartOffsets, f.topic(suffix))
		ends, endErr := offsets(ctx, f.cluster.admin.ListEndOffsets, f.topic(suffix))
		if err := errors.Join(startErr, endErr); err != nil {
			return err
		}
		var held int64
		for partition, end := range ends {
			held += end.Offset - starts[partition].Offset
		}
		g["offsets in "+suffix] = append(g["offsets in "+suffix], float64(held))
	}
	return nil
}

// requireFlat compares the last quarter's mean with the second quarter's. The first is for state to fill its lateness.
// What grows steadily from nothing would be 2.3 times as large.
func (f *feed) requireFlat(g gauges) (err error) {
	for _, name := range slices.Sorted(maps.Keys(g)) {
		var means []float64
		for quarter := range slices.Chunk(g[name], len(g[name])/4) {
			sum := 0.0
			for _, sample := range quarter {
				sum += sample
			}
			means = append(means, sum/float64(len(quarter)))
		}
		f.logf("%s, mean of each quarter: %.0f", name, means)
		allowed := 1.5 // for what rises and falls with merges and compactions
		if name == memory || name == goroutines {
			allowed = 1.15
		}
		if means[3] > allowed*means[1] {
			err = errors.Join(err, fmt.Errorf("%s grew from %.0f to %.0f", name, means[1], means[3]))
		}
	}
	return err
}
