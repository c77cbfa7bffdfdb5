package operators

import "slices"

// KeyedBy returns the input of a target that has this key. That is the stream itself if it only grows or has the
// same key, as the versions of one key can always be compared. Otherwise several of the stream's rows may share a key
// of the target, or one row may move between two, so each key shows the newest of its live rows, or is deleted.
// Restated rows of a growing stream need none of that, if restating cannot change their key.
func KeyedBy(p *Planner, in Stream, key []int) (Stream, error) { return p.keyedBy(in, key, false) }

// keyedBy is KeyedBy. With eager, every upsert goes on, and not only the newest of each key in a commit.
func (p *Planner) keyedBy(in Stream, key []int, eager bool) (Stream, error) {
	if slices.ContainsFunc(in.Ports.Pick(key), numbersFacts) {
		return in, p.Step.Errorf("a lookup upstream has `restate`, and a table with no key cannot tell which row to rewrite; " +
			"add key: [PORT, …], or give the facts' source a key")
	}
	restated := func(port int) bool { return slices.Contains(in.From.Restated, in.Ports[port].Name) }
	if !in.Changes || containsAll(in.Key, key) && containsAll(key, in.Key) || in.From.Restated != nil && !slices.ContainsFunc(key, restated) {
		return in, nil
	}
	return p.rekey("newest", in, key, eager), nil
}

// rekey plans the nodes that give a changing stream another key. The last of them gets the given part.
func (p *Planner) rekey(part string, in Stream, key []int, eager bool) Stream {
	newest := ranking{in: in, group: key, limit: 1, newest: true, eager: eager, forgetAfter: in.ForgetAfter}
	out := in
	out.ForgetAfter = 0
	out.From, out.Route, out.Key = newest.plan(p, "before rekey", part), 0, withPorts(nil, key...)
	return out
}
