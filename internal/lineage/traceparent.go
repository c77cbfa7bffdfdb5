// Package lineage follows rows from their source records to the warehouse.
package lineage

import (
	"context"
	"crypto/sha256"
	"fmt"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// Header is the W3C header that carries a trace from a producer, and on to dead letters.
const Header = "traceparent"

// Parent returns the span under which a record is traced: the producer's, if the record has a valid
// traceparent, and else one that follows from the record's place alone.
func Parent(source string, partition int32, offset int64, traceparent []byte) trace.SpanContext {
	carrier := propagation.MapCarrier{Header: string(traceparent)}
	if parent := trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier)); parent.IsValid() {
		return parent
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%s:%d:%d", source, partition, offset))
	return trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID(sum[:16]),
		SpanID: trace.SpanID(sum[16:24]), TraceFlags: trace.FlagsSampled})
}

// Traceparent returns the value of Header for a span.
func Traceparent(span trace.SpanContext) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpanContext(context.Background(), span), carrier)
	return carrier[Header]
}
