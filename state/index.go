package state

import (
	"bytes"
	"unsafe"
)

// slot is one place of an open-addressed index: a key's hash above its Ref, or 0.
type slot uint64

func (s slot) hash() uint32 { return uint32(s >> 32) }
func (s slot) ref() Ref     { return Ref(s) }

const (
	leastSlots = 16
	slotSize   = word
)

// newIndex gives the table an empty index of so many slots, which lie in pages as its cells do.
func (t *Table) newIndex(slots int) {
	t.slots, t.index = slots, &frames{pager: t.cells.pager}
	t.index.extend((slots+pageWords-1)/pageWords, min(slots, pageWords)*slotSize)
}

// slot returns a place of an index, which the caller has masked to its size. A second check would show in every lookup.
func (f *frames) slot(i uint32) *slot { return f.slotOr(i, (*frames).coldSlot) }

// slotOr is made as slabs.cellOr is.
func (f *frames) slotOr(i uint32, slow func(*frames, uint32) *slot) *slot {
	if memory := f.open[i/pageWords]; memory != nil {
		return (*slot)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(memory)), i%pageWords*slotSize))
	}
	return slow(f, i)
}

//go:noinline
func (f *frames) coldSlot(i uint32) *slot {
	return (*slot)(unsafe.Pointer(&f.from(int32(i/pageWords), int(i%pageWords*slotSize))[0]))
}

// probe returns a key's entry, or else the empty slot where it belongs.
func (t *Table) probe(hash uint32, key []byte) (Ref, uint32) {
	index, mask := t.index, uint32(t.slots-1)
	for i := hash & mask; ; i = (i + 1) & mask {
		s := *index.slot(i)
		if s == 0 || s.hash() == hash && bytes.Equal(keyIn(t.cell(s.ref())), key) {
			return s.ref(), i
		}
	}
}

// link fills the empty slot that probe found.
func (t *Table) link(place, hash uint32, r Ref) {
	*t.index.slot(place) = slot(hash)<<32 | slot(r)
	if t.count*4 > t.slots*3 {
		t.resizeIndex(2 * t.slots)
	}
}

// unlink empties an entry's slot, and moves up the slots that had passed over it.
func (t *Table) unlink(hash uint32, r Ref) {
	index, mask := t.index, uint32(t.slots-1)
	hole := hash & mask
	for index.slot(hole).ref() != r {
		hole = (hole + 1) & mask
	}
	for i := (hole + 1) & mask; ; i = (i + 1) & mask {
		s := *index.slot(i)
		if s == 0 {
			break
		}
		if (i-s.hash())&mask >= (i-hole)&mask {
			*index.slot(hole), hole = s, i
		}
	}
	*index.slot(hole) = 0
}

// resizeIndex reads and writes pages nearly in order, so it needs few of them in memory.
func (t *Table) resizeIndex(size int) {
	old, loop := t.index, t.cells.pager.begin()
	defer loop.end()
	t.newIndex(size)
	index, mask := t.index, uint32(size-1)
	for n := range int32(len(old.all)) {
		old.gather(n)
		for at := range uint32(old.all[n].size / slotSize) {
			s := *old.slot(uint32(n)*pageWords + at)
			if s == 0 {
				continue
			}
			i := s.hash() & mask
			for *index.slot(i) != 0 {
				i = (i + 1) & mask
			}
			*index.slot(i) = s
		}
		old.drop(n)
		loop.turn()
	}
}

// shrinkIndex halves an index that has been mostly empty since the last call.
func (t *Table) shrinkIndex() {
	if t.slots > leastSlots && t.peak*8 < t.slots {
		t.resizeIndex(t.slots / 2)
	}
	t.peak = t.count
}

// Keys is the keys of a batch of rows. Looking them up in order lets a table fetch memory ahead.
type Keys struct {
	// Data holds the keys end to end. Append one, then call End.
	Data   []byte
	ends   []uint32
	hashes []uint32
	seed   uint64 // of the hashes
}

// Reset empties the list and keeps its memory.
func (k *Keys) Reset() { k.Data, k.ends, k.hashes = k.Data[:0], k.ends[:0], k.hashes[:0] }

// End closes the key that was appended to Data.
func (k *Keys) End() {
	k.ends = append(k.ends, uint32(len(k.Data)))
}

// hashRest hashes the keys that have been added. To hash each as it is written would stall on its unfinished stores.
func (k *Keys) hashRest(seed uint64) {
	if k.seed != seed {
		k.hashes, k.seed = k.hashes[:0], seed
	}
	for i := len(k.hashes); i < len(k.ends); i++ {
		k.hashes = append(k.hashes, hashOf(k.At(i), seed))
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
// so their cache misses overlap, where those of one probe after another would not. Hints do the same for a disk.
func (t *Table) warm(keys *Keys, i int) {
	if keys.hashRest(t.seed); t.slots <= cachedSlots {
		return
	}
	hashes, mask := keys.hashes[i:min(i+lookAhead, len(keys.hashes))], uint32(t.slots-1)
	var sum slot
	index, waits := t.index, t.cells.pager.waits()
	for i := 0; waits && i < len(hashes); i++ {
		index.hint(int32(hashes[i]&mask/pageWords), int(hashes[i]&mask%pageWords*slotSize))
	}
	for _, hash := range hashes {
		sum += *index.slot(hash & mask)
	}
	var found [lookAhead]Ref
	n := 0
	for _, hash := range hashes {
		for i := hash & mask; ; i = (i + 1) & mask {
			s := *index.slot(i)
			if s == 0 {
				break
			} else if s.hash() == hash {
				found[n] = s.ref()
				n++
				break
			}
		}
	}
	for i := 0; waits && i < n; i++ {
		t.hint(found[i])
	}
	for _, r := range found[:n] {
		cell := t.cell(r)
		sum += slot(cell[0]) + slot(cell[t.pages[r.page()].cellSize-1])
	}
	for i := 0; waits && i < n; i++ {
		t.hintValue(found[i])
	}
	t.warmed = sum
}

func (t *Table) hintValue(r Ref) {
	if cell := t.cell(r); cell[0]&flagMoved != 0 {
		t.hint(movedTo(cell))
	}
}
