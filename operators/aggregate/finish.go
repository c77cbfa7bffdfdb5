package aggregate

import (
	"math"
	"math/big"

	"streamer/internal/batch"
	"streamer/state"
)

// group is the group whose results are being computed.
type group struct {
	fixed   []byte
	members *state.Sorted
	sets    state.Set
	scratch map[batch.Type]*batch.Column
}

// column returns an empty column to decode into.
func (g *group) column(t batch.Type) *batch.Column {
	c := g.scratch[t]
	if c == nil {
		c = batch.NewColumn(t)
		g.scratch[t] = c
	}
	c.Reset()
	return c
}

func finishCount(at int) finish {
	return func(g *group, out *batch.Column) bool {
		out.Ints = append(out.Ints, getInt(g.fixed[at:]))
		return true
	}
}

// nullBelow gives NULL to a group that has fewer than least values, and else calls of with their number.
func nullBelow(least int64, countAt int, of func(fixed []byte, count int64, out *batch.Column) bool) finish {
	return func(g *group, out *batch.Column) bool {
		if count := getInt(g.fixed[countAt:]); count >= least {
			return of(g.fixed, count, out)
		}
		out.AppendNull()
		return true
	}
}

func finishExactSum(countAt, sumAt int) finish {
	return nullBelow(1, countAt, func(fixed []byte, _ int64, out *batch.Column) bool {
		sum, ok := narrowSum(fixed[sumAt:])
		return ok && appendExact(out, sum)
	})
}

func appendExact(out *batch.Column, v batch.Int128) (fits bool) {
	if fits = out.Type.Holds(v); fits {
		out.AppendDecimal(v)
	}
	return fits
}

func finishExactMean(countAt, sumAt, scale int) finish {
	return nullBelow(1, countAt, func(fixed []byte, count int64, out *batch.Column) bool {
		sum, narrow := narrowSum(fixed[sumAt:])
		if out.Type.Kind == batch.Double {
			out.Floats = append(out.Floats, sum.Float64(0)/float64(count))
			return true
		}
		factor := batch.Pow10(out.Type.Scale - scale)
		if scaled, ok := sum.Mul(factor); ok && narrow {
			return appendExact(out, scaled.QuoRound(batch.Wide(count)))
		}
		scaled := bigSum(fixed[sumAt:])
		scaled.Mul(scaled, factor.Big()).Add(scaled, big.NewInt(int64(scaled.Sign())*(count/2)))
		mean, ok := batch.FromBig(scaled.Quo(scaled, big.NewInt(count)))
		return ok && appendExact(out, mean)
	})
}

func finishDoubleSum(countAt, sumAt int, mean bool) finish {
	return nullBelow(1, countAt, func(fixed []byte, count int64, out *batch.Column) bool {
		total, ok := doubleTotal(fixed[sumAt:])
		if mean {
			total /= float64(count)
		}
		if ok {
			out.Floats = append(out.Floats, total)
		}
		return ok
	})
}

// The variance is (n·Σx² − (Σx)²) / n(n−1). The difference cancels badly in doubles, but not in an expansion.
func finishVariance(countAt, sumAt, squaresAt int, root bool) finish {
	return nullBelow(2, countAt, func(fixed []byte, count int64, out *batch.Column) bool {
		total, ok := doubleTotal(fixed[squaresAt:])
		if !ok {
			return false
		}
		n, sum := float64(count), loadExpansion(fixed[sumAt:])
		var spread expansion
		for _, square := range loadExpansion(fixed[squaresAt:]) {
			spread.addProduct(n, square)
		}
		for _, a := range sum {
			for i := 0; a != 0 && i < len(sum); i++ {
				spread.addProduct(-a, sum[i])
			}
		}
		result := max(spread.rounded(), 0) / (n * (n - 1))
		switch {
		case math.IsInf(total, 0) || math.IsNaN(total):
			result = math.NaN()
		case root:
			result = math.Sqrt(result)
		}
		out.Floats = append(out.Floats, result)
		return true
	})
}

func finishPercentile(lane int, of batch.Type, fraction float64) finish {
	return func(g *group, out *batch.Column) bool {
		set := g.sets.Lane(lane)
		if set.Empty() {
			out.AppendNull()
			return true
		}
		place, share := math.Modf(fraction * float64(set.Total()-1))
		nearest := g.column(of)
		for _, at := range [2]int64{int64(place), int64(place + math.Ceil(share))} {
			if _, err := nearest.ReadSortKey(g.members.Item(set.Select(at))); err != nil {
				return false
			}
		}
		result, next := asDouble(nearest, 0), asDouble(nearest, 1)
		if next != result {
			result = float64(result*(1-share)) + float64(next*share)
		}
		out.Floats = append(out.Floats, result)
		return true
	}
}

func finishBest(at int, ports batch.Schema) finish {
	return func(g *group, out *batch.Column) bool {
		if g.fixed[at] == 0 {
			out.AppendNull()
			return true
		}
		return g.readLast(g.fixed[at:], ports, out)
	}
}

func finishMember(lane int, greatest bool, ports batch.Schema) finish {
	end := state.Set.First
	if greatest {
		end = state.Set.Last
	}
	return func(g *group, out *batch.Column) bool {
		if r := end(g.sets.Lane(lane)); r != 0 {
			return g.readLast(g.members.Item(r), ports, out)
		}
		out.AppendNull()
		return true
	}
}

// readLast appends the last value in the sort key of one or two ports.
func (g *group) readLast(key []byte, ports batch.Schema, out *batch.Column) bool {
	var err error
	if len(ports) > 1 {
		key, err = g.column(ports[0].Type).ReadSortKey(key)
	}
	if err == nil {
		_, err = out.ReadSortKey(key)
	}
	return err == nil
}
