package batch_test

import (
	"math/big"
	"strings"
	"testing"
	"time"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
)

func fieldReader(unit batch.TimeUnit, nanos batch.Nanos) batch.TextReader {
	return batch.TextReader{Zone: batch.NewZone(time.FixedZone("", 3600)).With(nanos), Field: &batch.Field{Name: "at", Unit: unit}}
}

// fromJSON returns a JSON value as a port of a source reads it, or the error's message.
func fromJSON(t *testing.T, r batch.TextReader, typ, value string) string {
	c := batch.NewColumn(batchtest.Type(t, typ))
	if err := r.AppendFromJSON(c, []byte(value)); err != nil {
		return err.Message
	}
	return string(c.AppendJSON(nil, 0))
}

func TestANumberIsATimeOnlyInAKnownUnit(t *testing.T) {
	const newYear = `"2025-01-01T00:00:00Z"`
	for _, c := range []struct {
		unit             batch.TimeUnit
		typ, value, want string
	}{
		{"", "timestamp", "1735689600000", newYear},
		{"", "timestamp", "1.7356896e12", newYear},
		{"", "timestamp", "0", `"1970-01-01T00:00:00Z"`},
		{"", "timestamp", "63072000000", `"1972-01-01T00:00:00Z"`},
		{"", "timestamp", "-2208988800000", `"1900-01-01T00:00:00Z"`},
		{"", "timestamp", "253402300799999", `"9999-12-31T23:59:59.999Z"`},
		{"", "timestamp", "-62135596800000", `"0001-01-01T00:00:00Z"`},
		{"", "timestamp", "1735689600", "it is 2025-01-01T00:00:00Z: if that is right, give the source encodings: {at: seconds}"},
		{"", "timestamp", "1735689600.25", "{at: seconds}"},
		{"", "timestamp", "0.25", "its unit is not known"},
		{"", "timestamp", "-1", "its unit is not known"},
		{"", "timestamp", "253402300799", "its unit is not known"},
		{"", "timestamp", "-62135596800", "its unit is not known"},
		{"", "timestamp", "20250131120000", "its unit is not known"},
		{"", "timestamp", "157766400000000", "{at: micros}"},
		{"", "timestamp", "1735689600000000000", "{at: nanos}"},
		{"", "timestamp", `"1735689600"`, "{at: seconds}"},
		{"", "timestamp", `"1735689600000"`, "{at: millis}"},
		{"", "array<timestamp>", `[1735689600]`, "{at: seconds}"},
		{"", "date", "20250101", `"2025-01-01"`},
		{"", "date", "20089", "{at: days}"},
		{"", "date", "1735689600000", "{at: millis}"},
		{"seconds", "timestamp", "1735689600", newYear},
		{"seconds", "timestamp", `" 1735689600"`, newYear},
		{"seconds", "timestamp", newYear, newYear},
		{"seconds", "timestamp", "-0.25", `"1969-12-31T23:59:59.75Z"`},
		{"seconds", "timestamp", "1735689600.1234567", batch.CutAdvice},
		{"seconds", "timestamp", "1735689600000", "as seconds since 1970, is outside the years"},
		{"seconds", "map<timestamp>", `{"a":1735689600}`, newYear},
		{"millis", "timestamp", "1000", `"1970-01-01T00:00:01Z"`},
		{"micros", "timestamp", "1735689600000000", newYear},
		{"nanos", "timestamp", "1735689600000000000", newYear},
		{"nanos", "timestamp", "1735689600000000001", batch.CutAdvice},
		{"days", "date", "20089", `"2025-01-01"`},
		{"days", "date", "20089.5", "not a whole number of days"},
		{"days", "timestamp", "20089", `"2024-12-31T23:00:00Z"`},
		{"seconds", "date", "1735689600", `"2025-01-01"`},
		{"seconds", "date", "1735686000", `"2025-01-01"`},
		{"seconds", "date", "1735689601", "it has a time of day"},
	} {
		if got := fromJSON(t, fieldReader(c.unit, batch.RejectNanos), c.typ, c.value); !strings.Contains(got, c.want) {
			t.Errorf("%s as a %s in %q: got %s, want %s", c.value, c.typ, c.unit, got, c.want)
		}
	}
}

