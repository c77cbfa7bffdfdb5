package engine

import (
	"time"

	"streamer/operators"
	"streamer/topology"
)

// readUpTo returns the Read of a source's flow.Mark. It moves in steps, as each move costs a commit.
// A replay forgets nothing, as it reads the records of days in minutes.
func (in *inputs) readUpTo(source *topology.Source) int64 {
	var shortest time.Duration
	for _, n := range in.shard.run.plan.Nodes {
		if n.ForgetAfter > 0 && (shortest == 0 || n.ForgetAfter < shortest) {
			shortest = n.ForgetAfter
		}
	}
	if shortest == 0 || in.shard.run.duties.isJob || !in.shard.run.duties.readsTopics {
		return 0
	}
	millis := time.Now().UnixMilli()
	for _, p := range in.all {
		if t, isTopic := p.input.(*topicInput); isTopic && p.source == source {
			millis = min(millis, t.readUpTo())
		}
	}
	return (millis - millis%(shortest/operators.ForgetSteps).Milliseconds()) * 1000
}

// readUpTo returns a time, in ms, before which all of the partition's records have been read.
func (t *topicInput) readUpTo() int64 {
	asOf := t.tail.AsOf()
	if t.ended() {
		asOf = t.shard.run.monitor.started // its end was taken since
	}
	if lag, known := t.tail.Lag(); known && lag == 0 {
		t.caughtUp = max(t.caughtUp, asOf.UnixMilli())
	}
	return max(t.caughtUp, t.progress.RecordTime)
}
