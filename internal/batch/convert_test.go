package batch_test

import (
	"math/big"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
)

// outcomes prints each value, or !code for a failed row.
func outcomes(t batchtest.T, c *batch.Column, failures *batch.Failures) []string {
	t.Helper()
	values := batchtest.Values(c)
	for _, failure := range failures.List() {
		if values[failure.Row] != "null" {
			t.Fatalf("failed row %d holds %s", failure.Row, values[failure.Row])
		}
		values[failure.Row] = "!" + string(failure.Code)
	}
	return values
}

func TestConvert(t *testing.T) {
	for _, test := range []struct{ from, to, in, want string }{
		{"null", "string", "null", "null"},
		{"bigint", "integer not null", "1|null|2147483648", "1|!null|!overflow"},
		{"bigint not null", "bigint not null", "null", "!null"},
		{"boolean", "decimal(3,2)", "true|false", "1.00|0.00"},
		{"decimal(30,2)", "boolean", "0|0.01", "false|true"},
		{"double", "boolean", "0|-0.5", "false|true"},
		{"double", "integer", `2.5|-2.5|"NaN"|1e10`, "3|-3|!overflow|!overflow"},
		{"decimal(30,2)", "double", "0.1|null", "0.1|null"},
		{"string", "string(2)", `"éé"|"abc"|null`, `"éé"|!overflow|null`},
		{"integer", "string(2)", "12|123|null", `"12"|!overflow|null`},
		{"string", "decimal(4,1)", `"1.5"|"x"|null|"1.55"|"2"`, "1.5|!conversion|null|!overflow|2.0"},
		{"string", "binary", `"a"`, `"YQ=="`},
		{"binary", "string", `"YQ=="|"/w=="`, `"a"|!conversion`},
		{"string", "timestamp", `"03/05/2022 14:30:00.25"|"2022-03-05"|"03.05.2022"`, `"2022-03-05T19:30:00.25Z"|"2022-03-05T05:00:00Z"|!conversion`},
		{"string", "date", `"03/05/2022 00:00:00.000000"`, `"2022-03-05"`},
		{"timestamp", "string", `"2022-03-05T19:30:00.25Z"|null`, `"03/05/2022 14:30:00.250000"|null`},
		{"timestamp", "date", `"1960-03-05T02:00:00Z"|"0001-01-01T00:00:00Z"`, `"1960-03-04"|!overflow`},
		{"date", "timestamp", `"2022-07-01"|null`, `"2022-07-01T04:00:00Z"|null`},
		{"date", "string", `"2022-07-01"`, `"2022-07-01"`},
		{"array<string>", "array<integer not null>", `["1"]|["2","x"]|[]|null|[null]`, "[1]|!conversion|[]|null|!null"},
		{"map<integer>", "map<string>", `{"a":1}`, `{"a":"1"}`},
	} {
		from, to := batchtest.Type(t, test.from), batchtest.Type(t, test.to)
		src := batchtest.Column(t, from, strings.Split(test.in, "|")...)
		before, converter := batchtest.Values(src), batch.NewConverter(from, to, location(t, "America/New_York"))
		for range 2 {
			var failures batch.Failures
			out := converter.Convert(src, &failures)
			if got := strings.Join(outcomes(t, out, &failures), "|"); got != test.want || !out.Type.Equal(to) {
				t.Errorf("%s to %s: %s gives %s %s, want %s", from, to, test.in, out.Type, got, test.want)
			}
		}
		if !batch.CanConvert(from, to) || !slices.Equal(before, batchtest.Values(src)) {
			t.Errorf("%s to %s is refused, or changes its input", from, to)
		}
	}
}

func TestConvertIgnoresWhatLiesUnderNull(t *testing.T) {
	src := batchtest.Column(t, batch.Of(batch.Bigint), "9999999999")
	src.SetNull(0)
	var failures batch.Failures
	if batch.NewConverter(src.Type, batch.Of(batch.Integer), nil).Convert(src, &failures); failures.Len() > 0 {
		t.Error(failures.List())
	}
}

func TestConvertExactNumbersAgreesWithBig(t *testing.T) {
	types := rapid.Custom(func(t *rapid.T) batch.Type {
		precision := rapid.IntRange(1, 38).Draw(t, "precision")
		decimal := batch.DecimalOf(precision, rapid.IntRange(0, precision).Draw(t, "scale"))
		return rapid.SampledFrom([]batch.Type{decimal, decimal, batch.Of(batch.Integer), batch.Of(batch.Bigint)}).Draw(t, "type")
	})
	batchtest.Check(t, func(t *rapid.T) {
		for range 10 {
			src, to := batchtest.DrawColumn(t, types.Draw(t, "from").Required(), 10), types.Draw(t, "to")
			var failures batch.Failures
			out := batch.NewConverter(src.Type, to, nil).Convert(src, &failures)
			for row := range src.Len() {
				want := roundRat(new(big.Rat).SetFrac(new(big.Int).Mul(src.Decimal(row).Big(), pow10(to.Scale)), pow10(src.Type.Scale)))
				fits := map[batch.Kind]bool{
					batch.Decimal: want.CmpAbs(pow10(to.Precision)) < 0,
					batch.Bigint:  want.IsInt64(),
					batch.Integer: want.IsInt64() && want.Int64() == int64(int32(want.Int64())),
				}[to.Kind]
				if failures.Has(row) == fits || fits && out.Decimal(row).Big().Cmp(want) != 0 {
					t.Fatalf("%s to %s gives %s, want unscaled %v", batchtest.Values(src)[row], to, outcomes(t, out, &failures)[row], want)
				}
			}
		}
	})
}

func TestEveryConversionKeepsItsRows(t *testing.T) {
	batchtest.Check(t, func(t *rapid.T) {
		src := batchtest.DrawColumn(t, batchtest.DrawType(t), 5)
		for range 20 {
			if to := batchtest.DrawType(t); batch.CanConvert(src.Type, to) {
				var failures batch.Failures
				out := batch.NewConverter(src.Type, to, nil).Convert(src, &failures)
				for row := range src.Len() {
					if out.Len() != src.Len() || out.IsNull(row) != (src.IsNull(row) || failures.Has(row)) {
						t.Fatalf("%s to %s gives %s", batchtest.Values(src), to, batchtest.Values(out))
					}
				}
			}
		}
	})
}

func TestCommon(t *testing.T) {
	for _, test := range []struct{ a, b, want string }{
		{"null", "date not null", "date"},
		{"integer not null", "bigint not null", "bigint not null"},
		{"bigint", "decimal(5,2)", "decimal(21,2)"},
		{"decimal(38,0)", "decimal(5,4)", "decimal(38,4)"},
		{"decimal(5,2)", "double", "double"},
		{"string(3)", "string(5)", "string(5)"},
		{"string(3)", "string", "string"},
		{"string(3)", "uuid", "string"},
		{"date", "timestamp", "timestamp"},
		{"array<integer>", "array<double>", "array<double>"},
		{"array<integer>", "array<date>", ""},
		{"integer", "string", ""},
	} {
		a, b := batchtest.Type(t, test.a), batchtest.Type(t, test.b)
		for range 2 {
			if got, ok := batch.Common(a, b); ok != (test.want != "") || ok && got.String() != test.want {
				t.Errorf("Common(%s, %s) = %s, %v; want %q", a, b, got, ok, test.want)
			}
			a, b = b, a
		}
	}
}
