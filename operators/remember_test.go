package operators_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"streamer/internal/batch"
	"streamer/internal/engine/preview"
	"streamer/state"
)

const valueTopic = `topic: t, format: json, ports: {id: bigint, g: integer, v: integer, s: string, d: date, f: double, m: "decimal(6,2)"}`

// Rows fail before the waves (check), within them (ratio), and not at all.
const rememberedFields = `vars: {v_change: v - v_last, v_last: v, v_row: v_row + 1},
  ports: {row: v_row, change: v_change, ratio: 1 / (v_change - 3), check: "IIF(v = 9, ERROR('nine'), 0)",
    total: CUME(v), evens: "CUME(v, v % 2 = 0)", sum3: "MOVINGSUM(v, 3)", avg3: {value: "MOVINGAVG(v, 3) * 6", type: integer},
    floats: "MOVINGSUM(TO_FLOAT(v), 5)"}`

// maybe is a nullable integer.
type maybe struct {
	n   int
	set bool
}

func (m maybe) String() string {
	if !m.set {
		return "null"
	}
	return fmt.Sprint(m.n)
}

// lastSum adds those of the last n values, or of all if n is 0, that are multiples of a number.
func lastSum(values []maybe, n, multiple int) (sum maybe, count int) {
	if len(values) < n {
		return maybe{}, 0
	} else if n > 0 {
		values = values[len(values)-n:]
	}
	for _, v := range values {
		if v.set && v.n%multiple == 0 {
			sum, count = maybe{sum.n + v.n, true}, count+1
		}
	}
	return sum, count
}

func TestRememberingAgainstModel(t *testing.T) {
	for groupBy, groups := range map[string]int{"[]": 1, "[g]": 9} {
		c := trial{source: valueTopic, steps: []string{"{name: it, expression: {group_by: " + groupBy + ", " + rememberedFields + "}}"},
			rows: make([][]string, 3)}
		random, passed := rand.New(rand.NewPCG(5, 6)), map[int][]maybe{}
		var want, rejected []string
		for id := range 400 {
			g, v := random.IntN(groups), maybe{random.IntN(10), random.IntN(3) > 0}
			offset := len(c.rows[g%3])
			c.rows[g%3] = append(c.rows[g%3], fmt.Sprintf(`{"id":%d,"g":%d,"v":%s}`, id, g, v))
			last := maybe{0, true}
			if len(passed[g]) > 0 {
				last = passed[g][len(passed[g])-1]
			}
			change := maybe{v.n - last.n, v.set && last.set}
			switch {
			case v == maybe{9, true}:
				rejected = append(rejected, fmt.Sprint(offset, " error"))
			case change == maybe{3, true}:
				rejected = append(rejected, fmt.Sprint(offset, " argument"))
			default:
				passed[g] = append(passed[g], v)
				total, _ := lastSum(passed[g], 0, 1)
				evens, _ := lastSum(passed[g], 0, 2)
				sum3, count := lastSum(passed[g], 3, 1)
				sum5, _ := lastSum(passed[g], 5, 1)
				want = append(want, fmt.Sprintf("%d %d %s %s %s %s %s %s", id, len(passed[g]),
					change, total, evens, sum3, maybe{sum3.n * 6 / max(count, 1), sum3.set}, sum5))
			}
		}
		c.each(t, func(t *testing.T, r *preview.Results) {
			sameLines(t, valuesOf(r.Rows["it"], "id", "row", "change", "total", "evens", "sum3", "avg3", "floats"), want...)
			sameLines(t, rejectedOf(r), rejected...)
		})
	}
}

