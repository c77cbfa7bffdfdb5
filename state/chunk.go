package state

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/klauspost/compress/s2"
)

// A chunk is a version byte and a Snappy block of records. A record is one of these bytes and its fields,
// each behind a varint length.
const (
	recordTable  = 1 // node, suffix: the table of the records that follow
	recordDrop   = 2 // node, suffix
	recordPut    = 3 // key, value
	recordDelete = 4 // key
)

const (
	chunkVersion = 1
	// chunkSize lets two chunks that do not compress fill one of Kafka's batches.
	chunkSize = 480 << 10
	// chunkCost stands for a chunk's framing in Kafka, so that a log of many tiny chunks is compacted too.
	chunkCost = 128
	// mostExpansion is more than Snappy can reach.
	mostExpansion = 32
)

var errDamaged = errors.New("a chunk of the state log is damaged")

// recordSize returns about how many bytes an entry takes in a chunk.
func recordSize(cell []byte) int64 { return int64(3 + keyEnd(cell) - headerSize + valueSize(cell)) }

func appendBytes(dst, field []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(field))), field...)
}

func cutBytes(src []byte) (field, rest []byte, ok bool) {
	size, n := binary.Uvarint(src)
	if n <= 0 || size > uint64(len(src)-n) {
		return nil, nil, false
	}
	return src[n : n+int(size)], src[n+int(size):], true
}

func appendDeletion(dst, key []byte) []byte { return appendBytes(append(dst, recordDelete), key) }

type chunkWriter struct {
	emit        func([]byte)
	raw, packed []byte
	table       *Table // that the chunk last named
	written     int64
	emitted     int64 // written, after compression
}

// begin makes room for a record of a table.
func (w *chunkWriter) begin(t *Table, size int) {
	if len(w.raw)+size > chunkSize {
		w.flush()
	}
	if w.table != t {
		w.name(recordTable, t)
	}
}

func (w *chunkWriter) name(kind byte, t *Table) {
	w.raw = appendBytes(appendBytes(append(w.raw, kind), []byte(t.node)), []byte(t.suffix))
	w.table = t
}

func (w *chunkWriter) drop(t *Table) { w.name(recordDrop, t) }

func (w *chunkWriter) record(t *Table, record []byte) {
	w.begin(t, len(record))
	w.raw = append(w.raw, record...)
}

func (w *chunkWriter) put(t *Table, key, value []byte) {
	w.begin(t, len(key)+len(value))
	w.raw = appendBytes(appendBytes(append(w.raw, recordPut), key), value)
}

func (w *chunkWriter) flush() {
	if len(w.raw) == 0 {
		return
	}
	room := s2.MaxEncodedLen(len(w.raw))
	w.packed = slices.Grow(append(w.packed[:0], chunkVersion), room)
	w.emit(w.packed[:1+len(s2.EncodeSnappy(w.packed[1:1+room], w.raw))])
	w.written += int64(len(w.raw)) + chunkCost
	w.raw, w.table = w.raw[:0], nil
}

// Apply restores one logged chunk. Give it the chunks in order, before any operator is made, starting
// anywhere at or before the beginning of the last compaction that ended.
func (s *Store) Apply(chunk []byte) error {
	if len(chunk) == 0 {
		return errDamaged
	}
	if chunk[0] != chunkVersion {
		return fmt.Errorf("the state log has format %d, and this streamer reads format %d; run the version that wrote it", chunk[0], chunkVersion)
	}
	size, err := s2.DecodedLen(chunk[1:])
	if err != nil || size > mostExpansion*len(chunk) {
		return errDamaged
	}
	if s.raw, err = s2.Decode(s.raw[:cap(s.raw)], chunk[1:]); err != nil {
		return errDamaged
	}
	s.addToSum(chunk)
	s.logBytes, s.unsaved = s.logBytes+int64(size)+chunkCost, s.unsaved+int64(size)+chunkCost
	s.tidy()
	return s.applyRecords(s.raw)
}

func cutRecord(records []byte) (kind byte, first, second, rest []byte, ok bool) {
	if first, rest, ok = cutBytes(records[1:]); ok && records[0] != recordDelete {
		second, rest, ok = cutBytes(rest)
	}
	return records[0], first, second, rest, ok
}

// warm is Table.warm for the next records of a table.
func (s *Store) warm(t *Table, records []byte) {
	for s.ahead.Reset(); len(records) > 0 && s.ahead.Len() < lookAhead; s.ahead.End() {
		kind, key, _, rest, ok := cutRecord(records)
		if !ok || kind != recordPut && kind != recordDelete {
			break
		}
		s.ahead.Data, records = append(s.ahead.Data, key...), rest
	}
	t.warm(&s.ahead, 0)
}

func (s *Store) applyRecords(records []byte) error {
	var t *Table
	for i := 0; len(records) > 0; i++ {
		if i%lookAhead == 1 && t != nil && s.pager.waits() {
			s.warm(t, records)
		}
		kind, first, second, rest, ok := cutRecord(records)
		switch {
		case !ok:
			return errDamaged
		case kind == recordTable:
			t = s.Table(string(first), string(second))
		case kind == recordDrop:
			t = s.Table(string(first), string(second))
			t.free()
			s.tables, t = slices.DeleteFunc(s.tables, func(other *Table) bool { return other == t }), nil
		case kind == recordPut && t != nil:
			ok = t.restore(first, second)
		case kind == recordDelete && t != nil:
			ok = t.restoreDeletion(first)
		default:
			ok = false
		}
		if !ok {
			return errDamaged
		}
		if s.pager.over() {
			s.pager.cool()
		}
		records = rest
	}
	return nil
}

// restore puts an entry that the log has already, and reports whether it fits the table.
func (t *Table) restore(key, value []byte) bool {
	if t.sorted != nil && t.count == 0 {
		t.unsort() // the layout of empty sets may have changed
	}
	var r Ref
	if t.durable = false; t.sorted == nil {
		r = t.Put(key, value)
	} else if t.sorted.fits(key) && len(value) >= t.sorted.linksSize() {
		r = t.sorted.restore(key, value)
	}
	if t.durable = true; r != 0 {
		t.cell(r)[0] |= flagLogged
		t.Hasten(r)
	}
	return r != 0
}

func (t *Table) restoreDeletion(key []byte) bool {
	find, remove := t.Find, t.Delete
	if t.sorted != nil {
		if find, remove = t.sorted.FindKey, t.sorted.Delete; !t.sorted.fits(key) {
			return t.count == 0
		}
	}
	if r := find(key); r != 0 {
		t.cell(r)[0] &^= flagLogged
		remove(r)
	}
	return true
}
