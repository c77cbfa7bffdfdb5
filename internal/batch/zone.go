package batch

import (
	"math"
	"time"
)

// Zone converts between instants and wall-clock times, both in microseconds. A nil Zone is UTC.
// It remembers the last period of one offset, so it is for one goroutine.
type Zone struct {
	location           *time.Location
	start, end, offset int64
}

// NewZone returns a Zone for a location; nil is UTC.
func NewZone(location *time.Location) *Zone {
	if location == nil {
		location = time.UTC
	}
	return &Zone{location: location}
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
