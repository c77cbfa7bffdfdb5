package replay

import (
	"context"
	"errors"
	"slices"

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
	cut, below := map[*topology.Source]int64{}, flow.Downstream(plan, step)
	for _, target := range plan.Targets {
		shape, unshaped := shapeOf(plan, target)
		if s.Rebuild || !below[target.Node.Step] || unshaped != nil { // their own guards tell
			continue
		}
		shapes = append(shapes, shape)
		for _, source := range shape.sources {
			micros, lost, err := s.cutAt(ctx, deployment.ProgressOf(checkpoints, source.Step, source.Topic))
			if err != nil {
				return nil, err
			} else if lost {
				cut[source] = micros + sources.FutureSlack.Microseconds()
			}
		}
	}
	return func(micros int64) bool {
		return !slices.ContainsFunc(shapes, func(shape *shape) bool {
			return slices.ContainsFunc(shape.sources, func(source *topology.Source) bool {
				before, lost := cut[source]
				return lost && shape.firstNeeded(micros) <= before
			})
		})
	}, nil
}

var errFound = errors.New("found")

// cutAt returns the latest time, in µs, at which a partition now begins that has lost records which the tables were made from.
func (s *session) cutAt(ctx context.Context, read deployment.SourceProgress) (micros int64, lost bool, err error) {
	held, err := s.extentOf(ctx, read.Topic)
	if err != nil {
		return 0, false, err
	}
	for p, end := range held.ends {
		if first, known := s.earliest(read, p); !known || first >= held.starts[p] {
			continue
		}
		err := s.services.Kafka.Scan(ctx, read.Topic, int32(p), held.starts[p], end, func(oldest kafka.Record) error {
			micros, lost = max(micros, oldest.Time*1000), true
			return errFound
		})
		if err != nil && !errors.Is(err, errFound) {
			return 0, false, err
		}
	}
	return micros, lost, nil
}
