package state

import "slices"

// Operators write through the slices that tables return, so a frame may leave memory only when no such slice is in use:
//
//  1. Between operators' calls, any frame may. That is Store.Cool.
//  2. Between the turns of a loop over a table, those may that came into memory within the loop. That is a scope.
//
// The memory of a frame that leaves is never used again, so a slice that is only read stays valid.

// pager keeps one store within its share of a Memory.
type pager struct {
	memory *Memory
	disk   *disk

	resident     []frameRef
	hand         int
	held, pinned int64 // bytes in memory, and those of them that must stay
	moved        int64 // bytes that were read or evicted since the last snapshot
	damage       *DamageError

	scopes   int
	arrivals []arrival // since the outermost scope began
	arrived  int64
}

type frameRef struct {
	of *frames
	n  int32
}

func (r frameRef) frame() *frame { return &r.of.all[r.n] }

type arrival struct {
	frameRef
	after int64 // pager.arrived before it
}

// DamageError is what a store panics with when its disk does not give back what was written, as an operator cannot go
// on without the entry. Whoever drives the store recovers it, closes the store, and restores another from the log.
type DamageError struct{ cause error }

func (e *DamageError) Error() string { return "state on disk is damaged: " + e.cause.Error() }

func (p *pager) read(fr *frame, into []byte) {
	if err := p.disk.read(fr, into); err != nil {
		p.damage = &DamageError{err}
		panic(p.damage)
	}
	p.moved += int64(fr.size)
}

func (p *pager) admit(r frameRef) {
	fr := r.frame()
	fr.place, p.resident = int32(len(p.resident)), append(p.resident, r)
	p.hold(int64(fr.size))
	if p.scopes > 0 {
		p.arrivals = append(p.arrivals, arrival{r, p.arrived})
		p.arrived += int64(fr.size)
	}
}

func (p *pager) dismiss(r frameRef) {
	fr, last := r.frame(), len(p.resident)-1
	p.resident[fr.place] = p.resident[last]
	p.resident[last].frame().place = fr.place
	p.resident = slices.Delete(p.resident, last, last+1)
	p.hold(-int64(fr.size))
	r.of.open[r.n], fr.memory = nil, nil
}

func (p *pager) hold(bytes int64) {
	p.held += bytes
	p.memory.used.Add(bytes)
}

// over reports whether frames should leave, and can. A store may pass its share while others leave room.
func (p *pager) over() bool {
	return p.memory.used.Load() > p.memory.limit && p.held > p.memory.share() && p.disk.ready()
}

func (p *pager) evict(r frameRef) {
	if fr := r.frame(); p.disk.write(fr) {
		p.moved += int64(fr.size)
		p.dismiss(r)
	}
}

// cool goes round the frames. It closes those that are open, and evicts those that have not been opened since.
func (p *pager) cool() {
	for steps := 3 * len(p.resident); steps > 0 && p.held > p.pinned && p.over(); steps-- {
		p.hand = (p.hand + 1) % len(p.resident)
		switch r := p.resident[p.hand]; {
		case r.frame().pinned:
		case r.of.open[r.n] != nil:
			r.of.open[r.n] = nil
		default:
			p.evict(r)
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

// turn evicts the loop's oldest frames. It leaves the loop some, as all else in memory is out of its reach.
func (s *scope) turn() {
	for ; s.next < len(s.arrivals) && s.over() && s.arrived-s.arrivals[s.next].after > s.memory.share()/8; s.next++ {
		if r := s.arrivals[s.next].frameRef; int(r.n) < len(r.of.all) && r.frame().memory != nil && !r.frame().pinned {
			s.evict(r)
		}
	}
	if s.next-s.start > len(s.arrivals)-s.next {
		s.arrivals, s.next = slices.Delete(s.arrivals, s.start, s.next), s.start
	}
}
