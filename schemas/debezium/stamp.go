package debezium

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"time"

	"streamer/internal/batch"
)

// The fields of an event's source block, as indexes into SourcePorts.
const (
	connector = iota
	sourceTime
	lsn
	serverID
	file
	pos
	row
	commitLSN
	changeLSN
	serial
	scn
	// PlaceFields is how many of SourcePorts say where and when an event happened.
	PlaceFields
)

// SourcePorts are the fields of the source block, of all connectors together.
var SourcePorts = batch.Schema{
	connector: text("connector"), sourceTime: number("ts_ms"), lsn: number("lsn"),
	serverID: number("server_id"), file: text("file"), pos: number("pos"), row: number("row"),
	commitLSN: text("commit_lsn"), changeLSN: text("change_lsn"), serial: number("event_serial_no"),
	scn: text("scn"), text("commit_scn"),
	text("version"), text("name"), text("snapshot"), text("db"), text("schema"), text("table"), text("sequence"),
	number("ts_us"), number("ts_ns"), number("txId"), number("xmin"), text("gtid"), number("thread"), text("query"), text("user_name"),
}

func text(name string) batch.Port   { return batch.Port{Name: name, Type: batch.Of(batch.String)} }
func number(name string) batch.Port { return batch.Port{Name: name, Type: batch.Of(batch.Bigint)} }

// Trait is a fact about an event. The numbers are stored.
type Trait uint8

// The traits.
const (
	Truncate Trait = 1 << iota
	Tombstone
	Snapshot
	// Complete says that the connector never writes a placeholder for an unchanged value.
	Complete
	// interleaved says that the log is in the order of writing, not of committing.
	interleaved
)

// Stamp says when an event happened: its traits, the server, the times of the change and of the record, and then its
// place in the server's log, in bytes that sort. An event that names no place has none. The empty Stamp is such an event's.
type Stamp []byte

const serverAt, timeAt, producedAt, placeAt = 1, 5, 13, 21

// A place in MySQL's binlog is a file, a position and a row.
const binlogSize, binlogRowAt = 4 + 8 + 4, 4 + 8

// maxLSNText keeps a stamp under 256 bytes.
const maxLSNText = 200

// AppendStamp appends the stamp of an event, given the last row of the first PlaceFields of SourcePorts.
func AppendStamp(dst []byte, traits Trait, produced int64, source []*batch.Column) []byte {
	textOf := func(field int) []byte { return source[field].Bytes(source[field].Len() - 1) }
	numberOf := func(field int) uint64 { return uint64(max(source[field].Ints[source[field].Len()-1], 0)) }
	start, be := len(dst), binary.BigEndian
	dst = be.AppendUint64(be.AppendUint32(append(dst, byte(traits)), uint32(numberOf(serverID))), numberOf(sourceTime))
	dst = be.AppendUint64(dst, uint64(produced))
	if name := string(textOf(connector)); name == "mysql" || name == "mariadb" {
		dst[start] |= byte(Complete)
	}
	switch {
	case numberOf(lsn) > 0:
		dst[start] |= byte(interleaved)
		return be.AppendUint64(dst, numberOf(lsn))
	case numberOf(pos) > 0:
		name := textOf(file)
		if n, ok := parseNumber(name[bytes.LastIndexByte(name, '.')+1:]); ok {
			return be.AppendUint32(be.AppendUint64(be.AppendUint32(dst, uint32(n)), numberOf(pos)), uint32(numberOf(row)))
		}
	case len(textOf(commitLSN)) > 0 && len(textOf(commitLSN))+len(textOf(changeLSN)) <= maxLSNText:
		if placed, ok := appendLSN(dst, textOf(commitLSN)); ok {
			if placed, ok = appendLSN(placed, textOf(changeLSN)); ok {
				return be.AppendUint32(placed, uint32(numberOf(serial)))
			}
		}
	case len(textOf(scn)) > 0:
		if n, ok := parseNumber(textOf(scn)); ok {
			dst[start] |= byte(interleaved)
			return be.AppendUint64(dst, n)
		}
	}
	return dst
}

func parseNumber(text []byte) (uint64, bool) {
	n, err := strconv.ParseUint(string(text), 10, 64)
	return n, err == nil
}

// appendLSN appends a position of SQL Server's or Db2's, such as 00000027:00000758:0005.
func appendLSN(dst, text []byte) (_ []byte, ok bool) {
	for part := range bytes.SplitSeq(text, []byte(":")) {
		var err error
		if dst, err = hex.AppendDecode(dst, part); err != nil {
			return nil, false
		}
	}
	return dst, true
}

// Has reports whether the event has a trait.
func (s Stamp) Has(t Trait) bool { return len(s) > 0 && Trait(s[0])&t != 0 }

// Placed reports whether the event names its place in the log.
func (s Stamp) Placed() bool { return len(s) > placeAt }

// Millis returns the time of the change, or 0.
func (s Stamp) Millis() int64 { return int64(binary.BigEndian.Uint64(s[timeAt:])) }

// Version returns the version of a placed event.
func (s Stamp) Version() batch.Int128 {
	place, be := s[placeAt:], binary.BigEndian
	if len(place) == binlogSize {
		// Only events of one second need telling apart, so the lowest bits of the file's number do.
		return batch.LogVersion(s.Millis(),
			uint64(be.Uint32(place))<<52|be.Uint64(place[4:])<<16&(1<<52-1)|uint64(min(be.Uint32(place[binlogRowAt:]), 1<<16-1)))
	}
	var head [10]byte
	if copy(head[:], place); len(place) >= len(head) {
		return batch.LogVersion(s.Millis(), be.Uint64(head[2:]))
	}
	return batch.LogVersion(s.Millis(), be.Uint64(head[:]))
}

// clockSlack is more than the times of two changes of one log can run against their order.
const clockSlack = int64(time.Hour / time.Millisecond)

// ofNewerLog reports whether an event is later than another although its place is lower, as after a failover or a
// migration: it is later by both clocks, and it is from a snapshot or another server, or is much later.
func (s Stamp) ofNewerLog(other Stamp) bool {
	slack := clockSlack
	if s.Has(Snapshot) || !other.Has(Snapshot) && !bytes.Equal(s[serverAt:timeAt], other[serverAt:timeAt]) {
		slack = 0
	}
	return other.Millis() > 0 && s.Millis()-other.Millis() > slack && bytes.Compare(s[producedAt:placeAt], other[producedAt:placeAt]) >= 0
}

// lowerThan compares places. A binlog's row is left out: the statements of a compressed transaction share
// one position, and each counts its rows from 0.
func (s Stamp) lowerThan(other Stamp) bool {
	a, b := s[placeAt:], other[placeAt:]
	if len(a) == binlogSize && len(b) == binlogSize {
		a, b = a[:binlogRowAt], b[:binlogRowAt]
	}
	return bytes.Compare(a, b) < 0
}

// Repeats reports whether an event is older than one that came before it, and so has come a second time.
// In doubt it is not, as a connector that repeats an event also repeats all that followed.
func (s Stamp) Repeats(last Stamp) bool {
	// A transaction that was open while a snapshot began has a lower place than the snapshot, but is not in it.
	inFlight := s.Has(interleaved) && last.Has(Snapshot) && !s.Has(Snapshot)
	return s.Placed() && last.Placed() && !inFlight && s.lowerThan(last) && !s.ofNewerLog(last)
}

// Precedes reports whether one placed event happened before another, in whichever order they came.
func (s Stamp) Precedes(other Stamp) bool {
	if s.lowerThan(other) {
		return !s.ofNewerLog(other)
	}
	return other.ofNewerLog(s)
}
