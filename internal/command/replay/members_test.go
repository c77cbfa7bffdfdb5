package replay_test

import (
	"fmt"
	"strings"
	"testing"

	"streamer/internal/engine/ledger"
)

func TestLateAndInferredMembersKeepTheirSurrogatesInARebuild(t *testing.T) {
	t.Parallel()
	const star = `
steps:
  - {name: changes, source: {topic: "${NAME}-changes", ports: {k: integer, tier: string, at: date}}}
  - {name: flag, update_strategy: "IIF(ISNULL(tier), DD_DELETE, DD_UPDATE)"}
  - {name: dim, dimension: {table: dim, key: [k], surrogate: sk, history: [tier], effective: at}}
  - {name: orders, source: {topic: "${NAME}-orders", ports: {k: integer, sold: date}}}
  - {name: member, lookup: {table: dim, match: {k: k}, as_of: sold, ports: [sk], on_miss: error}}
  - {name: facts, target: {table: facts}}`
	f := newFeed(t, star)
	changes, orders := f.Topic("changes", 1), f.Topic("orders", 1)
	changes.Send(`{"k":1,"tier":"A","at":"2026-01-01"}`, `{"k":1,"at":"2026-02-01"}`, `{"k":1,"tier":"C","at":"2026-03-20"}`)
	f.Run()

	f.Edit(strings.Replace(star, "on_miss: error", "on_miss: infer", 1))
	orders.Send(`{"k":1,"sold":"2026-03-15"}`, `{"k":2,"sold":"2026-03-15"}`, `{"k":3,"sold":"2026-03-15"}`)
	f.Run()
	changes.Send(`{"k":1,"tier":"B","at":"2026-03-12"}`, `{"k":3,"tier":"A","at":"2026-04-01"}`)
	f.Run()
	f.redrive(ledger.Filter{}, 1, 0)
	for _, rebuilt := range []bool{false, true} {
		if rebuilt {
			f.do("rebuild")
		}
		f.Expect("SELECT sk, k, version, is_inferred FROM dim ORDER BY sk",
			"1\t1\t1\tfalse\n2\t1\t3\tfalse\n3\t2\t1\ttrue\n4\t3\t1\tfalse\n5\t1\t2\tfalse")
		f.Expect("SELECT k, sk FROM facts ORDER BY k", "1\t5\n2\t3\n3\t4")
	}
}

func TestRebuildKeepsSurrogatesThatOtherFeedsMayHold(t *testing.T) {
	t.Parallel()
	const steps = `steps:
  - {name: in, source: {topic: "${NAME}-in", ports: {k: integer, city: string, tier: string, at: date}}}
  - {name: dim, dimension: {table: dim, key: [k], surrogate: sk, effective: at, history: [%s]}}`
	f := newFeed(t, fmt.Sprintf(steps, "city"))
	f.Topic("in", 1).Send(`{"k":1,"city":"a","at":"2026-01-01"}`, `{"k":1,"city":"b","at":"2026-02-01"}`)
	f.Run()
	facts := newFeed(t, `steps:
  - {name: in, source: {file: in.csv, ports: {k: integer}}}
  - {name: found, lookup: {table: dim, match: {k: k}, ports: [sk]}}
  - {name: facts, target: {table: facts, mode: replace}}`)
	facts.Env["STREAMER_CLICKHOUSE"] = f.Database
	facts.WriteFile("in.csv", "k\n1\n")
	facts.Run()
	f.Edit(fmt.Sprintf(steps, "tier"))
	f.refused("table dim would lose 1 rows, whose surrogates facts may hold", "rebuild")
	f.Expect("SELECT count() FROM dim", "2")
}
