package topology

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestSecrets(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"more.yaml": "routines:\n  SIGN: {value: \"'${IN_INCLUDE}'\"}\n",
		"feed.yaml": `
name: feed
include: more.yaml
params: {least: 10, since: 2026-01-31 10:00, region: EU, given: x, pin_key: 1234, prefix: warehouse}
connections:
  kafka: {brokers: "kafka:9092", tls: {}, sasl: {mechanism: PLAIN, user: me, password: abc}}
  erp: sqlserver://erp?user+id=me&password=in+query
steps:
  - {name: SQ, source: {topic: "${TOPIC}"}}
  - {name: T, target: {table: $$prefix}}
`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	env := map[string]string{"IN_INCLUDE": "long and odd", "TOPIC": "orders-of-today", "STREAMER_REDIS": "redis://:p%40ss@cache"}
	loaded, err := Load(filepath.Join(dir, "feed.yaml"),
		Options{Params: map[string]string{"given": "on the command line"}, Getenv: func(name string) string { return env[name] }})
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]string{"abc": "", "in query": "", "p@ss": "", "1234": "$$pin_key",
		"on the command line": "$$given", "long and odd": "${IN_INCLUDE}"}
	if diff := cmp.Diff(want, loaded.Secrets()); diff != "" {
		t.Error(diff)
	}
}
