package debezium

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"time"
)

// Outdated reports whether an event must not replace the last one of its key.
//
// Within a partition the topic's order holds, unless the event is proved to be a repeat. Applying a repeat does no
// lasting harm, as a connector that repeats an event also repeats all that followed; dropping a change does.
// The topic's order says nothing about an event that is redriven, or that comes from another partition.
func (s Stamp) Outdated(last Stamp) bool {
	e, l := s.event(), last.event()
	samePartition := l.has(detailed) && e.Partition == l.Partition
	switch {
	case e.repeats(&l):
		return true
	case samePartition && e.Offset >= l.Offset, !l.has(detailed) && e.Produced >= l.Produced:
		return false
	case samePartition && e.Produced < l.Produced:
		return true
	case e.placed() && l.placed() && !e.mayFollowSnapshot(&l) && e.precedes(&l) != l.precedes(&e):
		return e.precedes(&l)
	}
	return e.Produced < l.Produced || samePartition && e.Produced == l.Produced
}

// Precedes reports whether one placed event happened before another, in whichever order they came.
func (s Stamp) Precedes(other Stamp) bool {
	e, o := s.event(), other.event()
	return e.precedes(&o)
}

// repeats needs the log and the database's clock to agree: a place alone starts again after a failover or a restore.
func (e *event) repeats(last *event) bool {
	switch {
	case !e.placed() || !last.placed() || !e.lowerThan(last):
		return false
	case e.millis > last.millis, e.millis == 0 && last.millis > 0, e.ofOtherServer(last), e.mayFollowSnapshot(last):
		return false
	case e.sameTransaction(last):
		// SQL Server's are sent in the order of __$command_id, which events lack, and a binlog's may be of two replicas.
		return e.has(interleaved)
	case e.commitsDiffer(last), e.commit|e.transaction|last.commit|last.transaction == 0:
		return true
	}
	// Their places may be against the order of their commits, as when an insert has waited for another's delete.
	commitsLater := e.has(interleaved) && len(last.place) == 8 && e.commit >= binary.BigEndian.Uint64(last.place)
	return e.millis < last.millis && !commitsLater
}

func (e *event) precedes(other *event) bool {
	if e.lowerThan(other) {
		return !e.ofNewerLog(other)
	}
	return other.ofNewerLog(e)
}

// lowerThan goes by commits where both name theirs, and else by places. A binlog's row is left out: the statements of
// a compressed transaction share one position, and each counts its rows from 0.
func (e *event) lowerThan(other *event) bool {
	switch {
	case e.commitsDiffer(other) && !e.sameTransaction(other):
		return e.commit < other.commit
	case e.inBinlog() && other.inBinlog():
		return bytes.Compare(e.place[:binlogRowAt], other.place[:binlogRowAt]) < 0
	}
	return bytes.Compare(e.place, other.place) < 0
}

func (e *event) commitsDiffer(other *event) bool {
	return e.commit > 0 && other.commit > 0 && e.series == other.series && e.commit != other.commit
}

// sameTransaction prefers ids, as PostgreSQL's connector may name another previous commit once it has restarted.
func (e *event) sameTransaction(other *event) bool {
	if e.transaction > 0 && other.transaction > 0 {
		return e.transaction == other.transaction
	}
	return e.commit > 0 && e.commit == other.commit && e.series == other.series
}

// ofOtherServer is false for a snapshot, which names no server.
func (e *event) ofOtherServer(other *event) bool {
	return e.server != other.server && e.server != 0 && other.server != 0
}

// mayFollowSnapshot allows for a transaction that was open as a snapshot began. It has a lower place, but is not in it.
func (e *event) mayFollowSnapshot(other *event) bool {
	return e.has(interleaved) && other.has(Snapshot) && !e.has(Snapshot)
}

// longestStatement is more than a binlog's times, which are those at which statements began, run against its order.
const longestStatement = int64(time.Hour / time.Millisecond)

// ofNewerLog reports whether an event is later than another although its place is not, as after a failover or a restore.
func (e *event) ofNewerLog(other *event) bool {
	produced, later := cmp.Compare(e.Produced, other.Produced), e.millis-other.millis
	switch {
	case produced < 0:
		return false
	case e.ofOtherServer(other):
		return produced > 0 || later > 0
	case produced == 0 && e.inBinlog() && !e.has(Snapshot):
		return other.millis > 0 && later > longestStatement
	}
	return other.millis > 0 && later > 0
}
