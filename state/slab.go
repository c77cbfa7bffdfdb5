package state

import (
	"encoding/binary"
	"math"
	"math/bits"
	"sync"
)

// Ref names an entry of a table from its creation to its deletion, in this process only. The zero Ref is no entry.
type Ref uint32

// A Ref is a page number and an offset in words, so one table can address 32 GiB.
const (
	word       = 8
	offsetBits = 12
	pageWords  = 1 << offsetBits
	pageSize   = pageWords * word
	maxPages   = 1 << (32 - offsetBits)
	// sparePages are for what a table gains between two calls of Store.Full.
	sparePages = maxPages / 16
)

func (r Ref) page() int32 { return int32(r >> offsetBits) }
func (r Ref) word() int   { return int(r & (pageWords - 1)) }

func refAt(page int32, offset int) Ref { return Ref(page)<<offsetBits | Ref(offset/word) }

// page holds cells of one size, or a single large cell.
type page struct {
	cellSize int
	used     int   // bytes that have ever been handed out
	live     int32 // cells in use
	place    int32 // index in its class's list of pages with room
	free     Ref   // a freed cell, which holds the next one
	due      int64 // no entry here has an earlier deadline
	dirty    *[pageWords / 64]uint64
}

func (p *page) full() bool { return p.free == 0 && p.used+p.cellSize > pageSize }

func (p *page) size() int {
	if p.cellSize > largestCell {
		return p.cellSize
	}
	return pageSize
}

// slabs hands out cells that hold no pointers. A page whose last cell is freed is given back.
type slabs struct {
	pages  []page  // page 0 stays empty
	cells  frames  // one for each page
	vacant []int32 // numbers of pages that were given back
	roomy  [classes][]int32
	bytes  int64
}

var pagePool = sync.Pool{New: func() any { return new([pageSize]byte) }}

const (
	exactWords  = 16 // cells up to this size are rounded to a word, larger ones by at most an eighth
	largestCell = pageSize / 2
	classes     = exactWords + 8*7 + 1
)

func classOf(size int) (class, cellSize int) {
	words := (size + word - 1) / word
	if words <= exactWords {
		return words, words * word
	}
	shift := bits.Len(uint(words-1)) - 4
	steps := (words-1)>>shift + 1
	return 8*shift + steps, steps << shift * word
}

// cell returns the bytes from a cell's start to its end, at least.
func (s *slabs) cell(r Ref) []byte { return s.cellOr(r, (*slabs).coldCell) }

// cellOr takes the slow way as a parameter, which is what lets the compiler inline the fast one.
// Its test for a closed page is the bounds check that it needs anyway.
func (s *slabs) cellOr(r Ref, slow func(*slabs, Ref) []byte) []byte {
	if memory, at := s.cells.open[r>>offsetBits], int(r%pageWords*word); at < len(memory) {
		return memory[at:]
	}
	return slow(s, r)
}

//go:noinline
func (s *slabs) coldCell(r Ref) []byte { return s.cells.from(r.page(), r.word()*word) }

func (s *slabs) hint(r Ref) { s.cells.hint(r.page(), r.word()*word) }

// allocate returns a cell of at least the given size, with unspecified content.
func (s *slabs) allocate(size int) Ref {
	if size > largestCell {
		return refAt(s.addPage(page{cellSize: size, used: size, live: 1}, make([]byte, size)), 0)
	}
	class, cellSize := classOf(size)
	roomy := &s.roomy[class]
	if len(*roomy) == 0 {
		*roomy = append(*roomy, s.addPage(page{cellSize: cellSize}, pagePool.Get().(*[pageSize]byte)[:]))
	}
	number := (*roomy)[len(*roomy)-1]
	p := &s.pages[number]
	r := p.free
	if r != 0 {
		p.free = Ref(binary.LittleEndian.Uint32(s.cell(r)[4:]))
	} else {
		r = refAt(number, p.used)
		p.used += cellSize
	}
	p.live++
	p.due = math.MinInt64
	if p.full() {
		*roomy = (*roomy)[:len(*roomy)-1]
	}
	return r
}

func (s *slabs) addPage(p page, memory []byte) int32 {
	for len(s.vacant) == 0 {
		if len(s.pages) == maxPages {
			panic("state: a table has run out of references") // a wrapped one would name another key's entry
		}
		if len(s.pages) > 0 {
			s.vacant = append(s.vacant, int32(len(s.pages)))
		}
		s.pages = append(s.pages, page{})
		s.cells.extend(1, 0)
	}
	number := s.vacant[len(s.vacant)-1]
	p.due = math.MinInt64
	s.vacant, s.pages[number] = s.vacant[:len(s.vacant)-1], p
	s.cells.fill(number, memory, p.cellSize)
	s.bytes += int64(len(memory))
	return number
}

func (s *slabs) nearlyFull() bool { return len(s.pages)-len(s.vacant) > maxPages-sparePages }

// release frees a cell and zeroes its first four bytes.
func (s *slabs) release(r Ref) {
	p := &s.pages[r.page()]
	if p.cellSize > largestCell {
		s.dropPage(r.page())
		return
	}
	if p.full() {
		class, _ := classOf(p.cellSize)
		p.place = int32(len(s.roomy[class]))
		s.roomy[class] = append(s.roomy[class], r.page())
	}
	binary.LittleEndian.PutUint64(s.cell(r), uint64(p.free)<<32)
	p.free = r
	if p.live--; p.live > 0 {
		return
	}
	// A class keeps its last page, or a lone entry that comes and goes would fetch one each time.
	class, _ := classOf(p.cellSize)
	if roomy := s.roomy[class]; len(roomy) > 1 {
		last := roomy[len(roomy)-1]
		roomy[p.place], s.pages[last].place = last, p.place
		s.roomy[class] = roomy[:len(roomy)-1]
		s.dropPage(r.page())
	}
}

func (s *slabs) dropPage(number int32) {
	s.bytes -= int64(s.pages[number].size())
	if memory := s.cells.drop(number); len(memory) == pageSize {
		pagePool.Put((*[pageSize]byte)(memory))
	}
	s.pages[number] = page{}
	s.vacant = append(s.vacant, number)
}

// releaseAll frees every cell.
func (s *slabs) releaseAll() {
	for number := range s.pages {
		if s.pages[number].cellSize > 0 {
			s.dropPage(int32(number))
		}
	}
	s.cells.dropAll()
	*s = slabs{pages: s.pages[:0], cells: s.cells}
}
