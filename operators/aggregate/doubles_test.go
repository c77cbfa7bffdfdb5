package aggregate

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"
)

func TestExpansionIsExactOverFiftyOrdersOfMagnitude(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 300 {
		var sum expansion
		exact, values := new(big.Float).SetPrec(3000), make([]float64, 1+random.IntN(200))
		for i := range values {
			if values[i] = (2*random.Float64() - 1) * math.Pow10(random.IntN(50)-25); random.IntN(3) == 0 {
				values[i] = math.Ldexp(1, random.IntN(160)-80) // lone bits make ties in rounding
			}
			sum.add(values[i])
			if want, _ := exact.Add(exact, big.NewFloat(values[i])).Float64(); sum.rounded() != want {
				t.Fatalf("the sum of %v is %v, want %v", values[:i+1], sum.rounded(), want)
			}
		}
		for _, i := range random.Perm(len(values)) {
			sum.add(-values[i])
		}
		if sum != (expansion{}) {
			t.Fatalf("retracting %v leaves %v", values, sum)
		}
	}
}
