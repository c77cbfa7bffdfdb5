package state

import (
	"encoding/binary"
	"iter"
)

// Sorted holds ordered sets of byte items, each item with a count and a payload. A group key and a lane name a set.
// Every operation on one item takes time logarithmic in its set, and logs that item alone.
//
// The items are entries of one table, keyed by lane, group and item. Each set is a tree whose links lie in its
// entries; the links mean nothing in the log, and are made again by a restore.
type Sorted struct {
	items   *Table
	groups  *Table // group key → the root of each lane
	lanes   int
	counted bool
	key     []byte
	batch   Keys
}

// Layout is what a Sorted keeps. It may not change while there is state.
type Layout struct {
	// Lanes is the number of sets in a group, from 1 to MaxLanes.
	Lanes int `json:"lanes"`
	// Counted makes room for Add, Count, Total and Select.
	Counted bool `json:"counted,omitempty"`
}

// MaxLanes is the most sets that a group can have.
const MaxLanes = 256

// Set is one ordered set. It is valid until its group's last item is deleted.
type Set struct {
	s     *Sorted
	group Ref // 0 for a group that has no items
	lane  int
}

// Sorted returns a node's sets of this name, with what was restored into them.
func (s *Store) Sorted(node, suffix string, layout Layout) *Sorted {
	return s.newSorted(s.Table(node, suffix), layout)
}

// ScratchSorted returns new sets that count as the node's memory, but are never logged.
func (s *Store) ScratchSorted(node string, layout Layout) *Sorted {
	return s.newSorted(s.Scratch(node), layout)
}

func (s *Store) newSorted(items *Table, layout Layout) *Sorted {
	if items.sorted != nil && items.sorted.layout() == layout {
		return items.sorted
	} else if items.sorted != nil {
		items.sorted.groups.free()
	}
	items.index.dropAll()
	sorted := s.sortedOver(items, layout)
	items.sorted, items.slots = sorted, 0
	for r := range items.All() {
		sorted.Open(sorted.Group(r)).Lane(int(items.Key(r)[0])).link(r)
	}
	return sorted
}

func (s *Store) sortedOver(items *Table, layout Layout) *Sorted {
	return &Sorted{items: items, groups: s.newTable(items.node), lanes: layout.Lanes, counted: layout.Counted}
}

func (s *Sorted) layout() Layout { return Layout{s.lanes, s.counted} }

// unsort makes a plain table of one that holds no items.
func (t *Table) unsort() {
	t.sorted.groups.free()
	t.sorted = nil
	t.newIndex(leastSlots)
}

// fits reports whether a key from the log can be an item's.
func (s *Sorted) fits(key []byte) bool {
	if len(key) == 0 || int(key[0]) >= s.lanes {
		return false
	}
	_, _, ok := cutBytes(key[1:])
	return ok
}

// restore puts an item as the log has it, but for its links.
func (s *Sorted) restore(key, value []byte) Ref {
	group, item, _ := cutBytes(key[1:])
	payload, count := value[s.linksSize():], int64(1)
	if s.counted {
		count = node(value).count()
	}
	if r := s.FindKey(key); r != 0 {
		if len(s.Payload(r)) == len(payload) && (!s.counted || s.Count(r) == count) {
			copy(s.Payload(r), payload)
			return r
		}
		s.items.cell(r)[0] &^= flagLogged
		s.Delete(r)
	}
	return s.Open(group).Lane(int(key[0])).insert(item, payload, count)
}

// ItemBytes returns the size of all items, with their groups' keys, links and payloads.
func (s *Sorted) ItemBytes() int64 { return s.items.liveBytes }

// Clear removes all items.
func (s *Sorted) Clear() {
	s.items.Clear()
	s.groups.Clear()
}

// Find returns a group's lane 0, for reading. It is empty if there is no such group.
func (s *Sorted) Find(group []byte) Set { return Set{s: s, group: s.groups.Find(group)} }

// FindAt is Find for one of a batch's keys.
func (s *Sorted) FindAt(keys *Keys, i int) Set { return Set{s: s, group: s.groups.FindAt(keys, i)} }

// Open returns a group's lane 0. If the group is new, the caller must add an item to it.
func (s *Sorted) Open(group []byte) Set {
	r, _ := s.groups.Ensure(group, s.lanes*refSize)
	return Set{s: s, group: r}
}

// OpenAt is Open for one of a batch's keys.
func (s *Sorted) OpenAt(keys *Keys, i int) Set {
	r, _ := s.groups.EnsureAt(keys, i, s.lanes*refSize)
	return Set{s: s, group: r}
}

// Group returns the key of an item's group.
func (s *Sorted) Group(r Ref) []byte {
	group, _, _ := cutBytes(s.items.Key(r)[1:])
	return group
}

