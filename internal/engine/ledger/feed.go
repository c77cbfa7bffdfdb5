package ledger

import (
	"crypto/rand"
	"time"

	"streamer/internal/sources"
)

// Feed is the deployment that runs under the ledger's name. Its checkpoints hold the ID too, so that each shows when
// the other is lost.
type Feed struct {
	ID     string `json:"id"`
	Shards int    `json:"shards"`
	// Begun lists the shards that have a checkpoint.
	Begun []int `json:"begun"`
	// Stores holds the identity of each store that it writes to, and Tables all that it has written there.
	Stores map[string]string `json:"stores,omitempty"`
	Tables []string          `json:"tables,omitempty"`
	// Topics holds the id that each source topic had when it was first read.
	Topics map[string]string `json:"topics,omitempty"`
}

// NewFeed returns a deployment with an ID that no other has.
func NewFeed(shards int) *Feed { return &Feed{ID: rand.Text(), Shards: shards} }

// Former is a deployment that has been reset. Its rows are still in the tables.
type Former struct {
	Feed Feed `json:"feed"`
	// Logic is the digest of its last definition.
	Logic string `json:"logic,omitempty"`
	// Read holds, by topic, how far it had come. That is not known if its checkpoints were lost.
	Read map[string]Read `json:"read,omitempty"`
	// LettersBefore holds the ends of the dead-letter topic at the reset, and Time when that was.
	LettersBefore []int64   `json:"letters_before,omitempty"`
	Time          time.Time `json:"time,omitzero"`
}

// Read is how far a topic has been read.
type Read struct {
	TopicID    string                     `json:"topic_id,omitempty"`
	Partitions map[int32]sources.Progress `json:"partitions"`
}

// Offsets holds an offset by topic and partition.
type Offsets map[string]map[int32]int64

// Set sets one, in a map that may be nil.
func (o *Offsets) Set(topic string, partition int32, offset int64) {
	if *o == nil {
		*o = Offsets{}
	}
	if (*o)[topic] == nil {
		(*o)[topic] = map[int32]int64{}
	}
	(*o)[topic][partition] = offset
}

// Adopt starts a ledger that has never been written from one that was Recovered, so that no number is given twice.
func (l *Ledger) Adopt(found *Ledger) {
	if l.Format == 0 {
		l.Generation, l.Numbers = found.Generation, found.Numbers
	}
}