func TestRememberedValues(t *testing.T) {
	rows := [][]string{{
		`{"id":9223372036854775807,"s":"a","d":"2026-01-01","f":1e30,"m":1.25}`,
		`{"id":1,"s":"b","d":"2026-01-02","f":1,"m":9999.99}`, `{"id":-1,"s":"b","f":2,"m":0.01}`,
	}}
	for fields, want := range map[string][]string{
		`vars: {a: b, b: s}, ports: {x: a}`:                                                {"", "a", "b"},
		`vars: {a: b, b: d}, ports: {x: a}`:                                                {"0001-01-01", "2026-01-01", "2026-01-02"},
		`vars: {a: b, b: {value: d, initial: 2020-02-02}}, ports: {x: a}`:                  {"2020-02-02", "2026-01-01", "2026-01-02"},
		`vars: {a: b, b: {value: s, initial: 007}}, ports: {x: a}`:                         {"007", "a", "b"},
		`vars: {a: b, b: {value: s, initial: "UPPER('z')"}}, ports: {x: a}`:                {"Z", "a", "b"},
		`vars: {a: b, b: {value: s, initial: NULL}}, ports: {x: a}`:                        {"null", "a", "b"},
		`vars: {a: "IIF(ISNULL(b), 'first', b)", b: s}, ports: {x: a}`:                     {"first", "a", "b"},
		`vars: {a: b, b: c, c: s}, ports: {x: a}`:                                          {"", "", "a"},
		`vars: {a: a || s}, ports: {x: a}`:                                                 {"a", "ab", "abb"},
		`vars: {a: a + m}, ports: {x: a}`:                                                  {"1.25", "10001.24", "10001.25"},
		`vars: {a: {value: a + 1, initial: 0.5}}, ports: {x: a}`:                           {"1.5", "2.5", "3.5"},
		`vars: {a: {value: a + m, type: "decimal(6,2)"}}, ports: {x: a}`:                   {"1.25", "1.26"},
		`vars: {a: CUME(1)}, ports: {x: CUME(a)}`:                                          {"1", "3", "6"},
		`ports: {x: CUME(CUME(1))}`:                                                        {"1", "3", "6"},
		`ports: {x: "IIF(s = 'b', CUME(m), 0)"}`:                                           {"0.00", "10001.24", "10001.25"},
		`ports: {x: CUME(id)}`:                                                             {"9223372036854775807", "9223372036854775806"},
		`ports: {x: "MOVINGSUM(f, 2)"}`:                                                    {"null", "1e+30", "3"},
		`ports: {x: "MOVINGSUM(m, 1 + 1, s = 'b')"}`:                                       {"null", "9999.99", "10000.00"},
		`group_by: [s], vars: {a: {value: m, initial: 1}}, ports: {x: "IIF(a > 1, 1, 0)"}`: {"1", "1", "0"},
	} {
		t.Run(fields, func(t *testing.T) {
			trial{valueTopic, []string{"{name: it, expression: {" + fields + "}}"}, rows}.each(t, func(t *testing.T, r *preview.Results) {
				sameOrder(t, valuesOf(r.Rows["it"], "x"), want...)
				if len(want)+len(r.DeadLetters) != 3 {
					t.Errorf("dead letters: %v", r.DeadLetters)
				}
			})
		})
	}
}

func TestRememberingMistakes(t *testing.T) {
	refuses(t, valueTopic, map[string]string{
		`expression: {vars: {a: a}, ports: {x: a}}`:                            "type",
		`expression: {vars: {a: a + nope}, ports: {x: a}}`:                     `no port "nope"`,
		`expression: {vars: {a: {value: a + 1, initial: one}}, ports: {x: a}}`: "one",
		`expression: {ports: {x: CUME(s)}}`:                                    "CUME needs a number",
		`expression: {ports: {x: CUME()}}`:                                     "CUME takes",
		`expression: {ports: {x: "MOVINGSUM(v, v)"}}`:                          "constant number of rows",
		`expression: {ports: {x: "MOVINGAVG(v, 100001)"}}`:                     "from 1 to 100000",
		`expression: {group_by: [gg], ports: {x: v}}`:                          `no port "gg"`,
	})
	refuses(t, valueTopic+", key: [id]", map[string]string{`expression: {ports: {x: CUME(v)}}`: "the input changes by (id)"})
}

func TestRememberingFingerprint(t *testing.T) {
	of := func(fields string) string { return fingerprintOf(t, valueTopic, "expression: {"+fields+"}") }
	deployed := of(`vars: {w: v * 2, a: a + w}, ports: {x: a, y: CUME(m)}`)
	for fields, keeps := range map[string]bool{
		`vars: {w: v*2, other: s, a: a + w}, ports: {z: other, x: a + 1, y: CUME(m) * 2}`: true,
		`vars: {w: v * 3, a: a + w}, ports: {x: a, y: CUME(m)}`:                           false,
		`vars: {w: v * 2, a: {value: a + w, initial: 1}}, ports: {x: a, y: CUME(m)}`:      false,
		`vars: {w: v * 2, a: a + w}, ports: {x: a, y: "MOVINGSUM(m, 2)"}`:                 false,
		`vars: {w: v * 2, a: a + w}, ports: {x: a, y: CUME(m)}, group_by: [g]`:            false,
	} {
		if (of(fields) == deployed) != keeps {
			t.Errorf("%s: keeping the state should be %t", fields, keeps)
		}
	}
}

func BenchmarkRemembering(b *testing.B) {
	for _, groups := range []int64{1, 1000} {
		b.Run(fmt.Sprint(groups, " groups"), func(b *testing.B) {
			operator, rows := trial{
				source: "topic: t, format: json, ports: {g: integer, v: integer}",
				steps: []string{"{name: it, expression: {group_by: [g], vars: {a: v - b, b: v, n: n + 1}, ports: {change: a, " +
					"row: n, total: CUME(v)}}}"},
			}.startAlone(b, state.NewStore())
			rows.Meta = make([]batch.Meta, batch.Size)
			for row := range int64(batch.Size) {
				rows.Columns[0].Ints, rows.Columns[1].Ints = append(rows.Columns[0].Ints, row%groups), append(rows.Columns[1].Ints, row)
			}
			b.ReportAllocs()
			for b.Loop() {
				if err := operator.Process(rows, discard{}); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.N*batch.Size)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}
