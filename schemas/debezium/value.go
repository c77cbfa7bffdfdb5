package debezium

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"time"

	"streamer/internal/batch"
)

type meaning uint8

const (
	plain meaning = iota
	decimal
	bits
	unsigned
	isoText // a date, or a date and time with no zone, that ends in Z all the same
	days
	wallClock // a date and time with no zone, counted as if it were in UTC
	instant
	timeOfDay
	duration
)

const milli, micro, nano = 1e3, 1e6, 1e9

type semantic struct {
	meaning
	port      batch.Kind // Null leaves the wire type
	perSecond int64
}

// semantics has Kafka Connect's and Debezium's named types, and Avro's logical types. Any other is read as it travels.
var semantics = map[string]semantic{
	Decimal:                                   {decimal, batch.Decimal, 0},
	VariableDecimal:                           {decimal, batch.String, 0},
	Unsigned:                                  {unsigned, batch.Decimal, 0},
	"io.debezium.data.Bits":                   {bits, batch.Null, 0},
	"io.debezium.data.Uuid":                   {plain, batch.UUID, 0},
	"io.debezium.time.Date":                   {days, batch.Date, 0},
	"io.debezium.time.IsoDate":                {isoText, batch.Date, 0},
	"io.debezium.time.Time":                   {timeOfDay, batch.String, milli},
	"io.debezium.time.MicroTime":              {timeOfDay, batch.String, micro},
	"io.debezium.time.NanoTime":               {timeOfDay, batch.String, nano},
	"io.debezium.time.Timestamp":              {wallClock, batch.Timestamp, milli},
	"io.debezium.time.MicroTimestamp":         {wallClock, batch.Timestamp, micro},
	"io.debezium.time.NanoTimestamp":          {wallClock, batch.Timestamp, nano},
	"io.debezium.time.IsoTimestamp":           {isoText, batch.Timestamp, 0},
	"io.debezium.time.ZonedTimestamp":         {plain, batch.Timestamp, 0},
	"io.debezium.time.MicroDuration":          {duration, batch.String, micro},
	"io.debezium.time.NanoDuration":           {duration, batch.String, nano},
	"org.apache.kafka.connect.data.Date":      {days, batch.Date, 0},
	"org.apache.kafka.connect.data.Time":      {timeOfDay, batch.String, milli},
	"org.apache.kafka.connect.data.Timestamp": {wallClock, batch.Timestamp, milli},
	"uuid":                   {plain, batch.UUID, 0},
	"date":                   {days, batch.Date, 0},
	"time-millis":            {timeOfDay, batch.String, milli},
	"time-micros":            {timeOfDay, batch.String, micro},
	"timestamp-millis":       {instant, batch.Timestamp, milli},
	"timestamp-micros":       {instant, batch.Timestamp, micro},
	"timestamp-nanos":        {instant, batch.Timestamp, nano},
	"local-timestamp-millis": {wallClock, batch.Timestamp, milli},
	"local-timestamp-micros": {wallClock, batch.Timestamp, micro},
	"local-timestamp-nanos":  {wallClock, batch.Timestamp, nano},
}

// Encoding says how a column is written in events that have no schema.
type Encoding string

// The encodings. Without one, a value is read only where its form leaves one reading.
const (
	Base64  Encoding = "base64"
	Text    Encoding = "text"
	Seconds Encoding = "seconds"
	Millis  Encoding = "millis"
	Micros  Encoding = "micros"
	Nanos   Encoding = "nanos"
)

var units = map[Encoding]int64{Seconds: 1, Millis: milli, Micros: micro, Nanos: nano}

// Encodings lists the encodings that a port of this type can have.
func Encodings(port batch.Type) []Encoding {
	switch innermost(port).Kind {
	case batch.Decimal:
		return []Encoding{Base64, Text}
	case batch.Timestamp, batch.String:
		return []Encoding{Seconds, Millis, Micros, Nanos}
	}
	return nil
}

func innermost(t batch.Type) batch.Type {
	for t.Elem != nil {
		t = *t.Elem
	}
	return t
}

