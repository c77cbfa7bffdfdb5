package state

// A segment is free once its last piece has gone. The few that outlive their neighbours are moved, by a cursor
// that goes round all frames.
const (
	// sparseSegment is the most that a segment holds whose pieces are moved. So a file takes at most three times its pieces.
	sparseSegment = segmentSize / 3
	// tidyPace is how many bytes the cursor passes for each that is written.
	tidyPace = 8
)

type tidyCursor struct {
	set, frame int
	paidUpTo   int64 // in disk.appended
}

// frames returns all of a table's.
func (t *Table) frames() []*frames {
	if t.sorted != nil {
		return append(t.sorted.groups.frames(), &t.cells)
	}
	return []*frames{&t.cells, t.index}
}

func (s *Store) tidy() {
	d, c := s.pager.disk, &s.tidied
	budget := tidyPace * (d.appended - c.paidUpTo)
	if budget < tidyPace*segmentSize {
		return
	}
	var sets []*frames
	for _, t := range s.tables {
		sets = append(sets, t.frames()...)
	}
	for ; budget > 0 && c.set < len(sets) && d.ready(); c.frame++ {
		if f := sets[c.set]; c.frame < len(f.all) {
			budget -= int64(f.all[c.frame].size)
			f.tidy(&f.all[c.frame])
		} else {
			c.set, c.frame = c.set+1, -1
		}
	}
	if c.paidUpTo = d.appended; c.set >= len(sets) {
		c.set, c.frame = 0, 0
	}
}

func (f *frames) tidy(fr *frame) {
	d := f.pager.disk
	for k := range fr.where {
		if at := f.location(fr, k); *at != 0 && at.segment() != d.open && d.segments[at.segment()].live <= sparseSegment {
			if piece, hash := f.pager.read(*at, fr.sizeOf(k)); !d.replace(at, piece, hash) {
				return
			}
		}
	}
}
