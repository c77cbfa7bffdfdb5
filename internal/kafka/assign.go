package kafka

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/consumer"
)

const holdingVersion = 1

// holding is the user data in a subscription, where it says what a member has,
// and in an assignment, where it says what the member is to run.
type holding struct {
	Version  int   `json:"version"`
	Running  []int `json:"running,omitempty"`
	Draining []int `json:"draining,omitempty"` // taken away, but not yet stopped
}

// Subscriptions and assignments are valid in Kafka's consumer protocol, so that
// the usual tools can describe the group.

func (h holding) subscription(topics []string) ([]byte, error) {
	return protocol.Marshal(0, consumer.Subscription{Topics: topics, UserData: h.userData()})
}

func (h holding) assignment() ([]byte, error) {
	return protocol.Marshal(0, consumer.Assignment{UserData: h.userData()})
}

func (h holding) userData() []byte {
	h.Version = holdingVersion
	data, _ := json.Marshal(h) // numbers always encode
	return data
}

// parseHolding reads a subscription, or an assignment of no partitions, which
// looks the same. What another program wrote holds nothing.
func parseHolding(message []byte) holding {
	r := cursor{rest: message}
	r.int16() // version
	for topics := r.int32(); topics > 0 && !r.short; topics-- {
		r.skipString()
	}
	var h holding
	if json.Unmarshal(r.bytes(), &h) != nil || h.Version != holdingVersion {
		return holding{}
	}
	return h
}

// assign returns the shards that each member is to run. Shares differ by one at
// most, and as few shards move as can be. A shard that must move goes to nobody
// while a member holds it: that member rejoins once it has let go.
func assign(shards int, members []holding) [][]int {
	// The larger shares go to those who run the most already.
	order := make([]int, len(members))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(len(members[b].Running), len(members[a].Running)) })
	room := make([]int, len(members))
	for rank, m := range order {
		room[m] = (shards + len(members) - 1 - rank) / len(members)
	}

	result := make([][]int, len(members))
	held, placed := make([]bool, shards), make([]bool, shards)
	keep := func(m int, claimed []int) {
		for _, shard := range claimed {
			if shard < 0 || shard >= shards {
				continue
			}
			held[shard] = true
			if room[m] > 0 && !placed[shard] {
				result[m], placed[shard] = append(result[m], shard), true
				room[m]--
			}
		}
	}
	for _, m := range order {
		keep(m, members[m].Running)
	}
	for _, m := range order {
		keep(m, members[m].Draining)
	}
	for shard := range shards {
		if !held[shard] {
			m := slices.Index(room, slices.Max(room))
			result[m] = append(result[m], shard)
			room[m]--
		}
	}
	for _, own := range result {
		slices.Sort(own)
	}
	return result
}
