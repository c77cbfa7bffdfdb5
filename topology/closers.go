package topology

import (
	"slices"

	"streamer/internal/batch"
	"streamer/operators"
)

// findClosers tells each source which nodes its watermark matters to.
func (p *Plan) findClosers() {
	for _, source := range p.Sources {
		moved := p.reach(source.Node, func(n *operators.Node) bool { return !n.HoldsTime })
		source.Withheld = slices.ContainsFunc(moved, func(n *operators.Node) bool { return n.Withholds })
		first := p.reach(source.Node, func(n *operators.Node) bool { return !n.HoldsTime && n.OpenFrom == nil })
		source.Closers = slices.DeleteFunc(first, func(n *operators.Node) bool { return n.OpenFrom == nil })
		if len(source.Closers) > 0 {
			source.OpenFrom = func(watermark int64) int64 {
				return source.OldestTaken(func(*operators.Node) int64 { return watermark })
			}
		}
	}
}

// reach returns the nodes that a node's rows get to, through those that pass and their steps' red links.
func (p *Plan) reach(from *operators.Node, passes func(*operators.Node) bool) (reached []*operators.Node) {
	passed, steps := map[*operators.Node]bool{from: true}, map[string]bool{from.Step: true}
	for _, n := range p.Nodes {
		if len(n.Inputs) == 0 && steps[n.Step] || slices.ContainsFunc(n.Inputs, func(link operators.Link) bool { return passed[link.From] }) {
			reached, passed[n], steps[n.Step] = append(reached, n), passes(n), true
		}
	}
	return reached
}

// OldestTaken returns the least event time that any of the source's Closers still takes, given each one's watermark.
func (s *Source) OldestTaken(watermarkOf func(*operators.Node) int64) int64 {
	oldest := batch.EndOfTime
	for _, n := range s.Closers {
		watermark := watermarkOf(n)
		if watermark != batch.NoTime && watermark != batch.EndOfTime {
			watermark = n.OpenFrom(watermark)
		}
		oldest = min(oldest, watermark)
	}
	return oldest
}

// Closes reports whether the source has a watermark that frees some state.
func (s *Source) Closes() bool { return s.Lateness.Limited && len(s.Closers) > 0 }
