package operators

import (
	"bytes"

	"streamer/internal/batch"
	"streamer/state"
)

// knownVersions maps spans of time to values, for each member. An item is a span's start, and its payload the end and the value.
type knownVersions struct {
	*state.Sorted
	item, payload, cut []byte
}

func (k *knownVersions) end(r state.Ref) int64 { return batch.ReadSortInt(k.Payload(r)) }

func (k *knownVersions) around(member []byte, at int64) (holding, after state.Ref) {
	k.item = batch.AppendSortInt(k.item[:0], at)
	below, found, above := k.Find(member).Around(k.item)
	if found == 0 && below != 0 && k.end(below) > at {
		found = below
	}
	return found, above
}

// at returns the value at a time, or nil. It is valid until the next set.
func (k *knownVersions) at(member []byte, at int64) []byte {
	if r, _ := k.around(member, at); r != 0 {
		return k.Payload(r)[8:]
	}
	return nil
}

// set gives a span a value, and reports whether that may be news.
func (k *knownVersions) set(member []byte, from, to int64, value []byte) bool {
	if r, _ := k.around(member, from); r != 0 && k.end(r) >= to && bytes.Equal(k.Payload(r)[8:], value) {
		return false
	}
	for {
		r, after := k.around(member, from)
		if r == 0 {
			r = after
		}
		if r == 0 || batch.ReadSortInt(k.Item(r)) >= to {
			break
		}
		start, end := batch.ReadSortInt(k.Item(r)), k.end(r)
		k.cut = append(k.cut[:0], k.Payload(r)[8:]...)
		k.Delete(r)
		k.add(member, start, from, k.cut)
		k.add(member, to, end, k.cut)
	}
	k.add(member, from, to, value)
	return true
}

func (k *knownVersions) add(member []byte, from, to int64, value []byte) {
	if from < to {
		k.item, k.payload = batch.AppendSortInt(k.item[:0], from), append(batch.AppendSortInt(k.payload[:0], to), value...)
		k.Open(member).Insert(k.item, k.payload)
	}
}
