package operators

import (
	"encoding/binary"
	"time"

	"streamer/internal/batch"
	"streamer/state"
)

// Versions span what every ClickHouse's DateTime64 holds.
var (
	firstValid = time.Date(1900, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
	lastValid  = time.Date(2299, 12, 31, 0, 0, 0, 0, time.UTC).UnixMicro()
)

type memberStatus byte

const (
	memberAbsent memberStatus = iota // the key has had no row, though perhaps a delete
	memberCurrent
	memberClosed // by a later version or a delete; with no history, the table has no such row
)

// member is one version of one key. Its values are borrowed.
type member struct {
	order  batch.Int128 // the source order of the key's last change
	status memberStatus
	// previous is the number of the version before, or this one's if there is none.
	number, previous int64
	surrogate        int64
	since, from, to  int64
	values           [rules][]byte // as AppendValues writes them
}

func (m *member) numbers() [6]*int64 {
	return [...]*int64{&m.number, &m.previous, &m.surrogate, &m.since, &m.from, &m.to}
}

func (m *member) appendTo(dst []byte) []byte {
	dst = append(appendVersion(dst, m.order), byte(m.status))
	for _, number := range m.numbers() {
		dst = binary.AppendVarint(dst, *number)
	}
	for _, values := range m.values[ruleHistory:] {
		dst = append(binary.AppendUvarint(dst, uint64(len(values))), values...)
	}
	return dst
}

func (m *member) read(key, src []byte) {
	m.order, m.status, m.values[ruleKey] = batch.FromBigEndian(src), memberStatus(src[versionSize]), key
	src = src[versionSize+1:]
	for _, number := range m.numbers() {
		var width int
		*number, width = binary.Varint(src)
		src = src[width:]
	}
	for r := ruleHistory; r < rules; r++ {
		size, width := binary.Uvarint(src)
		m.values[r], src = src[width:][:size], src[width+int(size):]
	}
}

// members is a dimension's state: a copy of its table.
type members struct {
	latest   *state.Table // key → its last version
	earlier  *state.Table // key and number → any other version, less its overwrite values, which are the last's
	reserved *state.Table // key and number → the surrogate that it has in the table that is being rebuilt
	counter  *state.Table // once the table has been loaded, one entry: the greatest surrogate

	key, entry []byte
}

func openMembers(store *state.Store, node string) members {
	return members{
		latest: store.Table(node, "latest"), earlier: store.Table(node, "earlier"),
		reserved: store.Table(node, "reserved"), counter: store.Table(node, "counter"),
	}
}

// versionKey is valid until the next call.
func (s *members) versionKey(key []byte, number int64) []byte {
	s.key = binary.AppendVarint(append(s.key[:0], key...), number)
	return s.key
}

// encode is valid until the next call.
func (s *members) encode(m *member) []byte {
	s.entry = m.appendTo(s.entry[:0])
	return s.entry
}

// retire stores a version that is no longer its key's last.
func (s *members) retire(m member) {
	m.values[ruleOverwrite] = nil
	s.earlier.Put(s.versionKey(m.values[ruleKey], m.number), s.encode(&m))
}

// stepBack makes m the version before it, or reports that there is none.
func (s *members) stepBack(m *member) bool {
	if m.previous == m.number {
		return false
	}
	key, overwrite := m.values[ruleKey], m.values[ruleOverwrite]
	m.read(key, s.earlier.Value(s.earlier.Find(s.versionKey(key, m.previous))))
	m.values[ruleOverwrite] = overwrite
	return true
}

// ruleColumns is a batch's columns by rule.
type ruleColumns struct {
	columns [rules][]*batch.Column
	encoded [rules][]byte
}

func (c *ruleColumns) pick(rows *batch.Batch, ports *[rules][]int) {
	for r := range ports {
		c.columns[r] = rows.Pick(c.columns[r], ports[r])
	}
}

// noItems stands for a NULL array or map, which comes back from the table as an empty one.
var noItems = &batch.Column{Type: batch.ArrayOf(batch.Of(batch.String)), Spans: []batch.Span{{}}}

// encode returns a row's values, which are valid until the next call.
func (c *ruleColumns) encode(key []byte, row int) [rules][]byte {
	c.encoded[ruleKey] = key
	for r := ruleHistory; r < rules; r++ {
		encoded := c.encoded[r][:0]
		for _, column := range c.columns[r] {
			if column.Type.Elem != nil && column.IsNull(row) {
				encoded = noItems.AppendValue(encoded, 0)
			} else {
				encoded = column.AppendValue(encoded, row)
			}
		}
		c.encoded[r] = encoded
	}
	return c.encoded
}
