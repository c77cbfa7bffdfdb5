package state

import (
	"encoding/binary"
	"iter"
	"math"
)

// An entry's cell holds its flags and the key's length (4 bytes), the value's length (4 bytes), the key and the value.
// A value that has outgrown the cell lives in a second one, whose Ref takes its place, so that entries never move.
const (
	headerSize = 8
	refSize    = 4

	flagLive   = 1 << 0 // the cell is an entry: not free, and not a moved value
	flagDirty  = 1 << 1 // changed since the last commit
	flagLogged = 1 << 2 // the log has it, so its deletion must be logged too
	flagMoved  = 1 << 3
	flagBits   = 4
)

func keyEnd(cell []byte) int    { return headerSize + int(binary.LittleEndian.Uint32(cell)>>flagBits) }
func keyIn(cell []byte) []byte  { return cell[headerSize:keyEnd(cell)] }
func valueSize(cell []byte) int { return int(binary.LittleEndian.Uint32(cell[4:])) }
func movedTo(cell []byte) Ref   { return Ref(binary.LittleEndian.Uint32(cell[keyEnd(cell):])) }

// Table maps byte keys to byte values. It copies what it is given. The slices that it returns are its own
// memory, valid until that entry is set or deleted. As pages go to disk, a slice may be written to, and is sure to show
// later edits, only until the operator's call ends; one that was got within All, Each or Due, until that turn ends.
type Table struct {
	slabs
	node, suffix string
	durable      bool

	sorted      *Sorted // whose items it holds. That finds them by itself, so there are no slots.
	index       *frames
	slots       int
	seed        uint64
	count, peak int
	warmed      slot // keeps the compiler from dropping the loads of warm

	liveBytes  int64  // what logging every entry would take
	dirtyBytes int64  // what the next Log will take, roughly
	marked     bool   // some page has dirty bits, or had them
	deleted    []byte // log records of the logged entries that have gone since the last commit
}

// Len returns the number of entries.
func (t *Table) Len() int { return t.count }

// Find returns a key's entry, or 0.
func (t *Table) Find(key []byte) Ref {
	r, _ := t.probe(hashOf(key, t.seed), key)
	return r
}

// Ensure returns a key's entry. If there is none, it makes one whose value is size zero bytes.
func (t *Table) Ensure(key []byte, size int) (r Ref, made bool) {
	return t.ensure(hashOf(key, t.seed), key, size)
}

// FindAt is Find for one of a batch's keys. It is fastest when i counts up from 0.
func (t *Table) FindAt(keys *Keys, i int) Ref {
	if i%lookAhead == 0 || i >= len(keys.hashes) || keys.seed != t.seed {
		t.warm(keys, i)
	}
	r, _ := t.probe(keys.hashes[i], keys.At(i))
	return r
}

// EnsureAt is Ensure for one of a batch's keys. It is fastest when i counts up from 0.
func (t *Table) EnsureAt(keys *Keys, i, size int) (r Ref, made bool) {
	if i%lookAhead == 0 || i >= len(keys.hashes) || keys.seed != t.seed {
		t.warm(keys, i)
	}
	return t.ensure(keys.hashes[i], keys.At(i), size)
}

func (t *Table) ensure(hash uint32, key []byte, size int) (Ref, bool) {
	r, place := t.probe(hash, key)
	if r != 0 {
		return r, false
	}
	r, value := t.add(key, size)
	clear(value)
	t.link(place, hash, r)
	return r, true
}

// add makes an entry outside the index, and returns its value for the caller to fill.
func (t *Table) add(key []byte, size int) (Ref, []byte) {
	r := t.allocate(headerSize + len(key) + max(size, refSize))
	cell := t.cell(r)
	binary.LittleEndian.PutUint64(cell, uint64(size)<<32|uint64(len(key))<<flagBits|flagLive)
	copy(cell[headerSize:], key)
	t.count++
	t.peak = max(t.peak, t.count)
	t.liveBytes += recordSize(cell)
	t.touch(r, cell)
	return r, cell[headerSize+len(key):][:size]
}

// Put gives a key a value.
func (t *Table) Put(key, value []byte) Ref {
	r, _ := t.Ensure(key, len(value))
	t.Set(r, value)
	return r
}

// Key returns an entry's key.
func (t *Table) Key(r Ref) []byte {
	cell := t.cell(r)
	end := headerSize + binary.LittleEndian.Uint32(cell)>>flagBits // keyEnd would keep this from being inlined
	return cell[headerSize:end:end]
}

// Value returns an entry's value, for reading.
func (t *Table) Value(r Ref) []byte {
	cell := t.cell(r)
	if cell[0]&flagMoved == 0 {
		return valueAt(cell, keyEnd(cell), valueSize(cell))
	}
	return t.valueIn(cell)
}

func valueAt(cell []byte, start, size int) []byte { return cell[start : start+size : start+size] }

func (t *Table) valueIn(cell []byte) []byte {
	if cell[0]&flagMoved != 0 {
		return valueAt(t.cell(movedTo(cell)), headerSize, valueSize(cell))
	}
	return valueAt(cell, keyEnd(cell), valueSize(cell))
}

// Edit returns an entry's value, for changing in place.
func (t *Table) Edit(r Ref) []byte {
	cell := t.cell(r)
	if t.touch(r, cell); cell[0]&flagMoved == 0 {
		return valueAt(cell, keyEnd(cell), valueSize(cell))
	}
	return t.valueIn(cell)
}

