package sources

import (
	"cmp"
	"slices"
)

// mostStragglers bounds a checkpoint.
const mostStragglers = 8

// Straggler says that rows up to an offset were at most Behind their partition's event time, in µs.
type Straggler struct {
	Offset int64 `json:"offset"`
	Behind int64 `json:"behind"`
}

// Stragglers sums up the rows that came after a partition's watermark had passed them, and found their state still there.
// That was a matter of timing, so whoever reads them again has to wait for them. It is never changed in place, and may be nil.
type Stragglers struct {
	// List has rising offsets, each less far behind than the last.
	List []Straggler `json:"list"`
}

// from returns how far behind a row at an offset or after it may be.
func (s *Stragglers) from(offset int64) int64 {
	for i := 0; s != nil && i < len(s.List); i++ {
		if s.List[i].Offset >= offset {
			return s.List[i].Behind
		}
	}
	return 0
}

// With returns what covers the rows of both.
func (s *Stragglers) With(other *Stragglers) *Stragglers {
	if s == nil || other == nil {
		return cmp.Or(s, other)
	}
	all := slices.Concat(s.List, other.List)
	slices.SortFunc(all, func(a, b Straggler) int {
		return cmp.Or(cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.Behind, b.Behind))
	})
	var list []Straggler
	for _, next := range all {
		for len(list) > 0 && list[len(list)-1].Behind <= next.Behind {
			list = list[:len(list)-1]
		}
		list = append(list, next)
	}
	for len(list) > mostStragglers {
		nearest := 1
		for i := 2; i < len(list); i++ {
			if list[i-1].Behind-list[i].Behind < list[nearest-1].Behind-list[nearest].Behind {
				nearest = i
			}
		}
		list[nearest-1].Offset = list[nearest].Offset
		list = slices.Delete(list, nearest, nearest+1)
	}
	return &Stragglers{list}
}
