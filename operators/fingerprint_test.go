package operators_test

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"streamer/internal/engine/flow"
	"streamer/topology"
)

func planEveryStep(t *testing.T) *topology.Plan {
	t.Helper()
	loaded, err := topology.Load("testdata/every_step.yaml", topology.Options{})
	if err != nil {
		t.Fatal(err)
	}
	plan, err := loaded.Plan(t.Context(), topology.Catalog{Inputs: map[string]string{"found": "testdata/members.csv"}})
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

// Checkpoints hold these digests. If one changes, every user of that step has to rebuild.
func TestFingerprintsStayAsReleased(t *testing.T) {
	digests := flow.Fingerprints(planEveryStep(t))
	var got strings.Builder
	for _, node := range slices.Sorted(maps.Keys(digests)) {
		got.WriteString(digests[node] + " " + node + "\n")
	}
	want, err := os.ReadFile("testdata/fingerprints.txt")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got.String()); diff != "" {
		t.Errorf("(-released +now):\n%s", diff)
	}
}
