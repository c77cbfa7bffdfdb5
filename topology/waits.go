package topology

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"streamer/internal/sources"
	"streamer/internal/sqldb"
	"streamer/lookup"
	"streamer/operators"
	"streamer/sinks"
)

// Facts wait for the tables that they look rows up in. Where the topology fills such a table itself, that is a
// dependency like a link, and none is added that would close a circle.

// Wait is one step's use of a lookup in a database. Which other feeds fill its tables shows only when it runs.
type Wait struct {
	Step   string
	Lookup *lookup.Definition
	// Sources names those whose rows reach the step.
	Sources []string
	// Own holds the tables of this topology that it waits for.
	Own []OwnTable
	// InState is true if its rows wait for those in the step's state. Otherwise they wait by not being read.
	InState bool
	// Unawaited holds the targets whose tables it reads as they are.
	Unawaited []*Target
}

// OwnTable is a table that a topology both fills and reads.
type OwnTable struct {
	lookup.Table
	Target *Target
	// Unpublished is true of a table that each load replaces, and whose new rows are read before they are in place.
	Unpublished bool
}

// Filling is the way by which rows come to a table. Checkpoints hold it, for the feeds that wait for the table.
type Filling struct {
	Step string `json:"step"`
	// Topics holds the topic of each source step, which is empty for a bounded one.
	Topics map[string]string `json:"topics"`
	// Hops is the most times that a row stops on its way, in the exchange or in one of the nodes in Queues.
	Hops   int      `json:"hops,omitempty"`
	Queues []string `json:"queues,omitempty"`
	// Aggregates is true if results may be left in state during a backlog.
	Aggregates bool `json:"aggregates,omitempty"`
	// DelayedBy names a step that keeps rows until the watermark has passed them, so that nothing waits for the table.
	DelayedBy string `json:"delayed_by,omitempty"`
}

// FillingOf describes the way to a target.
func (p *Plan) FillingOf(target *Target) Filling {
	f := Filling{Step: target.Node.Step, Topics: map[string]string{}}
	above := p.declaredAs(f.Step).above()
	for _, source := range p.Sources {
		if above[p.declaredAs(source.Step)] {
			f.Topics[source.Step] = source.Topic
		}
	}
	byNode, byStep := map[*operators.Node]int{}, map[string]int{}
	for _, n := range p.Nodes {
		d := p.declaredAs(n.Step)
		if !above[d] {
			continue
		}
		hops := 0
		if len(n.Inputs) == 0 {
			hops = byStep[n.Step] // a red link follows every node of its step
		}
		for _, link := range n.Inputs {
			if hops = max(hops, byNode[link.From]); link.Shuffle != nil {
				hops = max(hops, byNode[link.From]+1)
			}
		}
		if _, looksUp := d.operator.config.(operators.Enricher); looksUp && n.Scope == operators.OwnRecord || n.Portions {
			hops, f.Queues = hops+1, append(f.Queues, n.Name)
		}
		if delayer, ok := d.operator.config.(operators.Delayer); ok && delayer.Delays() && !d.bounded() {
			f.DelayedBy = n.Step
		}
		byNode[n], byStep[n.Step], f.Aggregates = hops, max(byStep[n.Step], hops), f.Aggregates || n.Groups != nil
	}
	f.Hops = byNode[target.Node]
	return f
}

// Shuffled reports whether a step's rows may have come from other shards.
func (p *Plan) Shuffled(step string) bool {
	above := p.declaredAs(step).above()
	return slices.ContainsFunc(p.Nodes, func(n *operators.Node) bool {
		return slices.ContainsFunc(n.Inputs, func(link operators.Link) bool { return link.Shuffle != nil }) && above[p.declaredAs(n.Step)]
	})
}

// FillersOf names the sources that a wait needs to have been read.
func (p *Plan) FillersOf(w *Wait) (steps []string) {
	for _, own := range w.Own {
		steps = append(steps, p.declaredAs(own.Target.Node.Step).sources()...)
	}
	return steps
}

