package state

// frames is numbered pieces of memory, each of which may be on disk instead.
type frames struct {
	pager *pager
	// open has a frame's memory if it was used since the pager last looked, and else nil. It is all that a hit reads.
	open [][]byte
	all  []frame
}

type frame struct {
	memory []byte // nil while it is on disk only, or is all zeros and has never been used
	size   int
	// sum is the checksum of what block holds. It also tells whether the memory has changed, so no write has to say so.
	sum     uint64
	block   block
	savedIn int32 // the last snapshot that refers to block
	place   int32 // in pager.resident
	pinned  bool  // the next Log will read it
}

// at returns a frame's memory. It panics with a *DamageError if the disk has lost that.
func (f *frames) at(n int32) []byte { return f.openOr(n, (*frames).reopen) }

// openOr takes the slow way as a parameter, which is what lets the compiler inline the fast one.
func (f *frames) openOr(n int32, slow func(*frames, int32) []byte) []byte {
	if memory := f.open[n]; memory != nil {
		return memory
	}
	return slow(f, n)
}

func (f *frames) reopen(n int32) []byte {
	fr := &f.all[n]
	if fr.memory == nil {
		memory := make([]byte, fr.size)
		if fr.block != 0 {
			f.pager.read(fr, memory)
		}
		f.fill(n, memory)
	}
	f.open[n] = fr.memory
	return fr.memory
}

// extend adds frames of zeros.
func (f *frames) extend(count, size int) {
	for range count {
		f.open, f.all = append(f.open, nil), append(f.all, frame{size: size})
	}
}

// fill gives memory to a frame that has none.
func (f *frames) fill(n int32, memory []byte) {
	f.open[n], f.all[n].memory, f.all[n].size = memory, memory, len(memory)
	f.pager.admit(frameRef{f, n})
}

// drop forgets a frame's content, and returns the memory that it had, if any.
func (f *frames) drop(n int32) []byte {
	fr := &f.all[n]
	memory := fr.memory
	if f.pin(n, false); memory != nil {
		f.pager.dismiss(frameRef{f, n})
	}
	f.pager.disk.release(fr)
	return memory
}

func (f *frames) dropAll() {
	for n := range f.all {
		f.drop(int32(n))
	}
	f.open, f.all = f.open[:0], f.all[:0]
}

// zero clears all frames without reading any.
func (f *frames) zero() {
	for n := range f.all {
		clear(f.all[n].memory)
		f.pager.disk.release(&f.all[n])
	}
}

func (f *frames) pin(n int32, pinned bool) {
	fr := &f.all[n]
	if pinned && !fr.pinned {
		f.pager.pinned += int64(fr.size)
	} else if !pinned && fr.pinned {
		f.pager.pinned -= int64(fr.size)
	}
	fr.pinned = pinned
}
