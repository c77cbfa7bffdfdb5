package ledger

import (
	"slices"

	"streamer/internal/batch"
	"streamer/internal/sources"
	"streamer/sinks"
)

// Dropped is the dismissed letters of one step and source partition. Their rows are known to have failed,
// and so are no loss when they fail in a replay. Rows that name no record have the zero Offsets.
type Dropped struct {
	Step string `json:"step"`
	sinks.Offsets
	Rows int `json:"rows"`
}

// Holds reports whether a record may be one of theirs.
func (d Dropped) Holds(at batch.Position) bool {
	return at.Source == d.Source && (at.Source == 0 || at.Partition == d.Partition && d.From <= at.Offset && at.Offset < d.To)
}

// NoteDropped counts a letter as dismissed.
func (l *Ledger) NoteDropped(letter *sinks.Letter) {
	var at sinks.Offsets
	if letter.Source != "" {
		at = sinks.Offsets{Source: sources.IDOf(letter.Source), Partition: letter.Meta.Partition,
			From: letter.Meta.Offset, To: letter.Meta.Offset + 1}
	}
	i := slices.IndexFunc(l.Dropped, func(d Dropped) bool {
		return d.Step == letter.Step && d.Source == at.Source && d.Partition == at.Partition
	})
	if i < 0 {
		i, l.Dropped = len(l.Dropped), append(l.Dropped, Dropped{Step: letter.Step, Offsets: at})
	}
	d := &l.Dropped[i]
	d.From, d.To, d.Rows = min(d.From, at.From), max(d.To, at.To), d.Rows+1
}
