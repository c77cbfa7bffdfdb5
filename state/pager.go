package state

import (
	"slices"
	"unsafe"

	"github.com/zeebo/xxh3"
)

// Operators write through the slices that tables return, so memory may be written out only when no such slice is in use:
//
//  1. Between operators' calls, any may. That is Store.Cool, and Store.Snapshot.
//  2. Between the turns of a loop over a table, that may which came in within the loop. That is a scope.
//
// Memory that leaves is never used again, so a slice that is only read stays valid.

// pager keeps one store within its share of a Memory.
type pager struct {
	memory *Memory
	disk   *disk

	resident     []resident
	hand         int
	held, pinned int64 // bytes in memory, and those of them that must stay
	moved        int64 // bytes that were read or evicted since the last snapshot
	damage       *DamageError

	scopes   int
	arrivals []arrival // since the outermost scope began
	arrived  int64
}

// part names a frame, or one piece of it.
type part struct {
	of   *frames
	n, k int32
}

const allPieces = -1

func (p part) frame() *frame { return &p.of.all[p.n] }

// resident is a part that is in memory.
type resident struct {
	part
	memory []byte
	// hash is that of a loose piece as it is on disk, and hashes has those of a whole frame.
	// They tell what has changed, so no write has to say so.
	hash   uint64
	hashes []uint64
	at     location // of a loose piece

	used    bool // since the hand last passed
	touched bool // since it was last written
	pinned  bool // the next Log will read it
}

func (r *resident) use() []byte {
	r.used, r.touched = true, true
	return r.memory
}

func (r *resident) cost() int64 { return int64(len(r.memory)) + int64(unsafe.Sizeof(*r)) }

// noteAt tells the frame where in pager.resident its part is.
func (r *resident) noteAt(place int32) {
	if fr := r.frame(); r.k == allPieces {
		fr.whole = place + 1
	} else {
		fr.where[r.k], fr.loose = location(place), fr.loose|1<<r.k
	}
}

type arrival struct {
	part
	after int64 // pager.arrived before it
}

// DamageError is what a store panics with when its disk does not give back what was written, as an operator cannot go
// on without the entry. Whoever drives the store recovers it, closes the store, and restores another from the log.
type DamageError struct{ cause error }

func (e *DamageError) Error() string { return "state on disk is damaged: " + e.cause.Error() }

func (p *pager) trust(err error) {
	if err != nil {
		p.damage = &DamageError{err}
		panic(p.damage)
	}
}

func (p *pager) fetch(from location, size int) []byte {
	stored, err := p.disk.fetch(from, size)
	p.trust(err)
	p.moved += int64(size)
	return stored
}

func (p *pager) check(at location, stored []byte, size int) ([]byte, uint64) {
	piece, hash, err := p.disk.check(at, stored, size)
	p.trust(err)
	return piece, hash
}

// read returns a piece, until the next read, and its hash.
func (p *pager) read(at location, size int) ([]byte, uint64) {
	return p.check(at, p.fetch(at, sumSize+size), size)
}

func (p *pager) roomForAll() bool { return p.disk.live <= p.memory.share() }

// waits reports whether reads are slow enough for hints to pay.
func (p *pager) waits() bool { return p.disk.hints > 0 }

func (p *pager) admit(r resident) {
	r.noteAt(int32(len(p.resident)))
	p.resident = append(p.resident, r)
	p.hold(r.cost())
	if p.scopes > 0 {
		p.arrivals = append(p.arrivals, arrival{r.part, p.arrived})
		p.arrived += r.cost()
	}
}

func (p *pager) dismiss(place int32) {
	r, last := &p.resident[place], len(p.resident)-1
	p.pin(place, false)
	p.hold(-r.cost())
	if fr := r.frame(); r.k == allPieces {
		r.of.open[r.n], fr.whole = nil, 0
	} else {
		fr.where[r.k], fr.loose = r.at, fr.loose&^(1<<r.k)
	}
	if int(place) != last {
		*r = p.resident[last]
		r.noteAt(place)
	}
	p.resident = slices.Delete(p.resident, last, last+1)
}

