package expr

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite docs/functions.md")

const referenceHead = `# Functions

Names match in any letter case. Positions count characters from 1. A NULL argument gives NULL unless the entry says
otherwise. [Brackets] mark what may be left out. Results are shown as JSON, in UTC. [Expressions](expressions.md) has the
operators, types, date formats, units and limits; ` + "`streamer eval --list`" + ` prints this list.

<!-- Written from the declarations by: go test ./internal/expr -run TestReference -update -->
`

func TestReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/functions.md"
	var page strings.Builder
	page.WriteString(referenceHead)
	category := ""
	for _, f := range Functions() {
		if f.Category != category {
			category = f.Category
			fmt.Fprintf(&page, "\n## %s\n\n| Function | Gives | Example |\n|---|---|---|\n", category)
		}
		example := "`" + f.Example + "`"
		if f.Result != "" {
			example += " → `" + f.Result + "`"
		}
		fmt.Fprintf(&page, "| `%s` | %s | %s |\n", strings.Join(f.Signatures, "`<br>`"), f.Description, example)
	}
	if *update {
		if err := os.WriteFile(path, []byte(page.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if current, err := os.ReadFile(path); err != nil || string(current) != page.String() {
		t.Errorf("%s is out of date (%v); run go test ./internal/expr -run TestReference -update", path, err)
	}
}

func TestExamplesGiveTheirResults(t *testing.T) {
	for _, f := range Functions() {
		if got, err := EvalJSON(f.Example, testScope(t).Env, nil); err != nil || f.Result != "" && string(got) != f.Result {
			t.Errorf("%s gave %s (%v), want %s", f.Example, got, err, f.Result)
		}
	}
}
