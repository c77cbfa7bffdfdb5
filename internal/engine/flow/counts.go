package flow

// The outcomes that the engine counts. Operators add their own, such as operators.Filtered.
const (
	In          = "in"           // rows that reached a step; for a source, records read
	Out         = "out"          // rows that it passed on
	Rejected    = "rejected"     // rows that took its red link
	DeadLetters = "dead_letters" // those of them that went to the dead-letter topic
	Skipped     = "skipped"      // tombstones in a topic with no key, or after a delete
	Redriven    = "redriven"     // rows that it took back from the dead letters
	Written     = "written"      // rows that a target took
	Deleted     = "deleted"      // deletes that a target took
)

// Routed is the outcome of the rows that a router sent down a route.
func Routed(route string) string { return "route." + route }

// Counts holds rows by step and outcome.
type Counts map[string]map[string]int64

// Add adds other's counts to c.
func (c Counts) Add(other Counts) {
	for step, outcomes := range other {
		if c[step] == nil {
			c[step] = map[string]int64{}
		}
		for outcome, rows := range outcomes {
			c[step][outcome] += rows
		}
	}
}

// Total sums one outcome over all steps.
func (c Counts) Total(outcome string) (rows int64) {
	for _, outcomes := range c {
		rows += outcomes[outcome]
	}
	return rows
}

// TakeCounts returns what has been counted since the last call.
func (f *Flow) TakeCounts() Counts {
	counts := Counts{}
	for name, s := range f.steps {
		if len(s.counts) > 0 {
			counts[name], s.counts = s.counts, map[string]int64{}
		}
	}
	return counts
}
