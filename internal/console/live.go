package console

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
	"streamer/topology"
)

// liveReply is all that the page asks for each second.
type liveReply struct {
	Topology string `json:"topology"`
	View     string `json:"view"`
	// Full is false if the caller may see only the counts.
	Full bool `json:"full"`
	// At is when the figures were read. It is zero if none have been yet.
	At time.Time `json:"at,omitzero"`
	// Stale says why they could not be read since.
	Stale   string   `json:"stale,omitempty"`
	Waiting []string `json:"waiting,omitempty"`
	Replay  bool     `json:"replay,omitempty"`

	Counts  flow.Counts                   `json:"counts,omitempty"`
	Rates   map[string]map[string]float64 `json:"rates,omitempty"`
	State   map[string]int64              `json:"state_bytes,omitempty"`
	Sources []deployment.SourceStatus     `json:"sources,omitempty"`
	Shards  []deployment.ShardStatus      `json:"shards,omitempty"`
	Idle    []string                      `json:"idle,omitempty"`
	History []moment                      `json:"history,omitempty"`
}

func (c *Console) live(r request) (liveReply, error) {
	since, _ := strconv.ParseInt(r.FormValue("since"), 10, 64)
	latest, history, failure := c.watch.look(since)
	reply := liveReply{
		Topology: c.name, View: r.id, Full: r.access == everything, At: latest.at, Replay: latest.Replay != "",
		Counts: latest.Counts, Rates: latest.rates, State: latest.StepBytes, Idle: latest.Idle, History: history,
	}
	if failure != nil {
		reply.Stale = r.cause("Kafka: " + failure.Error())
	}
	// Checkpoints keep the offsets of sources that an edit has removed.
	reply.Sources = slices.DeleteFunc(slices.Clone(latest.Sources), func(status deployment.SourceStatus) bool {
		return !slices.ContainsFunc(r.plan.Sources, func(s *topology.Source) bool { return s.Step == status.Source && s.Topic == status.Topic })
	})
	waits := []string{*c.waiting.Load()} // which Kafka does not have while Kafka is the cause
	for _, shard := range latest.Shards {
		waits, shard.Waiting = append(waits, shard.Waiting), ""
		reply.Shards = append(reply.Shards, shard)
	}
	awaited := map[string]bool{"": true}
	for _, cause := range waits {
		if service, _, _ := strings.Cut(cause, ":"); !awaited[service] {
			reply.Waiting, awaited[service] = append(reply.Waiting, r.cause(cause)), true
		}
	}
	return reply, nil
}

// cause takes text of the form "SERVICE: ERROR". The error may quote a row.
func (r request) cause(text string) string {
	if r.access != everything {
		text, _, _ = strings.Cut(text, ":")
	}
	return r.secrets.hide(text)
}
