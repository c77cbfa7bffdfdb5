package aggregate

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"streamer/internal/batch"
	"streamer/state"
)

// bags holds the sets whose order nothing reads. They take one hash lookup a value, which can be fetched ahead,
// where a tree misses the processor's cache at every level.
//
// A bag is named by its lane and its group's key. Its values have the places from 0 to its size, which its group keeps.
type bags struct {
	values *state.Table // name and item → count and place
	lists  *state.Table // name and a place → the values' Refs from that place on; never logged
	bytes  int64        // more than all values take when exported

	keys    state.Keys
	pending []pendingValue // by key

	listKeys state.Keys
	unlisted []listing // by list key
	listKey  []byte
}

// listing is a value on its way into a list.
type listing struct {
	value    state.Ref
	at, size uint16
}

type pendingValue struct {
	group    state.Ref
	nameSize int32
	delta    int64
}

const (
	placeAt      = 8
	bagValueSize = placeAt + 4
	refSize      = 4
	// A bag's lists double in length, as most bags are tiny and some are huge.
	shortestList, longestList = 4, 256
)

func appendBagName(dst []byte, lane int, group []byte) []byte {
	return append(binary.AppendUvarint(append(dst, byte(lane)), uint64(len(group))), group...)
}

func splitBagKey(key []byte) (lane int, name, group, item []byte) {
	size, sizeSize := binary.Uvarint(key[1:])
	end := 1 + sizeSize + int(size)
	return int(key[0]), key[:end], key[1+sizeSize : end], key[end:]
}

func (b *bags) count(r state.Ref) int64 { return getInt(b.values.Value(r)) }
func (b *bags) place(r state.Ref) int {
	return int(binary.LittleEndian.Uint32(b.values.Value(r)[placeAt:]))
}

// appendListKey appends the key of the list that has a place, and returns where in it that is, and its size.
func appendListKey(dst, name []byte, place int) (key []byte, at, size int) {
	length := min(max(1<<bits.Len(uint(place))/2, shortestList), longestList)
	at = place & (length - 1)
	return binary.LittleEndian.AppendUint32(append(dst, name...), uint32(place-at)), at * refSize, length * refSize
}

func (b *bags) listAt(name []byte, place int) (list state.Ref, at int) {
	b.listKey, at, _ = appendListKey(b.listKey[:0], name, place)
	return b.lists.Find(b.listKey), at
}

// list gives a value its place by the next fillLists.
func (b *bags) list(name []byte, place int, r state.Ref) {
	var at, size int
	b.listKeys.Data, at, size = appendListKey(b.listKeys.Data, name, place)
	b.listKeys.End()
	if b.unlisted = append(b.unlisted, listing{r, uint16(at), uint16(size)}); len(b.unlisted) >= batch.Size {
		b.fillLists()
	}
}

func (b *bags) fillLists() {
	for i, l := range b.unlisted {
		list, _ := b.lists.EnsureAt(&b.listKeys, i, int(l.size))
		binary.LittleEndian.PutUint32(b.lists.Edit(list)[l.at:], uint32(l.value))
	}
	b.listKeys.Reset()
	b.unlisted = b.unlisted[:0]
}

func (b *bags) put(name []byte, place int, r state.Ref) {
	binary.LittleEndian.PutUint32(b.values.Edit(r)[placeAt:], uint32(place))
	b.list(name, place, r)
}

func (b *bags) sizeOf(r state.Ref) int64 { return int64(len(b.values.Key(r))) + 2*bagValueSize }

// queue notes a change to a value's count, for settle to make.
func (b *bags) queue(group state.Ref, groupKey []byte, lane int, item []byte, delta int64) {
	start := len(b.keys.Data)
	b.keys.Data = appendBagName(b.keys.Data, lane, groupKey)
	b.pending = append(b.pending, pendingValue{group, int32(len(b.keys.Data) - start), delta})
	b.keys.Data = append(b.keys.Data, item...)
	b.keys.End()
}

// settle makes the queued changes. size returns where a group keeps the size of a lane, for editing.
func (b *bags) settle(size func(group state.Ref, lane int) []byte) {
	for i, change := range b.pending {
		r, made := b.values.EnsureAt(&b.keys, i, bagValueSize)
		value := b.values.Edit(r)
		if addInt(value, change.delta); !made && getInt(value) != 0 {
			continue
		}
		name := b.keys.At(i)[:change.nameSize]
		if size := size(change.group, int(name[0])); made {
			b.bytes += b.sizeOf(r)
			b.put(name, int(getInt(size)), r)
			addInt(size, 1)
		} else {
			addInt(size, -1)
			b.remove(name, int(getInt(size)), r)
		}
	}
	b.fillLists()
	b.keys.Reset()
	b.pending = b.pending[:0]
}

// remove deletes a value, and gives its place to the last one.
func (b *bags) remove(name []byte, lastPlace int, r state.Ref) {
	b.fillLists()
	list, at := b.listAt(name, lastPlace)
	if last := state.Ref(binary.LittleEndian.Uint32(b.lists.Value(list)[at:])); last != r {
		b.put(name, b.place(r), last)
	}
	if at == 0 {
		b.lists.Delete(list)
	}
	b.delete(r)
}

func (b *bags) delete(r state.Ref) {
	b.bytes -= b.sizeOf(r)
	b.values.Delete(r)
}

// appendAll appends the values of a bag of some size. With drop it forgets the bag's lists, and the caller must delete each value.
func (b *bags) appendAll(values []state.Ref, name []byte, size int, drop bool) []state.Ref {
	for place := 0; place < size; {
		list, _ := b.listAt(name, place)
		for refs := b.lists.Value(list); len(refs) > 0 && place < size; refs, place = refs[refSize:], place+1 {
			values = append(values, state.Ref(binary.LittleEndian.Uint32(refs)))
		}
		if drop {
			b.lists.Delete(list)
		}
	}
	return values
}

func (b *bags) clear() {
	b.values.Clear()
	b.lists.Clear()
	b.bytes = 0
}

// restoreBags lists the restored values, and moves those that are in the wrong kind of set: the first release had only
// trees, and an edit that adds or removes a MEDIAN beside a COUNT(DISTINCT) keeps the state.
func (g *Groups) restoreBags() {
	b, filled := &g.bags, make([]bool, len(g.bagged))
	for r := range b.values.All() {
		lane, name, group, item := splitBagKey(b.values.Key(r))
		if filled[lane] = true; g.bagged[lane] {
			b.bytes += b.sizeOf(r)
			b.list(name, b.place(r), r)
		} else {
			g.members.Open(group).Lane(lane).Add(item, b.count(r))
			b.values.Delete(r)
		}
	}
	b.fillLists()
	for lane, bagged := range g.bagged {
		if bagged && !filled[lane] && g.members.ItemBytes() > 0 {
			for r := range g.Table.All() {
				g.emptyTreeIntoBag(r, lane)
			}
		}
	}
}

func (g *Groups) emptyTreeIntoBag(r state.Ref, lane int) {
	group := g.Table.Key(r)
	if g.refs = slices.AppendSeq(g.refs[:0], g.members.Find(group).Lane(lane).All()); len(g.refs) == 0 {
		return
	}
	clear(g.sizeOfSet(r, lane))
	for _, member := range g.refs {
		if g.bags.queue(r, group, lane, g.members.Item(member), g.members.Count(member)); len(g.bags.pending) >= batch.Size {
			g.Settle()
		}
	}
	g.Settle()
	g.members.DeleteAll(g.refs)
}
