package flow_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"streamer/internal/batch"
	"streamer/internal/engine/flow"
	"streamer/state"
	"streamer/topology"
)

func planWindows(t *testing.T) *topology.Plan {
	path := filepath.Join(t.TempDir(), "windows.yaml")
	err := os.WriteFile(path, []byte(`name: windows
steps:
  - {name: src, source: {topic: in, ports: {k: bigint, at: timestamp}, event_time: at, lateness: 1m}}
  - {name: minutes, aggregator: {group_by: [k], window: {tumbling: 1m}, ports: {n: COUNT(*)}}}
  - {name: hours, aggregator: {window: {tumbling: 1h}, ports: {most: MAX(n)}}}
  - {name: out, target: {table: out}}
`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	loaded, err := topology.Load(path, topology.Options{})
	if err != nil {
		t.Fatal(err)
	}
	plan, err := loaded.Plan(t.Context(), topology.Catalog{})
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

// A window that any shard has freed must stay closed. The node beside it must still take what the slowest has yet to emit.
func TestShardsThatHaveClosedDifferentWindows(t *testing.T) {
	for name, test := range map[string]struct {
		closed []int64
		want   map[string][]int64
	}{
		"one is behind":     {[]int64{120, 60}, map[string][]int64{"minutes": {120, 120, 120}, "hours/last row": {60, 60, 60}}},
		"one has not begun": {[]int64{120, batch.NoTime}, map[string][]int64{"minutes": {120, 120, 120}}},
	} {
		got := map[string][]int64{}
		r := flow.NewResharder(planWindows(t), 2, 3, state.NewStore(), func(_ int, table state.Name, _, value []byte) error {
			got[table.Node] = append(got[table.Node], batch.ReadSortInt(value))
			return nil
		})
		var err error
		for shard, closed := range test.closed {
			store := state.NewStore()
			for _, node := range []string{"minutes", "hours/last row"} {
				if closed != batch.NoTime {
					store.Table(node, "closed").Put(nil, batch.AppendSortInt(nil, closed))
				}
			}
			err = errors.Join(err, r.Add(shard, store))
		}
		if err := errors.Join(err, r.Finish()); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(test.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestStateThatNothingPlacesIsRefused(t *testing.T) {
	for _, table := range []state.Name{{Node: "minutes", Suffix: "unheard of"}, {Node: "hours", Suffix: "groups"}} {
		store := state.NewStore()
		store.Table(table.Node, table.Suffix).Put([]byte("key"), nil)
		err := flow.NewResharder(planWindows(t), 2, 3, state.NewStore(), nil).Add(1, store)
		if step, _ := errors.AsType[*flow.StepError](err); !errors.Is(err, flow.ErrUnplaced) || step.Step != table.Node {
			t.Errorf("an entry in %v gave %v", table, err)
		}
	}
}
