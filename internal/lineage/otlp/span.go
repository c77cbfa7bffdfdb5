package otlp

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"streamer/internal/lineage"
)

// Send queues a span. It never blocks.
func (e *Exporter) Send(s lineage.Span) {
	if !e.values {
		s.Values = lineage.Values{}
	}
	ctx := context.WithValue(context.Background(), givenIDs{}, contextOf(s.TraceID, s.SpanID))
	if s.ParentID != "" {
		ctx = trace.ContextWithSpanContext(ctx, contextOf(s.TraceID, s.ParentID))
	}
	var links []trace.Link
	for _, ref := range s.Links {
		links = append(links, trace.Link{SpanContext: contextOf(ref.TraceID, ref.SpanID), Attributes: placeAttributes(ref.Record)})
	}
	name := s.Step
	if s.Rerun {
		name += " (re-run)"
	}
	_, span := e.tracer.Start(ctx, name, trace.WithTimestamp(s.Start), trace.WithLinks(links...), trace.WithAttributes(attributes(&s)...))
	if s.Outcome == lineage.Failed {
		span.SetStatus(codes.Error, s.Code)
	}
	span.End(trace.WithTimestamp(s.End))
}

func placeAttributes(at lineage.Place) []attribute.KeyValue {
	if at.Source == "" {
		return nil
	}
	return []attribute.KeyValue{
		attribute.String("streamer.topic", at.Source), attribute.Int("streamer.partition", int(at.Partition)),
		attribute.Int64("streamer.offset", at.Offset),
	}
}

func attributes(s *lineage.Span) []attribute.KeyValue {
	all := placeAttributes(s.Record)
	for _, text := range [][2]string{
		{"step", s.Step}, {"operator", s.Operator}, {"outcome", s.Outcome}, {"target", s.Target}, {"version", s.Version},
		{"code", s.Code}, {"error", s.Error}, {"group", s.Group.String()},
	} {
		if text[1] != "" {
			all = append(all, attribute.String("streamer."+text[0], text[1]))
		}
	}
	if s.Rerun {
		all = append(all, attribute.Bool("streamer.rerun", true))
	}
	if len(s.Routes) > 0 {
		all = append(all, attribute.StringSlice("streamer.routes", s.Routes))
	}
	if len(s.Rows) > 0 {
		rows := make([]string, len(s.Rows))
		for i, row := range s.Rows {
			rows[i] = row.String()
		}
		all = append(all, attribute.StringSlice("streamer.rows", rows))
	}
	return all
}

func contextOf(traceID, spanID string) trace.SpanContext {
	config := trace.SpanContextConfig{TraceFlags: trace.FlagsSampled}
	config.TraceID, _ = trace.TraceIDFromHex(traceID)
	config.SpanID, _ = trace.SpanIDFromHex(spanID)
	return trace.NewSpanContext(config)
}

// givenIDs makes the SDK use the ids that a span has already. It is also their key in the context.
type givenIDs struct{}

func (g givenIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	given := ctx.Value(g).(trace.SpanContext)
	return given.TraceID(), given.SpanID()
}

func (g givenIDs) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	_, id := g.NewIDs(ctx)
	return id
}
