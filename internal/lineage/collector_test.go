package lineage_test

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"streamer/internal/lineage"
	"streamer/internal/lineage/otlp"
	"streamer/test/enginetest"
	"streamer/test/testenv/collector"
	"streamer/test/testenv/services"
)

func failedSpan() lineage.Span {
	secret := lineage.Row{{Port: "card", Text: "secret"}}
	return lineage.Span{
		Ref: lineage.Ref{TraceID: hex.EncodeToString([]byte(rand.Text()[:16])), SpanID: "b7ad6b7169203331"}, Step: "EXP", Outcome: lineage.Failed,
		Start: time.Now(), End: time.Now(), Values: lineage.Values{Error: "a secret", Group: secret, Rows: []lineage.Row{secret}},
	}
}

func newExporter(t testing.TB, config otlp.Config) *otlp.Exporter {
	exporter, err := otlp.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return exporter
}

func TestValuesAreSentOnlyIfAskedFor(t *testing.T) {
	for values, want := range map[bool]int{false: 0, true: 3} {
		c, name := collector.Start(t), services.Name(t)
		exporter := newExporter(t, otlp.Config{URL: c.URL, Service: name, Values: values})
		exporter.Send(failedSpan())
		if err := exporter.Close(enginetest.Patience); err != nil {
			t.Fatal(err)
		}
		spans := c.Find(name, map[string]string{"streamer.step": "EXP"})
		if len(spans) != 1 || strings.Count(fmt.Sprint(spans), "secret") != want {
			t.Errorf("with values: %v, the collector has %v", values, spans)
		}
	}
}

func TestACollectorThatHangsHoldsNothingUp(t *testing.T) {
	asked, release := make(chan struct{}, 1000), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		asked <- struct{}{}
		<-release
	}))
	defer server.Close()
	defer close(release)
	exporter := newExporter(t, otlp.Config{URL: server.URL})
	exporter.Send(failedSpan())
	<-asked
	for range 20_000 { // more than the queue holds
		exporter.Send(failedSpan())
	}
	if err := exporter.Close(time.Millisecond); err == nil {
		t.Error("Close reports no loss")
	}
}

func TestAFailingCollectorIsReportedOnceAndWithoutItsPassword(t *testing.T) {
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if user, password, _ := r.BasicAuth(); user == "me" && password == "hunter2" && r.URL.Path == "/otlp/v1/traces" {
			requests.Add(1)
		}
		w.WriteHeader(http.StatusInternalServerError)
	}))
	defer server.Close()
	var reports []error
	exporter := newExporter(t, otlp.Config{
		URL: strings.Replace(server.URL, "//", "//me:hunter2@", 1) + "/otlp/", Changed: func(err error) { reports = append(reports, err) },
	})
	for range 2000 {
		exporter.Send(failedSpan())
	}
	err := exporter.Close(enginetest.Patience)
	if err == nil || requests.Load() < 2 || len(reports) != 1 || strings.Contains(fmt.Sprint(err, reports), "hunter2") {
		t.Errorf("%d requests gave the reports %v, and then %v", requests.Load(), reports, err)
	}
}
