package batch

import (
	"errors"
	"fmt"
	"time"
)

// TimeUnit is what a number counts since 1970.
type TimeUnit string

// The units. With NoUnit, a number is read only where its size shows that it counts milliseconds.
const (
	NoUnit      TimeUnit = ""
	UnitDays    TimeUnit = "days"
	UnitSeconds TimeUnit = "seconds"
	UnitMillis  TimeUnit = "millis"
	UnitMicros  TimeUnit = "micros"
	UnitNanos   TimeUnit = "nanos"
)

// TimeUnits lists the units, longest first.
var TimeUnits = []TimeUnit{UnitDays, UnitSeconds, UnitMillis, UnitMicros, UnitNanos}

// placesOfNanos returns how many decimal places of a unit of a second or less make nanoseconds.
func (u TimeUnit) placesOfNanos() int {
	switch u {
	case UnitSeconds:
		return 9
	case UnitMillis:
		return 6
	case UnitMicros:
		return 3
	}
	return 0
}

// The milliseconds of the years 1500 to 2499, but for the months around January 1970, are times in no other unit that
// data is likely to hold. Closer to 1970 lie the seconds of those years; further out, microseconds and 20250131120000.
const nearestMillis, earliestMillis, latestPlainMillis = 1e10, -14_831_769_600_000, 16_725_225_599_999

// PlainlyMillis reports whether a number with no unit can only be milliseconds since 1970.
func PlainlyMillis(n int64) bool {
	if n > MaxTimestamp/Second {
		return n <= latestPlainMillis || isEdgeDay(n, Day/1000)
	}
	// Zero is one time in any unit, and the first and last days stand for "always" and "never".
	return n == 0 || isEdgeDay(n, Day/1000) || (n >= nearestMillis || earliestMillis <= n && n <= -nearestMillis) && !isEdgeDay(n, Day/Second)
}

func isEdgeDay(n, perDay int64) bool {
	day := FloorDiv(n, perDay)
	return day == MinDate || day == MaxDate
}

// AppendCount adds to a column of dates or timestamps the time that a number, which stood in no quotes, counts since 1970.
// Otherwise it adds nothing and says why.
func (r TextReader) AppendCount(c *Column, number []byte) *RowError {
	if r.unit() == NoUnit && c.Type.Kind == Timestamp {
		whole, exact, err := ParseDecimal(number, 0)
		if n, fits := whole.Int64(); err != nil || !fits || !PlainlyMillis(n) || n == 0 && !exact {
			return r.noUnit(c, number)
		}
		return r.appendCount(c, number, UnitMillis)
	}
	return r.appendTime(c, number)
}

func (r TextReader) unit() TimeUnit {
	if r.Field == nil {
		return NoUnit
	}
	return r.Field.Unit
}

func isNumber(text []byte) bool {
	_, _, err := ParseDecimal(text, 0)
	return !errors.Is(err, ErrNotNumber)
}

// countMicros rounds down, and says whether it had to. The result is out of range for a number too large.
func countMicros(number []byte, unit TimeUnit) (micros int64, exact bool) {
	const spare = 9 // places past the nanosecond, so that rounding in them cannot carry far
	if unit == UnitDays {
		v, exact, err := ParseDecimal(number, 0)
		if days, fits := v.Int64(); err == nil && fits && MinDate <= days && days <= MaxDate {
			return days * Day, exact
		}
		return EndOfTime, true
	}
	v, exact, err := ParseDecimal(number, unit.placesOfNanos()+spare)
	quotient, rest := v.QuoRem(Pow10(3 + spare))
	micros, fits := quotient.Int64()
	if err != nil || !fits {
		return EndOfTime, true
	}
	return micros + rest.Hi>>63, exact && rest == Int128{}
}

func (r TextReader) appendCount(c *Column, number []byte, unit TimeUnit) *RowError {
	micros, exact := countMicros(number, unit)
	switch {
	case micros < MinTimestamp || micros > MaxTimestamp:
		return &RowError{CodeOverflow, fmt.Sprintf("%s, as %s since 1970, is outside the years 1 to 9999", Quote(number), unit)}
	case !exact && unit == UnitDays:
		return unreadable(number, "a whole number of days", "read it as a double, and use FROM_EPOCH")
	case c.Type.Kind == Date:
		// Producers put a date at midnight either in UTC or where they are.
		if local := r.Zone.ToLocal(micros); local%Day == 0 {
			micros = local
		}
		if micros%Day != 0 || !exact {
			return unreadable(number, "a date", errTimeOfDay.Error())
		}
		c.Ints = append(c.Ints, micros/Day)
		return nil
	case unit == UnitDays:
		micros = max(r.Zone.FromLocal(micros), MinTimestamp)
	case !exact:
		if err := r.Zone.Finer(number); err != nil {
			return err
		}
	}
	c.Ints = append(c.Ints, micros)
	return nil
}

// LikelyUnit returns the unit in which a number is a time closest to the start of 2020, and that time.
func LikelyUnit(number []byte) (likely TimeUnit, at time.Time, ok bool) {
	const around = 50 * 365 * Day
	distance := func(micros int64) int64 { return max(micros-around, around-micros) }
	var best int64
	for _, unit := range TimeUnits {
		if micros, _ := countMicros(number, unit); MinTimestamp <= micros && micros <= MaxTimestamp && (!ok || distance(micros) < distance(best)) {
			likely, best, ok = unit, micros, true
		}
	}
	return likely, time.UnixMicro(best).UTC(), ok
}

// noUnit is the error of a number that stands for a time.
func (r TextReader) noUnit(c *Column, number []byte) *RowError {
	unit, at, ok := LikelyUnit(number)
	if !ok || r.Field == nil {
		return unreadable(number, "a "+c.Type.Kind.String(), errTimeForm.Error())
	}
	return &RowError{CodeConversion, fmt.Sprintf("%s is a number, and its unit is not known; as %s since 1970 it is %s: "+
		"if that is right, give the source %s, and else name its unit there: days, seconds, millis, micros or nanos",
		Quote(number), unit, at.Format(time.RFC3339Nano), UnitSetting(r.Field.Name, unit))}
}

// UnitSetting spells the setting of a source that gives a port a unit.
func UnitSetting(port string, unit TimeUnit) string {
	for _, char := range []byte(port) {
		if !isDigit(char) && char|lowerCase-'a' >= 26 && char != '_' && char != '.' {
			port = string(AppendJSONString(nil, []byte(port)))
			break
		}
	}
	return fmt.Sprintf("encodings: {%s: %s}", port, unit)
}
