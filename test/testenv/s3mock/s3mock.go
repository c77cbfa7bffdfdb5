// Package s3mock gives a test an S3 of its own.
package s3mock

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"streamer/internal/connect"
	"streamer/internal/spec"
)

// The bucket that an S3 has, and the secret that its clients sign with.
const (
	Bucket = "lake"
	Secret = "secret-of-the-test"
)

// S3 is a mock of S3, for one test.
type S3 struct {
	// Services reaches it, and nothing else.
	Services *connect.Services
	// URL is its address, and YAML the connection for a topology.
	URL, YAML string
	// Intercept, once it is set, may answer a request in the mock's place.
	Intercept atomic.Pointer[func(w http.ResponseWriter, r *http.Request) (answered bool)]
}

// Start returns one that lasts until the test ends.
func Start(t testing.TB) *S3 {
	t.Helper()
	s, backend := &S3{}, s3mem.New()
	if err := backend.CreateBucket(Bucket); err != nil {
		t.Fatal(err)
	}
	mock := gofakes3.New(backend).Server()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept := s.Intercept.Load(); intercept == nil || !(*intercept)(w, r) {
			mock.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	config := connect.S3{Endpoint: connect.Endpoint{URL: spec.Text{Value: server.URL}}, Region: "us-east-1", AccessKey: "test", SecretKey: Secret}
	s.URL, s.Services = server.URL, &connect.Services{S3: config.Open(nil)}
	s.YAML = fmt.Sprintf("s3: {url: %q, region: %s, access_key: %s, secret_key: %s}", server.URL, config.Region, config.AccessKey, Secret)
	return s
}
