package sqldb

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"streamer/internal/batch"
	"streamer/internal/sqldb"
)

// ownComment marks the tables that streamer creates, and has their format.
const ownComment = sqldb.CommentPrefix + ", format 1"

// table is what the database's catalog says of one.
type table struct {
	name    sqldb.Name
	comment string
	columns []*column
	// unsafe says why no row can be written to it exactly once, and what to do, if that is so.
	unsafe string
	// guarded is true if it has row-level policies, which COPY does not follow.
	guarded bool
	// storage changes when the table is made anew or rewritten. It also does at a TRUNCATE, unless blind.
	storage string
	blind   bool
}

func (t *table) own() bool { return strings.HasPrefix(t.comment, sqldb.CommentPrefix) }

// column finds one by name, in any letter case if no spelling is exact; or returns nil.
func (t *table) column(name string) *column {
	i := slices.IndexFunc(t.columns, func(c *column) bool { return c.name == name })
	if i < 0 {
		i = slices.IndexFunc(t.columns, func(c *column) bool { return strings.EqualFold(c.name, name) })
	}
	if i < 0 {
		return nil
	}
	return t.columns[i]
}

func (t *table) sameColumns(other *table) bool {
	return slices.EqualFunc(t.columns, other.columns, func(a, b *column) bool {
		return a.name == b.name && a.declared == b.declared && a.notNull == b.notNull
	})
}

// ties is what binds a table's rows to each other and to other tables.
type ties struct {
	// unique has the columns of each unique index, the primary key's first.
	unique [][]string
	// foreign has the definitions of its foreign keys, and referrers the tables whose foreign keys lead to it.
	foreign, referrers []string
	// views are those that would go on reading it under another name.
	views []string
}

// column is a table's, with the values that it keeps as they are.
type column struct {
	name string
	// declared is its type, and options what may follow that in a definition.
	declared, options string
	// holds is the type that values are converted to. Its kind is Null if streamer cannot be sure what would be stored.
	// A decimal may have more digits here than any port.
	holds batch.Type
	// least and greatest bound an integer, unless both are 0.
	least, greatest int64
	// unit, if set, is the µs that a timestamp or a time of day is a multiple of.
	unit int64
	// size is the bytes of a number in PostgreSQL, of a float in MySQL, and of each value of a BINARY(n).
	size int
	// labels are the values of an ENUM that would also take others.
	labels []string
	// cast, if set, is the type that the values must be cast to, from text.
	cast string
	// read, if set, is a format that selects the column.
	read  string
	flags columnFlag

	notNull, hasDefault, computed bool
}

type columnFlag uint8

const (
	padded      columnFlag = 1 << iota // it drops the spaces at a text's end
	wallClock                          // a timestamp with no zone
	finite                             // no NaN and no infinity
	noNUL                              // a text without that character
	unkeyable                          // its values are equal in other ways than a port's
	versioned                          // jsonb, whose binary form has a version
	arrayOfText                        // it takes an array as PostgreSQL writes one
)

func (c *column) is(flag columnFlag) bool { return c.flags&flag != 0 }

func (c *column) definition(d dialect) string { return d.quote(c.name) + " " + c.declared + c.options }

// sourceOf returns the expression that gives the column a value of a scratch table.
func (c *column) sourceOf(expression string) string {
	if c.cast == "" {
		return expression
	}
	return "CAST(" + expression + " AS " + c.cast + ")"
}

var typeArguments = regexp.MustCompile(`\((\d+)(?:,(-?\d+))?\)`)

// splitType returns a declared type without its numbers, and those.
func splitType(declared string) (base string, numbers []int) {
	if m := typeArguments.FindStringSubmatch(declared); m != nil {
		for _, text := range m[1:] {
			if n, err := strconv.Atoi(text); err == nil {
				numbers = append(numbers, n)
			}
		}
	}
	return typeArguments.ReplaceAllString(declared, ""), numbers
}

// setDecimal leaves a column unwritable that rounds to tens, or has no room for a zero before its digits.
func (c *column) setDecimal(precision, scale int) {
	if 0 <= scale && scale <= precision {
		c.holds = batch.DecimalOf(precision, scale)
	}
}

// setUnit takes how many digits of a second the column keeps.
func (c *column) setUnit(numbers []int, usual int) {
	if digits := append(numbers, usual)[0]; digits < 6 {
		c.unit = batch.Pow10Int(6 - digits)
	}
}

// addUnique adds a column to the last unique index, or to a new one.
func (t *ties) addUnique(first bool, column string) {
	if first {
		t.unique = append(t.unique, nil)
	}
	t.unique[len(t.unique)-1] = append(t.unique[len(t.unique)-1], column)
}
