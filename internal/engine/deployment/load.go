package deployment

import (
	"streamer/internal/engine/flow"
	"streamer/topology"
)

// Load is one reading of a topology's bounded sources. They, and the steps that only they feed, run on shard 0.
// Each new run makes a new load, which starts those steps empty; an interrupted run resumes its load.
type Load struct {
	// Millis is when the load began. It is the time in its rows' versions, and 0 before the first.
	Millis int64 `json:"millis,omitempty"`
	// Fingerprint sums up the sources and steps. A load can be resumed only while it stays the same.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Appended is true once rows were committed that a second reading would double.
	Appended bool `json:"appended,omitempty"`
	// Rows sums up the load's commits, also those before an interruption.
	Rows Tally `json:"rows,omitzero"`
	// Counts is the same by step, and Yields holds each whole target's Yield in the last load that replaced it.
	Counts flow.Counts        `json:"counts,omitempty"`
	Yields map[string]float64 `json:"yields,omitempty"`
	// Done is true once all rows are delivered, and whole tables and files are in place.
	Done bool `json:"done,omitempty"`
}

// Loaded returns the mean share of the bounded sources that has been read, or -1 outside a load.
func (c *Checkpoint) Loaded() float64 {
	share, sources := 0.0, 0
	for _, source := range c.Sources {
		if place := source.Place; place.Ended {
			share, sources = share+1, sources+1
		} else if source.Topic == "" {
			if sources++; place.Size > 0 {
				share += float64(place.Read) / float64(place.Size)
			}
		}
	}
	if c.Load.Done || c.Load.Millis == 0 || sources == 0 {
		return -1
	}
	return share / float64(sources)
}

// BoundedPlace is how far a bounded source has been read.
type BoundedPlace struct {
	// Part and Offset are the position of the last row.
	Part   int32 `json:"part"`
	Offset int64 `json:"offset"`
	Ended  bool  `json:"ended,omitempty"`
	// Bookmark is what a sources.Bookmarked reader needs beside the position.
	Bookmark string `json:"bookmark,omitempty"`
	// Read and Size give the share that has been read.
	Read int64 `json:"read"`
	Size int64 `json:"size"`
}

// Tally is what became of the rows that were read, over all steps.
type Tally struct {
	Read        int64 `json:"read"`
	DeadLetters int64 `json:"dead_letters"`
	Written     int64 `json:"written"` // deletes too
}

// Plus returns the tally with a plan's counts added.
func (t Tally) Plus(plan *topology.Plan, counts flow.Counts) Tally {
	for _, source := range plan.Sources {
		t.Read += counts[source.Step][flow.In]
	}
	t.DeadLetters += counts.Total(flow.DeadLetters)
	t.Written += counts.Total(flow.Written) + counts.Total(flow.Deleted)
	return t
}

// AllFailed reports whether rows were read, and all of them became dead letters.
func (t Tally) AllFailed() bool { return t.Read > 0 && t.DeadLetters >= t.Read && t.Written == 0 }
