package connect

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"streamer/internal/spec"
)

func open(t *testing.T, dir, yaml string) (*Services, error) {
	t.Helper()
	var config Config
	unset := func(string) string { return "" }
	if err := spec.Decode("t.yaml", []byte(yaml), &config, unset); err != nil {
		t.Fatal(err)
	}
	if err := config.Complete(dir, unset); err != nil {
		t.Fatal(err)
	}
	services, err := Open(config)
	if err == nil {
		t.Cleanup(services.Close)
	}
	return services, err
}

func TestOwnAuthority(t *testing.T) {
	var reached atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	defer server.Close()
	dir := t.TempDir()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if err := os.WriteFile(filepath.Join(dir, "ca.pem"), authority, 0o600); err != nil {
		t.Fatal(err)
	}
	for tls, trusted := range map[string]bool{"{ca: ca.pem}": true, "{}": false} {
		services, err := open(t, dir, fmt.Sprintf("clickhouse: {url: %s, tls: %s}", server.URL, tls))
		if err != nil {
			t.Fatal(err)
		}
		if err := services.ClickHouse.Exec(t.Context(), "SELECT 1"); reached.Swap(false) != trusted {
			t.Errorf("with tls %s, trust should be %t; the call gave %v", tls, trusted, err)
		}
	}
}

func TestOpenRefuses(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "empty.pem"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for yaml, want := range map[string]string{
		"kafka: {tls: {ca: missing.pem}}":                  "t.yaml:1:14: ca: open ",
		"kafka: {tls: {ca: empty.pem}}":                    "empty.pem holds no PEM certificate",
		"kafka: {tls: {cert: empty.pem, key: hunter2}}":    "t.yaml:1:14: cert and key must name",
		"redis: redis://u:hunter2@localhost:6379/hunter2/": "t.yaml:1:8: redis must be host:port",
	} {
		if _, err := open(t, dir, yaml); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v, want %q and no secret", yaml, err, want)
		}
	}
}