// Item returns the bytes that an item is ordered by.
func (s *Sorted) Item(r Ref) []byte {
	_, item, _ := cutBytes(s.items.Key(r)[1:])
	return item
}

// SplitItemKey returns the group and the item that a Key names.
func SplitItemKey(key []byte) (group, item []byte) {
	group, item, _ = cutBytes(key[1:])
	return group, item
}

// All visits the items of all sets, in no useful order.
func (s *Sorted) All() iter.Seq[Ref] { return s.items.All() }

// Key returns the bytes that name an item among those of all sets.
func (s *Sorted) Key(r Ref) []byte { return s.items.Key(r) }

// FindKey returns the item that has a Key, or 0.
func (s *Sorted) FindKey(key []byte) Ref {
	group, item, _ := cutBytes(key[1:])
	return s.Find(group).Lane(int(key[0])).Find(item)
}

// Payload returns an item's payload, for reading.
func (s *Sorted) Payload(r Ref) []byte { return s.items.Value(r)[s.linksSize():] }

// Edit returns an item's payload, for changing in place.
func (s *Sorted) Edit(r Ref) []byte { return s.items.Edit(r)[s.linksSize():] }

// Count returns how many times an item is in its set.
func (s *Sorted) Count(r Ref) int64 { return s.node(r).count() }

// Due is Table.Due for the items of all sets.
func (s *Sorted) Due(into []Ref, now int64, deadline func(Ref) int64) []Ref {
	return s.items.Due(into, now, deadline)
}

// Delete removes an item, whatever its count.
func (s *Sorted) Delete(r Ref) { s.Find(s.Group(r)).delete(r) }

// DeleteAll is Delete for many items, and faster.
func (s *Sorted) DeleteAll(refs []Ref) {
	loop := s.items.cells.pager.begin()
	defer loop.end()
	for ; len(refs) > 0; loop.turn() {
		some := refs[:min(len(refs), lookAhead)]
		s.batch.Reset()
		for _, r := range some {
			s.batch.Data = append(s.batch.Data, s.Group(r)...)
			s.batch.End()
		}
		for i, r := range some {
			s.FindAt(&s.batch, i).delete(r)
		}
		refs = refs[len(some):]
	}
}

func (set Set) delete(r Ref) {
	s := set.s
	key, roots := s.items.Key(r), s.groups.Value(set.group)
	root := link(roots[int(key[0])*refSize:])
	root.set(s.without(root.get(), r, key))
	s.items.remove(r)
	for _, b := range roots {
		if b != 0 {
			return
		}
	}
	s.groups.Delete(set.group)
}

// Lane returns another set of the same group.
func (set Set) Lane(lane int) Set { return Set{set.s, set.group, lane} }

func (set Set) rootLink() link { return set.s.groups.Value(set.group)[set.lane*refSize:] }

func (set Set) root() Ref {
	if set.group == 0 {
		return 0
	}
	return set.rootLink().get()
}

// Empty reports whether the set has no items.
func (set Set) Empty() bool { return set.root() == 0 }

// keyOf returns an item's key in the table. It is valid until the next call.
func (set Set) keyOf(item []byte) []byte {
	s := set.s
	s.key = append(appendBytes(append(s.key[:0], byte(set.lane)), s.groups.Key(set.group)), item...)
	return s.key
}

// Insert adds an item that is not in the set, with a count of 1.
func (set Set) Insert(item, payload []byte) Ref { return set.insert(item, payload, 1) }

func (set Set) insert(item, payload []byte, count int64) Ref {
	s := set.s
	r, value := s.items.add(set.keyOf(item), s.linksSize()+len(payload))
	copy(value[s.linksSize():], payload)
	if s.counted {
		binary.LittleEndian.PutUint64(value[countAt:], uint64(count))
	}
	set.link(r)
	return r
}

// Add changes an item's count by a delta other than 0, and returns the new count. An item whose count is 0 is absent.
func (set Set) Add(item []byte, delta int64) int64 {
	s := set.s
	r := set.Find(item)
	if r == 0 {
		set.insert(item, nil, delta)
		return delta
	}
	count := s.Count(r) + delta
	if count == 0 {
		set.delete(r)
	} else {
		binary.LittleEndian.PutUint64(s.items.Edit(r)[countAt:], uint64(count))
		s.addToTotals(set.root(), r, delta)
	}
	return count
}

// All visits the items in order. The loop may edit payloads, but not add or delete items.
func (set Set) All() iter.Seq[Ref] { return set.From(nil) }

// From is All, starting at the least item that is not below the given one.
func (set Set) From(item []byte) iter.Seq[Ref] {
	return func(yield func(Ref) bool) { set.s.walk(set.root(), item, yield) }
}
