package operators

import (
	"bytes"
	"encoding/binary"

	"streamer/state"
)

// rankReserve holds the rows of a changing stream that rank far behind their group's leaders. Most rows never
// come near them, so these are kept unordered, which is much cheaper, until so many leaders have gone that they may count.
type rankReserve struct {
	// rows is keyed by the group's length, the group and the item. A value is the row's neighbours in its group's list,
	// which are found again after a restore, and its payload.
	rows *state.Table
	// groups holds the head of each list, and a bound that no item in the list is below.
	groups *state.Table
	key    []byte
}

const (
	reserveNextAt    = 4
	reservePayloadAt = 8
	reserveBoundAt   = 4
)

func newRankReserve(store *state.Store, node string) *rankReserve {
	v := &rankReserve{rows: store.Table(node, "reserve"), groups: store.Scratch(node)}
	for r := range v.rows.All() {
		group, item := v.split(r)
		v.push(v.lowerBound(group, item), r)
	}
	return v
}

func (v *rankReserve) keyOf(group, item []byte) []byte {
	v.key = append(append(binary.AppendUvarint(v.key[:0], uint64(len(group))), group...), item...)
	return v.key
}

func (v *rankReserve) split(r state.Ref) (group, item []byte) { return splitReserveKey(v.rows.Key(r)) }

func splitReserveKey(key []byte) (group, item []byte) {
	size, n := binary.Uvarint(key)
	return key[n : n+int(size)], key[n+int(size):]
}

func (v *rankReserve) payload(r state.Ref) []byte { return v.rows.Value(r)[reservePayloadAt:] }

// lowerBound lets a group's list take the items from this one on.
func (v *rankReserve) lowerBound(group, item []byte) state.Ref {
	list, made := v.groups.Ensure(group, reserveBoundAt+len(item))
	if old := v.groups.Value(list); made || bytes.Compare(item, old[reserveBoundAt:]) < 0 {
		v.key = append(append(v.key[:0], old[:reserveBoundAt]...), item...)
		v.groups.Set(list, v.key)
	}
	return list
}

// listFor returns a group's list if it may take the item, and else 0.
func (v *rankReserve) listFor(group, item []byte) state.Ref {
	if list := v.groups.Find(group); list != 0 && bytes.Compare(item, v.groups.Value(list)[reserveBoundAt:]) >= 0 {
		return list
	}
	return 0
}

func (v *rankReserve) add(list state.Ref, item, payload []byte) {
	r, _ := v.rows.Ensure(v.keyOf(v.groups.Key(list), item), reservePayloadAt+len(payload))
	copy(v.payload(r), payload)
	v.push(list, r)
}

func (v *rankReserve) push(list, r state.Ref) {
	head, links := v.groups.Value(list), v.rows.Value(r)
	if next := refIn(head); next != 0 {
		putRef(v.rows.Value(next), r)
	}
	putRef(links, 0)
	putRef(links[reserveNextAt:], refIn(head))
	putRef(head, r)
}

// remove reports whether the reserve had the item.
func (v *rankReserve) remove(group, item []byte) bool {
	list := v.listFor(group, item)
	if list == 0 {
		return false
	}
	r := v.rows.Find(v.keyOf(group, item))
	if r == 0 {
		return false
	}
	previous, next := refIn(v.rows.Value(r)), refIn(v.rows.Value(r)[reserveNextAt:])
	if next != 0 {
		putRef(v.rows.Value(next), previous)
	}
	if previous != 0 {
		putRef(v.rows.Value(previous)[reserveNextAt:], next)
	} else {
		putRef(v.groups.Value(list), next)
	}
	v.rows.Delete(r)
	return true
}

// drain hands over all of a group's rows, if it has a list, and forgets them.
func (v *rankReserve) drain(group []byte, take func(item, payload []byte)) {
	list := v.groups.Find(group)
	if list == 0 {
		return
	}
	for r := refIn(v.groups.Value(list)); r != 0; {
		_, item := v.split(r)
		take(item, v.payload(r))
		next := refIn(v.rows.Value(r)[reserveNextAt:])
		v.rows.Delete(r)
		r = next
	}
	v.groups.Delete(list)
}
