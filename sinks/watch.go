package sinks

import "encoding/json"

// Mark is a table at one moment, and how far a shard's deliveries to it had come by then.
type Mark struct {
	// Seen is the Store's own account of the table.
	Seen   json.RawMessage `json:"seen"`
	Millis int64           `json:"millis"`
	// Rows is History.Rows at the time. Commit is the last delivered one, and Offset its end in the outbox.
	Rows   int64 `json:"rows"`
	Commit int64 `json:"commit"`
	Offset int64 `json:"offset"`
}

// History is what a shard knows of a table that it writes. A Store compares the table with it.
type History struct {
	// Settled is old enough to be on the store's disk, and the outbox holds every block that came after it.
	Settled Mark `json:"settled,omitzero"`
	Latest  Mark `json:"latest,omitzero"`
	// Rows counts all that the shard has delivered. LastBlock is the ID of the last block, and LastCommit its commit.
	Rows       int64  `json:"rows"`
	LastBlock  string `json:"last_block,omitempty"`
	LastCommit int64  `json:"last_commit,omitempty"`
}

// Verdict is how a table stands to its History. A graver one is greater.
type Verdict int

// The verdicts.
const (
	// Intact is a table that shows no sign of a loss.
	Intact Verdict = iota
	// Edited is one whose rows may have been changed on purpose, so that no earlier block may be delivered again.
	Edited
	// Shaken is one that may have lost blocks since the Settled mark. Courier.Redeliver mends it.
	Shaken
	// Doubtful is one that has lost rows, by accident or on purpose.
	Doubtful
	// Lost is one that has lost rows by accident.
	Lost
)

// Finding is the outcome of a comparison.
type Finding struct {
	Verdict Verdict
	// Seen is for the next Mark.
	Seen json.RawMessage
	// Cause says what has happened to the table, as in "it has been dropped".
	Cause string
	// Missing is how many rows it lacks, or 0 if that is not known. Emptied is true if none of the earlier ones is left;
	// for a history with no mark, only if nothing but an accident explains that.
	Missing int64
	Emptied bool
	// Same is true if it is the very table that the history has seen, under whichever name.
	Same bool
	// Thinned is true if rows have at some time been deleted from it on purpose.
	Thinned bool
	// Redelivered counts the rows that Courier.Redeliver has sent.
	Redelivered int64
}
