package operators

// KeepFlags makes the nearest update strategies above a stream flag their rows, and reports whether some and all rows come from one.
// A node that holds rows does not keep their flags, so lostAt is such a node between a strategy and the stream, or nil.
func KeepFlags(s Stream) (some, all bool, lostAt *Node) {
	type finding struct {
		some, all bool
		lostAt    *Node
	}
	found := map[*Node]finding{}
	var above func(n *Node) finding
	above = func(n *Node) finding {
		if n.keepFlags != nil {
			n.keepFlags()
			return finding{some: true, all: true}
		}
		f, seen := found[n]
		if seen {
			return f
		}
		f.all = len(n.Inputs) > 0
		for _, link := range n.Inputs {
			input := above(link.From)
			if f.some, f.all = f.some || input.some, f.all && input.all; input.lostAt != nil {
				f.lostAt = input.lostAt
			}
		}
		if f.some && n.Fingerprint != "" {
			f.lostAt = n
		}
		found[n] = f
		return f
	}
	f := above(s.From)
	return f.some, f.all, f.lostAt
}

// Reviser returns a node whose results a changing stream carries, or nil if it has only its sources' own changes.
// Which of a result's revisions are passed on depends on when commits fall.
func (s Stream) Reviser() *Node {
	if !s.Changes {
		return nil
	}
	if s.From.Remembers() && !s.From.passesChanges || s.From.Restated != nil {
		return s.From
	}
	for _, link := range s.From.Inputs {
		if n := link.Reviser(); n != nil {
			return n
		}
	}
	return nil
}
