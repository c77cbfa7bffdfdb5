package batch

import (
	"math"
	"time"
)

// Nanos says what becomes of a time with digits past the microsecond, which no timestamp holds.
type Nanos bool

// The choices of a topology's nanoseconds.
const (
	RejectNanos Nanos = false
	CutNanos    Nanos = true
)

// CutAdvice ends the error of such a time.
const CutAdvice = "to drop those digits, add nanoseconds: cut at the top of the topology"

// Zone converts between instants and wall-clock times, both in microseconds. A nil Zone is UTC, and rejects finer times.
// It remembers the last period of one offset, so it is for one goroutine.
type Zone struct {
	location           *time.Location
	start, end, offset int64
	nanos              Nanos
}

// NewZone returns a Zone for a location; nil is UTC.
func NewZone(location *time.Location) *Zone {
	if location == nil {
		location = time.UTC
	}
	return &Zone{location: location}
}

// With sets what becomes of the finer times that are read in z, and returns z.
func (z *Zone) With(nanos Nanos) *Zone {
	z.nanos = nanos
	return z
}

// Finer returns the error of a time with digits past the microsecond, or nil if they are to be cut.
func (z *Zone) Finer(written []byte) *RowError {
	if z != nil && z.nanos == CutNanos {
		return nil
	}
	return &RowError{CodeOverflow, Quote(written) + " is finer than the microseconds that a timestamp holds; " + CutAdvice}
}

// FinerCount is Finer for a count of seconds' parts, which need not have such digits.
func (z *Zone) FinerCount(n, perSecond int64) *RowError {
	if perSecond <= Second || n%(perSecond/Second) == 0 || z != nil && z.nanos == CutNanos {
		return nil
	}
	return z.Finer(time.Unix(n/perSecond, n%perSecond*(1e9/perSecond)).UTC().AppendFormat(nil, time.RFC3339Nano))
}

// ToLocal returns what the zone's clocks show at an instant.
func (z *Zone) ToLocal(micros int64) int64 {
	if z == nil {
		return micros
	}
	if micros < z.start || micros >= z.end {
		z.load(micros)
	}
	return micros + z.offset
}

func (z *Zone) load(micros int64) {
	at := time.UnixMicro(micros).In(z.location)
	_, seconds := at.Zone()
	z.start, z.end, z.offset = math.MinInt64, math.MaxInt64, int64(seconds)*Second
	start, end := at.ZoneBounds()
	if !start.IsZero() {
		z.start = start.UnixMicro()
	}
	if !end.IsZero() {
		z.end = end.UnixMicro()
	}
}

// FromLocal returns the instant at which the zone's clocks show a time. A time that is shown twice is the
// first; one that is skipped moves forward by the length of the gap.
func (z *Zone) FromLocal(localMicros int64) int64 {
	if z == nil {
		return localMicros
	}
	if z.start <= localMicros-Day && localMicros+Day < z.end {
		return localMicros - z.offset
	}
	byOldOffset := localMicros - z.offsetAt(localMicros-Day)
	if z.ToLocal(byOldOffset) != localMicros {
		if byNewOffset := localMicros - z.offsetAt(localMicros+Day); z.ToLocal(byNewOffset) == localMicros {
			return byNewOffset
		}
	}
	return byOldOffset
}

func (z *Zone) offsetAt(micros int64) int64 { return z.ToLocal(micros) - micros }