// Set replaces an entry's value with one that does not share its memory.
func (t *Table) Set(r Ref, value []byte) {
	cell := t.cell(r)
	if len(value) != valueSize(cell) {
		t.resize(r, cell, len(value))
	}
	t.touch(r, cell)
	copy(t.valueIn(cell), value)
}

func (t *Table) resize(r Ref, cell []byte, size int) {
	growth := int64(size - valueSize(cell))
	t.liveBytes += growth
	if cell[0]&flagDirty != 0 {
		t.dirtyBytes += growth
	}
	binary.LittleEndian.PutUint32(cell[4:], uint32(size))
	fits := keyEnd(cell)+size <= t.pages[r.page()].cellSize
	if cell[0]&flagMoved != 0 {
		room := t.pages[movedTo(cell).page()].cellSize
		if need := headerSize + size; !fits && need <= room && 3*need >= 2*room {
			return
		}
		t.release(movedTo(cell))
		cell[0] &^= flagMoved
	}
	if !fits {
		moved := t.allocate(headerSize + size)
		t.cell(moved)[0] = 0
		binary.LittleEndian.PutUint32(cell[keyEnd(cell):], uint32(moved))
		cell[0] |= flagMoved
	}
}

// touch notes that the next commit must log an entry.
func (t *Table) touch(r Ref, cell []byte) {
	if t.durable && cell[0]&flagDirty == 0 {
		t.markDirty(r, cell)
	}
}

func (t *Table) markDirty(r Ref, cell []byte) {
	p := &t.pages[r.page()]
	if p.dirty == nil {
		p.dirty = new([pageWords / 64]uint64)
		t.cells.pin(r.page(), r.word()*word)
		t.marked = true
	} else if t.cells.open[r.page()] == nil { // it is in pieces
		t.cells.pin(r.page(), r.word()*word)
	}
	p.dirty[r.word()/64] |= 1 << (r.word() % 64)
	cell[0] |= flagDirty
	t.dirtyBytes += recordSize(cell)
}

// Delete removes an entry.
func (t *Table) Delete(r Ref) {
	if t.sorted == nil {
		t.unlink(hashOf(t.Key(r), t.seed), r)
	}
	t.remove(r)
}

// remove frees an entry that is not in the index.
func (t *Table) remove(r Ref) {
	cell := t.cell(r)
	if cell[0]&flagLogged != 0 {
		t.deleted = appendDeletion(t.deleted, t.Key(r))
	}
	if cell[0]&flagDirty != 0 {
		t.pages[r.page()].dirty[r.word()/64] &^= 1 << (r.word() % 64)
		t.dirtyBytes -= recordSize(cell)
	}
	if cell[0]&flagMoved != 0 {
		t.release(movedTo(cell))
	}
	t.count--
	t.liveBytes -= recordSize(cell)
	t.release(r)
}

// Clear removes all entries.
func (t *Table) Clear() {
	if t.durable {
		for r := range t.All() {
			t.remove(r)
		}
	}
	t.releaseAll()
	t.index.zero()
	t.count, t.liveBytes = 0, 0
}

// All visits every entry, in no useful order. The loop may set and delete entries, but not add any.
func (t *Table) All() iter.Seq[Ref] {
	return func(yield func(Ref) bool) {
		loop := t.cells.pager.begin()
		defer loop.end()
		for number := range t.pages {
			for r := range t.inPage(number) {
				if !yield(r) {
					return
				}
			}
			loop.turn()
		}
	}
}

// Each visits the given entries. Unlike a plain loop, it lets the pages that its turns have read go to disk again.
func (t *Table) Each(refs []Ref) iter.Seq[Ref] {
	return func(yield func(Ref) bool) {
		loop := t.cells.pager.begin()
		defer loop.end()
		for i, r := range refs {
			if !yield(r) {
				return
			} else if i%lookAhead == lookAhead-1 {
				loop.turn()
			}
		}
	}
}

func (t *Table) inPage(number int) iter.Seq[Ref] {
	return func(yield func(Ref) bool) {
		t.cells.gather(int32(number))
		for offset := 0; offset < t.pages[number].used; offset += t.pages[number].cellSize {
			if r := refAt(int32(number), offset); t.cell(r)[0]&flagLive != 0 && !yield(r) {
				return
			}
		}
	}
}

// Due returns the entries whose deadline is at or before now, in the memory of into. The caller deletes them or
// gives them a later deadline. Timers take no memory: a page is read only when it has gained an entry or its
// earliest deadline has come. So after moving a deadline back, call Hasten.
func (t *Table) Due(into []Ref, now int64, deadline func(Ref) int64) []Ref {
	into = into[:0]
	loop := t.cells.pager.begin()
	defer loop.end()
	for number := range t.pages {
		if t.pages[number].due > now {
			continue
		}
		earliest := int64(math.MaxInt64)
		for r := range t.inPage(number) {
			at := deadline(r)
			if at <= now {
				into = append(into, r)
			}
			earliest = min(earliest, at)
		}
		t.pages[number].due = earliest
		loop.turn()
	}
	return into
}

// Hasten makes the next Due look at an entry again.
func (t *Table) Hasten(r Ref) { t.pages[r.page()].due = math.MinInt64 }

func (t *Table) memory() int64 {
	if t.sorted != nil {
		return t.bytes + t.sorted.groups.memory()
	}
	return t.bytes + int64(t.slots)*slotSize
}

// free gives back all that a dropped table holds.
func (t *Table) free() {
	t.releaseAll()
	if t.index.dropAll(); t.sorted != nil {
		t.sorted.groups.free()
	}
}
