package batch

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/big"
	"math/bits"
)

// Int128 is a two's-complement integer.
type Int128 struct {
	Lo uint64
	Hi int64
}

// Wide widens v.
func Wide(v int64) Int128 { return Int128{Lo: uint64(v), Hi: v >> 63} }

// Less reports whether a < b.
func (a Int128) Less(b Int128) bool { return a.Hi < b.Hi || a.Hi == b.Hi && a.Lo < b.Lo }

// Cmp returns -1, 0 or 1 as a is less than, equal to or greater than b.
func (a Int128) Cmp(b Int128) int {
	if a.Hi != b.Hi {
		return cmp.Compare(a.Hi, b.Hi)
	}
	return cmp.Compare(a.Lo, b.Lo)
}

// Sign returns -1, 0 or 1.
func (a Int128) Sign() int {
	switch {
	case a.Hi < 0:
		return -1
	case a == Int128{}:
		return 0
	}
	return 1
}

// Int64 narrows a; ok is false when it does not fit.
func (a Int128) Int64() (v int64, ok bool) { return int64(a.Lo), a.Hi == int64(a.Lo)>>63 }

// Neg returns -a. The least Int128, which is no decimal's value, stays as it is.
func (a Int128) Neg() Int128 {
	lo, borrow := bits.Sub64(0, a.Lo, 0)
	return Int128{lo, -a.Hi - int64(borrow)}
}

// Abs returns the magnitude of a.
func (a Int128) Abs() Int128 { return a.negIf(a.Hi < 0) }

func (a Int128) negIf(negative bool) Int128 {
	if negative {
		return a.Neg()
	}
	return a
}

// Add returns a+b; ok is false on overflow.
func (a Int128) Add(b Int128) (sum Int128, ok bool) {
	lo, carry := bits.Add64(a.Lo, b.Lo, 0)
	hi := a.Hi + b.Hi + int64(carry)
	return Int128{lo, hi}, (a.Hi^hi)&(b.Hi^hi) >= 0
}

// Sub returns a-b; ok is false on overflow.
func (a Int128) Sub(b Int128) (difference Int128, ok bool) {
	lo, borrow := bits.Sub64(a.Lo, b.Lo, 0)
	hi := a.Hi - b.Hi - int64(borrow)
	return Int128{lo, hi}, (a.Hi^b.Hi)&(a.Hi^hi) >= 0
}

// Mul64 returns a*b, which always fits.
func Mul64(a, b int64) Int128 {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	return Int128{lo, int64(hi) - (a>>63)&b - (b>>63)&a}
}

// Mul returns a*b; ok is false when its magnitude needs more than 127 bits.
func (a Int128) Mul(b Int128) (product Int128, ok bool) {
	if a.Hi == int64(a.Lo)>>63 && b.Hi == int64(b.Lo)>>63 {
		return Mul64(int64(a.Lo), int64(b.Lo)), true
	}
	long, short := a.Abs(), b.Abs()
	if short.Hi != 0 {
		long, short = short, long
	}
	hi, lo := bits.Mul64(long.Lo, short.Lo)
	over, cross := bits.Mul64(uint64(long.Hi), short.Lo)
	hi, carry := bits.Add64(hi, cross, 0)
	return Int128{lo, int64(hi)}.negIf(a.Hi^b.Hi < 0), short.Hi == 0 && over|carry == 0 && hi <= math.MaxInt64
}

// QuoRem divides as Go's / and % do: towards zero, and with a panic when b is zero.
func (a Int128) QuoRem(b Int128) (quotient, remainder Int128) {
	x, y := a.Abs(), b.Abs()
	switch {
	case x.Hi|y.Hi == 0:
		quotient.Lo, remainder.Lo = x.Lo/y.Lo, x.Lo%y.Lo
	case y.Hi == 0:
		quotient.Hi = int64(uint64(x.Hi) / y.Lo)
		quotient.Lo, remainder.Lo = bits.Div64(uint64(x.Hi)%y.Lo, x.Lo, y.Lo)
	default:
		q, r := new(big.Int).QuoRem(a.Big(), b.Big(), new(big.Int))
		quotient, _ = FromBig(q)
		remainder, _ = FromBig(r)
		return quotient, remainder
	}
	return quotient.negIf(a.Hi^b.Hi < 0), remainder.negIf(a.Hi < 0)
}

// Big returns a as a new big.Int.
func (a Int128) Big() *big.Int {
	v := big.NewInt(a.Hi)
	return v.Lsh(v, 64).Add(v, new(big.Int).SetUint64(a.Lo))
}

// FromBig narrows v; ok is false when its magnitude needs more than 127 bits.
func FromBig(v *big.Int) (narrow Int128, ok bool) {
	if v.BitLen() > 127 {
		return Int128{}, false
	}
	var magnitude [16]byte
	return FromBigEndian(v.FillBytes(magnitude[:])).negIf(v.Sign() < 0), true
}

// FromBigEndian reads 16 bytes, highest first, as a uuid is stored.
func FromBigEndian(b []byte) Int128 {
	return Int128{Lo: binary.BigEndian.Uint64(b[8:]), Hi: int64(binary.BigEndian.Uint64(b))}
}

// BigEndian returns the bytes of a, highest first.
func (a Int128) BigEndian() (b [16]byte) {
	binary.BigEndian.PutUint64(b[:], uint64(a.Hi))
	binary.BigEndian.PutUint64(b[8:], a.Lo)
	return b
}
