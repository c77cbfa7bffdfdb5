package operators

import (
	"iter"

	"streamer/internal/batch"
	"streamer/state"
)

// waves orders a batch's rows so that none runs together with, or before, an earlier row of its group.
type waves struct {
	// places says where each row came among all the waves' rows. It is 0 for a row that was in none.
	places []int32

	last map[state.Ref]int32
	next []int32 // by row: the next of its group, or 0
	wave []int32
}

// of yields the first row of every group, then the second, and so on. A row whose group is 0 is left out.
func (w *waves) of(groups []state.Ref) iter.Seq[[]int32] {
	return func(yield func([]int32) bool) {
		w.link(groups)
		place := int32(0)
		for len(w.wave) > 0 && yield(w.wave) {
			following := w.wave[:0]
			for _, row := range w.wave {
				w.places[row] = place
				place++
				if w.next[row] != 0 {
					following = append(following, w.next[row])
				}
			}
			w.wave = following
		}
	}
}

func (w *waves) link(groups []state.Ref) {
	if w.last == nil {
		w.last = map[state.Ref]int32{}
	}
	w.places, w.next, w.wave = batch.Sized(w.places, len(groups)), batch.Sized(w.next, len(groups)), w.wave[:0]
	clear(w.places)
	clear(w.next)
	clear(w.last)
	for row, group := range groups {
		if group == 0 {
			continue
		}
		if last, seen := w.last[group]; seen {
			w.next[last] = int32(row)
		} else {
			w.wave = append(w.wave, int32(row))
		}
		w.last[group] = int32(row)
	}
}
