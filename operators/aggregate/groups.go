package aggregate

import (
	"bytes"
	"encoding/binary"
	"slices"

	"streamer/internal/batch"
	"streamer/state"
)

// Groups holds the state of a Plan for many groups.
type Groups struct {
	// Table has an entry for each group. Its value starts with a header that is the caller's own.
	Table *state.Table

	plan    *Plan
	header  int
	members *state.Sorted
	bags    bags
	bagged  []bool // by lane: its values are in bags, and not in members
	name    []byte
	values  []state.Ref

	in      input
	refs    []state.Ref
	current group
}

// Open returns a node's groups of this name, with what was restored into them.
func (p *Plan) Open(store *state.Store, node, name string, header int) *Groups {
	g := p.newGroups(store.Table(node, name), store.Sorted(node, name+" values", p.setLayout()), header)
	g.bags = bags{values: store.Table(node, name+" bags"), lists: store.Scratch(node)}
	for lane, set := range p.sets {
		g.bagged[lane] = !set.ordered
	}
	g.restoreBags()
	return g
}

// ValueTables names the other tables that Open makes, each with what returns the key of an entry's group.
func ValueTables(name string) map[string]func(key []byte) []byte {
	return map[string]func([]byte) []byte{
		name + " values": func(key []byte) []byte { group, _ := state.SplitItemKey(key); return group },
		name + " bags":   func(key []byte) []byte { _, _, group, _ := splitBagKey(key); return group },
	}
}

// OpenScratch returns groups that are never logged, and give no results.
// They may hold more retractions than rows, until they are exported.
func (p *Plan) OpenScratch(store *state.Store, node string, header int) *Groups {
	g := p.newGroups(store.Scratch(node), store.ScratchSorted(node, p.setLayout()), header)
	g.bags = bags{values: store.Scratch(node), lists: store.Scratch(node)}
	for lane, set := range p.sets {
		g.bagged[lane] = set.keep == keepAll
	}
	return g
}

func (p *Plan) setLayout() state.Layout { return state.Layout{Lanes: len(p.sets), Counted: true} }

func (p *Plan) newGroups(table *state.Table, members *state.Sorted, header int) *Groups {
	return &Groups{Table: table, plan: p, header: header, members: members, bagged: make([]bool, len(p.sets)),
		current: group{members: members, scratch: map[batch.Type]*batch.Column{}}}
}

// Ensure returns a key's group, which is new and empty if need be.
func (g *Groups) Ensure(key []byte) state.Ref {
	r, _ := g.Table.Ensure(key, g.header+g.plan.size)
	return r
}

// EnsureAt is Ensure for one of a batch's keys.
func (g *Groups) EnsureAt(keys *state.Keys, i int) state.Ref {
	r, _ := g.Table.EnsureAt(keys, i, g.header+g.plan.size)
	return r
}

// ValueBytes returns more than the single values of all groups take when exported.
func (g *Groups) ValueBytes() int64 { return g.members.ItemBytes() + g.bags.bytes }

// ValueBytesIn returns about how much a batch can add to an exported group.
func (p *Plan) ValueBytesIn(rows *batch.Batch) (size int) {
	for _, set := range p.sets {
		for _, port := range set.ports {
			column := rows.Columns[port]
			size += rows.Len() * (4 + column.Type.SortKeySize())
			for _, span := range column.Spans {
				size += span.Len()
			}
		}
	}
	return size
}

// Rows returns the number of rows in a group, less its retractions.
func (g *Groups) Rows(r state.Ref) int64 { return getInt(g.Table.Value(r)[g.header:]) }

// Add adds each row to the group of its key, and returns the groups by row. They are valid until the next Add.
func (g *Groups) Add(keys *state.Keys, rows *batch.Batch) []state.Ref {
	in, n := &g.in, rows.Len()
	in.columns, in.states, in.signs, g.refs = rows.Columns, batch.Sized(in.states, n), batch.Sized(in.signs, n), batch.Sized(g.refs, n)
	for row := range n {
		g.refs[row] = g.EnsureAt(keys, row)
		in.states[row], in.signs[row] = g.Table.Edit(g.refs[row])[g.header:], 1
		if rows.Meta[row].Change == batch.Delete {
			in.signs[row] = -1
		}
		addInt(in.states[row], in.signs[row])
	}
	for _, part := range g.plan.parts {
		part.add(in, part.at)
	}
	for lane, set := range g.plan.sets {
		for row, fixed := range in.states {
			if item := in.sortKey(set.ports, row); item != nil && g.bagged[lane] {
				g.bags.queue(g.refs[row], keys.At(row), lane, item, in.signs[row])
			} else if item != nil {
				g.addMember(fixed, g.members.OpenAt(keys, row), lane, item, in.signs[row])
			}
		}
	}
	g.Settle()
	return g.refs
}

// Settle finishes the merges that BeginMerge has begun.
func (g *Groups) Settle() { g.bags.settle(g.sizeOfSet) }

func (g *Groups) sizeOfSet(r state.Ref, lane int) []byte {
	return g.Table.Edit(r)[g.header+g.plan.sets[lane].distinctAt:][:8]
}

