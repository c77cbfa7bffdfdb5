package topology

import (
	"slices"
	"strings"
	"testing"
)

func TestEveryPortThatCheckListsCanBeRead(t *testing.T) {
	const head = `name: t
steps:
- {name: in, source: {topic: in, ports: {k: bigint, city: string}}}
- {name: dim, dimension: {table: dim, key: [k], surrogate: sk, history: [city]}}
`
	describe := func(text string) StepDescription {
		loaded, err := loadFiles(t, Options{}, text)
		if err != nil {
			t.Fatal(err)
		}
		plan, err := loaded.Plan(t.Context(), Catalog{})
		if err != nil {
			t.Fatal(err)
		}
		return plan.Describe().Steps[1]
	}
	dim := describe(head)
	listed := strings.Join(dim.Ports.Names(), ", ")
	describe(head + "- {name: out, target: {table: out, ports: [" + listed + "]}}")
	if listed != "k, city, sk" || dim.Changes || dim.Columns.Index("valid_from") < 0 || !slices.Equal(dim.TableKey, []string{"k", "version"}) {
		t.Errorf("the dimension is described as %+v", dim)
	}
}
