package state

import "math"

// Summary is what a checkpoint says of a store, for those who restore or follow it.
type Summary struct {
	// Sum starts at random, and takes in each chunk that is logged. So a copy that reaches it, by applying the chunks
	// since its snapshot, has missed none, has none that was aborted, and is of this very state. It is never 0.
	Sum      uint64 `json:"sum,string"`
	LogBytes int64  `json:"log_bytes"`
	// Sets lets a follower keep its trees linked, where linking them at a takeover would take long.
	Sets []SetLayout `json:"sets,omitempty"`
}

// SetLayout says that a table holds the items of a Sorted.
type SetLayout struct {
	Node   string `json:"node"`
	Suffix string `json:"suffix"`
	Layout
}

// Sum returns the Sum of Summary.
func (s *Store) Sum() uint64 { return s.logSum }

// Summary describes the store as of its last Log.
func (s *Store) Summary() Summary {
	summary := Summary{Sum: s.logSum, LogBytes: s.logBytes}
	for _, t := range s.tables {
		if t.durable && t.sorted != nil && t.memory() >= leastSaved/16 {
			summary.Sets = append(summary.Sets, SetLayout{t.node, t.suffix, t.sorted.layout()})
		}
	}
	return summary
}

// Adopt is for a store that has applied the log up to a summary. A zero one is that of a release which wrote none.
func (s *Store) Adopt(summary Summary) {
	if summary.Sum != 0 {
		s.logSum, s.logBytes = summary.Sum, summary.LogBytes
	}
	for _, set := range summary.Sets {
		s.Sorted(set.Node, set.Suffix, set.Layout)
	}
}

// HastenAll makes the next Due of each table look at all its entries, as their deadlines may be reckoned in another way.
func (s *Store) HastenAll() {
	for _, t := range s.tables {
		for n := range t.pages {
			t.pages[n].due = math.MinInt64
		}
	}
}
