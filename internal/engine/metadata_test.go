package engine_test

import (
	"strings"
	"testing"

	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
	"streamer/test/enginetest"
	"streamer/topology"
)

const rankedEvents = `steps:
  - {name: in, source: {topic: "${NAME}-in", ports: {id: bigint}}}
  - {name: kept, filter: id > 0}
  - {name: best, rank: {top: 2, by: id}}
  - {name: out, target: {table: out}}
`

var rankedWithOffsets = strings.Replace(rankedEvents, "id > 0", "kafka.offset >= 0", 1)

func TestCommentsAndUnreadMetadataKeepState(t *testing.T) {
	t.Parallel()
	for name, files := range map[string][]string{
		"a comment comes":   {rankedEvents, rankedEvents + "# see kafka.offset", rankedEvents},
		"the last use goes": {rankedWithOffsets, rankedEvents, rankedEvents},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := enginetest.New(t, files[0])
			in := f.Topic("in", 1)
			for i, id := range []string{"9", "3", "5"} {
				f.Edit(files[i])
				in.Send(`{"id":` + id + `}`)
				f.Run()
			}
			f.Expect("SELECT id FROM out ORDER BY id", "5\n9")
		})
	}
}

// The first release gave rows every port that a comment named, and its checkpoints do not list them.
func TestReleasedStateWithACommentsPortFits(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, "")
	planOf := func(text string) *topology.Plan {
		f.Edit(text)
		loaded, _ := f.Open()
		plan, err := loaded.Plan(t.Context(), topology.Catalog{})
		f.Must(err)
		return plan
	}
	for _, stored := range []string{rankedWithOffsets, rankedEvents} {
		released := &deployment.Checkpoint{Fingerprints: flow.Fingerprints(planOf(stored))}
		fitted, err := deployment.Fit(t.Context(), planOf(rankedEvents+"# see kafka.offset"), []*deployment.Checkpoint{released, nil})
		f.Must(err)
		if edits := deployment.CompareState(fitted, released); len(edits) != 1 || edits[0].Effect != deployment.Kept {
			t.Errorf("the state is %v", edits)
		}
	}
}
