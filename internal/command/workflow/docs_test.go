package workflow

import (
	"os"
	"strings"
	"testing"

	"streamer/internal/spec"
)

func TestManual(t *testing.T) {
	page, err := os.ReadFile("../../../docs/workflows.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range [][]string{nil, {"tasks"}} {
		if table, err := spec.FieldTable[document](path); err != nil || !strings.Contains(string(page), table) {
			t.Errorf("docs/workflows.md should have this table (%v):\n%s", err, table)
		}
	}
}
