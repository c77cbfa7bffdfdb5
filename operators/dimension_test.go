package operators_test

import (
	"fmt"
	"strings"
	"testing"

	"streamer/internal/batch"
	"streamer/internal/engine/preview"
	"streamer/state"
	"streamer/topology"
)

const (
	memberTopic  = "topic: t, format: json, ports: {k: integer, city: string, name: string, born: date, at: timestamp}"
	memberFields = "table: d, key: [k], surrogate: sk, effective: at, history: [city], keep: [born]"
	firstValid   = "1900-01-01T00:00:00Z"
	lastValid    = "2299-12-31T00:00:00Z"
)

func TestDimensionRules(t *testing.T) {
	row := func(k int, city string, at int) string {
		return fmt.Sprintf(`{"k":%d,"city":%q,"name":"n%d","at":%q}`, k, city, k, second(at))
	}
	moves := []string{row(1, "a", 1), row(2, "b", 2), row(1, "c", 3), row(1, "c", 4), `-{"k":2}`, `-{"k":9}`}
	for _, c := range []struct {
		name, source, fields string
		rows                 []string
		columns              []string
		want, rejected       []string
	}{
		{"type 1", ", key: [k]", "key: [k], surrogate: sk", moves, nil, []string{"1 1 c n1 null " + second(4)}, nil},
		{"a key comes back", ", key: [k]", "key: [k], surrogate: sk", append(moves[:6:6], row(3, "x", 5), row(2, "y", 6)),
			[]string{"sk", "city"}, []string{"1 c", "2 y", "3 x"}, nil},
		{"no surrogate", ", key: [k]", "key: [k], keep: [city]", moves, nil, []string{"1 a n1 null " + second(4)}, nil},
		{"no updates", ", key: [k]", "key: [k], history: [city], effective: at, updates: false",
			moves, []string{"k", "city", "is_current"}, []string{"1 a true", "2 b true"}, nil},
		{
			"event time", ", key: [k], event_time: at", "key: [k], history: [city]", moves[:4],
			[]string{"k", "city", "name", "valid_from", "valid_to", "is_current", "version"},
			[]string{"1 a n1 " + firstValid + " " + second(3) + " false 1", "1 c n1 " + second(3) + " " + lastValid + " true 2",
				"2 b n2 " + firstValid + " " + lastValid + " true 1"}, nil,
		},
		{"a new time alone", "", "key: [k], history: [city], effective: at", moves[:4], []string{"city", "at"},
			[]string{"a " + second(1), "c " + second(3), "b " + second(2)}, nil},
		{"a delete with no time", ", key: [k]", "key: [k], history: [city], effective: at", moves,
			[]string{"city", "is_current"}, []string{"a false", "c true", "b false"}, nil},
		{"the run's start", ", key: [k]", "key: [k], history: [city]", append(moves[:6:6], row(2, "y", 6)),
			[]string{"city", "is_current", "version"}, []string{"c true 1", "y true 1"}, nil},
		{"another key than the stream's", ", key: [k]", "key: [name], surrogate: sk", moves, []string{"name", "city"}, []string{"n1 c"}, nil},
		{"a history by another key", ", key: [k]", "key: [name], history: [city], effective: at",
			[]string{row(1, "a", 1), row(1, "b", 2), row(1, "c", 3)}, []string{"city", "valid_to"},
			[]string{"a " + second(2), "b " + second(3), "c " + lastValid}, nil},
		{"a row for each version", ", key: [k, at]", "key: [k], history: [city], effective: at",
			[]string{row(1, "c", 3), row(1, "a", 1), row(1, "b", 2), row(2, "x", 1), `-{"k":2,"at":"` + second(1) + `"}`},
			[]string{"city", "is_current"}, []string{"a false", "b false", "c true", "x false"}, nil},
		{
			"bad rows", "", "key: [k], effective: at",
			[]string{row(1, "a", 5), row(1, "b", 4), `{"k":1}`, `{"at":"2026-01-01"}`, `{"k":1,"at":"1899-12-31"}`},
			[]string{"city"}, []string{"a"}, []string{"2 null", "3 null", "4 overflow"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			step := "{name: it, dimension: {table: d, " + c.fields + "}}"
			trial{memberTopic + c.source, []string{step}, [][]string{c.rows}}.each(t, func(t *testing.T, r *preview.Results) {
				sameLines(t, valuesOf(r.Rows["it.table"], c.columns...), c.want...)
				sameLines(t, rejectedOf(r), c.rejected...)
			}, "it.table")
		})
	}
}