// bag returns the values of one of a group's bags, until the next call; see bags.appendAll.
func (g *Groups) bag(r state.Ref, lane int, drop bool) []state.Ref {
	g.name = appendBagName(g.name[:0], lane, g.Table.Key(r))
	g.values = g.bags.appendAll(g.values[:0], g.name, int(getInt(g.Table.Value(r)[g.header+g.plan.sets[lane].distinctAt:])), drop)
	return g.values
}

func (g *Groups) addMember(fixed []byte, sets state.Set, lane int, item []byte, delta int64) {
	set, plan := sets.Lane(lane), &g.plan.sets[lane]
	if plan.keep != keepAll {
		held := set.First()
		if held == 0 {
			set.Insert(item, nil)
		} else if order := bytes.Compare(item, g.members.Item(held)); order != 0 && order > 0 == (plan.keep == keepGreatest) {
			set.Insert(item, nil)
			g.members.Delete(held)
		}
		return
	}
	switch set.Add(item, delta) {
	case 0:
		addInt(fixed[plan.distinctAt:], -1)
	case delta:
		addInt(fixed[plan.distinctAt:], 1)
	}
}

// sets returns a group's ordered sets. A plan that has none spares the lookup.
func (g *Groups) sets(r state.Ref) (sets state.Set) {
	if slices.Contains(g.bagged, false) {
		sets = g.members.Find(g.Table.Key(r))
	}
	return sets
}

// Void reports whether a group's rows and retractions cancel out.
func (g *Groups) Void(r state.Ref) bool {
	return !slices.ContainsFunc(g.Table.Value(r)[g.header:], func(b byte) bool { return b != 0 })
}

// Export appends a group, less its header, in the form that Merge reads:
// the fixed state, then the lane, count, length and bytes of each single value.
func (g *Groups) Export(dst []byte, r state.Ref) []byte {
	dst = append(dst, g.Table.Value(r)[g.header:]...)
	sets := g.sets(r)
	for lane, bagged := range g.bagged {
		if bagged {
			for _, value := range g.bag(r, lane, false) {
				dst = appendExported(dst, lane, g.bags.count(value), g.bags.values.Key(value)[len(g.name):])
			}
			continue
		}
		g.values = slices.AppendSeq(g.values[:0], sets.Lane(lane).All())
		for _, member := range g.values {
			dst = appendExported(dst, lane, g.members.Count(member), g.members.Item(member))
		}
	}
	return dst
}

func appendExported(dst []byte, lane int, count int64, item []byte) []byte {
	dst = binary.AppendVarint(append(dst, byte(lane)), count)
	return append(binary.AppendUvarint(dst, uint64(len(item))), item...)
}

// ExportedRows returns Rows of the group that was exported.
func ExportedRows(exported []byte) int64 { return getInt(exported) }

// Merge adds an exported group to a group. If sign is -1 it takes it away, which only a plan that retracts can do.
func (g *Groups) Merge(r state.Ref, exported []byte, sign int64) {
	g.BeginMerge(r, exported, sign)
	g.Settle()
}

// BeginMerge is Merge for many groups in a row, and faster. Call Settle before any of them is read or deleted.
func (g *Groups) BeginMerge(r state.Ref, exported []byte, sign int64) {
	var sets state.Set
	fixed := g.Table.Edit(r)[g.header:]
	addInt(fixed, sign*getInt(exported))
	for _, part := range g.plan.parts {
		part.merge(fixed[part.at:], exported[part.at:], sign)
	}
	for rest := exported[g.plan.size:]; len(rest) > 0; {
		count, countSize := binary.Varint(rest[1:])
		size, sizeSize := binary.Uvarint(rest[1+countSize:])
		lane, item := int(rest[0]), rest[1+countSize+sizeSize:][:size]
		if g.bagged[lane] {
			g.bags.queue(r, g.Table.Key(r), lane, item, sign*count)
		} else {
			// A retraction may have deleted the last item, and so the set.
			if sets == (state.Set{}) || g.plan.retracts {
				sets = g.members.Open(g.Table.Key(r))
			}
			g.addMember(fixed, sets, lane, item, sign*count)
		}
		rest = rest[1+countSize+sizeSize+len(item):]
	}
}

// Results appends a group's result for each call to that call's column. A result that does not fit its type is NULL,
// and failed is the index of the first such call, or -1.
func (g *Groups) Results(r state.Ref, columns []*batch.Column) (failed int) {
	g.current.fixed, g.current.sets, failed = g.Table.Value(r)[g.header:], g.sets(r), -1
	for i, finish := range g.plan.finishes {
		if !finish(&g.current, columns[i]) {
			if columns[i].AppendNull(); failed < 0 {
				failed = i
			}
		}
	}
	return failed
}

// Delete removes a group.
func (g *Groups) Delete(r state.Ref) {
	sets := g.sets(r)
	g.refs = g.refs[:0]
	for lane, bagged := range g.bagged {
		if !bagged {
			g.refs = slices.AppendSeq(g.refs, sets.Lane(lane).All())
			continue
		}
		for _, value := range g.bag(r, lane, true) {
			g.bags.delete(value)
		}
	}
	g.members.DeleteAll(g.refs)
	g.Table.Delete(r)
}

// Clear removes all groups.
func (g *Groups) Clear() {
	g.Table.Clear()
	g.members.Clear()
	g.bags.clear()
}
