package state

import "testing"

// A snapshot holds hashes, so a change to them needs a new version in snapshotHeading.
func TestHashesArePinnedAndEven(t *testing.T) {
	var sum uint32
	for size := 2; size < 40; size++ {
		for at := range size - 1 {
			var buckets [64]int
			key := make([]byte, size)
			for i := range 6400 {
				key[at], key[at+1] = byte(i>>8), byte(i)
				hash := hashOf(key, 0x243f6a8885a308d3)
				sum = 31*sum + hash
				if buckets[hash%64]++; buckets[hash%64] > 160 {
					t.Fatalf("keys of %d bytes that differ at %d crowd together", size, at)
				}
			}
		}
	}
	if sum != 1182421515 {
		t.Errorf("the hashes add up to %d", sum)
	}
}
