package operators

import (
	"fmt"
	"strings"
	"time"

	"streamer/internal/batch"
	"streamer/internal/spec"
	"streamer/state"
)

// needTime checks that a stream can feed a field that works by event time.
func needTime(at spec.Pos, field string, in Stream) error {
	switch {
	case !in.Timed:
		return at.Errorf("`%s` needs rows with an event time; give the source an `event_time`, and any aggregator in between a `window`", field)
	case len(in.NoLateness) > 0:
		return at.Errorf("`%s` needs to know how late rows may come; give source %s a `lateness`, such as 1m, or none to wait for ever",
			field, strings.Join(in.NoLateness, " and "))
	}
	return nil
}

// closedMark is the watermark up to which a node has freed its state. It is stored, as a restored node may be
// given an older watermark, and must not take a row for a window that it has forgotten.
type closedMark struct{ table *state.Table }

const closedTable = "closed"

// closedMarkOf returns a node's mark. The nodes that feed it may read it too.
func closedMarkOf(rt *Runtime, node string) closedMark {
	return closedMark{rt.State.Table(node, closedTable)}
}

func (m closedMark) get() int64 {
	if r := m.table.Find(nil); r != 0 {
		return batch.ReadSortInt(m.table.Value(r))
	}
	return batch.NoTime
}

// raise moves the mark up to a watermark, and returns the mark.
func (m closedMark) raise(watermark int64) int64 {
	if closed := m.get(); watermark <= closed {
		return closed
	}
	m.table.Put(nil, batch.AppendSortInt(nil, watermark))
	return watermark
}

// heldWatermark is the output watermark of a node that HoldsTime.
func heldWatermark(watermark int64) int64 {
	if watermark == batch.EndOfTime {
		return watermark
	}
	return batch.NoTime
}

// atWatermark is the OpenFrom of a node that takes no row from before its watermark.
func atWatermark(watermark int64) int64 { return watermark }

func timeText(micros int64) string { return time.UnixMicro(micros).UTC().Format(time.RFC3339Nano) }

func failClosed(failures *batch.Failures, row int, eventTime int64) {
	failures.Add(row, batch.CodeLate,
		fmt.Sprintf("event time %s is in a span of time that has closed; a longer lateness keeps it open", timeText(eventTime)))
}

// timeGate fails the upserts that a step which works by event time cannot place.
// Deletes pass: they are judged by the row that they retract.
type timeGate struct {
	closed closedMark
	// open reports whether a row from before the mark can still be taken. If it is nil, none can.
	open func(eventTime, mark int64) bool
}

func (g *timeGate) check(rows []batch.Meta, failures *batch.Failures) {
	mark := g.closed.get()
	for row := range rows {
		switch m := &rows[row]; {
		case m.Change == batch.Delete:
		case m.Time == batch.NoTime:
			failures.Add(row, batch.CodeNull, "the event time is NULL")
		case m.Late || m.Time < mark && (g.open == nil || !g.open(m.Time, mark)):
			failClosed(failures, row, m.Time)
		}
	}
}
