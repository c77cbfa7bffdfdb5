package state

import (
	"iter"
	"math/bits"
)

// frames is numbered spans of memory, each of which may be on disk instead. A frame goes there in pieces.
// It comes back whole if memory has room for all that is on disk, and else as loose pieces, each when it is needed.
type frames struct {
	pager *pager
	// open has a frame's memory if that is whole and was used since the pager last looked, and else nil. It is all that a hit reads.
	open [][]byte
	all  []frame
}

type frame struct {
	// where has each piece's location, or for a loose one its place in pager.resident. It is nil if all would be 0.
	where []location
	loose uint64 // a bit for each piece
	size  int
	piece int32 // the size of each but the last
	whole int32 // 1 more than its place in pager.resident, or 0
}

// usualPiece is little enough to cost no more than the system call that reads it.
const usualPiece = 1 << 10

// pieceSize keeps each cell in one piece, and a page within 64. A large cell has many, which are never loose.
func pieceSize(cellSize int) int32 {
	return int32(min(cellSize*max(usualPiece/cellSize, 1), largestCell))
}

func (fr *frame) pieces() int {
	if fr.size == 0 {
		return 0
	}
	return (fr.size-1)/int(fr.piece) + 1
}

func (fr *frame) sizeOf(k int) int { return min(int(fr.piece), fr.size-k*int(fr.piece)) }

func (fr *frame) pieceAt(offset int) int { return int(uint32(offset) / uint32(fr.piece)) }

func (fr *frame) isLoose(k int) bool { return fr.loose>>k&1 != 0 }

// placeOf returns where in pager.resident a piece is, or the whole frame. It is -1 if that is not in memory.
func (fr *frame) placeOf(k int) int32 {
	if k != allPieces && fr.isLoose(k) {
		return int32(fr.where[k])
	}
	return fr.whole - 1
}

// from returns a frame's bytes from an offset to the end of its piece, at least. It panics with a *DamageError if the disk has lost them.
//
//go:noinline
func (f *frames) from(n int32, offset int) []byte {
	fr := &f.all[n]
	if fr.whole == 0 && fr.loose == 0 && (fr.where == nil || fr.piece == largestCell || f.pager.roomForAll()) {
		f.readWhole(n)
	}
	if fr.whole != 0 {
		f.open[n] = f.pager.resident[fr.whole-1].use()
		return f.open[n][offset:]
	}
	k := fr.pieceAt(offset)
	if !fr.isLoose(k) {
		f.readLoose(n, k)
	}
	return f.pager.resident[fr.where[k]].use()[offset-k*int(fr.piece):]
}

func (f *frames) readLoose(n int32, k int) {
	fr := &f.all[n]
	r := resident{part: part{f, n, int32(k)}, at: fr.where[k]}
	if size := fr.sizeOf(k); r.at == 0 {
		r.memory = make([]byte, size)
	} else {
		var piece []byte
		piece, r.hash = f.pager.read(r.at, size)
		r.memory = append([]byte(nil), piece...)[:size:size]
	}
	f.pager.admit(r)
}

// readWhole takes the pieces that lie in a row in one read.
func (f *frames) readWhole(n int32) {
	fr := &f.all[n]
	r := resident{part: part{f, n, allPieces}, memory: make([]byte, fr.size), hashes: make([]uint64, len(fr.where))}
	step := storedSize(int(fr.piece))
	for k := 0; k < len(fr.where); {
		first, count := fr.where[k], 1
		if first == 0 {
			k++
			continue
		}
		for k+count < len(fr.where) && fr.where[k+count] == first+location(count*step/unit) && fr.where[k+count].segment() == first.segment() {
			count++
		}
		stored := f.pager.fetch(first, (count-1)*step+sumSize+fr.sizeOf(k+count-1))
		for i := range count {
			var piece []byte
			piece, r.hashes[k] = f.pager.check(fr.where[k], stored[i*step:], fr.sizeOf(k))
			copy(r.memory[k*int(fr.piece):], piece)
			k++
		}
	}
	f.pager.admit(r)
}

// hint says that the byte at an offset will soon be needed.
func (f *frames) hint(n int32, offset int) {
	if fr := &f.all[n]; fr.where != nil {
		if k := fr.pieceAt(offset); fr.placeOf(k) < 0 {
			f.pager.disk.hint(fr.where[k], fr.sizeOf(k))
		}
	}
}

// gather is for a frame all of which is about to be read.
func (f *frames) gather(n int32) {
	fr := &f.all[n]
	if fr.whole != 0 || fr.where == nil {
		return
	}
	for k := 0; k < len(fr.where) && f.pager.waits(); k++ {
		f.hint(n, k*int(fr.piece))
	}
	if fr.loose == 0 {
		f.readWhole(n)
	}
}

// extend adds frames of zeros.
func (f *frames) extend(count, size int) {
	for range count {
		f.open, f.all = append(f.open, nil), append(f.all, frame{size: size, piece: usualPiece})
	}
}

// fill gives memory to a frame that has no content.
func (f *frames) fill(n int32, memory []byte, cellSize int) {
	f.open[n], f.all[n] = memory, frame{size: len(memory), piece: pieceSize(cellSize)}
	f.pager.admit(resident{part: part{f, n, allPieces}, memory: memory, used: true, touched: true})
}

// residents visits the places in pager.resident that a frame has. The loop may dismiss each.
func (fr *frame) residents() iter.Seq[int32] {
	return func(yield func(int32) bool) {
		if fr.whole != 0 && !yield(fr.whole-1) {
			return
		}
		for rest := fr.loose; rest != 0 && yield(int32(fr.where[bits.TrailingZeros64(rest)])); {
			rest &= rest - 1
		}
	}
}

// location returns where the location of a piece is kept.
func (f *frames) location(fr *frame, k int) *location {
	if fr.isLoose(k) {
		return &f.pager.resident[fr.where[k]].at
	}
	return &fr.where[k]
}

// release gives up what a frame has on disk.
func (f *frames) release(fr *frame) {
	for k := range fr.where {
		f.pager.disk.release(f.location(fr, k), fr.sizeOf(k))
	}
}

// drop forgets a frame's content, and returns its memory if that was whole.
func (f *frames) drop(n int32) (memory []byte) {
	fr := &f.all[n]
	if fr.whole != 0 {
		memory = f.pager.resident[fr.whole-1].memory
	}
	f.release(fr)
	for place := range fr.residents() {
		f.pager.dismiss(place)
	}
	*fr = frame{}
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
		for place := range f.all[n].residents() {
			clear(f.pager.resident[place].memory)
		}
		f.release(&f.all[n])
	}
}

// pin keeps the byte at an offset in memory, where it is.
func (f *frames) pin(n int32, offset int) {
	fr := &f.all[n]
	f.pager.pin(fr.placeOf(fr.pieceAt(offset)), true)
}

func (f *frames) unpin(n int32) {
	for place := range f.all[n].residents() {
		f.pager.pin(place, false)
	}
}
