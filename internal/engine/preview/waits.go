package preview

import (
	"slices"

	"streamer/internal/batch"
	"streamer/internal/engine/flow"
	"streamer/operators"
	"streamer/topology"
)

// Every input ends here, so facts wait until the tables that the plan fills for them are whole.

// watchTables collects the rows of those tables.
func (p *driver) watchTables() {
	p.tables = map[string]*shownRows{}
	for _, w := range p.plan.Waits {
		if len(w.Own) == 0 || !w.Lookup.Fixed() {
			continue
		}
		own, in := w.Own[0], w.Own[0].Target.Input
		if p.waits = append(p.waits, w); p.tables[own.Name] == nil {
			table := &shownRows{target: own.Target, stream: operators.Stream{Ports: in.Ports, Changes: in.Keyed, Key: in.Key},
				rows: batch.New(in.Ports)}
			p.tables[own.Name], p.shown = table, append(p.shown, table)
		}
	}
}

// endWait is for when no shard has anything to do. It lets the rows of one lookup go whose table waits for no other.
func (p *driver) endWait() bool {
	i := slices.IndexFunc(p.waits, func(w *topology.Wait) bool {
		filling := p.plan.FillingOf(w.Own[0].Target)
		return !slices.ContainsFunc(p.waits, func(other *topology.Wait) bool {
			if other.InState {
				return slices.Contains(filling.Queues, operators.HoldOf(other.Step))
			}
			return slices.ContainsFunc(other.Sources, func(step string) bool { _, fills := filling.Topics[step]; return fills })
		})
	})
	if i < 0 {
		return false
	}
	p.waits = slices.Delete(p.waits, i, i+1)
	for _, s := range p.shards {
		s.dirty = true
	}
	return true
}

func (p *driver) holdsBack(source *topology.Source) bool {
	return slices.ContainsFunc(p.waits, func(w *topology.Wait) bool { return !w.InState && slices.Contains(w.Sources, source.Step) })
}

// Ticket implements operators.Gate.
func (p *driver) Ticket() int64 { return 0 }

// Cleared implements operators.Gate.
func (p *driver) Cleared(step string, _ int64) bool {
	return !slices.ContainsFunc(p.waits, func(w *topology.Wait) bool { return w.Step == step })
}

func (p *driver) tableRows(table string) *batch.Batch { return p.tables[table].final() }

// releaseAll passes on the rows that may go after waiting in state.
func (s *shard) releaseAll() error {
	for {
		if rows, err := s.flow.Release(); rows == 0 || err != nil {
			return err
		}
		if err := s.showSeen(); err != nil {
			return err
		}
	}
}

func (s *shard) mayRelease() bool {
	for node, since := range s.flow.Queues() {
		// What is no part of a step is a sorter, which waits for nothing.
		if step := flow.StepOf(node); since != flow.Empty && (node == step || node == operators.HoldOf(step) && s.driver.Cleared(step, 0)) {
			return true
		}
	}
	return false
}
