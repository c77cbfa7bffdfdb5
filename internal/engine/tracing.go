package engine

import (
	"time"

	"streamer/internal/batch"
	"streamer/internal/engine/flow"
	"streamer/internal/kafka"
	"streamer/internal/lineage"
)

// tracing returns nil if the run traces nothing.
func (s *shard) tracing() *flow.Tracing {
	if s.options.Spans == nil {
		return nil
	}
	return &flow.Tracing{
		Pick: s.sampler.Pick, Failure: s.sampler.Failure, Values: s.plan.Trace.Values,
		Send: func(span lineage.Span, _ []batch.Position) { s.options.Spans(span) },
		Traceparent: func(at batch.Position) []byte {
			if source := s.plan.SourceOf(at.Source); source != nil {
				if record, _ := s.letters.find(source, at); record != nil {
					return record.Headers.Get(lineage.Header)
				}
			}
			return nil
		},
	}
}

// traceHeaders returns the headers of a row that a step writes to a topic: a traceparent of the row's span if
// it is traced, and else its producer's, if its record is in the batch that is being run.
func (s *shard) traceHeaders(step string, at batch.Position) (headers kafka.Headers) {
	traceparent := s.flow.Traceparent(step, at)
	if traceparent == nil {
		record, _ := s.inputs.current(at)
		traceparent = record.Headers.Get(lineage.Header)
	}
	if traceparent == nil {
		return nil
	}
	return headers.Add(lineage.Header, traceparent)
}

// Work is what Options.Timed is told of.
type Work int

// A Kafka transaction, and the inserts of its blocks.
const (
	Committing Work = iota
	Delivering
)

func (r *run) timed(work Work, began time.Time) {
	if r.options.Timed != nil {
		r.options.Timed(work, time.Since(began))
	}
}
