package engine

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"sync"

	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
	"streamer/internal/kafka"
)

// The key of an exchange message with rows tells the gates two things, as varints:
//
//   - Its sender, and its number among that sender's to this receiver. Checkpoints hold the last numbers sent and received,
//     which show that rows have arrived even when the feed has stopped with watermarks left unread.
//   - The news, if a lookup may get these rows. Facts that one process has cleared may be looked up in another, whose cache
//     must by then know of the same changes. Each shard's news is the last commit in which its gate told a lookup of one.

// nonceBits is how much of a shard's news tells which process it is from.
const nonceBits = 20

// sharedNews is the latest that a process's lookups know of.
type sharedNews struct {
	nonce int64
	mu    sync.Mutex // guards heard
	heard []int64
}

func (n *sharedNews) init(shards int) {
	n.nonce, n.heard = rand.Int64N(1<<nonceBits), make([]int64, shards)
}

// hear tells the lookups that get rows from other shards of a change, unless they know of this news.
func (g *gate) hear(shard int, news int64) {
	n := &g.news
	n.mu.Lock()
	defer n.mu.Unlock()
	if news <= n.heard[shard] {
		return
	}
	n.heard[shard] = news
	for _, w := range g.shuffled {
		if news&(1<<nonceBits-1) != n.nonce && w.Lookup.Followed() {
			w.Lookup.Changed()
		}
	}
}

// stamps writes and reads one shard's keys.
type stamps struct {
	shard          int
	sent, received []int64

	gate    *gate // nil if no lookup gets rows from other shards
	news    []int64
	changes int64 // the gate's count that news knows of
	key     []byte
}

func newStamps(s *shard, stored *deployment.Checkpoint) *stamps {
	if s.run.stages == 0 {
		return &stamps{}
	}
	shards := s.run.deployment.Shards
	t := &stamps{shard: s.number, sent: make([]int64, shards), received: make([]int64, shards), changes: -1}
	copy(t.sent, stored.Sent)
	copy(t.received, stored.Received)
	if g := s.run.gate; g != nil && len(g.shuffled) > 0 {
		t.gate, t.news = g, make([]int64, shards)
		// The shard's state may hold rows that its last owner has cleared.
		for _, w := range g.shuffled {
			if w.Lookup.Followed() {
				w.Lookup.Changed()
			}
		}
	}
	return t
}

// record returns a message for the exchange, which is valid until the next call.
func (t *stamps) record(receiver int, message []byte, commit int64) kafka.Record {
	if !flow.HoldsRows(message) {
		return kafka.Record{Value: message}
	}
	t.sent[receiver]++
	t.key = binary.AppendVarint(binary.AppendVarint(t.key[:0], int64(t.shard)), t.sent[receiver])
	for _, news := range t.latest(commit) {
		t.key = binary.AppendVarint(t.key, news)
	}
	return kafka.Record{Key: t.key, Value: message}
}

// latest returns the news that rows must take along, by shard.
func (t *stamps) latest(commit int64) []int64 {
	if g := t.gate; g != nil {
		if changes := g.changes.Load(); changes != t.changes {
			t.changes, t.news[t.shard] = changes, commit<<nonceBits|g.news.nonce
		}
	}
	return t.news
}

func (t *stamps) hear(shard int, news int64) {
	if news > t.news[shard] {
		t.news[shard] = news
		t.gate.hear(shard, news)
	}
}

// read takes in a message's key. Those of the first release have none.
func (t *stamps) read(key []byte) {
	next := func() int64 {
		value, size := binary.Varint(key)
		key = key[max(size, 0):]
		return value
	}
	if sender, number := next(), next(); number > 0 && sender >= 0 && sender < int64(len(t.received)) {
		t.received[sender] = number
	}
	for shard := range t.news {
		t.hear(shard, next())
	}
}

func (t *stamps) save(c *deployment.Checkpoint) {
	c.Sent, c.Received = slices.Clone(t.sent), slices.Clone(t.received)
}
