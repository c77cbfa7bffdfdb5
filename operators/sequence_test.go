package operators_test

import (
	"fmt"
	"strings"
	"testing"

	"streamer/internal/engine/preview"
)

const idTopic = "topic: t, format: json, ports: {id: bigint}"

func TestSequenceHasNoRepeatsAndNoGaps(t *testing.T) {
	for fields, numbers := range map[string][2]int{"port: n": {1, 1},
		"port: n, start: 100, step: 5": {100, 5}, "port: n, start: 0, step: -2": {0, -2}} {
		c := trial{source: idTopic, steps: []string{"{name: it, sequence: {" + fields + "}}"}, rows: make([][]string, 3)}
		var ids, want []string
		for id := range 200 {
			c.rows[id%3] = append(c.rows[id%3], fmt.Sprintf(`{"id":%d}`, id))
			ids, want = append(ids, fmt.Sprint(id)), append(want, fmt.Sprint(numbers[0]+id*numbers[1]))
		}
		c.each(t, func(t *testing.T, r *preview.Results) {
			sameOrder(t, valuesOf(r.Rows["it"], "n"), want...)
			sameLines(t, valuesOf(r.Rows["it"], "id"), ids...)
		})
	}
}

func TestSequenceStopsRatherThanWrap(t *testing.T) {
	c := trial{source: idTopic, steps: []string{"{name: it, sequence: {port: n, start: 9223372036854775807}}"}, rows: [][]string{{`{}`, `{}`}}}
	plan := c.plan(t)
	_, err := preview.Run(t.Context(), plan, preview.Options{Inputs: c.inputs(t, plan), BatchSize: 1})
	if err == nil || !strings.Contains(err.Error(), "has run out") {
		t.Fatalf("got %v", err)
	}
}

func TestSequenceMistakes(t *testing.T) {
	refuses(t, idTopic, map[string]string{"sequence: {port: n, step: 0}": "a step of 0"})
	refuses(t, idTopic+", key: [id]", map[string]string{"sequence: {port: n}": "the input changes by (id)"})
}