// A Conversion gives the values of one field, or its items, the type of a port. It serves one goroutine.
type Conversion struct {
	semantic
	// Scale is that of a decimal's bytes.
	Scale int
	// Unsure says that no schema tells a decimal's base64 from its digits.
	Unsure bool

	zone *batch.Zone
	text []byte
}

// Conversion returns nil where the field is read as it travels, as a count of days is into an integer.
func (f *Field) Conversion(port batch.Type, zone *time.Location) *Conversion {
	s, to := semantics[f.Semantic], innermost(port).Kind
	switch {
	case s.meaning == decimal && (to != batch.Binary || f.Semantic == VariableDecimal),
		s.meaning == bits && to.Numeric(),
		s.meaning == unsigned,
		s.meaning >= isoText && !to.Numeric():
		return &Conversion{semantic: s, Scale: f.Scale, zone: batch.NewZone(zone)}
	}
	return nil
}

// Schemaless is Field.Conversion for a field that no schema describes. The encoding may be empty.
func Schemaless(port batch.Type, encoding Encoding, zone *time.Location) *Conversion {
	to := innermost(port)
	v := &Conversion{semantic: semantic{perSecond: units[encoding]}, Scale: to.Scale, zone: batch.NewZone(zone)}
	switch {
	case to.Kind == batch.Decimal && encoding != Text:
		v.meaning, v.Unsure = decimal, encoding != Base64
	case to.Kind == batch.Date:
		v.meaning = days
	case to.Kind == batch.Timestamp:
		v.meaning = wallClock
	case v.perSecond > 0:
		v.meaning = timeOfDay
	default:
		return nil
	}
	return v
}

// With sets what becomes of times with digits past the microsecond, and returns v, which may be nil.
func (v *Conversion) With(nanos batch.Nanos) *Conversion {
	if v != nil {
		v.zone.With(nanos)
	}
	return v
}

// From returns how the values travel: as Binary, String or Bigint.
func (v *Conversion) From() batch.Kind {
	switch v.meaning {
	case decimal, bits:
		return batch.Binary
	case isoText:
		return batch.String
	}
	return batch.Bigint
}

// AppendText appends a date or a time that travels as text, or nothing if it fails.
func (v *Conversion) AppendText(c *batch.Column, text []byte) *batch.RowError {
	return c.AppendParsed(bytes.TrimSuffix(text, []byte("Z")), v.zone)
}

func overflow(format string, args ...any) *batch.RowError {
	return &batch.RowError{Code: batch.CodeOverflow, Message: fmt.Sprintf(format, args...)}
}

// AppendCount appends a date, a time, a duration or an unsigned number, or nothing if it fails.
func (v *Conversion) AppendCount(c *batch.Column, n int64) *batch.RowError {
	switch v.meaning {
	case unsigned:
		v.text = strconv.AppendUint(v.text[:0], uint64(n), 10)
		if bad := c.AppendParsed(v.text, nil); bad != nil {
			return overflow("%s; for every BIGINT UNSIGNED to fit, declare it under ports as decimal(20,0)", bad.Message)
		}
		return nil
	case timeOfDay, duration:
		return c.AppendParsed(v.formatSpan(n), nil)
	case days:
		if n < batch.MinDate || n > batch.MaxDate {
			return overflow("day %d since 1970 is outside the years 1 to 9999", n)
		}
		return v.appendTime(c, n*batch.Day, 0, time.DateOnly)
	}
	// A count's size does not tell its unit: 1970-01-01 08:00 in microseconds is a day in November in milliseconds.
	if v.perSecond == 0 {
		return &batch.RowError{Code: batch.CodeConversion,
			Message: fmt.Sprintf("with no schema, the unit of the time %d is not known; state it under the source's encodings: "+
				"millis for a column with up to 3 decimal places, micros for 4 to 6 (PostgreSQL's default), or nanos", n)}
	}
	micros, ok := batch.ToMicros(n, v.perSecond)
	if !ok || micros < batch.MinTimestamp || micros > batch.MaxTimestamp {
		return overflow("the time %d is outside the years 1 to 9999", n)
	}
	var nanos time.Duration
	if err := v.zone.FinerCount(n, v.perSecond); err != nil && c.Type.Kind != batch.String {
		return err
	} else if err != nil { // text has room for them
		nanos = time.Duration(n - micros*1000)
	}
	if v.meaning == instant && c.Type.Kind == batch.Timestamp {
		c.Ints = append(c.Ints, micros)
		return nil
	} else if v.meaning == instant {
		micros = v.zone.ToLocal(micros)
	}
	return v.appendTime(c, micros, nanos, "2006-01-02T15:04:05.999999999")
}

