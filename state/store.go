// Package state holds what operators remember: flat tables that the garbage collector need not walk,
// that know what has changed since the last commit, and whose cold pages go to disk.
package state

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// Store is the state of one shard. It and its tables belong to one goroutine.
type Store struct {
	tables  []*Table
	dropped []*Table // since the last commit
	writer  chunkWriter
	raw     []byte // the chunk that Apply is reading
	ahead   Keys   // of its next records

	logBytes   int64 // the size of the log that a restore would read, before compression
	logSum     uint64
	compaction *compactionCursor

	pager  *pager
	tidied tidyCursor
	// seed differs in each store, so that no input can be made to collide. Only its own snapshots depend on it.
	seed      uint64
	unsaved   int64 // bytes logged since the last snapshot
	saveAfter time.Time
	lastSaved int64 // bytes that the last snapshot has had to write
}

// NewStore returns an empty store that stays in memory, and need not be closed.
func NewStore() *Store { return newStore(NewMemory(math.MaxInt64), &disk{}) }

func newStore(memory *Memory, d *disk) *Store {
	memory.stores.Add(1)
	return &Store{pager: &pager{memory: memory, disk: d}, seed: rand.Uint64(), logSum: newSum(), saveAfter: time.Now().Add(snapshotEvery)}
}

func newSum() uint64 { return rand.Uint64() | 1 }

// Close gives the store's memory back. Its last snapshot stays, unless the store has met damage.
func (s *Store) Close() { s.close(s.Sound()) }

// Sound reports whether the store has met no damage on its disk.
func (s *Store) Sound() bool { return s.pager.damage == nil }

// Discard is Close for a store whose copy on disk is of no use.
func (s *Store) Discard() { s.close(false) }

func (s *Store) close(keep bool) {
	s.pager.disk.close(keep)
	s.pager.hold(-s.pager.held)
	s.pager.memory.stores.Add(-1)
}

// Cool moves cold pages to disk, if memory is short. Call it often, and only while no operator is at work.
// Changed pages stay until the next Log, and crowded asks for that.
func (s *Store) Cool() (crowded bool) {
	p := s.pager
	if s.tidy(); !p.over() {
		return false
	}
	p.cool()
	return max(p.pinned, s.DirtyBytes()) > p.held/2 && p.disk.ready()
}

// DiskFailure returns why pages cannot go to disk just now, or nil. They are then still in memory.
func (s *Store) DiskFailure() error {
	if s.pager.disk.ready() {
		return nil
	}
	return s.pager.disk.failure
}

// SnapshotFailure returns why a snapshot was lost, if any was.
func (s *Store) SnapshotFailure() error { return s.pager.disk.unpublished }

// Table returns a node's table of this name, with what was restored into it.
func (s *Store) Table(node, suffix string) *Table {
	for _, t := range s.tables {
		if t.durable && t.node == node && t.suffix == suffix {
			return t
		}
	}
	t := s.Scratch(node)
	t.suffix, t.durable = suffix, true
	return t
}

// Has reports whether a node has a table of this name.
func (s *Store) Has(node, suffix string) bool {
	return slices.ContainsFunc(s.tables, func(t *Table) bool { return t.durable && t.node == node && t.suffix == suffix })
}

// Scratch returns a new table that counts as the node's memory, but is never logged.
func (s *Store) Scratch(node string) *Table {
	t := s.newTable(node)
	s.tables = append(s.tables, t)
	return t
}

func (s *Store) newTable(node string) *Table {
	t := &Table{node: node, seed: s.seed, slabs: slabs{cells: frames{pager: s.pager}}}
	t.newIndex(leastSlots)
	return t
}

// Keep drops all other tables. The next Log records that.
func (s *Store) Keep(keep func(node, suffix string) bool) {
	s.compaction = nil
	s.tables = slices.DeleteFunc(s.tables, func(t *Table) bool {
		if keep(t.node, t.suffix) {
			return false
		}
		if t.durable {
			s.dropped = append(s.dropped, &Table{node: t.node, suffix: t.suffix})
		}
		t.free()
		return true
	})
}

// Dirty reports whether anything has changed since the last Log.
func (s *Store) Dirty() bool { return len(s.dropped) > 0 || s.DirtyBytes() > 0 }

// DirtyBytes returns about how much has changed since the last Log, before compression.
func (s *Store) DirtyBytes() int64 { return s.sum((*Table).changedBytes) }

// Bytes returns the room that all tables take, in memory or on disk.
func (s *Store) Bytes() int64 { return s.sum((*Table).memory) }

// Full returns a node that has a table which is about to run out of references, and so must take no more; or "".
func (s *Store) Full() (node string) {
	for _, t := range s.tables {
		if t.nearlyFull() || t.sorted != nil && t.sorted.groups.nearlyFull() {
			return t.node
		}
	}
	return ""
}

// BytesBy returns Bytes by the owner of their node.
func (s *Store) BytesBy(owner func(node string) string) map[string]int64 {
	sizes := map[string]int64{}
	for _, t := range s.tables {
		sizes[owner(t.node)] += t.memory()
	}
	return sizes
}

func (s *Store) sum(of func(*Table) int64) (total int64) {
	for _, t := range s.tables {
		total += of(t)
	}
	return total
}
