package batch_test

import (
	"errors"
	"math"
	"math/big"
	"testing"

	"pgregory.net/rapid"

	"streamer/internal/batch"
	"streamer/internal/batch/batchtest"
)

func pow10(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// roundRat relies on FloatString, which rounds halves away from zero.
func roundRat(r *big.Rat) *big.Int {
	v, _ := new(big.Int).SetString(r.FloatString(0), 10)
	return v
}

func TestArithmeticAgreesWithBig(t *testing.T) {
	batchtest.Check(t, func(t *rapid.T) {
		for range 20 {
			a, b := batchtest.DrawDecimal(t, 38), batchtest.DrawDecimal(t, 38)
			check := func(op string, want *big.Int, got batch.Int128, ok bool) {
				if fits := want.BitLen() <= 127; ok != fits || ok && got.Big().Cmp(want) != 0 {
					t.Fatalf("%v %s %v = %v, %v; want %v", a.Big(), op, b.Big(), got.Big(), ok, want)
				}
			}
			got, ok := a.Add(b)
			check("+", new(big.Int).Add(a.Big(), b.Big()), got, ok)
			got, ok = a.Sub(b)
			check("-", new(big.Int).Sub(a.Big(), b.Big()), got, ok)
			got, ok = a.Mul(b)
			check("*", new(big.Int).Mul(a.Big(), b.Big()), got, ok)
			got, ok = batch.FromBig(a.Big())
			check("copy", a.Big(), got, ok)
			check("abs", new(big.Int).Abs(a.Big()), a.Abs(), true)
			if b.Sign() != 0 {
				quotient, remainder := a.QuoRem(b)
				check("/", new(big.Int).Quo(a.Big(), b.Big()), quotient, true)
				check("%", new(big.Int).Rem(a.Big(), b.Big()), remainder, true)
				check("round /", roundRat(new(big.Rat).SetFrac(a.Big(), b.Big())), a.QuoRound(b), true)
			}
			if a.Cmp(b) != a.Big().Cmp(b.Big()) || a.Sign() != a.Big().Sign() {
				t.Fatalf("%v and %v are ordered wrongly", a.Big(), b.Big())
			}

			from, to := rapid.IntRange(0, 38).Draw(t, "from"), rapid.IntRange(0, 38).Draw(t, "to")
			value := new(big.Rat).SetFrac(a.Big(), pow10(from))
			got, ok = batch.Rescale(a, from, to)
			check("rescale", roundRat(new(big.Rat).Mul(value, new(big.Rat).SetInt(pow10(to)))), got, ok)
			if want, _ := value.Float64(); a.Float64(from) != want {
				t.Fatalf("%v as a double is %v, want %v", value, a.Float64(from), want)
			}
			if text := string(batch.AppendDecimalText(nil, a, from)); text != value.FloatString(from) {
				t.Fatalf("printed %s, want %s", text, value.FloatString(from))
			}
		}
	})
}

func TestParseDecimalAgreesWithBig(t *testing.T) {
	numbers := rapid.StringMatching(`[-+]?([0-9]{1,40}|[0-9]{0,22}\.[0-9]{1,22})([eE][-+]?[0-9]{1,2})?`)
	batchtest.Check(t, func(t *rapid.T) {
		for range 20 {
			text, scale := numbers.Draw(t, "text"), rapid.IntRange(0, 38).Draw(t, "scale")
			value, _ := new(big.Rat).SetString(text)
			want := roundRat(value.Mul(value, new(big.Rat).SetInt(pow10(scale))))
			got, exact, err := batch.ParseDecimal([]byte(text), scale)
			if want.CmpAbs(pow10(38)) >= 0 {
				if !errors.Is(err, batch.ErrTooLarge) {
					t.Fatalf("%s at scale %d: %v, want ErrTooLarge", text, scale, err)
				}
			} else if err != nil || got.Big().Cmp(want) != 0 || exact != value.IsInt() {
				t.Fatalf("%s at scale %d = %v, %v, %v; want %v", text, scale, got.Big(), exact, err, want)
			}
		}
	})
}

func TestDecimalFromFloatRoundsWhatIsPrinted(t *testing.T) {
	for _, test := range []struct {
		f     float64
		scale int
		want  int64
	}{{1.005, 2, 101}, {-1.005, 2, -101}, {2.5, 0, 3}, {0.1 + 0.2, 2, 30}, {1e15, 2, 1e17}, {1e-300, 38, 0}} {
		if got, ok := batch.DecimalFromFloat(test.f, test.scale); !ok || got != batch.Wide(test.want) {
			t.Errorf("%v at scale %d = %v, %v; want %d", test.f, test.scale, got.Big(), ok, test.want)
		}
	}
	for _, f := range []float64{math.NaN(), math.Inf(-1), 1e38} {
		if _, ok := batch.DecimalFromFloat(f, 0); ok {
			t.Errorf("%v became a decimal", f)
		}
	}
}
