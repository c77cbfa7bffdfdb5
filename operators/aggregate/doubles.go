package aggregate

import (
	"encoding/binary"
	"math"

	"streamer/internal/batch"
)

// An expansion is a sum kept without rounding, as doubles from large to small whose bits do not overlap, padded with
// zeros (Shewchuk, "Adaptive precision floating-point arithmetic"). Six terms hold any sum that spans some 300 bits;
// past that, the smallest bits are lost. So a retraction undoes its row, and the order of rows does not matter.
type expansion [6]float64

func twoSum(a, b float64) (sum, rest float64) {
	sum = a + b
	part := sum - a
	return sum, (a - (sum - part)) + (b - part)
}

func (e *expansion) add(x float64) {
	if x == 0 {
		return
	}
	var rests [len(e) + 1]float64 // from small to large
	n := 0
	for i := len(e) - 1; i >= 0; i-- {
		if e[i] != 0 {
			if x, rests[n] = twoSum(x, e[i]); rests[n] != 0 {
				n++
			}
		}
	}
	// From the top down, terms are joined wherever that is exact.
	*e = expansion{}
	kept := 0
	for n > 0 && kept < len(e)-1 {
		n--
		sum, rest := twoSum(x, rests[n])
		if x = sum; rest != 0 {
			e[kept], x = sum, rest
			kept++
		}
	}
	e[kept] = x + 0 // never -0, as the state of no rows is all zero bytes
}

func (e *expansion) addProduct(a, b float64) {
	product := float64(a * b)
	e.add(product)
	e.add(math.FMA(a, b, -product))
}

// rounded returns the nearest double.
func (e *expansion) rounded() float64 {
	sum := e[0]
	for i := 1; i < len(e); i++ {
		var rest float64
		if sum, rest = twoSum(sum, e[i]); rest == 0 {
			continue
		}
		// A rest of exactly half a unit was rounded to even, but smaller terms on its side tip it over.
		if tipped := sum + 2*rest; i+1 < len(e) && e[i+1] != 0 && (e[i+1] > 0) == (rest > 0) && tipped-sum == 2*rest {
			return tipped
		}
		break
	}
	return sum
}

func loadExpansion(b []byte) (e expansion) {
	for i := range e {
		e[i] = math.Float64frombits(binary.LittleEndian.Uint64(b[8*i:]))
	}
	return e
}

func (e *expansion) store(b []byte) {
	for i, term := range e {
		binary.LittleEndian.PutUint64(b[8*i:], math.Float64bits(term))
	}
}

// doubleSum is an expansion of values or their squares, then counts of the values that it cannot hold.
type doubleSum struct {
	port    int
	squares bool
}

const (
	positiveAt    = 8 * len(expansion{}) // +Inf and NaN
	negativeAt    = positiveAt + 8       // -Inf and NaN
	tooLargeAt    = negativeAt + 8
	doubleSumSize = tooLargeAt + 8

	// Past these, enough rows could overflow a term, and no retraction would mend it.
	largestAddend  = 1e289
	largestSquared = 1e135
)

func asDouble(c *batch.Column, row int) float64 {
	if c.Type.Kind == batch.Double {
		return c.Floats[row]
	}
	return c.Decimal(row).Float64(c.Type.Scale)
}

func (s doubleSum) add(in *input, at int) {
	column, largest := in.columns[s.port], largestAddend
	if s.squares {
		largest = largestSquared
	}
	for row, state := range in.states {
		if column.IsNull(row) {
			continue
		}
		x, sign, sum := asDouble(column, row), in.signs[row], state[at:]
		if !(math.Abs(x) <= largest) {
			countExtreme(sum, x, sign)
			continue
		}
		e := loadExpansion(sum)
		if s.squares {
			e.addProduct(x, float64(sign)*x)
		} else {
			e.add(float64(sign) * x)
		}
		e.store(sum)
	}
}

func countExtreme(sum []byte, x float64, sign int64) {
	switch {
	case math.IsNaN(x):
		addInt(sum[positiveAt:], sign)
		addInt(sum[negativeAt:], sign)
	case math.IsInf(x, 1):
		addInt(sum[positiveAt:], sign)
	case math.IsInf(x, -1):
		addInt(sum[negativeAt:], sign)
	default:
		addInt(sum[tooLargeAt:], sign)
	}
}

func (doubleSum) merge(into, from []byte, sign int64) {
	e := loadExpansion(into)
	for _, term := range loadExpansion(from) {
		e.add(float64(sign) * term)
	}
	e.store(into)
	for at := positiveAt; at < doubleSumSize; at += 8 {
		addInt(into[at:], sign*getInt(from[at:]))
	}
}

// doubleTotal returns the value of a doubleSum; ok is false if it has met a number that is too large.
func doubleTotal(sum []byte) (total float64, ok bool) {
	e := loadExpansion(sum)
	total = e.rounded()
	if getInt(sum[positiveAt:]) > 0 {
		total += math.Inf(1)
	}
	if getInt(sum[negativeAt:]) > 0 {
		total += math.Inf(-1)
	}
	return total, getInt(sum[tooLargeAt:]) == 0
}
