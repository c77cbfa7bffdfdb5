package engine_test

import (
	"fmt"
	"testing"

	"streamer/test/enginetest"
)

func TestLateMembersHealFactsAndTotals(t *testing.T) {
	t.Parallel()
	f := enginetest.New(t, `shards: 2
steps:
  - {name: changes, source: {topic: "${NAME}-changes", format: json, ports: {k: integer, tier: string, at: date}}}
  - {name: dim, dimension: {table: dim, key: [k], surrogate: sk, history: [tier], effective: at}}
  - {name: orders, source: {topic: "${NAME}-orders", format: json, event_time: sold, lateness: 1h, ports: {id: integer, k: integer, sold: timestamp}}}
  - {name: member, lookup: {table: dim, match: {k: k}, as_of: sold, ports: [sk, tier], on_miss: infer, restate: 7d}}
  - {name: facts, target: {table: facts, key: [id]}}
  - {name: daily, from: member, aggregator: {window: {tumbling: 1d}, group_by: [tier], ports: {n: COUNT(*)}}}
  - {name: totals, target: {table: totals}}`)
	changes, orders := f.Topic("changes", 1), f.Topic("orders", 1)
	order := func(id, k, day int) string {
		return fmt.Sprintf(`{"id":%d,"k":%d,"sold":"2026-03-%02dT12:00:00Z"}`, id, k, day)
	}
	const members, facts = "SELECT sk, k, ifNull(tier, '-'), is_inferred FROM dim ORDER BY sk", "SELECT id, sk, ifNull(tier, '-') FROM facts ORDER BY id"

	changes.Send(`{"k":1,"tier":"A","at":"2026-01-01"}`)
	f.Run()
	orders.Send(order(1, 1, 2), order(2, 1, 18), order(3, 2, 18), order(4, 1, 20))
	f.Run()
	f.Expect(members, "1\t1\tA\tfalse\n2\t2\t-\ttrue")
	f.Expect(facts, "1\t1\tA\n2\t1\tA\n3\t2\t-\n4\t1\tA")

	// The first order is past the span, and stays.
	changes.Send(`{"k":2,"tier":"B","at":"2026-03-19"}`, `{"k":1,"tier":"B","at":"2026-03-01"}`, `{"k":1,"tier":"A","at":"2026-03-19"}`)
	f.Run()
	f.Expect(members, "1\t1\tA\tfalse\n2\t2\tB\tfalse\n3\t1\tB\tfalse\n4\t1\tA\tfalse")
	f.Expect(facts, "1\t1\tA\n2\t3\tB\n3\t2\tB\n4\t4\tA")
	f.Expect("SELECT toDayOfMonth(window_start), tier, n FROM totals ORDER BY 1, 2", "2\tA\t1\n18\tB\t2\n20\tA\t1")
}
