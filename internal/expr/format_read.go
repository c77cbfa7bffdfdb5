package expr

import (
	"bytes"
	"errors"

	"streamer/internal/batch"
)

var (
	errMismatch   = errors.New("it does not match")
	errNoSuchDay  = errors.New("the calendar has no such day")
	errNoSuchTime = errors.New("the clock has no such time")
	errFiner      = errors.New("it has digits past the microsecond")
	errConflict   = errors.New("its quarter, week, AM or PM does not agree with the day and hour that it gives")
)

func (f *format) matches(text []byte) bool {
	_, err := f.parse(text)
	return err == nil || errors.Is(err, errFiner)
}

// parse returns the wall-clock time that text spells. Parts that the format lacks are those of 1970-01-01 00:00.
// With errFiner, the time is returned too, without those digits.
func (f *format) parse(text []byte) (int64, error) {
	r := reading{values: [dateFields]int32{yearField: 1970, monthField: 1, dayField: 1}}
	for i := range f.items {
		item, n, v := &f.items[i], 0, 0
		switch {
		case item.most > 0:
			for ; n < item.most && n < len(text) && isDigit(text[n]); n++ {
				v = v*10 + int(text[n]-'0')
			}
			if n < item.fewest {
				return 0, errMismatch
			} else if item.field == fractionField {
				nanos := int64(v) * batch.Pow10Int(9-n)
				v, r.finer = int(nanos/1000), nanos%1000 != 0
			}
		case len(item.literal) == 1 && len(text) > 0 && text[0] == item.literal[0]:
			n = 1
		case f.short && len(text) == 0 && (item.literal == " " || item.literal == "."):
			return r.wall()
		default:
			if v, n = item.readName(text); n < 0 {
				return 0, errMismatch
			}
		}
		r.values[item.field], r.seen, text = int32(v), r.seen|1<<item.field, text[n:]
	}
	if whiteSpace.trailing(text) > 0 {
		return 0, errMismatch
	}
	return r.wall()
}

// readName returns the value of the word that text starts with, and its length, or -1.
func (item *formatItem) readName(text []byte) (v, n int) {
	for v = 1; ; v++ {
		name := item.name(v)
		if len(text) >= len(name) && (name != "" || item.field == literalField) && bytes.EqualFold(text[:len(name)], []byte(name)) {
			return v, len(name)
		}
		if name == "" || item.field == literalField {
			return 0, -1
		}
	}
}

// reading is the fields that a text gave.
type reading struct {
	values [dateFields]int32
	seen   uint32
	finer  bool // the fraction went on past the microsecond
}

func (r *reading) has(field dateField) bool { return r.seen&(1<<field) != 0 }

func (r *reading) get(field dateField) int { return int(r.values[field]) }

func (r *reading) wall() (int64, error) {
	date, ok := r.date()
	if !ok {
		return 0, errNoSuchDay
	}
	hour := r.get(hourField)
	if r.has(hour12Field) {
		if hour = r.get(hour12Field); hour < 1 || hour > 12 {
			return 0, errNoSuchTime
		} else if r.has(meridiemField) {
			hour = hour%12 + 12*(r.get(meridiemField)-1)
		}
	}
	clock, ok := clockOf(hour, r.get(minuteField), r.get(secondField))
	if r.has(secondOfDayField) {
		clock = int64(r.get(secondOfDayField)) * batch.Second
	}
	if !ok || clock >= batch.Day {
		return 0, errNoSuchTime
	}
	wall := date*batch.Day + clock + int64(r.get(fractionField))
	if r.seen&impliedFields != 0 && !r.agreesWith(civilOf(wall)) {
		return 0, errConflict
	}
	if r.finer {
		return wall, errFiner
	}
	return wall, nil
}

// impliedFields follow from the others. Passing over them would read 2026-Q3 as January, and 02:00 PM in HH24 as night.
const impliedFields = 1<<quarterField | 1<<weekOfMonthField | 1<<weekOfYearField | 1<<meridiemField

func (r *reading) agreesWith(t civil) bool {
	for field := range dateFields {
		if r.seen&impliedFields&(1<<field) != 0 && r.get(field) != t.rareField(&formatItem{field: field}) {
			return false
		}
	}
	return true
}

func (r *reading) date() (date int64, ok bool) {
	year, month := r.get(yearField), r.get(monthField)
	switch {
	case r.has(thisCenturyField):
		year = 2000 + r.get(thisCenturyField)
	case r.has(lastCenturyField):
		year = 1900 + r.get(lastCenturyField)
	case r.has(nearCenturyField):
		year = 1950 + (r.get(nearCenturyField)+50)%100
	}
	switch {
	case r.has(julianField):
		date = int64(r.get(julianField) - julianDayOf1970)
		return date, batch.MinDate <= date && date <= batch.MaxDate
	case r.has(dayOfYearField):
		date, ok = dateOf(year, 1, 1)
		date += int64(r.get(dayOfYearField) - 1)
		return date, ok && r.get(dayOfYearField) > 0 && date < batch.Days(year+1, 1, 1)
	case r.has(monthNameField):
		month = r.get(monthNameField)
	}
	return dateOf(year, month, r.get(dayField))
}
