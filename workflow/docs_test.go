package workflow

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"streamer/internal/spec"
)

func TestManual(t *testing.T) {
	page, err := os.ReadFile("../docs/workflows.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range [][]string{nil, {"tasks"}} {
		if table, err := spec.FieldTable[document](path); err != nil || !strings.Contains(string(page), table) {
			t.Errorf("docs/workflows.md should have this table (%v):\n%s", err, table)
		}
	}

	_, example, _ := strings.Cut(string(page), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	dir := t.TempDir()
	path := filepath.Join(dir, "manual.yaml")
	if err := errors.Join(os.CopyFS(dir, os.DirFS("../examples")), os.WriteFile(path, []byte(example), 0o600)); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(path, nil); err != nil {
		t.Error(err)
	}
}
