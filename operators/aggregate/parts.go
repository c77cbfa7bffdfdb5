package aggregate

import (
	"bytes"
	"encoding/binary"
	"math/big"
	"math/bits"

	"streamer/internal/batch"
)

// accumulator is a running value of fixed size. All zero bytes is the value of no rows.
type accumulator interface {
	// add adds each row to the value at an offset of its group's state.
	add(in *input, at int)
	// merge adds one value to another, or subtracts it if sign is -1.
	merge(into, from []byte, sign int64)
}

type part struct {
	accumulator
	at int
}

// input is a batch on its way into groups.
type input struct {
	columns []*batch.Column
	states  [][]byte // by row: the fixed state of its group
	signs   []int64  // by row: 1, or -1 for a retraction
	key     []byte
}

// sortKey returns a row's values in some ports, or nil if any is NULL. It is valid until the next call.
func (in *input) sortKey(ports []int, row int) []byte {
	in.key = in.key[:0]
	for _, port := range ports {
		if in.columns[port].IsNull(row) {
			return nil
		}
		in.key = in.columns[port].AppendSortKey(in.key, row, false)
	}
	return in.key
}

func getInt(b []byte) int64        { return int64(binary.LittleEndian.Uint64(b)) }
func addInt(b []byte, delta int64) { binary.LittleEndian.PutUint64(b, uint64(getInt(b)+delta)) }

// counter counts the values that are not NULL.
type counter struct{ port int }

func (c counter) add(in *input, at int) {
	column := in.columns[c.port]
	for row, state := range in.states {
		if !column.IsNull(row) {
			addInt(state[at:], in.signs[row])
		}
	}
}

func (counter) merge(into, from []byte, sign int64) { addInt(into, sign*getInt(from)) }

// exactSum adds integers or decimals in 192 bits. No count of rows can overflow that, so whether a sum fits its type
// depends on the rows alone, and not on their order.
type exactSum struct{ port int }

const exactSumSize = 24

func (s exactSum) add(in *input, at int) {
	column := in.columns[s.port]
	for row, v := range column.Ints {
		if !column.IsNull(row) {
			addWords(in.states[row][at:], uint64(v), uint64(v>>63), uint64(v>>63), in.signs[row])
		}
	}
	for row, v := range column.Wides {
		if !column.IsNull(row) {
			addWords(in.states[row][at:], v.Lo, uint64(v.Hi), uint64(v.Hi>>63), in.signs[row])
		}
	}
}

func (exactSum) merge(into, from []byte, sign int64) {
	addWords(into, uint64(getInt(from)), uint64(getInt(from[8:])), uint64(getInt(from[16:])), sign)
}

func addWords(sum []byte, low, middle, high uint64, sign int64) {
	sum = sum[:exactSumSize]
	flip := uint64(sign >> 63) // -x is ^x + 1
	low, carry := bits.Add64(uint64(getInt(sum)), low^flip, flip&1)
	middle, carry = bits.Add64(uint64(getInt(sum[8:])), middle^flip, carry)
	binary.LittleEndian.PutUint64(sum, low)
	binary.LittleEndian.PutUint64(sum[8:], middle)
	addInt(sum[16:], int64(high^flip+carry))
}

func narrowSum(sum []byte) (v batch.Int128, ok bool) {
	v = batch.Int128{Lo: uint64(getInt(sum)), Hi: getInt(sum[8:])}
	return v, getInt(sum[16:]) == v.Hi>>63
}

func bigSum(sum []byte) *big.Int {
	v := batch.Int128{Lo: uint64(getInt(sum[8:])), Hi: getInt(sum[16:])}.Big()
	return v.Lsh(v, 64).Add(v, new(big.Int).SetUint64(uint64(getInt(sum))))
}

// best is the least or greatest sort key of some ports of fixed size. It cannot retract.
type best struct {
	ports    []int
	size     int
	greatest bool
}

func (b best) add(in *input, at int) {
	for row, state := range in.states {
		if key := in.sortKey(b.ports, row); key != nil {
			b.merge(state[at:], key, 1)
		}
	}
}

// No sort key starts with a zero byte.
func (b best) merge(into, from []byte, _ int64) {
	if from[0] != 0 && (into[0] == 0 || b.greatest == (bytes.Compare(from[:b.size], into[:b.size]) > 0)) {
		copy(into, from[:b.size])
	}
}

// keeping says which values a memberSet needs.
type keeping string

const (
	keepAll      keeping = "all"
	keepLeast    keeping = "least"
	keepGreatest keeping = "greatest"
)

// memberSet is a group's values, each with its count. It lies outside the fixed state,
// so that a change to one value neither reads nor logs the others.
type memberSet struct {
	ports      []int
	keep       keeping
	distinctAt int  // where the fixed state has the number of different values
	ordered    bool // a result reads their order
}
