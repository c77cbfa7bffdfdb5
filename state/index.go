package state

import (
	"bytes"
	"hash/maphash"
)

// The seed differs in each process, so no input can be made to collide. Nothing stored depends on it.
var seed = maphash.MakeSeed()

func hashOf(key []byte) uint32 { return uint32(maphash.Bytes(seed, key)) }

// slot is one place of an open-addressed index: a key's hash above its Ref, or 0.
type slot uint64

func (s slot) hash() uint32 { return uint32(s >> 32) }
func (s slot) ref() Ref     { return Ref(s) }

const leastSlots = 16

// probe returns a key's entry, or else the empty slot where it belongs.
func (t *Table) probe(hash uint32, key []byte) (Ref, uint32) {
	mask := uint32(len(t.slots) - 1)
	for i := hash & mask; ; i = (i + 1) & mask {
		s := t.slots[i]
		if s == 0 || s.hash() == hash && bytes.Equal(t.Key(s.ref()), key) {
			return s.ref(), i
		}
	}
}

// link fills the empty slot that probe found.
func (t *Table) link(place, hash uint32, r Ref) {
	t.slots[place] = slot(hash)<<32 | slot(r)
	if t.count*4 > len(t.slots)*3 {
		t.resizeIndex(2 * len(t.slots))
	}
}

// unlink empties an entry's slot, and moves up the slots that had passed over it.
func (t *Table) unlink(hash uint32, r Ref) {
	mask := uint32(len(t.slots) - 1)
	hole := hash & mask
	for t.slots[hole].ref() != r {
		hole = (hole + 1) & mask
	}
	for i := (hole + 1) & mask; t.slots[i] != 0; i = (i + 1) & mask {
		if (i-t.slots[i].hash())&mask >= (i-hole)&mask {
			t.slots[hole], hole = t.slots[i], i
		}
	}
	t.slots[hole] = 0
}

func (t *Table) resizeIndex(size int) {
	slots, mask := make([]slot, size), uint32(size-1)
	for _, s := range t.slots {
		if s == 0 {
			continue
		}
		i := s.hash() & mask
		for slots[i] != 0 {
			i = (i + 1) & mask
		}
		slots[i] = s
	}
	t.slots = slots
}

// shrinkIndex halves an index that has been mostly empty since the last call.
func (t *Table) shrinkIndex() {
	if len(t.slots) > leastSlots && t.peak*8 < len(t.slots) {
		t.resizeIndex(len(t.slots) / 2)
	}
	t.peak = t.count
}

// Keys is the keys of a batch of rows. Looking them up in order lets a table fetch memory ahead.
type Keys struct {
	// Data holds the keys end to end. Append one, then call End.
	Data   []byte
	ends   []uint32
	hashes []uint32
}

// Reset empties the list and keeps its memory.
func (k *Keys) Reset() { k.Data, k.ends, k.hashes = k.Data[:0], k.ends[:0], k.hashes[:0] }

// End closes the key that was appended to Data.
func (k *Keys) End() {
	k.ends = append(k.ends, uint32(len(k.Data)))
}

// hashRest hashes the keys that have been added. To hash each as it is written would stall on its unfinished stores.
func (k *Keys) hashRest() {
	for i := len(k.hashes); i < len(k.ends); i++ {
		k.hashes = append(k.hashes, hashOf(k.At(i)))
	}
}

// Len returns the number of keys.
func (k *Keys) Len() int { return len(k.ends) }

// At returns a key. It shares the list's memory.
func (k *Keys) At(i int) []byte {
	if i == 0 {
		return k.Data[:k.ends[0]]
	}
	return k.Data[k.ends[i-1]:k.ends[i]]
}

const (
	lookAhead   = 64
	cachedSlots = 1 << 13 // a table with no more slots than this is taken to be in the processor's cache
)

// warm reads the slots and entries of the keys from i on. The loads do not depend on each other,
// so their cache misses overlap, where those of one probe after another would not.
func (t *Table) warm(keys *Keys, i int) {
	if keys.hashRest(); len(t.slots) <= cachedSlots {
		return
	}
	hashes, mask := keys.hashes[i:min(i+lookAhead, len(keys.hashes))], uint32(len(t.slots)-1)
	var sum slot
	for _, hash := range hashes {
		sum += t.slots[hash&mask]
	}
	var found [lookAhead]Ref
	n := 0
	for _, hash := range hashes {
		for i := hash & mask; t.slots[i] != 0; i = (i + 1) & mask {
			if t.slots[i].hash() == hash {
				found[n] = t.slots[i].ref()
				n++
				break
			}
		}
	}
	for _, r := range found[:n] {
		p := &t.pages[r.page()]
		sum += slot(p.data[r.word()*word]) + slot(p.data[r.word()*word+p.cellSize-1])
	}
	t.warmed = sum
}
