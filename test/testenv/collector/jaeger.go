package collector

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
)

// askJaeger searches as Jaeger's own page does.
func (c *Collector) askJaeger(service string, tags map[string]string) (found []Span) {
	c.t.Helper()
	wanted, _ := json.Marshal(tags)
	reply, err := http.Get(c.jaeger + "/api/traces?" + url.Values{"service": {service}, "tags": {string(wanted)}, "limit": {"1000"}}.Encode())
	if err != nil {
		c.t.Fatal(err)
	}
	defer reply.Body.Close()
	var result struct {
		Data []struct {
			Spans []struct {
				TraceID, SpanID, OperationName string
				References                     []struct{ TraceID, SpanID string }
				Tags                           []struct {
					Key   string
					Value any
				}
			}
		}
	}
	decoder := json.NewDecoder(reply.Body)
	decoder.UseNumber()
	if err := decoder.Decode(&result); err != nil || reply.StatusCode != http.StatusOK {
		c.t.Fatalf("Jaeger answered %s (%v)", reply.Status, err)
	}
	for _, trace := range result.Data {
		for _, s := range trace.Spans {
			span := Span{Service: service, Name: s.OperationName, TraceID: s.TraceID, ID: s.SpanID, Tags: map[string]string{}}
			for _, reference := range s.References {
				if reference.TraceID == s.TraceID {
					span.ParentID = reference.SpanID
				} else {
					span.Links = append(span.Links, reference.TraceID)
				}
			}
			for _, tag := range s.Tags {
				span.Tags[tag.Key] = fmt.Sprint(tag.Value)
			}
			found = append(found, span)
		}
	}
	return found
}
