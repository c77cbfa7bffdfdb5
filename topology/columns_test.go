package topology

import "testing"

func TestTargetsKnowThePortOfTheEventTime(t *testing.T) {
	plan := must(planFiles(t, `name: t
steps:
  - {name: plain, source: {topic: a, format: json, ports: {id: bigint, at: timestamp}}}
  - {name: untimed, target: {table: untimed}}
  - {name: in, source: {topic: b, format: json, event_time: at, lateness: 1s, ports: {id: bigint, born: timestamp, at: timestamp}}}
  - {name: copied, target: {table: copied}}
  - {name: keyed, from: in, target: {table: keyed, key: [id]}}
  - {name: unwritten, from: in, target: {table: unwritten, ports: [id, born]}}
  - {name: EXP, from: in, expression: {ports: {day: "TRUNC(at, 'DD')", seen: at}}, drop: [at]}
  - {name: renamed, target: {table: renamed}}
  - {name: AGG, from: in, aggregator: {window: {tumbling: 1m}, emit: final, ports: {last: MAX(at)}}}
  - {name: windows, target: {table: windows}}
  - {name: other, source: {topic: c, format: json, event_time: paid, lateness: 1s, ports: {id: bigint, paid: timestamp}}}
  - {name: JNR, joiner: {master: in, detail: other, match: {id: id}, within: 1m}}
  - {name: joined, target: {table: joined, ports: [at, paid]}}
`))(t)
	want := map[string]string{"copied": "at", "renamed": "seen", "windows": "window_start", "joined": "paid"}
	for _, target := range plan.Targets {
		if got := target.Input.EventTime; got != want[target.Name()] && !target.Input.Keyed || got != "" && target.Input.Keyed {
			t.Errorf("%s has the event time %q, want %q", target.Name(), got, want[target.Name()])
		}
	}
}
