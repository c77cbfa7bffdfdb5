// Package collector gives a test somewhere to send traces, and reads them back.
//
// That is a receiver inside the test, unless STREAMER_TEST_OTLP and STREAMER_TEST_JAEGER are the URLs
// of a real Jaeger's OTLP receiver and query API.
package collector

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"testing"

	common "go.opentelemetry.io/proto/otlp/common/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// Span is a span as the collector has it. Its tags are all text, and a list is written as JSON.
type Span struct {
	Service, Name         string
	TraceID, ID, ParentID string
	Tags                  map[string]string
	// Links holds the ids of other traces.
	Links []string
}

// Collector takes traces at URL.
type Collector struct {
	URL string

	t      testing.TB
	jaeger string
	mu     sync.Mutex // guards spans
	spans  []Span
}

// Start returns a collector that lasts as long as the test.
func Start(t testing.TB) *Collector {
	c := &Collector{t: t, URL: os.Getenv("STREAMER_TEST_OTLP"), jaeger: os.Getenv("STREAMER_TEST_JAEGER")}
	if c.jaeger == "" {
		mux := http.NewServeMux()
		mux.HandleFunc("POST /v1/traces", c.receive)
		server := httptest.NewServer(mux)
		t.Cleanup(server.Close)
		c.URL = server.URL
	}
	return c
}

// Find returns all spans of a service's traces in which some span has all the tags.
func (c *Collector) Find(service string, tags map[string]string) (found []Span) {
	if c.jaeger != "" {
		return c.askJaeger(service, tags)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	traces := map[string]bool{}
	for _, span := range c.spans {
		matches := span.Service == service
		for name, value := range tags {
			matches = matches && span.Tags[name] == value
		}
		traces[span.TraceID] = traces[span.TraceID] || matches
	}
	return slices.DeleteFunc(slices.Clone(c.spans), func(span Span) bool { return !traces[span.TraceID] })
}

func (c *Collector) receive(w http.ResponseWriter, r *http.Request) {
	var request otlp.TracesData // the same on the wire as an export request
	body, err := io.ReadAll(r.Body)
	if err == nil {
		err = proto.Unmarshal(body, &request)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range request.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			for _, s := range scope.Spans {
				span := Span{
					Service: tagsOf(resource.Resource.Attributes)["service.name"], Name: s.Name, Tags: tagsOf(s.Attributes),
					TraceID: hex.EncodeToString(s.TraceId), ID: hex.EncodeToString(s.SpanId), ParentID: hex.EncodeToString(s.ParentSpanId),
				}
				for _, link := range s.Links {
					span.Links = append(span.Links, hex.EncodeToString(link.TraceId))
				}
				if s.Status.GetCode() == otlp.Status_STATUS_CODE_ERROR {
					span.Tags["error"] = "true" // as Jaeger shows it
				}
				c.spans = append(c.spans, span)
			}
		}
	}
}

func tagsOf(attributes []*common.KeyValue) map[string]string {
	tags := map[string]string{}
	for _, attribute := range attributes {
		switch value := attribute.Value.Value.(type) {
		case *common.AnyValue_IntValue:
			tags[attribute.Key] = fmt.Sprint(value.IntValue)
		case *common.AnyValue_BoolValue:
			tags[attribute.Key] = fmt.Sprint(value.BoolValue)
		case *common.AnyValue_ArrayValue:
			var items []string
			for _, item := range value.ArrayValue.Values {
				items = append(items, item.GetStringValue())
			}
			text, _ := json.Marshal(items)
			tags[attribute.Key] = string(text)
		default:
			tags[attribute.Key] = attribute.Value.GetStringValue()
		}
	}
	return tags
}
