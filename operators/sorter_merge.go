package operators

import (
	"bytes"
	"cmp"
	"container/heap"
	"encoding/binary"
	"slices"

	"streamer/state"
)

// mergeSort sorts any number of entries in state, and reads and writes that only in order, as it may be on disk.
// Entries gather in a buffer, which is sorted and stored as a run of blocks. They leave by a merge of all runs.
// Those with equal keys keep their order.
type mergeSort struct {
	blocks *state.Table // a run's number and a block's → entries, each the sizes of its key and value, then those
	heads  *state.Table // a run's number → the block and the offset of its first entry that has not left
	runs   runHeap
	next   uint64 // the number of the next run

	buffer   []byte
	buffered []bufferedEntry
	block    []byte
}

const (
	runBytes = 4 << 20
	// blockBytes lets two blocks share a page of state.
	blockBytes      = 16<<10 - 32
	entryHeaderSize = 8
)

type bufferedEntry struct{ start, keyEnd uint32 }

type run struct {
	number      uint64
	head, block state.Ref
	first       []byte // a copy of its least key, so that comparing reads no state
}

type runHeap []*run

func (h runHeap) Len() int      { return len(h) }
func (h runHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *runHeap) Push(r any)   { *h = append(*h, r.(*run)) }
func (h runHeap) Less(i, j int) bool {
	order := bytes.Compare(h[i].first, h[j].first)
	return order < 0 || order == 0 && h[i].number < h[j].number
}

func (h *runHeap) Pop() any {
	*h = slices.Delete(*h, len(*h)-1, len(*h))
	return nil
}

func openMergeSort(store *state.Store, node string) *mergeSort {
	m := &mergeSort{blocks: store.Table(node, "blocks"), heads: store.Table(node, "runs")}
	for head := range m.heads.All() {
		m.open(head)
	}
	return m
}

func (m *mergeSort) open(head state.Ref) {
	r := &run{number: binary.BigEndian.Uint64(m.heads.Key(head)), head: head}
	m.next = max(m.next, r.number+1)
	m.enter(r, binary.LittleEndian.Uint32(m.heads.Value(head)))
	m.noteFirst(r)
	heap.Push(&m.runs, r)
}

func blockKey(run uint64, block uint32) (key [12]byte) {
	binary.BigEndian.PutUint32(binary.BigEndian.AppendUint64(key[:0], run)[8:12], block)
	return key
}

func splitEntry(entries []byte) (key, value []byte, size int) {
	keyEnd := entryHeaderSize + int(binary.LittleEndian.Uint32(entries))
	size = keyEnd + int(binary.LittleEndian.Uint32(entries[4:]))
	return entries[entryHeaderSize:keyEnd], entries[keyEnd:size], size
}

// add takes an entry, which is in state only after the next seal.
func (m *mergeSort) add(key, value []byte) {
	m.buffered = append(m.buffered, bufferedEntry{uint32(len(m.buffer)), uint32(len(m.buffer) + entryHeaderSize + len(key))})
	m.buffer = binary.LittleEndian.AppendUint64(m.buffer, uint64(len(key))|uint64(len(value))<<32)
	if m.buffer = append(append(m.buffer, key...), value...); len(m.buffer) >= runBytes {
		m.seal()
	}
}

// seal makes a run of the buffer.
func (m *mergeSort) seal() {
	if len(m.buffered) == 0 {
		return
	}
	buffer := m.buffer
	slices.SortFunc(m.buffered, func(a, b bufferedEntry) int {
		if order := bytes.Compare(buffer[a.start+entryHeaderSize:a.keyEnd], buffer[b.start+entryHeaderSize:b.keyEnd]); order != 0 {
			return order
		}
		return cmp.Compare(a.start, b.start)
	})
	number := uint32(0)
	store := func() {
		key := blockKey(m.next, number)
		m.blocks.Put(key[:], m.block)
		m.block, number = m.block[:0], number+1
	}
	for _, entry := range m.buffered {
		_, _, size := splitEntry(buffer[entry.start:])
		if len(m.block) > 0 && len(m.block)+size > blockBytes {
			store()
		}
		m.block = append(m.block, buffer[entry.start:][:size]...)
	}
	store()
	head, _ := m.heads.Ensure(binary.BigEndian.AppendUint64(nil, m.next), 8)
	m.open(head)
	m.buffer, m.buffered = buffer[:0], m.buffered[:0]
}

func (m *mergeSort) enter(r *run, block uint32) {
	key := blockKey(r.number, block)
	r.block = m.blocks.Find(key[:])
}

func (m *mergeSort) rest(r *run) []byte {
	return m.blocks.Value(r.block)[binary.LittleEndian.Uint32(m.heads.Value(r.head)[4:]):]
}

func (m *mergeSort) noteFirst(r *run) {
	key, _, _ := splitEntry(m.rest(r))
	r.first = append(r.first[:0], key...)
}

func (m *mergeSort) empty() bool { return len(m.runs) == 0 }

// least returns the least entry in any run. It is valid until pop.
func (m *mergeSort) least() (key, value []byte) {
	key, value, _ = splitEntry(m.rest(m.runs[0]))
	return key, value
}

// pop removes the least entry.
func (m *mergeSort) pop() {
	r := m.runs[0]
	rest, head := m.rest(r), m.heads.Edit(r.head)
	if _, _, size := splitEntry(rest); size < len(rest) {
		binary.LittleEndian.PutUint32(head[4:], binary.LittleEndian.Uint32(head[4:])+uint32(size))
	} else {
		block := binary.LittleEndian.Uint32(head) + 1
		binary.LittleEndian.PutUint64(head, uint64(block))
		m.blocks.Delete(r.block)
		if m.enter(r, block); r.block == 0 {
			m.heads.Delete(r.head)
			heap.Pop(&m.runs)
			return
		}
	}
	m.noteFirst(r)
	heap.Fix(&m.runs, 0)
}
