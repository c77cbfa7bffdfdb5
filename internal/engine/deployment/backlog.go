package deployment

import "streamer/internal/engine/flow"

// Backlog is what a shard has committed and not delivered. Reports do not count it as done.
type Backlog struct {
	// Rows is the part of the checkpoint's counts that is still in the outbox.
	Rows flow.Counts `json:"rows"`
	// Sources holds, by step, where the last commit stood whose rows have all been delivered.
	Sources map[string]Delivered `json:"sources,omitempty"`
}

// Delivered is how far a source's records have had all their effects.
type Delivered struct {
	Passed int64 `json:"passed"`
	// Newest is Kafka's timestamp of the newest of them, in ms.
	Newest int64 `json:"newest,omitempty"`
}

// Reached sums up each source's progress.
func (c *Checkpoint) Reached() map[string]Delivered {
	reached := make(map[string]Delivered, len(c.Sources))
	for _, source := range c.Sources {
		sum := reached[source.Step]
		for _, progress := range source.Partitions {
			sum = Delivered{sum.Passed + progress.Offset - progress.First, max(sum.Newest, progress.RecordTime)}
		}
		reached[source.Step] = sum
	}
	return reached
}

// UndeliveredRows counts the rows and deletes in the outbox.
func (c *Checkpoint) UndeliveredRows() int64 {
	if c.Backlog == nil {
		return 0
	}
	return c.Backlog.Rows.Total(flow.Written) + c.Backlog.Rows.Total(flow.Deleted)
}

// UndeliveredOffsets returns, by source, how many committed offsets may still have rows in the outbox.
func (c *Checkpoint) UndeliveredOffsets() map[string]int64 {
	if c.Backlog == nil {
		return nil
	}
	offsets := map[string]int64{}
	for step, reached := range c.Reached() {
		if behind := reached.Passed - c.Backlog.Sources[step].Passed; behind > 0 {
			offsets[step] = behind
		}
	}
	for _, source := range c.Sources {
		if len(offsets) == 0 && source.Topic != "" {
			offsets[source.Step] = c.UndeliveredRows() // they came from other shards, or from a timer
		}
	}
	return offsets
}

// TotalLag is Lag with the offsets whose rows are not delivered yet.
func (c *Checkpoint) TotalLag() int64 {
	lag := c.Lag
	for _, offsets := range c.UndeliveredOffsets() {
		lag += offsets
	}
	return lag
}

// DoneCounts is Counts without the rows that are not delivered yet.
func (c *Checkpoint) DoneCounts() flow.Counts {
	counts := flow.Counts{}
	if counts.Add(c.Counts); c.Backlog == nil {
		return counts
	}
	for step, outcomes := range c.Backlog.Rows {
		for outcome, rows := range outcomes {
			counts.Add(flow.Counts{step: {outcome: -rows}})
		}
	}
	return counts
}
