package state

import (
	"encoding/binary"
	"math/bits"

	"github.com/zeebo/xxh3"
)

// hashOf must give the same in the next process, for the index in a snapshot, which rules hash/maphash out.
// Short keys are mixed as wyhash does, since xxh3 would cost an aggregator a tenth of its time.
func hashOf(key []byte, seed uint64) uint32 {
	var a, b uint64
	secret, n := seed*0x9e3779b97f4a7c15^seed>>29, len(key)
	switch {
	case n > 32:
		return uint32(xxh3.HashSeed(key, seed))
	case n > 16:
		seed = mix(binary.LittleEndian.Uint64(key)^secret, binary.LittleEndian.Uint64(key[8:])^seed)
		a, b = binary.LittleEndian.Uint64(key[n-16:]), binary.LittleEndian.Uint64(key[n-8:])
	case n >= 8:
		a, b = binary.LittleEndian.Uint64(key), binary.LittleEndian.Uint64(key[n-8:])
	case n >= 4:
		a, b = uint64(binary.LittleEndian.Uint32(key)), uint64(binary.LittleEndian.Uint32(key[n-4:]))
	case n > 0:
		a = uint64(key[0]) | uint64(key[n/2])<<8 | uint64(key[n-1])<<16
	}
	return uint32(mix(mix(a^secret, b^seed), 0xe7037ed1a0b428db^uint64(n)))
}

func mix(a, b uint64) uint64 {
	high, low := bits.Mul64(a, b)
	return high ^ low
}
