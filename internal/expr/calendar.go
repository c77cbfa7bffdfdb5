package expr

import (
	"fmt"
	"math"
	"strings"

	"streamer/internal/batch"
)

// A wall time is what the zone's clocks show, in microseconds since they showed 1970-01-01 00:00.

// outOfTime stands for any time outside the years 1 to 9999.
const outOfTime int64 = math.MaxInt64 / 2

// civil is a wall time in parts.
type civil struct {
	year, month, day int
	clock            int64
}

func civilOf(wall int64) (t civil) {
	date := batch.FloorDiv(wall, batch.Day)
	t.year, t.month, t.day = batch.Civil(date)
	t.clock = wall - date*batch.Day
	return t
}

func (t *civil) date() int64 { return batch.Days(t.year, t.month, t.day) }

func (t *civil) wall() int64 { return t.date()*batch.Day + t.clock }

func (t *civil) dayOfYear() int { return int(t.date()-batch.Days(t.year, 1, 1)) + 1 }

// weekday counts from Sunday as 0.
func weekday(date int64) int { return int(date%7+11) % 7 }

func dateOf(year, month, day int) (date int64, exists bool) {
	if year < 1 || year > 9999 || month < 1 || month > 12 || day < 1 || day > batch.DaysIn(year, month) {
		return 0, false
	}
	return batch.Days(year, month, day), true
}

func clockOf(hour, minute, second int) (clock int64, exists bool) {
	return int64(hour*3600+minute*60+second) * batch.Second, uint(hour) < 24 && uint(minute) < 60 && uint(second) < 60
}

// unit is a length of time in microseconds. Months and years have no one length; theirs only order the units.
type unit int64

const (
	microseconds unit = 1
	milliseconds unit = 1000
	seconds           = unit(batch.Second)
	minutes           = unit(batch.Minute)
	hours             = unit(batch.Hour)
	days              = unit(batch.Day)
	months            = 31 * days
	years             = 12 * months
)

var units = map[string]unit{
	"Y": years, "YY": years, "YYY": years, "YYYY": years, "MM": months, "MON": months, "MONTH": months,
	"D": days, "DD": days, "DDD": days, "DY": days, "DAY": days, "HH": hours, "HH12": hours, "HH24": hours,
	"MI": minutes, "SS": seconds, "MS": milliseconds, "US": microseconds,
}

func parseUnit(text string) (unit, error) {
	u, ok := units[strings.ToUpper(text)]
	if !ok {
		return 0, fmt.Errorf("%s is not a unit; use YYYY, MM, DD, HH, MI, SS, MS or US", batch.Quote([]byte(text)))
	}
	return u, nil
}

// add moves a time by n units. A day that the new month lacks becomes its last.
func (u unit) add(t int64, n int) int64 {
	if math.Abs(float64(n)*float64(u)) > float64(2*(batch.MaxTimestamp-batch.MinTimestamp)) || t == outOfTime {
		return outOfTime
	}
	switch {
	case u <= days:
		return t + int64(n)*int64(u)
	case u == years:
		n *= 12
	}
	moved := civilOf(t)
	month := moved.year*12 + moved.month - 1 + n
	if month < 0 {
		return outOfTime
	}
	moved.year, moved.month = month/12, month%12+1
	moved.day = min(moved.day, batch.DaysIn(moved.year, moved.month))
	return moved.wall()
}

// floor returns the start of the unit that holds a wall time, and whether rounding goes to the next.
func (u unit) floor(wall int64) (start int64, roundsUp bool) {
	if u <= days {
		start = batch.FloorDiv(wall, int64(u)) * int64(u)
		return start, 2*(wall-start) >= int64(u)
	}
	t := civilOf(wall)
	if u == months {
		return batch.Days(t.year, t.month, 1) * batch.Day, t.day >= 16
	}
	return batch.Days(t.year, 1, 1) * batch.Day, t.month >= 7
}

// monthsBetween counts whole months from b, and the rest as a share of the month that then follows.
func monthsBetween(a, b int64) float64 {
	if a < b {
		return -monthsBetween(b, a)
	}
	x, y := civilOf(a), civilOf(b)
	whole := (x.year-y.year)*12 + x.month - y.month
	if months.add(b, whole) > a {
		whole--
	}
	from, to := months.add(b, whole), months.add(b, whole+1)
	return float64(whole) + float64(a-from)/float64(to-from)
}

// wall returns a date or timestamp argument as a wall time.
func (s *site) wall(arg int) int64 {
	column := s.args[arg]
	if column.Type.Kind == batch.Date {
		return column.Ints[s.row] * batch.Day
	}
	return s.zone.ToLocal(column.Ints[s.row])
}

func (s *site) instant(arg int) int64 { return s.args[arg].Ints[s.row] }

func (s *site) date(arg int) int64 { return batch.FloorDiv(s.wall(arg), batch.Day) }

// fromWall turns a wall time into the result that times expects.
func (s *site) fromWall(wall int64) int64 {
	switch {
	case wall < batch.MinTimestamp || wall > batch.MaxTimestamp:
		return outOfTime
	case s.out.Type.Kind == batch.Date:
		return batch.FloorDiv(wall, batch.Day)
	}
	return s.zone.FromLocal(wall)
}

// times makes dates or timestamps, and fails the rows outside the years 1 to 9999.
func times(kind batch.Kind, f func(s *site) int64) binder {
	return ints(kind, func(s *site) int64 {
		t := f(s)
		if t < batch.MinTimestamp || t > batch.MaxTimestamp {
			s.fail(batch.CodeOverflow, "the result for %s is outside the years 1 to 9999", s.showAll())
			return 0
		}
		return t
	})
}
