package operators_test

import (
	"testing"

	"streamer/internal/engine/preview"
)

const pivotTopic = "topic: t, format: json, event_time: at, lateness: 1h, ports: {id: bigint, shop: string, kind: string, month: integer, " +
	"day: date, open: boolean, v: integer, at: timestamp}"

func TestPivot(t *testing.T) {
	rows := [][]string{{
		`{"id":1,"shop":"a","kind":"it's","month":1,"day":"2026-01-02","open":true,"v":1,"at":"2026-01-01T00:00:00Z"}`,
		`{"id":2,"shop":"a","kind":"it's","month":2,"open":false,"v":2,"at":"2026-01-01T00:01:00Z"}`,
		`{"id":3,"shop":"a","kind":"007","month":2,"v":4,"at":"2026-01-01T00:01:00Z"}`,
	}, {
		`{"id":4,"shop":"b","kind":"other","month":-3,"v":8,"at":"2026-01-01T00:00:00Z"}`,
	}}
	for fields, want := range map[string][]string{
		`group_by: [shop], name_port: kind, names: ["it's", "007"]`:          {"a 2 4", "b null null"},
		`group_by: [shop], name_port: month, names: [2, -3], aggregate: sum`: {"a 6 null", "b null 8"},
		`name_port: day, names: [2026-01-02]`:                                {"1"},
		`name_port: open, names: [true, false]`:                              {"1 2"},
		`name_port: shop, names: [a, b], window: {tumbling: 1m}, emit: final`: {
			second(0) + " " + second(60) + " 1 8", second(60) + " " + second(120) + " 4 null",
		},
	} {
		trial{pivotTopic, []string{"{name: it, pivot: {value_port: v, " + fields + "}}"}, rows}.each(t, func(t *testing.T, r *preview.Results) {
			sameLines(t, valuesOf(r.Rows["it"]), want...)
		})
	}
	rows[0] = append(rows[0], `-{"id":2}`)
	rows[1] = append(rows[1], `-{"id":4}`)
	steps := []string{`{name: it, pivot: {group_by: [shop], name_port: kind, value_port: v, names: ["it's", "007"]}}`}
	trial{pivotTopic + ", key: [id]", steps, rows}.each(t, func(t *testing.T, r *preview.Results) {
		sameLines(t, valuesOf(r.Rows["it"], "shop", "it's", "007"), "a 1 4")
	})
}

func TestPivotMistakes(t *testing.T) {
	refuses(t, pivotTopic, map[string]string{
		"pivot: {name_port: month, value_port: v, names: [jan]}":                   `port "month" never holds this`,
		"pivot: {name_port: kind, value_port: v, names: [a, A]}":                   "only in letter case",
		"pivot: {name_port: kind, value_port: v, names: []}":                       "names",
		"pivot: {name_port: kind, value_port: shop, names: [a], aggregate: sum}":   "SUM",
		"pivot: {name_port: kind, value_port: v, names: [shop], group_by: [shop]}": `has a port "shop" already`,
	})
}