func (p *pager) hold(bytes int64) {
	p.held += bytes
	p.memory.used.Add(bytes)
}

func (p *pager) pin(place int32, pinned bool) {
	r := &p.resident[place]
	if pinned && !r.pinned {
		p.pinned += r.cost()
	} else if !pinned && r.pinned {
		p.pinned -= r.cost()
	}
	r.pinned = pinned
}

// over reports whether memory should be given up, and can. A store may pass its share while others leave room.
func (p *pager) over() bool {
	used := p.memory.used.Load()
	if used <= p.memory.limit/2 {
		return false
	}
	spare := p.spare()
	return used+spare*p.memory.stores.Load() > p.memory.limit && p.held+spare > p.memory.share() && p.disk.ready()
}

// spare is the part of its share that a store which does not fit leaves free: for the memory that has left and awaits
// the garbage collector, and for the lists of what is on disk.
func (p *pager) spare() int64 {
	if p.roomForAll() {
		return 0
	}
	share := p.memory.share()
	return min(share/6+p.disk.live/64, share/2)
}

// write makes sure that the disk has what a resident has, and reports whether it does.
func (p *pager) write(r *resident) bool {
	if !r.touched {
		return true
	} else if r.k != allPieces {
		r.touched = !p.writePiece(&r.at, &r.hash, r.memory)
		return !r.touched
	}
	fr := r.frame()
	if fr.where == nil {
		fr.where, r.hashes = make([]location, fr.pieces()), make([]uint64, fr.pieces())
	}
	for k := range fr.where {
		if !p.writePiece(&fr.where[k], &r.hashes[k], r.memory[k*int(fr.piece):][:fr.sizeOf(k)]) {
			return false
		}
	}
	r.of.open[r.n], r.touched = nil, false // so that the next use is seen
	return true
}

func (p *pager) writePiece(at *location, written *uint64, piece []byte) bool {
	hash := xxh3.Hash(piece)
	if (*at == 0 || hash != *written) && !p.disk.replace(at, piece, hash) {
		return false
	}
	*written = hash
	return true
}

func (p *pager) evict(place int32) {
	if r := &p.resident[place]; p.write(r) {
		p.moved += int64(len(r.memory))
		p.dismiss(place)
	}
}

// cool goes round the residents, and evicts those that have not been used since it last passed.
func (p *pager) cool() {
	for steps := 3 * len(p.resident); steps > 0 && p.held > p.pinned && p.over(); steps-- {
		if p.hand++; p.hand >= len(p.resident) {
			p.hand = 0
		}
		switch r := &p.resident[p.hand]; {
		case r.pinned:
		case !r.used:
			p.evict(int32(p.hand))
		case r.k == allPieces:
			r.of.open[r.n], r.used = nil, false
		default:
			r.used = false
		}
	}
}

// scope keeps a loop over much state from bringing all of it into memory.
type scope struct {
	*pager
	start, next int // in arrivals
}

func (p *pager) begin() scope {
	p.scopes++
	return scope{p, len(p.arrivals), len(p.arrivals)}
}

func (s *scope) end() {
	if s.scopes--; s.scopes == 0 {
		s.arrivals = nil
	}
}

// turn evicts what the loop has read first. It leaves the loop some, as all else in memory is out of its reach.
func (s *scope) turn() {
	for ; s.next < len(s.arrivals) && s.over() && s.arrived-s.arrivals[s.next].after > s.memory.share()/8; s.next++ {
		if a := s.arrivals[s.next]; int(a.n) < len(a.of.all) {
			if place := a.frame().placeOf(int(a.k)); place >= 0 && !s.resident[place].pinned {
				s.evict(place)
			}
		}
	}
	if s.next-s.start > len(s.arrivals)-s.next {
		s.arrivals, s.next = slices.Delete(s.arrivals, s.start, s.next), s.start
	}
}