func TestDimensionKeepsTheLastInSourceOrder(t *testing.T) {
	// Of two partitions' rows with one record time, the higher partition's is the later.
	rows := [][]string{{`{"k":1,"city":"a"}`, `{"k":1,"city":"b"}`}, {`{"k":1,"city":"c"}`}, {`{"k":1,"city":"a"}`}}
	trial{memberTopic, []string{"{name: it, dimension: {table: d, key: [k], surrogate: sk}}"}, rows}.each(t, func(t *testing.T, r *preview.Results) {
		sameLines(t, valuesOf(r.Rows["it.table"], "sk", "city"), "1 a")
		sameLines(t, valuesOf(r.Rows["it"], "sk"), "1", "1", "1", "1")
	}, "it.table")
}

func TestDimensionStoresDroppedPortsOnlyIfListed(t *testing.T) {
	steps := []string{"{name: it, dimension: {table: d, key: [k], surrogate: sk, effective: at, keep: [born]}, drop: [at, born, name]}"}
	trial{source: memberTopic, steps: steps}.each(t, func(t *testing.T, r *preview.Results) {
		sameOrder(t, r.Rows["it.table"].Ports.Names(), "sk", "k", "city", "born")
		sameOrder(t, r.Rows["it"].Ports.Names(), "k", "city", "sk")
	}, "it.table")
}

func TestDimensionMistakes(t *testing.T) {
	refuses(t, "topic: t, format: json, ports: {k: integer, city: string, version: integer}", map[string]string{
		"dimension: {table: d, key: [kk]}":                                 `no port "kk"`,
		"dimension: {table: d, key: []}":                                   "key",
		"dimension: {table: d, key: [k], keep: [city], overwrite: [city]}": "listed under `overwrite` already",
		"dimension: {table: d, key: [k], surrogate: City}":                 `adds a column "City"`,
		"dimension: {table: d, key: [k], history: [city]}":                 `adds a column "version"`,
		"dimension: {table: d, key: [k], effective: city}":                 "must be a date or a timestamp",
		"dimension: {table: d, key: [k], forget_after: 1d}":                "remove forget_after",
	})
}

func TestHistoryThatDependsOnCommitsIsRefused(t *testing.T) {
	const ranked, dimension = "{name: top, rank: {top: 1, by: at, group_by: [k]}}", "{name: it, dimension: {table: d, history: [city], %s}}"
	for want, steps := range map[string][]string{
		"step top passes on only the last": {ranked, fmt.Sprintf(dimension, "key: [k], effective: at")},
		"add effective: PORT":              {fmt.Sprintf(dimension, "key: [name]")},
	} {
		c := trial{source: memberTopic + ", key: [k]", steps: steps}
		if _, err := c.load(t, topology.Catalog{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngave %v\nwant: %s", steps, err, want)
		}
		steps[len(steps)-1] = strings.Replace(steps[len(steps)-1], "table: d", "table: d, sampled: true", 1)
		c.plan(t)
	}
}

// BenchmarkDimension times the operator, with its state log but not its table's encoding, on a million keys.
// After the first pass, which inserts them, a tenth of the rows open a version and another tenth overwrite.
func BenchmarkDimension(b *testing.B) {
	const keys = 489 * batch.Size
	for b.Loop() {
		store := state.NewStore()
		operator, rows := trial{source: memberTopic, steps: []string{"{name: it, dimension: {" + memberFields + "}}"}}.startAlone(b, store)
		for n := range int64(3 * keys) {
			k, pass := n*7919%keys, n/keys
			c := rows.Columns
			c[0].Ints, c[3].Ints, c[4].Ints = append(c[0].Ints, k), append(c[3].Ints, k%10_000), append(c[4].Ints, 1<<50+pass)
			c[1].AppendString("San Francisco"[:13-pass*max(1-k%10, 0)])
			c[2].AppendString("Adventure Works Cycles, Incorporated"[:36-pass*(k%10/9)])
			if rows.Meta = append(rows.Meta, batch.Meta{Version: batch.Wide(n)}); rows.Len() < batch.Size {
				continue
			}
			if err := operator.Process(rows, discard{}); err != nil {
				b.Fatal(err)
			}
			if rows.Reset(); (n+1)%(250*batch.Size) == 0 {
				store.Log(func([]byte) {})
			}
		}
		b.ReportMetric(float64(store.Bytes())/keys, "bytes/key")
	}
	b.ReportMetric(float64(b.N*3*keys)/b.Elapsed().Seconds(), "rows/s")
}