func TestDigitsPastTheMicrosecondAreCutOnlyOnPurpose(t *testing.T) {
	for value, cut := range map[string]string{
		`"2025-01-01T00:00:00.123456789Z"`:     `"2025-01-01T00:00:00.123456Z"`,
		`"2025-01-01T00:00:00.0000000000001Z"`: `"2025-01-01T00:00:00Z"`,
		`1735689600123456789`:                  `"2025-01-01T00:00:00.123456Z"`,
		`-1`:                                   `"1969-12-31T23:59:59.999999Z"`,
	} {
		if got := fromJSON(t, fieldReader("nanos", batch.RejectNanos), "timestamp", value); !strings.HasSuffix(got, batch.CutAdvice) {
			t.Errorf("%s gave %s", value, got)
		}
		if got := fromJSON(t, fieldReader("nanos", batch.CutNanos), "timestamp", value); got != cut {
			t.Errorf("%s was cut to %s, want %s", value, got, cut)
		}
	}
}

func TestAWholeNumberMustFitItsDouble(t *testing.T) {
	for value, fits := range map[string]bool{
		"9007199254740992": true, "9007199254740993": false, "-9007199254740993": false, "9007199254740993.5": false, "0.1234567890123456789": true,
		"12345678901234567000": true, "12345678901234567168": true, "12345678901234567890": false, "1.2345678901234567e19": true, `"Infinity"`: true,
	} {
		if got := fromJSON(t, fieldReader("", batch.RejectNanos), "double", value); strings.Contains(got, "more digits than a double") == fits {
			t.Errorf("%s gave %s", value, got)
		}
	}
}

func TestAnExactConverterRoundsNothing(t *testing.T) {
	for _, c := range []struct{ from, to, fits, want, unfit string }{
		{"decimal(9,3)", "decimal(9,2)", "1.250", "1.25", "1.255"},
		{"decimal(30,1)", "bigint", "2.0", "2", "2.5"},
		{"array<decimal(9,3)>", "array<decimal(9,2)>", "[1.250]", "[1.25]", "[1.250,1.255]"},
		{"double", "integer", "2", "2", "2.0000001"},
		{"double", "decimal(9,2)", "0.30000000000000004", "0.30", "1.005"},
		{"double", "decimal(9,2)", "1.100000023841858", "1.10", "0.001"},
		{"bigint", "double", "9007199254740994", "9007199254740994", "9007199254740993"},
		{"decimal(38,2)", "double", "0.10", "0.1", "9007199254740993.00"},
		{"integer", "boolean", "1", "true", "2"},
		{"timestamp", "date", `"2024-12-31T23:00:00Z"`, `"2025-01-01"`, `"2025-01-01T12:00:00Z"`},
		{"string", "date", `"2025-01-01"`, `"2025-01-01"`, `"03/05/2025"`},
		{"string", "timestamp", `"1735689600"`, `"2025-01-01T00:00:00Z"`, `"2025-01-01T00:00:00.000000001Z"`},
		{"bigint", "timestamp", "1735689600", `"2025-01-01T00:00:00Z"`, "1735689600000"},
	} {
		from, unit := batchtest.Type(t, c.from), batch.UnitSeconds
		var failures batch.Failures
		got := batch.NewExactConverter(from, batchtest.Type(t, c.to), fieldReader(unit, batch.RejectNanos)).
			Convert(batchtest.Column(t, from, c.fits, c.unfit, "null"), &failures)
		if values := strings.Join(batchtest.Values(got), " "); values != c.want+" null null" || failures.Len() != 1 || !failures.Has(1) {
			t.Errorf("%s to %s: got %s with %v", c.from, c.to, values, failures.List())
		}
	}
}

// A count that is read is the microsecond in which exact arithmetic puts it.
func FuzzCount(f *testing.F) {
	for _, seed := range []string{"1735689600.25", "-1e-9", "17e8", "0"} {
		f.Add(seed, uint8(1))
	}
	f.Fuzz(func(t *testing.T, text string, pick uint8) {
		i := 1 + int(pick)%4
		c := batch.NewColumn(batch.Of(batch.Timestamp))
		if _, _, err := batch.ParseDecimal([]byte(text), 0); err != nil || len(text) > 20 ||
			strings.ContainsAny(text, "eE") && len(text) > 8 || // which would take big.Rat too long
			fieldReader(batch.TimeUnits[i], batch.RejectNanos).AppendCount(c, []byte(text)) != nil {
			return
		}
		want, ok := new(big.Rat).SetString(strings.TrimSpace(text))
		if ok && want.Mul(want, big.NewRat(1e6, batch.Pow10Int(3*(i-1)))).Cmp(big.NewRat(c.Ints[0], 1)) != 0 {
			t.Errorf("%q %s gave %d", text, batch.TimeUnits[i], c.Ints[0])
		}
	})
}
