// Package batch holds rows as flat, typed, reusable columns.
package batch

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Kind is a type without its parameters. The numbers are stored, so new kinds go at the end.
type Kind uint8

// The kinds. Null is the type of the bare NULL literal, which converts to every other.
const (
	Null Kind = iota
	Boolean
	Integer
	Bigint
	Decimal
	Double
	String
	Binary
	Date
	Timestamp
	UUID
	Array
	Map
)

var kindNames = [...]string{"null", "boolean", "integer", "bigint", "decimal",
	"double", "string", "binary", "date", "timestamp", "uuid", "array", "map"}

func (k Kind) String() string { return kindNames[k] }

// Numeric reports whether arithmetic is defined on the kind.
func (k Kind) Numeric() bool { return Integer <= k && k <= Double }

// Countable reports whether the kind's values serve as numbers, as TRUE is 1.
func (k Kind) Countable() bool { return k == Boolean || k.Numeric() }

// Temporal reports whether the kind is a date or a timestamp.
func (k Kind) Temporal() bool { return k == Date || k == Timestamp }

const (
	// MaxPrecision is the most digits that a decimal holds.
	MaxPrecision = 38
	// MaxNarrowPrecision is the most digits of a decimal that is kept in Column.Ints.
	MaxNarrowPrecision = 18
)

// Type is the type of a port.
type Type struct {
	Kind      Kind
	Precision int   // of a decimal
	Scale     int   // of a decimal
	Length    int   // most characters of a string; 0 is no limit
	Elem      *Type // of an array's items or a map's values; map keys are strings
	NotNull   bool
}

// Of returns the nullable type of a kind that has no parameters.
func Of(k Kind) Type { return Type{Kind: k} }

// DecimalOf returns the nullable type decimal(precision,scale).
func DecimalOf(precision, scale int) Type {
	return Type{Kind: Decimal, Precision: precision, Scale: scale}
}

// ArrayOf returns the nullable type array<elem>.
func ArrayOf(elem Type) Type { return Type{Kind: Array, Elem: &elem} }

// MapOf returns the nullable type map<elem>.
func MapOf(elem Type) Type { return Type{Kind: Map, Elem: &elem} }

// Required returns t with NULL forbidden.
func (t Type) Required() Type { t.NotNull = true; return t }

// Nullable returns t with NULL allowed.
func (t Type) Nullable() Type { t.NotNull = false; return t }

// Equal reports whether the types agree in everything, NotNull too.
func (t Type) Equal(u Type) bool {
	if t.Elem != nil && u.Elem != nil && t.Elem.Equal(*u.Elem) {
		t.Elem = u.Elem
	}
	return t == u
}

// Storage says which slice of a Column holds a type's values.
type Storage uint8

// The storages.
const (
	InInts   Storage = iota // boolean (0, 1), integer, bigint, narrow decimal (unscaled), date (days since 1970), timestamp (µs since 1970, UTC)
	InWides                 // wide decimal (unscaled), uuid (first byte highest)
	InFloats                // double
	InBytes                 // string, binary: Spans into Data
	InItems                 // array, map: Spans into Items and Keys
)

// Storage returns where a column of this type keeps its values.
func (t *Type) Storage() Storage {
	switch t.Kind {
	case Decimal:
		if t.Precision > MaxNarrowPrecision {
			return InWides
		}
	case UUID:
		return InWides
	case Double:
		return InFloats
	case String, Binary:
		return InBytes
	case Array, Map:
		return InItems
	}
	return InInts
}

// String spells the type as ParseType reads it.
func (t Type) String() string {
	s := t.Kind.String()
	switch {
	case t.Kind == Decimal:
		s += fmt.Sprintf("(%d,%d)", t.Precision, t.Scale)
	case t.Length > 0:
		s += fmt.Sprintf("(%d)", t.Length)
	case t.Elem != nil:
		s += "<" + t.Elem.String() + ">"
	}
	if t.NotNull {
		s += " not null"
	}
	return s
}

// MarshalText implements encoding.TextMarshaler.
func (t Type) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Type) UnmarshalText(text []byte) (err error) {
	*t, err = ParseType(string(text))
	return err
}

var typePattern = regexp.MustCompile(`^\s*([a-z]+)\s*(?:\(\s*(\d{1,9})\s*(?:,\s*(\d{1,9})\s*)?\)|<(.+)>)?\s*(\bnot\s+null)?\s*$`)

const (
	maxTypeText = 400
	typeHelp    = "use boolean, integer, bigint, decimal(p,s), double, string, string(n), binary, date, timestamp, uuid, array<T> or map<T>, " +
		"optionally followed by \"not null\""
)

// ParseType reads a type such as "decimal(12,2) not null", in any letter case.
func ParseType(text string) (Type, error) {
	if len(text) > maxTypeText {
		return Type{}, fmt.Errorf("a type is at most %d characters long", maxTypeText)
	}
	unknown := fmt.Errorf("%q is not a type; %s", text, typeHelp)
	m := typePattern.FindStringSubmatch(strings.ToLower(text))
	if m == nil || !slices.Contains(kindNames[:], m[1]) {
		return Type{}, unknown
	}
	t := Type{Kind: Kind(slices.Index(kindNames[:], m[1])), NotNull: m[5] != ""}
	first, _ := strconv.Atoi(m[2])
	second, _ := strconv.Atoi(m[3])
	switch {
	case t.Kind == Decimal:
		if first < 1 || first > MaxPrecision || second > first {
			return Type{}, fmt.Errorf("%q needs a precision from 1 to %d and a scale no larger, such as decimal(12,2)", text, MaxPrecision)
		}
		t.Precision, t.Scale = first, second
	case t.Kind == String && first > 0 && m[3] == "":
		t.Length = first
	case t.Kind == Array || t.Kind == Map:
		if m[4] == "" {
			return Type{}, fmt.Errorf("%q needs the type of its items, such as %s<string>", text, t.Kind)
		}
		elem, err := ParseType(m[4])
		if err != nil {
			return Type{}, err
		}
		t.Elem = &elem
	case m[2] != "" || m[4] != "":
		return Type{}, unknown
	}
	return t, nil
}
