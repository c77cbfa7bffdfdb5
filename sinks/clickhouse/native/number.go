package native

import (
	"fmt"
	"math"
	"strings"
	"time"

	"streamer/internal/batch"
	"streamer/internal/clickhouse"
)

const microScale = 6

// numberFitter fits values into the types that are a scaled integer within a range: numbers, dates and times.
type numberFitter struct {
	to              clickhouse.Type
	from            batch.Type
	fromScale       int
	least, greatest batch.Int128
	tooLarge        string
	tooFine         string
	zone            *batch.Zone
	nanos           batch.Nanos
	out             *batch.Column
}

func newNumberFitter(from batch.Type, to clickhouse.Type, options Options) fitter {
	f := &numberFitter{to: to, from: from, fromScale: from.Scale, zone: batch.NewZone(options.Zone), out: batch.NewColumn(batch.Of(batch.Bigint))}
	if f.nanos = options.Nanos; to.Size == 16 {
		f.out = batch.NewColumn(batch.DecimalOf(batch.MaxPrecision, 0))
	}
	f.setRange(options)
	switch f.tooFine = "has more decimal places than " + to.Name + " keeps; use ROUND or TRUNC"; to.Family {
	case clickhouse.DateTime:
		f.fromScale, f.tooFine = microScale, "has a finer fraction of a second than "+to.Name+" keeps; use TRUNC"
	case clickhouse.Date:
		f.tooFine = "has a time of day, which " + to.Name + " does not keep; use TRUNC"
	}
	switch storage := from.Storage(); {
	case from.Kind == batch.Timestamp && to.Family == clickhouse.Date:
	case storage == batch.InInts && f.fromScale == to.Scale:
		return f.checkInts
	case storage == batch.InInts && f.fromScale > to.Scale && to.Size <= 8:
		return f.divideInts
	case storage == batch.InWides && f.fromScale == to.Scale && to.Size == 16:
		return f.checkWides
	}
	return f.convert
}

func (f *numberFitter) setRange(options Options) {
	to := f.to
	f.tooLarge = "is outside the range of " + to.Name
	switch to.Family {
	case clickhouse.Bool:
		f.greatest = batch.Wide(1)
	case clickhouse.Decimal:
		f.greatest, _ = batch.Pow10(to.Precision).Sub(batch.Wide(1))
		f.least = f.greatest.Neg()
	case clickhouse.Int, clickhouse.UInt:
		f.greatest = batch.Int128{Lo: math.MaxUint64, Hi: math.MaxInt64}
		if spare := 64 - 8*to.Size; spare >= 0 && to.Family == clickhouse.Int {
			f.greatest = batch.Wide(math.MaxInt64 >> spare)
		} else if spare >= 0 {
			f.greatest = batch.Int128{Lo: math.MaxUint64 >> spare}
		}
		if to.Family == clickhouse.Int {
			f.least = batch.Int128{Lo: ^f.greatest.Lo, Hi: ^f.greatest.Hi}
		}
	default:
		f.setTimeRange(options)
	}
}

// setTimeRange keeps a user's column to the times that ClickHouse can reckon with, which may be fewer than it can store.
func (f *numberFitter) setTimeRange(options Options) {
	const secondsADay = 24 * 60 * 60
	to := f.to
	first, end := batch.Days(1900, 1, 1)*secondsADay, batch.Days(2300, 1, 1)*secondsADay
	switch {
	case to.Family == clickhouse.Date && to.Size == 2:
		first, end = 0, (math.MaxUint16+1)*secondsADay
	case to.Family == clickhouse.DateTime && to.Size == 4:
		first, end = 0, math.MaxUint32+1
	case options.Created || to.Family == clickhouse.DateTime && options.AllYears:
		first, end = batch.Days(1, 1, 1)*secondsADay, batch.Days(10000, 1, 1)*secondsADay
	}
	unit := batch.Pow10Int(to.Scale)
	first, end = max(first, math.MinInt64/unit), min(end, math.MaxInt64/unit)
	f.least, f.greatest = batch.Wide(first*unit), batch.Wide(end*unit-1)
	if to.Family == clickhouse.Date {
		f.least, f.greatest = batch.Wide(first/secondsADay), batch.Wide(end/secondsADay-1)
	}
	f.tooLarge += fmt.Sprintf(", %s to %s", time.Unix(first, 0).UTC().Format(time.DateOnly), time.Unix(end-1, 0).UTC().Format(time.DateOnly))
}

// narrowRange returns as much of the range as 64 bits hold.
func (f *numberFitter) narrowRange() (least, greatest int64) {
	least, ok := f.least.Int64()
	if !ok {
		least = math.MinInt64
	}
	if greatest, ok = f.greatest.Int64(); !ok {
		greatest = math.MaxInt64
	}
	return least, greatest
}

