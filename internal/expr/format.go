package expr

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"streamer/internal/batch"
)

// format is a compiled date format of either spelling.
type format struct {
	text  string
	items []formatItem
	// short lets the text end before the time, or before its fraction.
	short bool
}

// formatItem is a number of fewest to most digits, a name, or literal text.
type formatItem struct {
	field        dateField
	fewest, most int // in reading
	width        int // in writing
	literal      string
}

type dateField uint8

const (
	literalField dateField = iota
	yearField
	monthField
	dayField
	hourField
	minuteField
	secondField
	thisCenturyField
	nearCenturyField
	lastCenturyField
	dayOfYearField
	julianField
	hour12Field
	secondOfDayField
	fractionField
	weekdayField
	quarterField
	weekOfMonthField
	weekOfYearField
	monthNameField // a width of 3 is the short name
	dayNameField
	meridiemField
	dateFields
)

const (
	julianDayOf1970 = 2440588
	maxFormatBytes  = 1000
)

func loose(field dateField, width int) formatItem { return formatItem{field, 1, width, width, ""} }

func exactly(field dateField, width int) formatItem {
	return formatItem{field, width, width, width, ""}
}

func unpadded(field dateField) formatItem { return formatItem{field, 1, 2, 1, ""} }

var (
	formatItems = map[string]formatItem{
		"YYYY": exactly(yearField, 4), "YY": exactly(thisCenturyField, 2), "RR": exactly(nearCenturyField, 2),
		"MM": loose(monthField, 2), "MON": {field: monthNameField, width: 3}, "MONTH": {field: monthNameField},
		"DD": loose(dayField, 2), "DDD": loose(dayOfYearField, 3), "J": loose(julianField, 7),
		"D": loose(weekdayField, 1), "DY": {field: dayNameField, width: 3}, "DAY": {field: dayNameField},
		"Q": loose(quarterField, 1), "W": loose(weekOfMonthField, 1), "WW": loose(weekOfYearField, 2),
		"HH": loose(hour12Field, 2), "HH12": loose(hour12Field, 2), "HH24": loose(hourField, 2),
		"MI": loose(minuteField, 2), "SS": loose(secondField, 2), "SSSSS": loose(secondOfDayField, 5),
		"MS": loose(fractionField, 3), "US": loose(fractionField, 6), "NS": loose(fractionField, 9),
		"AM": {field: meridiemField}, "PM": {field: meridiemField}, "T": {literal: "T"},
	}
	percentItems = map[string]formatItem{
		"%YYYY": exactly(yearField, 4), "%YY": exactly(lastCenturyField, 2),
		"%M": unpadded(monthField), "%MM": exactly(monthField, 2), "%MMM": formatItems["MON"], "%MMMM": formatItems["MONTH"],
		"%D": unpadded(dayField), "%DD": exactly(dayField, 2), "%DDD": exactly(dayOfYearField, 3),
		"%EEE": formatItems["DY"], "%EEEE": formatItems["DAY"],
		"%H": unpadded(hourField), "%HH": exactly(hourField, 2), "%N": unpadded(minuteField), "%NN": exactly(minuteField, 2),
		"%S": unpadded(secondField), "%SS": exactly(secondField, 2), "%%": {literal: "%"},
	}

	defaultFormat = func() *format {
		f, _ := parseFormat("MM/DD/YYYY HH24:MI:SS.US")
		f.short = true
		return f
	}()
	percentDate, _      = parsePercentFormat("%yyyy-%mm-%dd")
	percentTime, _      = parsePercentFormat("%hh:%nn:%ss")
	percentTimestamp, _ = parsePercentFormat("%yyyy-%mm-%dd %hh:%nn:%ss")
)

func parseFormat(text string) (*format, error) {
	return buildFormat(text, formatItems, func(f *format, rest string) (int, error) {
		if quoted, _, closed := strings.Cut(rest[1:], `"`); rest[0] == '"' && closed {
			f.addLiteral(quoted)
			return len(quoted) + 2, nil
		}
		if b := rest[0] | ('a' - 'A'); 'a' <= b && b <= 'z' {
			return 0, errors.New(`use parts such as YYYY, MM, DD, HH24, MI and SS, and put other letters in "double quotes"`)
		}
		f.addLiteral(rest[:1])
		return 1, nil
	})
}