// FactsFirst visits the topic sources, each after all that wait for it. Ends that are taken in this order have every
// change that a fact before its own end needs. A source may be visited several times; fills is true if another waits for it.
func (p *Plan) FactsFirst(visit func(source *Source, fills bool) error) error {
	var descend func(path []string) error
	descend = func(path []string) error {
		step := path[len(path)-1]
		if source := p.SourceNamed(step); !source.Bounded {
			if err := visit(source, len(path) > 1); err != nil {
				return err
			}
		}
		for _, w := range p.Waits {
			for _, filler := range p.FillersOf(w) {
				if !slices.Contains(w.Sources, step) || slices.Contains(path, filler) {
					continue
				}
				if err := descend(append(slices.Clip(path), filler)); err != nil {
					return err
				}
			}
		}
		return nil
	}
	filling := map[string]bool{}
	for _, w := range p.Waits {
		for _, filler := range p.FillersOf(w) {
			filling[filler] = true
		}
	}
	for _, last := range []bool{false, true} {
		for _, source := range p.Sources {
			if filling[source.Step] != last {
				continue
			}
			if err := descend([]string{source.Step}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *Topology) declaredAs(step string) *declared {
	return t.steps[slices.IndexFunc(t.steps, func(d *declared) bool { return d.name.Value == step })]
}

// reach returns a step, and all that it depends on by its links and by more.
func (d *declared) reach(more map[*declared][]*declared) map[*declared]bool {
	found := map[*declared]bool{}
	for queue := []*declared{d}; len(queue) > 0; queue = queue[1:] {
		if next := queue[0]; !found[next] {
			found[next], queue = true, append(queue, more[next]...)
			for _, l := range next.links {
				queue = append(queue, l.step)
			}
		}
	}
	return found
}

func (d *declared) above() map[*declared]bool { return d.reach(nil) }

func (d *declared) roots() []*declared {
	return slices.DeleteFunc(slices.Collect(maps.Keys(d.above())), func(step *declared) bool { return len(step.links) > 0 })
}

func (d *declared) sources() (names []string) {
	for _, root := range d.roots() {
		names = append(names, root.name.Value)
	}
	slices.Sort(names)
	return names
}

func (d *declared) bounded() bool {
	return !slices.ContainsFunc(d.roots(), func(root *declared) bool {
		config, isSource := root.operator.config.(*sources.Config)
		return isSource && config.Topic.Set()
	})
}

// fillerOf returns the step that writes a table, or nil.
func (p *planning) fillerOf(table lookup.Table) *declared {
	for _, d := range p.steps {
		if d.table() == "" || sqldb.BareName(d.table()) != sqldb.BareName(table.Name) {
			continue
		}
		if table.ID == "" || p.catalog.Services == nil {
			if sqldb.ParseName(d.table()) == sqldb.ParseName(table.Name) {
				return d
			}
			continue
		}
		if id, err := p.catalog.Services.TableID(p.ctx, d.table()); err != nil {
			p.outage = err
		} else if id == table.ID {
			return d
		}
	}
	return nil
}

// await decides how a step waits for a lookup's tables, and reports whether it must keep rows in state for that.
func (p *planning) await(step *declared, definition *lookup.Definition, canHold bool) (hold bool) {
	if len(definition.Tables()) == 0 {
		return false
	}
	w := &Wait{Step: step.name.Value, Lookup: definition, Sources: step.sources()}
	var needed []*declared
	for _, table := range definition.Tables() {
		filler := p.fillerOf(table)
		if filler == nil {
			continue
		}
		own, needs, obstacle := p.awaitTable(step, filler, table)
		shares := slices.ContainsFunc(needs, func(need *declared) bool {
			reached := need.reach(p.awaited)
			return slices.ContainsFunc(step.roots(), func(root *declared) bool { return reached[root] })
		})
		if obstacle == "" && shares && !canHold {
			obstacle = "a source feeds both; a lookup step would wait, unlike an unconnected lookup"
		}
		if obstacle != "" {
			p.Notes = append(p.Notes, fmt.Sprintf("step %s does not wait for table %s, as %s", w.Step, table.Name, obstacle))
			p.unawaited[w] = append(p.unawaited[w], filler)
			continue
		}
		w.Own, needed, w.InState = append(w.Own, own), append(needed, needs...), w.InState || shares
	}
	waiters := step.roots()
	if w.InState {
		waiters = []*declared{step}
	}
	for _, waiter := range waiters {
		p.awaited[waiter] = append(p.awaited[waiter], needed...)
	}
	p.Waits = append(p.Waits, w)
	return w.InState
}

// awaitTable returns the steps that must have done their part before a table can be read, or why they never would have.
func (p *planning) awaitTable(step, filler *declared, table lookup.Table) (own OwnTable, needs []*declared, obstacle string) {
	if p.plannable(filler, map[*declared]bool{}) {
		p.step(filler)
	}
	i := slices.IndexFunc(p.Targets, func(t *Target) bool { return t.Node.Step == filler.name.Value })
	switch {
	case filler.above()[step]:
		return own, nil, fmt.Sprintf("step %s fills it from this step's rows", filler.name.Value)
	case i < 0 || filler.reach(p.awaited)[step]:
		return own, nil, fmt.Sprintf("step %s, which fills it, waits for this step", filler.name.Value)
	}
	own, needs = OwnTable{Table: table, Target: p.Targets[i]}, []*declared{filler}
	if table.ID == "" {
		return own, needs, "" // in memory, every input ends
	}
	if delayer := p.FillingOf(own.Target).DelayedBy; delayer != "" {
		return own, nil, fmt.Sprintf("step %s keeps its rows back until the watermark has passed them", delayer)
	}
	if own.Unpublished = own.Target.Whole() && step.bounded() && !table.Indirect; own.Unpublished || !own.Target.Whole() {
		return own, needs, ""
	}
	needs = slices.DeleteFunc(slices.Clone(p.steps), func(d *declared) bool { return !d.bounded() })
	if slices.ContainsFunc(needs, func(need *declared) bool { return need.reach(p.awaited)[step] }) {
		return own, nil, "that is replaced only when the load ends, which takes this step"
	}
	return own, needs, ""
}

// call is a step's use of an unconnected lookup.
type call struct {
	step   *declared
	lookup *operators.CallableLookup
}

// noteCalls takes the lookups that are compiled for those of a step, until done is called.
func (p *planning) noteCalls(step *declared) (done func()) {
	outer := p.Env.Calls
	p.Env.Calls = func(name string) {
		if c := (call{step, p.lookups[strings.ToLower(name)]}); !slices.Contains(p.calls, c) {
			p.calls = append(p.calls, c)
		}
	}
	return func() { p.Env.Calls = outer }
}

// finishWaits adds what needs every step to have been planned.
func (p *planning) finishWaits() {
	for _, c := range p.calls {
		p.await(c.step, c.lookup.Definition(), false)
	}
	for _, w := range p.Waits {
		for _, step := range p.FillersOf(w) {
			topic := p.SourceNamed(step).Topic
			if writer := p.writerOf(sinks.Place{Topic: topic}); topic != "" && writer != nil {
				p.Notes = append(p.Notes,
					fmt.Sprintf("step %s waits for what is in topic %s, and not for rows on their way to step %s, which writes it; "+
						"to wait for those too, link the steps directly", w.Step, topic, writer.Node.Step))
			}
		}
	}
	for w, fillers := range p.unawaited {
		for _, target := range p.Targets {
			if slices.Contains(fillers, p.declaredAs(target.Node.Step)) {
				w.Unawaited = append(w.Unawaited, target)
			}
		}
	}
}

// ReadsOldRows reports whether a lookup reads a target's live table during a rebuild.
func (p *Plan) ReadsOldRows(target *Target) bool {
	return slices.ContainsFunc(p.Waits, func(w *Wait) bool {
		return slices.Contains(w.Unawaited, target) ||
			slices.ContainsFunc(w.Own, func(own OwnTable) bool { return own.Target == target && own.Indirect })
	})
}