func (f *numberFitter) checkInts(src *batch.Column, failures *batch.Failures) *batch.Column {
	least, greatest := f.narrowRange()
	if least == math.MinInt64 && greatest == math.MaxInt64 {
		return src
	}
	for row, v := range src.Ints {
		if uint64(v-least) > uint64(greatest-least) {
			fail(failures, src, row, batch.CodeOverflow, f.tooLarge)
		}
	}
	return src
}

func (f *numberFitter) checkWides(src *batch.Column, failures *batch.Failures) *batch.Column {
	for row, v := range src.Wides {
		if v.Less(f.least) || f.greatest.Less(v) {
			fail(failures, src, row, batch.CodeOverflow, f.tooLarge)
		}
	}
	return src
}

func (f *numberFitter) divideInts(src *batch.Column, failures *batch.Failures) *batch.Column {
	least, greatest := f.narrowRange()
	unit := batch.Pow10Int(f.fromScale - f.to.Scale)
	f.out.Resize(src.Len())
	for row, v := range src.Ints {
		scaled := v / unit
		if f.out.Ints[row] = scaled; scaled < least || scaled > greatest {
			fail(failures, src, row, batch.CodeOverflow, f.tooLarge)
		} else if scaled*unit != v {
			fail(failures, src, row, batch.CodeOverflow, f.tooFine)
		}
	}
	return f.out
}

func (f *numberFitter) convert(src *batch.Column, failures *batch.Failures) *batch.Column {
	f.out.Resize(src.Len())
	for row := range src.Len() {
		if src.IsNull(row) {
			continue
		}
		v, code, reason := f.value(src, row)
		if reason == "" && (v.Less(f.least) || f.greatest.Less(v)) {
			reason = f.tooLarge
		}
		switch {
		case reason != "":
			fail(failures, src, row, code, reason)
		case f.to.Size == 16:
			f.out.Wides[row] = v
		default:
			f.out.Ints[row] = int64(v.Lo)
		}
	}
	return f.out
}

// value returns a row at the column's scale, or why it cannot be had. The code is also the one for a value out of range.
func (f *numberFitter) value(src *batch.Column, row int) (v batch.Int128, code batch.Code, reason string) {
	inRange, whole := true, true
	switch {
	case f.from.Kind == batch.String && f.to.Family == clickhouse.DateTime:
		return f.fineTime(src.Bytes(row))
	case f.from.Kind == batch.String:
		var err error
		if v, whole, err = batch.ParseDecimal(src.Bytes(row), f.to.Scale); err != nil {
			return v, batch.CodeConversion, "is not a number that " + f.to.Name + " can hold"
		}
	case f.from.Kind == batch.Double:
		v, inRange = batch.DecimalFromFloat(src.Floats[row], f.to.Scale)
		whole = src.Floats[row] == math.Trunc(src.Floats[row]) ||
			f.to.Family == clickhouse.Decimal && nearlyWhole(src.Floats[row]*math.Pow10(f.to.Scale))
	case f.to.Family == clickhouse.Date:
		day := batch.FloorDiv(f.zone.ToLocal(src.Ints[row]), batch.Day)
		v, whole = batch.Wide(day), f.zone.FromLocal(day*batch.Day) == src.Ints[row]
	default:
		if v, inRange = batch.Rescale(src.Decimal(row), f.fromScale, f.to.Scale); f.fromScale > f.to.Scale {
			back, _ := batch.Rescale(v, f.to.Scale, f.fromScale)
			whole = back == src.Decimal(row)
		}
	}
	if !inRange {
		reason = f.tooLarge
	} else if !whole {
		reason = f.tooFine
	}
	return v, batch.CodeOverflow, reason
}

// fineTime is value for text in a column that is finer than a timestamp.
func (f *numberFitter) fineTime(text []byte) (v batch.Int128, code batch.Code, reason string) {
	micros, finer, err := batch.ParseFineTime(text, f.zone)
	if err != nil {
		return v, err.Code, strings.TrimPrefix(err.Message, batch.Quote(text)+" ")
	}
	places := f.to.Scale - microScale
	if len(finer) > places && f.nanos == batch.RejectNanos {
		return v, batch.CodeOverflow, "has a finer fraction of a second than " + f.to.Name + " keeps; " + batch.CutAdvice
	}
	var ticks int64
	for place := range places {
		if ticks *= 10; place < len(finer) {
			ticks += int64(finer[place] - '0')
		}
	}
	v, _ = batch.Mul64(micros, batch.Pow10Int(places)).Add(batch.Wide(ticks))
	return v, batch.CodeOverflow, ""
}

// nearlyWhole allows for what binary fractions add to a decimal number, as in 0.1 + 0.2.
func nearlyWhole(v float64) bool { return math.Abs(v-math.Round(v)) <= max(1e-6, math.Abs(v)*1e-15) }