func parsePercentFormat(text string) (*format, error) {
	f, err := buildFormat(text, percentItems, func(f *format, rest string) (int, error) {
		afterSeconds := len(f.items) > 0 && f.items[len(f.items)-1].field == secondField
		switch {
		case rest[0] == '%':
			return 0, errors.New("use parts such as %yyyy, %mm, %dd, %hh, %nn and %ss, and %% for a percent sign")
		case afterSeconds && len(rest) > 1 && rest[0] == '.' && '1' <= rest[1] && rest[1] <= '9':
			f.addLiteral(".")
			f.items = append(f.items, loose(fractionField, int(rest[1]-'0')))
			return 2, nil
		}
		f.addLiteral(rest[:1])
		return 1, nil
	})
	if err == nil && !strings.Contains(text, "%") {
		return nil, fmt.Errorf("the format %s has no part such as %%yyyy; formats like 'YYYY-MM-DD' go with TO_CHAR and TO_DATE",
			batch.Quote([]byte(text)))
	}
	return f, err
}

// buildFormat takes the longest known item at each place, and else lets other take some bytes.
func buildFormat(text string, known map[string]formatItem, other func(f *format, rest string) (int, error)) (*format, error) {
	const longestItem = 5
	if len(text) > maxFormatBytes {
		return nil, fmt.Errorf("a date format is at most %d bytes long", maxFormatBytes)
	}
	f := &format{text: text}
	for rest, n := text, 0; rest != ""; rest = rest[n:] {
		for n = min(longestItem, len(rest)); n > 0; n-- {
			if item, ok := known[strings.ToUpper(rest[:n])]; ok {
				f.items = append(f.items, item)
				break
			}
		}
		if n == 0 {
			var err error
			if n, err = other(f, rest); err != nil {
				return nil, fmt.Errorf("the date format %s is wrong at %s; %w", batch.Quote([]byte(text)), batch.Quote([]byte(rest)), err)
			}
		}
	}
	return f, nil
}

func (f *format) addLiteral(text string) {
	if n := len(f.items); n > 0 && f.items[n-1].field == literalField {
		f.items[n-1].literal += text
	} else {
		f.items = append(f.items, formatItem{literal: text})
	}
}

// append writes a wall-clock time.
func (f *format) append(dst []byte, wall int64) []byte {
	t := civilOf(wall)
	// The usual fields are worked out at once, which costs less than choosing among them.
	second := uint32(t.clock / batch.Second)
	usual := [...]int{yearField: t.year, monthField: t.month, dayField: t.day, hourField: int(second / 3600),
		minuteField: int(second / 60 % 60), secondField: int(second % 60)}
	for i := range f.items {
		item, v := &f.items[i], 0
		if int(item.field) < len(usual) {
			v = usual[item.field]
		} else {
			v = t.rareField(item)
		}
		switch {
		case len(item.literal) == 1:
			dst = append(dst, item.literal[0])
		case item.width == 2:
			dst = append(dst, '0'+byte(v)/10, '0'+byte(v)%10)
		case item.most > 0:
			dst = appendPadded(dst, v, item.width)
		default:
			dst = append(dst, item.name(v)...)
		}
	}
	return dst
}

func (t *civil) rareField(item *formatItem) int {
	switch item.field {
	case thisCenturyField, nearCenturyField, lastCenturyField:
		return t.year % 100
	case monthNameField:
		return t.month
	case dayOfYearField:
		return t.dayOfYear()
	case julianField:
		return int(t.date()) + julianDayOf1970
	case hour12Field:
		return int(t.clock/batch.Hour+11)%12 + 1
	case secondOfDayField:
		return int(t.clock / batch.Second)
	case fractionField:
		return int(t.clock % batch.Second * 1000 / batch.Pow10Int(9-item.width))
	case weekdayField, dayNameField:
		return weekday(t.date()) + 1
	case quarterField:
		return (t.month + 2) / 3
	case weekOfMonthField:
		return (t.day + 6) / 7
	case weekOfYearField:
		return (t.dayOfYear() + 6) / 7
	case meridiemField:
		return int(t.clock/(12*batch.Hour)) + 1
	}
	return 0
}

// name returns the item's word for a value from 1, or nothing past the last.
func (item *formatItem) name(v int) (name string) {
	switch {
	case item.field == literalField:
		return item.literal
	case item.field == monthNameField && v <= 12:
		name = time.Month(v).String()
	case item.field == dayNameField && v <= 7:
		name = time.Weekday(v - 1).String()
	case item.field == meridiemField && v <= 2:
		return [...]string{"AM", "PM"}[v-1]
	}
	if item.width > 0 && name != "" {
		return name[:item.width]
	}
	return name
}

// appendPadded appends a number that is not negative, with leading zeros up to a width.
func appendPadded(dst []byte, v, width int) []byte {
	switch n := uint32(v); {
	case width == 4 && n < 10000:
		return append(dst, '0'+byte(n/1000), '0'+byte(n/100%10), '0'+byte(n/10%10), '0'+byte(n%10))
	case width > 1 || n > 9:
		dst = appendPadded(dst, v/10, width-1)
	}
	return append(dst, '0'+byte(v%10))
}
