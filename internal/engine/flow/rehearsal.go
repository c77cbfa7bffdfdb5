package flow

import (
	"errors"
	"slices"

	"streamer/internal/batch"
	"streamer/internal/workers"
	"streamer/operators"
)

// Rows that are enough for several batches are first rehearsed: idle cores take a batch each through their own copies of
// the pure nodes behind the source, and note what those give. The flow then runs the batches one by one, as it always does,
// and a node that has been rehearsed only repeats its calls. So order, counts, red links and traces stay as on one core.

// understudy rehearses one batch.
type understudy struct {
	rows  batch.Batch
	parts map[*node]*part
}

// part is an understudy's copy of one node. It is that copy's operators.Output.
type part struct {
	operator operators.Operator
	// in is the batch that calls and err are for, or nil.
	in    *batch.Batch
	calls []call
	err   error
}

// call is one to Emit, to Reject if it has failures, or to Count if it has no rows.
type call struct {
	rows     *batch.Batch
	route    int
	failures *batch.Failures
	outcome  string
	count    int
}

// errOverwritten ends the rehearsal of a node that has used a batch again.
var errOverwritten = errors.New("a route has had rows already")

func (p *part) Emit(route int, rows *batch.Batch) error {
	if slices.ContainsFunc(p.calls, func(c call) bool { return c.emits() && c.route == route }) {
		return errOverwritten
	}
	p.calls = append(p.calls, call{rows: rows, route: route})
	return nil
}

func (p *part) Reject(rows *batch.Batch, failures *batch.Failures) error {
	p.calls = append(p.calls, call{rows: rows, failures: failures})
	return nil
}

func (p *part) Count(outcome string, rows int) {
	p.calls = append(p.calls, call{outcome: outcome, count: rows})
}

func (c call) emits() bool { return c.rows != nil && c.failures == nil }

// emitInBatches emits a source's rows, however many they are.
func (n *node) emitInBatches(rows *batch.Batch) error {
	f, batches := n.step.flow, (rows.Len()+batch.Size-1)/batch.Size
	if batches <= 1 {
		return n.Emit(0, rows)
	}
	cast, err := f.cast(n, batches)
	if err != nil {
		return err
	}
	for i, u := range cast {
		from, to := workers.Part(i, batches, rows.Len())
		u.rows.View(rows, from, to)
		for _, p := range u.parts {
			p.in = nil
		}
	}
	if width := workers.Width(); width > 1 && len(cast[0].parts) > 0 {
		workers.Each(width, batches, func(i int) { cast[i].rehearse(n, 0, &cast[i].rows) })
	}
	defer func() { f.cue = nil }()
	for _, f.cue = range cast {
		if err := n.Emit(0, &f.cue.rows); err != nil {
			return err
		}
	}
	return nil
}

// cast returns so many understudies for a source.
func (f *Flow) cast(source *node, count int) ([]*understudy, error) {
	for len(source.cast) < count {
		u := &understudy{parts: map[*node]*part{}}
		if err := u.learn(source, f.config.Runtime); err != nil {
			return nil, err
		}
		source.cast = append(source.cast, u)
	}
	return source.cast[:count], nil
}

// learn makes a part for each node that the rows of n reach through pure nodes alone.
func (u *understudy) learn(n *node, rt *operators.Runtime) error {
	for _, edges := range n.routes {
		for _, e := range edges {
			if e.to.plan == nil || !e.to.plan.Pure || e.exchange != nil {
				continue
			}
			operator, err := e.to.plan.New(rt)
			if u.parts[e.to] = (&part{operator: operator}); err == nil {
				err = u.learn(e.to, rt)
			}
			if err != nil {
				return e.to.step.blame(err)
			}
		}
	}
	return nil
}

func (u *understudy) rehearse(n *node, route int, rows *batch.Batch) {
	for _, e := range n.routes[route] {
		p := u.parts[e.to]
		if p == nil || rows.Len() == 0 {
			continue
		}
		p.in, p.calls = rows, p.calls[:0]
		if p.err = p.operator.Process(rows, p); errors.Is(p.err, errOverwritten) {
			u.forget(e.to)
			continue
		}
		for _, c := range p.calls {
			if c.emits() {
				u.rehearse(e.to, c.route, c.rows)
			}
		}
	}
}

// forget leaves a node, and so those behind it, to the flow from now on.
func (u *understudy) forget(n *node) {
	if u.parts[n] == nil {
		return
	}
	delete(u.parts, n)
	for _, edges := range n.routes {
		for _, e := range edges {
			u.forget(e.to)
		}
	}
}

// repeat makes the calls that a node has made for these rows in its rehearsal, if it has had one.
// A step that holds a traced row runs by itself, as it may have more to tell.
func (u *understudy) repeat(n *node, rows *batch.Batch) (repeated bool, err error) {
	if u == nil {
		return false, nil
	}
	p := u.parts[n]
	if p == nil || p.in != rows || n.Following() {
		return false, nil
	}
	for _, c := range p.calls {
		switch {
		case c.emits():
			err = n.Emit(c.route, c.rows)
		case c.failures != nil:
			err = n.Reject(c.rows, c.failures)
		default:
			n.Count(c.outcome, c.count)
		}
		if err != nil {
			return true, err
		}
	}
	return true, p.err
}
