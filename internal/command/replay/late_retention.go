package replay

import (
	"context"
	"errors"
	"slices"

	"streamer/internal/batch"
	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
	"streamer/internal/kafka"
	"streamer/internal/sources"
	"streamer/topology"
)

// wholeWindows returns whether retention has spared the windows below a step that an event time bears on; see ranging.findWhole.
func (s *session) wholeWindows(ctx context.Context, plan *topology.Plan,
	checkpoints []*deployment.Checkpoint, step string) (func(micros int64) bool, error) {
	var shapes []*shape
	cut, below := map[*topology.Source][]timeSpan{}, flow.Downstream(plan, step)
	for _, target := range plan.Targets {
		shape, unshaped := shapeOf(plan, target)
		if s.Rebuild || !below[target.Node.Step] || unshaped != nil { // their own guards tell
			continue
		}
		shapes = append(shapes, shape)
		for _, source := range shape.sources {
			lost, err := s.lostTimes(ctx, deployment.ProgressOf(checkpoints, source.Step, source.Topic))
			if cut[source] = lost; err != nil {
				return nil, err
			}
		}
	}
	return func(micros int64) bool {
		return !slices.ContainsFunc(shapes, func(shape *shape) bool {
			return slices.ContainsFunc(shape.sources, func(source *topology.Source) bool {
				return overlap(cut[source], shape.firstNeeded(micros), shape.lastEnd(micros))
			})
		})
	}, nil
}

var errFound = errors.New("found")

// timeSpan is a closed range of event times, in µs.
type timeSpan struct{ from, to int64 }

// overlap reports whether some spans have a time in a half-open range.
func overlap(spans []timeSpan, from, to int64) bool {
	return slices.ContainsFunc(spans, func(span timeSpan) bool { return from <= span.to && span.from < to })
}

// lostTimes returns the event times of the records that a topic has lost, and that the tables were made from.
func (s *session) lostTimes(ctx context.Context, read deployment.SourceProgress) (lost []timeSpan, err error) {
	held, err := s.extentOf(ctx, read.Topic)
	if err != nil {
		return nil, err
	}
	for p, end := range held.ends {
		if first, known := s.earliest(read, p); !known || first >= held.starts[p] {
			continue
		}
		err := s.services.Kafka.Scan(ctx, read.Topic, int32(p), held.starts[p], end, func(oldest kafka.Record) error {
			lost = append(lost, timeSpan{batch.NoTime, oldest.Time*1000 + sources.FutureSlack.Microseconds()})
			if from, to, some := read.Partitions[int32(p)].Early.Lost(held.starts[p], oldest.Time*1000); some {
				lost = append(lost, timeSpan{from, to})
			}
			return errFound
		})
		if err != nil && !errors.Is(err, errFound) {
			return nil, err
		}
	}
	return lost, nil
}
