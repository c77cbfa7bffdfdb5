package operators_test

import (
	"testing"

	"streamer/internal/engine/preview"
)

func TestFailedResultLeavesNoEarlierOne(t *testing.T) {
	const failsOnThree = "IIF(n = 3, ERROR('three'), 1)"
	for name, step := range map[string]string{
		"expression": `expression: {ports: {one: "` + failsOnThree + `"}}`,
		"filter":     `filter: "` + failsOnThree + `"`,
		"strategy":   `update_strategy: "` + failsOnThree + `"`,
		"aggregator": `aggregator: {group_by: [g], ports: {one: "SUM(` + failsOnThree + `)"}}`,
	} {
		t.Run(name, func(t *testing.T) {
			trial{
				source: "topic: t, ports: {g: string}",
				steps:  []string{`{name: counts, aggregator: {group_by: [g], ports: {n: "COUNT(*)"}}}`, "{name: it, " + step + "}"},
				rows:   [][]string{{`{"g":"a"}`, `{"g":"b"}`}, {`{"g":"a"}`}, {`{"g":"a"}`}},
			}.each(t, func(t *testing.T, results *preview.Results) { sameLines(t, valuesOf(results.Rows["it"], "g"), "b") })
		})
	}
}

func TestResultThatTheTargetRefusesLeavesNoEarlierOne(t *testing.T) {
	trial{
		source: "topic: t, ports: {g: string, day: date}",
		steps: []string{`{name: latest, aggregator: {group_by: [g], ports: {latest: "IIF(COUNT(*) = 1, MAX(day), NULL)"}}}`,
			"{name: it, target: {table: it, version: latest}}"},
		rows: [][]string{{`{"g":"a","day":"2026-01-01"}`, `{"g":"b","day":"2026-01-01"}`, `{"g":"a","day":"9999-12-31"}`}},
	}.each(t, func(t *testing.T, results *preview.Results) { sameLines(t, valuesOf(results.Rows["it"], "g"), "b") })
}
