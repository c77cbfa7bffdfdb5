package flow

import (
	"encoding/json"
	"slices"

	"streamer/internal/batch"
)

// handOver takes the spans of the rows that go to other shards out of the step, to be sent ahead of those rows.
func (x *exchange) handOver(in *batch.Batch) {
	visits := &x.edge.to.step.visits
	var moved []*visit
	for shard, rows := range x.rows {
		if shard == x.flow.config.Shard {
			continue
		}
		for _, row := range rows {
			for _, v := range visits.find(in.Meta[row].Position) {
				if !slices.Contains(moved, v) {
					moved, x.leaving[shard] = append(moved, v), append(x.leaving[shard], v)
				}
			}
		}
	}
	if len(moved) > 0 {
		visits.remove(func(v *visit) bool { return slices.Contains(moved, v) })
	}
}

func (x *exchange) sendVisits(shard int, visits []*visit) {
	for _, v := range visits {
		// A span is not worth failing for.
		if body, err := json.Marshal(v); err == nil && len(body) < maxMessage {
			x.begin(visitMessage)
			x.flow.config.Send(shard, append(x.message, body...))
		}
	}
}

// receiveVisit keeps a span until its sender's rows come, as a commit in between would end it.
func (x *exchange) receiveVisit(sender int, body []byte) error {
	v := new(visit)
	if json.Unmarshal(body, v) != nil {
		return errBadMessage
	}
	if x.flow.config.Tracing != nil {
		x.arriving[sender] = append(x.arriving[sender], v)
	}
	return nil
}
