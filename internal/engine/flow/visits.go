package flow

import (
	"slices"

	"streamer/internal/batch"
	"streamer/internal/lineage"
)

// visit is the span of a traced record while its rows are inside a step. It moves with them to other shards.
type visit struct {
	lineage.Span
	// At is the position of the rows that the visit waits for.
	At batch.Position
	// Deleting is true if the row came as a delete.
	Deleting bool
	// Into and EventTime say which row of an aggregator this one has gone into.
	Into      *batch.Position
	EventTime int64
	// Partners holds the positions of the rows that it is joined with.
	Partners []batch.Position
	// Onward holds the positions under which its rows have left the step.
	Onward []batch.Position
}

const filterBits = 16

// visits is the traced rows inside one step, by position. The zero value has none.
type visits struct {
	at map[batch.Position][]*visit
	// filter has a bit set for each position in at, which spares nearly all other rows the map.
	filter []uint64
}

func filterBit(at batch.Position) (word int, bit uint64) {
	hash := (uint64(at.Offset) + uint64(at.Partition)<<32) * 0x9e3779b97f4a7c15 >> (64 - filterBits)
	return int(hash / 64), 1 << (hash % 64)
}

func (v *visits) any() bool { return len(v.at) > 0 }

func (v *visits) add(at batch.Position, added *visit) {
	if v.at == nil {
		v.at, v.filter = map[batch.Position][]*visit{}, make([]uint64, 1<<filterBits/64)
	}
	v.at[at] = append(v.at[at], added)
	v.mark(at)
}

func (v *visits) mark(at batch.Position) {
	word, bit := filterBit(at)
	v.filter[word] |= bit
}

func (v *visits) find(at batch.Position) []*visit {
	if word, bit := filterBit(at); word >= len(v.filter) || v.filter[word]&bit == 0 {
		return nil
	}
	return v.at[at]
}

// each visits the traced rows of a batch.
func (v *visits) each(rows []batch.Meta, see func(row int, found *visit)) {
	for row := range rows {
		for _, found := range v.find(rows[row].Position) {
			see(row, found)
		}
	}
}

// remove forgets the visits for which gone returns true.
func (v *visits) remove(gone func(*visit) bool) {
	if !v.any() {
		return
	}
	clear(v.filter)
	for at, list := range v.at {
		if v.at[at] = slices.DeleteFunc(list, gone); len(v.at[at]) == 0 {
			delete(v.at, at)
		} else {
			v.mark(at)
		}
	}
}
