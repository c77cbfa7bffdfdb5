package batch

import "time"

// A version's high word is a time in milliseconds and a partition; its low word is a place within them.
const (
	partitionBits = 19
	derivedMark   = 1<<partitionBits - 1
	latestMillis  = 1<<(63-partitionBits) - 1
	replayBits    = 16
	rowBits       = 28
)

// SourceVersion orders source rows by time across partitions, and by offset within one.
// The time must never go back within a partition. The lowest bits are left for a replay's number.
func SourceVersion(millis int64, partition int32, offset int64) Int128 {
	return Int128{Hi: min(max(millis, 0), latestMillis)<<partitionBits | int64(partition), Lo: uint64(offset) << replayBits}
}

// LogVersion orders a database's changes by their time, and then by their place in its log.
func LogVersion(millis int64, place uint64) Int128 {
	return Int128{Hi: min(max(millis, 0), latestMillis)<<partitionBits | int64(place>>(64-replayBits)), Lo: place << replayBits}
}

// VersionAfter returns the least version that beats v and every replay of v.
func VersionAfter(v Int128) Int128 {
	next, _ := v.Add(Wide(1 << replayBits))
	return next
}

// DerivedVersion orders the rows that one shard makes. The time, which must never go back on a shard,
// keeps versions rising when a reset starts the commit numbers again.
func DerivedVersion(millis, commit, row int64) Int128 {
	return Int128{Hi: millis<<partitionBits | derivedMark, Lo: uint64(commit)<<rowBits + uint64(row)}
}

// Derived reports whether a stateful step made the row.
func (m *Meta) Derived() bool { return m.Version.Hi&derivedMark == derivedMark }

// Supersedes reports whether the earlier row of its key is out of date, even if this one fails. That is not so of a source's change.
func (m *Meta) Supersedes() bool { return m.Derived() || m.Restated }

// RecordTime returns when the row's record was produced, or when the row was derived.
func (m *Meta) RecordTime() (time.Time, bool) {
	return time.UnixMilli(m.RecordMillis()), m.RecordMillis() > 0
}

// RecordMillis is RecordTime as a number, which is 0 if it is not known.
func (m *Meta) RecordMillis() int64 { return m.Version.Hi >> partitionBits }

// MostReplays is how many replays the versions of source rows can tell apart.
const MostReplays = 1<<(replayBits-1) - 1

// Replayed returns the lowest bits of the versions that a replay gives to source rows. They are odd,
// so that the number below is free for the tombstones with which it hides older rows.
func Replayed(replay int) uint64 { return uint64(2*replay + 1) }

// ReplayOf returns those bits of a source row's version.
func ReplayOf(v Int128) uint64 { return v.Lo & (1<<replayBits - 1) }
