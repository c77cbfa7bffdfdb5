package operators_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
	"streamer/internal/engine/flow"
	"streamer/internal/expr"
	"streamer/operators"
	"streamer/state"
	"streamer/topology"
)

// eachStatefulPlan runs a test on plans that have every table of state between them.
func eachStatefulPlan(t *testing.T, test func(*testing.T, *topology.Plan)) {
	loaded, err := topology.Load("testdata/forgetting.yaml", topology.Options{})
	if err != nil {
		t.Fatal(err)
	}
	forgetting, err := loaded.Plan(t.Context(), topology.Catalog{})
	if err != nil {
		t.Fatal(err)
	}
	for _, plan := range []*topology.Plan{planEveryStep(t), forgetting} {
		t.Run(plan.Name, func(t *testing.T) { test(t, plan) })
	}
}

func TestEveryTableSaysWhereItsEntriesGo(t *testing.T) {
	eachStatefulPlan(t, func(t *testing.T, plan *topology.Plan) {
		for name := range runShards(t, plan, 1)[0].Logged() {
			node := plan.Nodes[slices.IndexFunc(plan.Nodes, func(n *operators.Node) bool { return n.Name == name.Node })]
			if spread, declared := node.SpreadOf(name.Suffix); !declared || spread.To == 0 {
				t.Errorf("node %s needs a Spread for its table %q", name.Node, name.Suffix)
			}
		}
	})
}

func TestBroadcastStateGoesEverywhereFromANodeOnTheFirstShard(t *testing.T) {
	node := operators.Node{
		Placement: operators.Placement{Rule: operators.PlacedOnFirstShard}, Spreads: operators.Spreads{"versions": {To: operators.ToEveryShard}},
	}
	if spread, _ := node.SpreadOf("versions"); spread.To != operators.ToEveryShard {
		t.Errorf("its copies go to %d", spread.To)
	}
}

// Sharing state out among as many shards as it has must leave each entry where the exchange has brought its rows.
func TestEntriesGoWhereTheirRowsDo(t *testing.T) {
	eachStatefulPlan(t, func(t *testing.T, plan *topology.Plan) {
		const shards = 5
		plan, err := plan.Resharded(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		stores, moved := runShards(t, plan, shards), 0
		r := flow.NewResharder(plan, shards, shards, state.NewStore(), func(shard int, table state.Name, key, _ []byte) error {
			if moved++; stores[shard].Table(table.Node, table.Suffix).Find(key) == 0 {
				return fmt.Errorf("an entry of %v goes to shard %d, which its rows do not", table, shard)
			}
			return nil
		})
		entries := 0
		for shard, store := range stores {
			for _, table := range store.Logged() {
				entries += table.Len()
			}
			if err := r.Add(shard, store); err != nil {
				t.Fatal(err)
			}
		}
		if err := r.Finish(); err != nil || moved != entries || entries < 1000 {
			t.Errorf("%d of %d entries were moved (%v)", moved, entries, err)
		}
	})
}

// runShards feeds random rows to a plan, and returns each shard's state as a restore finds it.
func runShards(t *testing.T, plan *topology.Plan, shards int) (restored []*state.Store) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	flows, stores, inboxes := make([]*flow.Flow, shards), make([]*state.Store, shards), make([][][]byte, shards)
	for shard := range flows {
		stores[shard] = state.NewStore()
		runtime := flow.NewRuntime(t.Context(), plan, stores[shard], &flow.Versions{Millis: 1, Commit: 1}, &expr.Runtime{})
		runtime.TableRows = func(string) *batch.Batch { return nil }
		var err error
		flows[shard], err = flow.New(flow.Config{
			Plan: plan, Shard: shard, Shards: shards, Runtime: runtime,
			Target: func(target *topology.Target) (operators.Operator, error) {
				return flow.Writing(target.Merging(stores[shard], func(*batch.Batch, *batch.Failures) error { return nil })), nil
			},
			DeadLetters: func(*topology.Step, *batch.Batch, []batch.Failure) error { return nil },
			Send:        func(to int, message []byte) { inboxes[to] = append(inboxes[to], slices.Clone(message)) },
		})
		must(err)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for _, source := range plan.Sources {
		if source.Step != "changes" { // whose entries go with their partitions
			must(flows[0].Feed(source, randomRows(t, random, source.Ports), new(batch.Failures)))
		}
	}
	for range 2 * (flow.Depth(plan) + 1) {
		for shard, f := range flows {
			for _, message := range inboxes[shard] {
				must(f.Receive(message))
			}
			inboxes[shard] = nil
			must(f.Settle(func(*topology.Source) flow.Mark { return flow.Mark{Time: 0} }))
		}
	}
	if shards == 1 {
		return stores // with the tables that are empty
	}
	for shard, store := range stores {
		restored = append(restored, state.NewStore())
		store.Log(func(chunk []byte) { must(restored[shard].Apply(chunk)) })
	}
	return restored
}

func randomRows(t *testing.T, random *rand.Rand, ports batch.Schema) *batch.Batch {
	lines := make([]string, 300)
	for i := range lines {
		var values []string
		for _, port := range ports {
			value := fmt.Sprint(random.IntN(60))
			switch {
			case !port.Type.NotNull && random.IntN(20) == 0:
				value = "null"
			case port.Type.Kind == batch.Timestamp:
				value = fmt.Sprintf(`"2024-05-01T00:%02d:00Z"`, random.IntN(60))
			case port.Name == "city":
				value = fmt.Sprintf(`"c%d"`, random.IntN(8))
			case port.Type.Kind == batch.String:
				value = `"s` + value + `"`
			}
			values = append(values, fmt.Sprintf("%q:%s", port.Name, value))
		}
		lines[i] = "{" + strings.Join(values, ",") + "}"
	}
	rows := batchtest.Rows(t, ports, lines...)
	for row := range rows.Meta {
		rows.Meta[row].Time = 1e6 * random.Int64N(36_000)
	}
	return rows
}
