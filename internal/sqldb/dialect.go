package sqldb

import (
	"database/sql"
	"database/sql/driver"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"streamer/internal/batch"
)

// A dialect is all that sets one kind of database apart. ClickHouse's has only its name and syntax.
type dialect struct {
	name string
	syntax
	connector func(*url.URL) (driver.Connector, error)
	// judge also returns the error as it is best shown.
	judge func(error) (verdict, error)
	// types is by the driver's name for them. Any other is read as text.
	types map[string]columnType
	// placeholder spells the nth parameter, from 1, whose value is given as text unless it is binary or an integer.
	// zoned is for a timestamp that meets a column with a zone.
	placeholder func(n int, t batch.Type, zoned bool) string
	timeLayout  string
	// asText is a format that casts a column which the database cannot compare with our text, or cannot sort.
	asText string
	// integer is the type that a boolean and a number both cast to.
	integer string
	// describe is a format that makes a query give no rows.
	describe string
	// primaryKey adds the query that lists the columns of a table's primary key, in order.
	primaryKey func(s *statement, table []string)
	// locate adds the query for a table's database, schema, name, comment and view definition. The last three may be empty.
	// It is nil where streamer writes no table.
	locate func(s *statement, name Name)
	// inUTC, if set, adds the query that lists the columns which have the UTCComment.
	inUTC      func(s *statement, name Name)
	mostParams int
	// prepares is true if only a prepared statement gives every value exactly.
	prepares bool
}

// syntax is how a database quotes and comments.
type syntax struct {
	nameQuotes      string // opening and closing
	backslashEscape bool   // in every string
	escapesInNames  bool   // a backslash works inside nameQuotes too
	hashComments    bool
	nestedComments  bool
	dollarQuotes    bool
}

var clickHouse = &dialect{name: "ClickHouse",
	syntax: syntax{nameQuotes: "``", backslashEscape: true, escapesInNames: true, hashComments: true, nestedComments: true}}

type trait uint8

const (
	// sorts says that values come back as exact parameters, and compare as they sort.
	sorts     trait = 1 << iota
	zoned           // a timestamp that is an instant, and not a wall clock's reading
	bigEndian       // bytes that are a number
	guid            // SQL Server's order of a uuid's bytes
	timeOfDay
	opaque // must be cast to text to be compared
)

type columnType struct {
	batch.Type
	traits trait
}

func typed(kind batch.Kind, traits trait) columnType { return columnType{batch.Of(kind), traits} }

// A column is one of a result's.
type column struct {
	name string
	columnType
}

func (d *dialect) columnOf(described *sql.ColumnType) column {
	t, known := d.types[described.DatabaseTypeName()]
	if !known {
		t = typed(batch.String, opaque)
	}
	if t.Kind == batch.Decimal && t.Precision == 0 {
		// A decimal with no fixed scale is exact only as text. A wider one than ours fails the values that do not fit.
		if precision, scale, ok := described.DecimalSize(); ok && precision > 0 && 0 <= scale && scale <= batch.MaxPrecision {
			t.Type = batch.DecimalOf(int(min(max(precision, scale), batch.MaxPrecision)), int(scale))
		} else {
			t = typed(batch.String, opaque)
		}
	}
	return column{described.Name(), t}
}

func (s *syntax) quote(name string) string {
	opening, closing := s.nameQuotes[:1], s.nameQuotes[1:]
	return opening + strings.ReplaceAll(name, closing, closing+closing) + closing
}

var namePart = regexp.MustCompile(`"(?:[^"]|"")+"|` + "`(?:[^`]|``)+`" + `|\[(?:[^\]]|\]\])+\]|[^.]+`)

// splitName reads "table" or "schema.table". A part that holds a dot is in any database's quotes.
func splitName(name string) []string {
	parts := namePart.FindAllString(name, -1)
	for i, part := range parts {
		if n := len(part); n > 2 && slices.Contains([]string{`""`, "``", "[]"}, part[:1]+part[n-1:]) {
			parts[i] = strings.ReplaceAll(part[1:n-1], part[n-1:]+part[n-1:], part[n-1:])
		}
	}
	return parts
}

func (s *syntax) quoteTable(parts []string) string {
	quoted := make([]string, len(parts))
	for i, part := range parts {
		quoted[i] = s.quote(part)
	}
	return strings.Join(quoted, ".")
}

// A statement is SQL with the values of its placeholders.
type statement struct {
	strings.Builder
	dialect *dialect
	args    []any
}

func (s *statement) add(parts ...string) {
	for _, part := range parts {
		s.WriteString(part)
	}
}

// bind returns the placeholder of a value. Placeholders must be added in the order in which they were made.
func (s *statement) bind(c *batch.Column, row int, traits trait, zone *time.Location) string {
	var arg any
	switch kind := c.Type.Kind; {
	case c.IsNull(row):
	case kind == batch.Integer || kind == batch.Bigint:
		arg = c.Ints[row]
	case kind == batch.Boolean:
		arg = c.Ints[row] != 0
	case kind == batch.Double:
		arg = c.Floats[row]
	case kind == batch.Binary:
		arg = append([]byte{}, c.Bytes(row)...)
	case kind == batch.Timestamp:
		if traits&zoned != 0 {
			zone = time.UTC
		}
		arg = time.UnixMicro(c.Ints[row]).In(zone).Format(s.dialect.timeLayout)
	default:
		arg = string(c.AppendText(nil, row))
	}
	s.args = append(s.args, arg)
	return s.dialect.placeholder(len(s.args), c.Type, traits&zoned != 0)
}

func (s *statement) bindText(text string) string {
	s.args = append(s.args, text)
	return s.dialect.placeholder(len(s.args), batch.Of(batch.String), false)
}
