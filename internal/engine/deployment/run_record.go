package deployment

import (
	"maps"
	"slices"

	"streamer/internal/expr"
	"streamer/topology"
)

// RunRecord is what a shard knows of the run that it is part of. A run lasts until all its shards have stopped
// cleanly: a process that joins it, or resumes it after a crash, is not a new one.
type RunRecord struct {
	Number int64 `json:"number"`
	// Variables holds the mapping variables that earlier runs saved, and Changes what this shard has done to them since.
	Variables map[string]string `json:"variables,omitempty"`
	Changes   string            `json:"changes,omitempty"`
	Ended     bool              `json:"ended,omitempty"`
}

// CurrentRun returns the run that a process joins: the last one, or the next if that has ended.
func CurrentRun(plan *topology.Plan, checkpoints []*Checkpoint) (RunRecord, error) {
	var last RunRecord
	for _, c := range checkpoints {
		if c != nil && c.Run.Number > last.Number {
			last = RunRecord{Number: c.Run.Number, Variables: c.Run.Variables}
		}
	}
	// Shards that have not got as far as the last run have nothing to add to it.
	inLast := slices.DeleteFunc(slices.Clone(checkpoints), func(c *Checkpoint) bool { return c == nil || c.Run.Number < last.Number })
	if slices.ContainsFunc(inLast, func(c *Checkpoint) bool { return !c.Run.Ended }) {
		return last, nil
	}
	store, err := last.Open(plan)
	changed := false
	for _, c := range inLast {
		if err == nil {
			changed, err = changed || c.Run.Changes != "", store.Merge(c.Run.Changes)
		}
	}
	if err != nil {
		return last, err
	}
	if last.Number++; changed {
		last.Variables = store.Values()
	}
	return last, nil
}

// Open returns the variables as they stand in the record.
func (r RunRecord) Open(plan *topology.Plan) (*expr.VariableStore, error) {
	start := map[string]string{}
	maps.Copy(start, plan.Variables)
	maps.Copy(start, r.Variables)
	store, err := expr.NewVariableStore(plan.Env.Variables, start, plan.Zone)
	if err != nil {
		return nil, err
	}
	return store, store.Merge(r.Changes)
}
