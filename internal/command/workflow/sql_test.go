package workflow

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"streamer/test/testenv/services"
)

// The table's own constraint fails the task unless both params arrive whole.
const otherDatabase = `name: other
connections: {shop: "%s"}
params: {text: none, n: 7}
tasks:
  - name: insert
    connection: shop
    sql:
      - CREATE TABLE t (s VARCHAR(20) NOT NULL, n INT, CHECK (s = 'it''s); --' AND n = 8))
      - INSERT INTO t VALUES ($$text, $$n + 1);
  - {name: refused, connection: shop, sql: "INSERT INTO t VALUES ($$text, $$n)", after: {insert: success}}
`

func TestSQLOnOtherDatabases(t *testing.T) {
	for name, open := range map[string]func(testing.TB) *services.Database{"postgres": services.Postgres, "mysql": services.MySQL} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "other.yaml")
			if err := os.WriteFile(path, fmt.Appendf(nil, otherDatabase, open(t).URL), 0o600); err != nil {
				t.Fatal(err)
			}
			w, err := Load(path, map[string]string{"text": "it's); --"})
			if err != nil {
				t.Fatal(err)
			}
			results, err := w.Run(t.Context(), Options{StateDir: t.TempDir(), Log: slog.New(slog.DiscardHandler)})
			if err == nil || len(results) != 2 || results[0].State != Succeeded || results[1].State != Failed {
				t.Errorf("got %+v, %v; want the first task to succeed and the second to fail", results, err)
			}
		})
	}
}
