package flow

import (
	"bytes"
	"testing"

	"streamer/internal/batch"
	"streamer/internal/sources"
	"streamer/operators"
	"streamer/state"
	"streamer/topology"
)

// markReader remembers the watermark that it was given.
type markReader struct{ watermark int64 }

func (*markReader) Process(*batch.Batch, operators.Output) error { return nil }

func (r *markReader) Advance(watermark int64, _ operators.Output) (int64, error) {
	r.watermark = watermark
	return watermark, nil
}

func TestIdleShardIsAskedBeforeItIsPassed(t *testing.T) {
	var readers []*markReader
	source := &operators.Node{Name: "in", Step: "in"}
	reader := &operators.Node{
		Name: "it", Step: "it", Inputs: []operators.Link{{Stream: operators.Stream{From: source}, Shuffle: &operators.Shuffle{}}},
		New: func(*operators.Runtime) (operators.Operator, error) {
			readers = append(readers, &markReader{})
			return readers[len(readers)-1], nil
		},
	}
	plan := &topology.Plan{
		Nodes: []*operators.Node{source, reader}, Sources: []*topology.Source{{Node: source, Source: &sources.Source{Step: "in"}}},
		Steps: []*topology.Step{{Name: "in"}, {Name: "it", Inputs: []operators.Stream{{From: source}}}},
	}
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	flows := make([]*Flow, 2)
	for shard := range flows {
		var err error
		flows[shard], err = New(Config{Plan: plan, Runtime: &operators.Runtime{State: state.NewStore()}, Shard: shard, Shards: 2,
			Send: func(to int, message []byte) { must(flows[to].Receive(bytes.Clone(message))) }})
		must(err)
	}
	for i, step := range []struct {
		shard int
		mark  Mark
		want  int64
	}{
		{1, Mark{Time: 10, Idle: true}, batch.NoTime},
		{0, Mark{Time: 100}, 10}, // shard 1 has records again, and has not said so yet
		{1, Mark{Time: 20}, 20},
		{0, Mark{Time: 100}, 20},
		{1, Mark{Time: 20, Idle: true}, 100},
		{0, Mark{Time: 200}, 100},
		{0, Mark{Time: 200, Idle: true}, 100},
		{1, Mark{Time: 20, Idle: true}, 200},
		{0, Mark{Time: 200, Idle: true}, 200},
	} {
		must(flows[step.shard].Settle(func(*topology.Source) Mark { return step.mark }))
		if got := readers[step.shard].watermark; got != step.want {
			t.Errorf("step %d: shard %d is at %d, want %d", i, step.shard, got, step.want)
		}
	}
}