func (v *Conversion) appendTime(c *batch.Column, local int64, nanos time.Duration, layout string) *batch.RowError {
	switch c.Type.Kind {
	case batch.Date:
		if local%batch.Day != 0 {
			return overflow("%s has a time of day; declare it as a timestamp, and TRUNC it in an expression",
				time.UnixMicro(local).UTC().Format(layout))
		}
		c.Ints = append(c.Ints, local/batch.Day)
	case batch.Timestamp:
		micros := v.zone.FromLocal(local)
		if micros < batch.MinTimestamp || micros > batch.MaxTimestamp {
			return overflow("in the topology's timezone, the time is outside the years 1 to 9999")
		}
		c.Ints = append(c.Ints, micros)
	default:
		v.text = time.UnixMicro(local).Add(nanos).UTC().AppendFormat(v.text[:0], layout)
		return c.AppendParsed(v.text, nil)
	}
	return nil
}

// formatSpan spells 14:30:00.5 or PT90.5S. MySQL's times may be negative, and longer than a day.
func (v *Conversion) formatSpan(n int64) []byte {
	text, size := v.text[:0], uint64(n)
	if n < 0 {
		text, size = append(text, '-'), -size
	}
	unit := uint64(v.perSecond)
	seconds, fraction := size/unit, size%unit
	if v.meaning == duration {
		text = strconv.AppendUint(append(text, "PT"...), seconds, 10)
	} else {
		if seconds < 10*3600 {
			text = append(text, '0')
		}
		text = strconv.AppendUint(text, seconds/3600, 10)
		for _, part := range [...]uint64{seconds / 60 % 60, seconds % 60} {
			text = append(text, ':', byte('0'+part/10), byte('0'+part%10))
		}
	}
	if text = batch.AppendFraction(text, int64(fraction), v.perSecond); v.meaning == duration {
		text = append(text, 'S')
	}
	v.text = text
	return text
}

// maxDecimal bounds the bytes and the scale of a decimal, whose text would otherwise have no limit.
const maxDecimal = 20_000

// AppendBytes appends a decimal in big-endian two's complement, or bits with the lowest byte first; or nothing if it fails.
func (v *Conversion) AppendBytes(c *batch.Column, value []byte, scale int64) *batch.RowError {
	if v.meaning == bits {
		v.text = append(append(v.text[:0], value...), 0)
		slices.Reverse(v.text)
		value = v.text
	}
	if len(value) == 0 || len(value) > maxDecimal || scale < -maxDecimal || scale > maxDecimal {
		return overflow("a decimal needs 1 to %d bytes and a scale within ±%[1]d", maxDecimal)
	}
	if v.port == batch.Decimal && scale > batch.MaxPrecision && c.Type.Kind == batch.Decimal {
		return overflow("its schema gives it %d decimal places, and a decimal holds at most %d digits; declare the port as a string",
			scale, batch.MaxPrecision)
	}
	var wide [16]byte
	if len(value) > len(wide) || scale < 0 || scale > batch.MaxPrecision {
		return c.AppendParsed([]byte(batch.BigDecimalText(value, int(scale))), nil)
	}
	for i := range len(wide) - copy(wide[len(wide)-len(value):], value) {
		wide[i] = byte(int8(value[0]) >> 7)
	}
	unscaled := batch.FromBigEndian(wide[:])
	if c.Type.Kind == batch.Decimal && c.Type.Scale == int(scale) && c.Type.Holds(unscaled) {
		c.AppendDecimal(unscaled)
		return nil
	}
	v.text = batch.AppendDecimalText(v.text[:0], unscaled, int(scale))
	return c.AppendParsed(v.text, nil)
}
