package engine_test

import (
	"fmt"
	"syscall"
	"testing"

	"streamer/internal/engine"
	"streamer/internal/engine/flow"
	"streamer/test/enginetest"
	"streamer/test/testenv/services"
)

func TestRowsPassBetweenTheShardsOfAProcessInMemory(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `
commit_every: 100ms
steps:
  - name: orders
    source: {topic: "${NAME}-orders", format: json, ports: {id: bigint not null}}
  - name: bucketed
    expression: {ports: {bucket: id % 100, parity: id % 2}}
  - name: by_bucket
    aggregator: {group_by: [bucket, parity], ports: {orders: COUNT(*)}}
  - name: by_parity
    aggregator: {group_by: [parity], ports: {all_orders: SUM(orders)}}
  - name: totals
    target: {table: totals}
`)
	topic, sent := f.Topic("orders", 4), 0
	f.Run()
	f.Start(engine.Options{})
	throughKafka := func() (rows int) {
		for _, record := range f.Records(f.Name + ".exchange") {
			_, count := flow.RowsOf(record.Value)
			rows += count
		}
		return rows
	}
	// Rows go through Kafka until every shard has joined and has read the others' tokens.
	f.Await("orders that reach the table with none in the exchange", func() bool {
		before := throughKafka()
		topic.Send(enginetest.Numbered(`{"id":%d}`, sent, sent+400)...)
		sent += 400
		f.AwaitRows("totals", "SELECT groupArray(all_orders) FROM totals", fmt.Sprintf("[%d,%[1]d]", sent/2))
		return throughKafka() == before
	})
}

// The frozen process is about to commit for all its shards, under an id that is none of theirs.
func TestFrozenCrewCannotCommit(t *testing.T) {
	t.Parallel()
	const records = 4000
	tests := map[string]func(*testing.T){}
	for _, point := range []string{"enlisted", "produced"} {
		tests[point] = func(t *testing.T) {
			f := enginetest.New(t, everything)
			f.Topic("orders", 2).Send(orders(0, records)...)
			frozen := f.Spawn(enginetest.Child{Point: point, Nth: 6, Signal: syscall.SIGSTOP})
			frozen.WaitStopped()
			heir := f.Spawn(enginetest.Child{})
			f.AwaitRows("all_orders", "SELECT count() FROM all_orders", fmt.Sprint(records*97/100))
			frozen.Signal(syscall.SIGCONT)
			for _, p := range []*enginetest.Process{frozen, heir} {
				p.Signal(syscall.SIGTERM)
				p.Wait()
			}
			f.Run()
			expectEverything(f, records)
		}
	}
	enginetest.Together(t, tests)
}

func TestStateByKeyGetsAShardForEachCore(t *testing.T) {
	t.Parallel()
	for step, shards := range map[string]int{
		"aggregator: {group_by: [id], ports: {n: COUNT(*)}}":    services.Cores,
		"aggregator: {group_by: [id], ports: {n: FIRST(id)}}":   1,
		"aggregator: {group_by: [id, m], ports: {n: COUNT(*)}}": 1, // its rows might share the target's key
		"filter: id > 0": 1,
	} {
		f := enginetest.New(t, `
steps:
  - {name: orders, source: {topic: "${NAME}-orders", ports: {id: bigint, m: bigint}}}
  - {name: it, `+step+`}
  - {name: kept, target: {table: kept, key: [id]}}
`)
		f.Topic("orders", 1).Send(enginetest.Numbered(`{"id":%d}`, 1, 5001)...)
		f.Run()
		f.Expect("SELECT count(), sum(id) FROM kept", "5000\t12502500")
		topics, err := f.Admin().ListTopics(t.Context(), f.Name+".checkpoints")
		if f.Must(err); len(topics[f.Name+".checkpoints"].Partitions) != shards {
			t.Errorf("%s has the checkpoints %v, want %d shards", step, topics, shards)
		}
	}
}
