// Package state holds what operators remember: flat tables that the garbage collector need not walk,
// and that know what has changed since the last commit.
package state

import "slices"

// Store is the state of one shard. It and its tables belong to one goroutine.
type Store struct {
	tables  []*Table
	dropped []*Table // since the last commit
	writer  chunkWriter
	raw     []byte // the chunk that Apply is reading

	logBytes   int64 // the size of the log that a restore would read, before compression
	compaction *compactionCursor
}

// NewStore returns an empty store.
func NewStore() *Store { return &Store{} }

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
	t := &Table{node: node, slots: make([]slot, leastSlots)}
	s.tables = append(s.tables, t)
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
		return true
	})
}

// Dirty reports whether anything has changed since the last Log.
func (s *Store) Dirty() bool { return len(s.dropped) > 0 || s.DirtyBytes() > 0 }

// DirtyBytes returns about how much has changed since the last Log, before compression.
func (s *Store) DirtyBytes() int64 { return s.sum((*Table).changedBytes) }

// Bytes returns the memory that all tables take.
func (s *Store) Bytes() int64 { return s.sum((*Table).memory) }

// Full returns a node that has a table which is about to run out of references, and so must take no more; or "".
func (s *Store) Full() (node string) {
	for _, t := range s.tables {
		if t.nearlyFull() {
			return t.node
		}
	}
	return ""
}

// BytesBy returns the memory that the tables take, by the owner of their node.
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
