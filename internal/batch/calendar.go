package batch

// Lengths of time in microseconds, the unit of timestamps.
const (
	Second int64 = 1_000_000
	Minute       = 60 * Second
	Hour         = 60 * Minute
	Day          = 24 * Hour
)

// The range of dates and timestamps: the years 1 to 9999.
const (
	MinDate      int64 = -719162
	MaxDate      int64 = 2932896
	MinTimestamp       = MinDate * Day
	MaxTimestamp       = (MaxDate+1)*Day - 1
)

// The calendar repeats every 400 years. Counted from March, a year has its leap day last.
const (
	daysPerEra    = 146097
	daysBeforeEra = 719468 // from 0000-03-01 to 1970-01-01
)

// FloorDiv divides by a positive number, rounding down: FloorDiv(micros, Day) is the date, also before 1970.
func FloorDiv(a, b int64) int64 { return a/b + (a%b)>>63 }

// ToMicros converts a count of seconds' parts, rounding down; ok is false for one so large that it could wrap.
func ToMicros(n, perSecond int64) (micros int64, ok bool) {
	if perSecond > Second {
		return FloorDiv(n, perSecond/Second), true
	}
	factor := Second / perSecond
	return n * factor, -2*MaxTimestamp/factor < n && n < 2*MaxTimestamp/factor
}

// AppendFraction appends what a count of seconds' parts has beyond whole seconds, if anything, as in ".25".
func AppendFraction(dst []byte, n, perSecond int64) []byte {
	if n %= perSecond; n > 0 {
		dst = append(dst, '.')
	}
	for unit := perSecond / 10; n > 0; n, unit = n%unit, unit/10 {
		dst = append(dst, byte('0'+n/unit))
	}
	return dst
}

// Civil returns the date that is the given number of days after 1970-01-01.
func Civil(days int64) (y, m, d int) {
	era := FloorDiv(days+daysBeforeEra, daysPerEra)
	quarterDays := 4*uint32(days+daysBeforeEra-era*daysPerEra) + 3
	century := quarterDays / daysPerEra
	quarterDays = quarterDays%daysPerEra | 3
	year, dayOfYear := 100*century+quarterDays/1461, quarterDays%1461/4
	month := (5*dayOfYear + 2) / 153
	y, m, d = int(era)*400+int(year), int(month)+3, int(dayOfYear-(153*month+2)/5)+1
	if m > 12 {
		return y + 1, m - 12, d
	}
	return y, m, d
}

// Days returns the number of days from 1970-01-01 to a date. The month is from 1 to 12.
func Days(y, m, d int) int64 {
	if m <= 2 {
		y, m = y-1, m+12
	}
	era := FloorDiv(int64(y), 400)
	year := uint32(int64(y) - era*400)
	return era*daysPerEra + int64(year*365+year/4-year/100+(153*uint32(m-3)+2)/5) + int64(d-1) - daysBeforeEra
}

// DaysIn returns the length of a month.
func DaysIn(y, m int) int {
	switch {
	case m != 2:
		return 30 + (m+m/8)&1
	case y%4 == 0 && (y%100 != 0 || y%400 == 0):
		return 29
	}
	return 28
}
