package debezium

import (
	"encoding/binary"
	"slices"

	"streamer/internal/batch"
)

// Trait is a fact about an event. The numbers are stored.
type Trait uint8

// The traits.
const (
	Truncate Trait = 1 << iota
	Tombstone
	Snapshot
	// Complete says that the connector never writes a placeholder for an unchanged value.
	Complete
	// interleaved says that places are in the order of writing, not of committing.
	interleaved
	// detailed marks the second format of a stamp.
	detailed
	Update
	// KeyUnsure says that the event does not show which key its row had before: that is missing, or may be a filler.
	KeyUnsure
)

// Record is where an event is in its topic.
type Record struct {
	Partition int32
	Offset    int64
	// Produced is the partition's time at that offset, in ms.
	Produced int64
	// Owner stands for the record key where that does not hold the row's key. It has at most 16 bytes.
	Owner []byte
	// Flattened says that the event has only those fields of its source block that the connector was told to add.
	Flattened bool
}

// Stamp says when an event happened. It holds the traits, the server, the times of the change and of the record;
// in the second format, the table, the other numbers of an event and the owner; and last the place, in bytes that sort.
// An event that names no place has none. The empty Stamp is such an event's.
type Stamp []byte

const serverAt, timeAt, producedAt, detailsAt, maxStamp = 1, 5, 13, 21, 255

// event is a Stamp taken apart. What is not known is 0.
type event struct {
	Record
	traits Trait
	server uint32
	millis int64
	// commit rises from one transaction to the next among the events of one series, such as one server's GTIDs.
	series, commit uint64
	transaction    uint64
	table          uint32
	place          []byte
}

// AppendStamp appends the stamp of an event.
func AppendStamp(dst []byte, traits Trait, record Record, source Source) []byte {
	e := event{Record: record, traits: traits, server: uint32(source.number(serverID)), millis: int64(source.number(sourceTime))}
	if source.Complete() {
		e.traits |= Complete
	}
	if !record.Flattened {
		e.table = source.tableID()
	}
	// A place without its time would pass a restored database's changes off as repeats.
	if !record.Flattened || e.millis > 0 {
		// The place is put together behind where the stamp will end.
		dst = slices.Grow(dst, 2*maxStamp)
		source.locate(&e, dst[len(dst)+maxStamp:len(dst)+maxStamp])
	}
	return e.append(dst)
}

func (e *event) append(dst []byte) Stamp {
	be := binary.BigEndian
	dst = be.AppendUint64(be.AppendUint64(be.AppendUint32(append(dst, byte(e.traits|detailed)), e.server), uint64(e.millis)), uint64(e.Produced))
	dst = be.AppendUint32(dst, e.table)
	for _, n := range [...]uint64{uint64(e.Partition), uint64(e.Offset), e.series, e.commit, e.transaction, uint64(len(e.Owner))} {
		dst = binary.AppendUvarint(dst, n)
	}
	return append(append(dst, e.Owner...), e.place...)
}

func (s Stamp) event() (e event) {
	if len(s) < detailsAt {
		return e
	}
	be := binary.BigEndian
	e.traits, e.server, e.place = Trait(s[0]), be.Uint32(s[serverAt:]), s[detailsAt:]
	e.millis, e.Produced = int64(be.Uint64(s[timeAt:])), int64(be.Uint64(s[producedAt:]))
	if !e.has(detailed) {
		return e
	}
	e.table, e.place = be.Uint32(e.place), e.place[4:]
	next := func() uint64 {
		n, size := binary.Uvarint(e.place)
		e.place = e.place[size:]
		return n
	}
	e.Partition, e.Offset, e.series, e.commit, e.transaction = int32(next()), int64(next()), next(), next(), next()
	size := next()
	e.Owner, e.place = e.place[:size], e.place[size:]
	return e
}

func (e *event) has(t Trait) bool { return e.traits&t != 0 }
func (e *event) placed() bool     { return len(e.place) > 0 }
func (e *event) inBinlog() bool   { return len(e.place) == binlogSize }

// Has reports whether the event has a trait.
func (s Stamp) Has(t Trait) bool { return len(s) > 0 && Trait(s[0])&t != 0 }

// Clear takes a trait away.
func (s Stamp) Clear(t Trait) { s[0] &^= byte(t) }

// Placed reports whether the event names its place in the log.
func (s Stamp) Placed() bool { return len(s.event().place) > 0 }

// Owner returns Record.Owner.
func (s Stamp) Owner() []byte { return s.event().Owner }

// Table stands for the table that the event is of. It is 0 if that is not known.
func (s Stamp) Table() uint32 { return s.event().table }

// AppendAfter appends what is to be remembered of an event that follows last, which may be empty.
// One that names no place keeps last's, so that repeats are still known. A tombstone does not: it may be a repeat
// itself, and then all that follows it has to apply again.
func (s Stamp) AppendAfter(dst []byte, last Stamp) Stamp {
	e := s.event()
	if e.placed() || e.has(Tombstone) || !last.Placed() {
		return append(dst, s...)
	}
	kept := last.event()
	kept.Record, kept.table = e.Record, e.table
	return kept.append(dst)
}

// VersionOr returns the version of a placed event, and else the given one.
func (s Stamp) VersionOr(unplaced batch.Int128) batch.Int128 {
	e, be := s.event(), binary.BigEndian
	if !e.placed() {
		return unplaced
	}
	if e.inBinlog() {
		// Only events of one second need telling apart, so the lowest bits of the file's number do.
		return batch.LogVersion(e.millis,
			uint64(be.Uint32(e.place))<<52|be.Uint64(e.place[4:])<<16&(1<<52-1)|uint64(min(be.Uint32(e.place[binlogRowAt:]), 1<<16-1)))
	}
	var head [10]byte
	if copy(head[:], e.place); len(e.place) >= len(head) {
		return batch.LogVersion(e.millis, be.Uint64(head[2:]))
	}
	return batch.LogVersion(e.millis, be.Uint64(head[:]))
}
