package operators_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"streamer/internal/batch"
	"streamer/internal/engine/preview"
	"streamer/operators"
	"streamer/state"
)

const timedTopic = "topic: t, format: json, ports: {id: bigint, k: integer, at: timestamp}, event_time: at, lateness: 20s"

func TestDeduplicateAgainstModel(t *testing.T) {
	for fields, within := range map[string]int{"key: [k]": 1 << 30, "key: [k], within: 7s": 7, "key: [k], within: 0s": 0} {
		c := trial{source: timedTopic, steps: []string{"{name: it, deduplicate: {" + fields + "}}"}, rows: make([][]string, 3)}
		random, kept := rand.New(rand.NewPCG(1, 2)), map[int][]int{}
		var want []string
		for id := range 400 {
			k, at := random.IntN(6), id/3+random.IntN(20)
			key := map[bool]string{true: "null", false: fmt.Sprint(k)}[k == 0]
			c.rows[k%3] = append(c.rows[k%3], fmt.Sprintf(`{"id":%d,"k":%s,"at":%q}`, id, key, second(at)))
			if !slices.ContainsFunc(kept[k], func(other int) bool { return max(at-other, other-at) <= within }) {
				kept[k], want = append(kept[k], at), append(want, fmt.Sprint(id))
			}
		}
		c.each(t, func(t *testing.T, r *preview.Results) {
			sameLines(t, valuesOf(r.Rows["it"], "id"), want...)
			if filtered := r.Counts["it"][operators.Filtered]; int(filtered) != 400-len(want) {
				t.Errorf("%d rows counted as filtered, want %d", filtered, 400-len(want))
			}
		})
	}
}

func TestDeduplicateRejectsWhatItCannotPlace(t *testing.T) {
	rows := [][]string{{`{"id":0,"k":1,"at":"2026-01-01T00:01:00Z"}`, `{"id":1,"k":2,"at":"2026-01-01T00:00:00Z"}`, `{"id":2,"k":3}`}}
	trial{timedTopic, []string{"{name: it, deduplicate: {key: [k], within: 1s}}"}, rows}.each(t, func(t *testing.T, r *preview.Results) {
		sameLines(t, valuesOf(r.Rows["it"], "id"), "0")
		sameLines(t, rejectedOf(r), "1 late", "2 null")
	})
	trial{timedTopic, []string{"{name: it, deduplicate: {}}"}, [][]string{rows[0], rows[0]}}.each(t, func(t *testing.T, r *preview.Results) {
		sameLines(t, valuesOf(r.Rows["it"], "id"), "0", "1", "2")
	})
}

func TestDeduplicateWithinForgets(t *testing.T) {
	store := state.NewStore()
	operator, rows := trial{source: timedTopic, steps: []string{"{name: it, deduplicate: {key: [id], within: 1ms}}"}}.startAlone(t, store)
	for id := range int64(50_000) {
		for _, column := range rows.Columns {
			column.Ints = append(column.Ints, id)
		}
		if rows.Meta = append(rows.Meta, batch.Meta{Time: id}); rows.Len() < 500 {
			continue
		}
		err := operator.Process(rows, discard{})
		if err == nil {
			_, err = operator.(operators.Timed).Advance(id, discard{})
		}
		if held := store.Table("it", "seen").Len(); err != nil || held != int(min(id+1, 1001)) {
			t.Fatalf("after %d rows, %d are held; error %v", id+1, held, err)
		}
		rows.Reset()
	}
}

func TestDeduplicateMistakes(t *testing.T) {
	refuses(t, idTopic, map[string]string{"deduplicate: {key: [di]}": `no port "di"`, "deduplicate: {within: 1m}": "needs rows with an event time"})
	refuses(t, idTopic+", key: [id]", map[string]string{"deduplicate: {key: [id]}": "use a rank"})
}
