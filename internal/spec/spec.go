// Package spec reads YAML into tagged structs that remember where each value was written.
//
// A field is declared once, by its struct tags, and the parser, the JSON Schema and the reference derive from that:
//
//	Window Text `yaml:"window" doc:"What the field means." default:"1m" enum:"a,b" required:"true"`
//
// Fields may be Text, Value[T], Map[T], slices (one value also serves as a list of one), structs and pointers to
// them, and plain strings, booleans, integers, time.Duration and encoding.TextUnmarshaler types. A struct field
// tagged `yaml:",inline"` lends its fields to its parent. A field of type Pos named Pos gets the struct's own
// place. A struct with a field tagged `short:"true"` may also be written as that field's value alone.
package spec

import "fmt"

// Pos is a place in a file. Line and Column count from 1; the zero value is a field that was not written.
type Pos struct {
	File         string
	Line, Column int
}

// Set reports whether the value was written.
func (p Pos) Set() bool { return p.Line > 0 }

// Errorf returns a Problem at this place.
func (p Pos) Errorf(format string, args ...any) error {
	return &Problem{Pos: p, Message: fmt.Sprintf(format, args...)}
}

// Problem is a mistake in a file that a user wrote. Several are combined with errors.Join.
type Problem struct {
	Pos
	Message string
}

func (p *Problem) Error() string {
	if !p.Set() {
		return p.Message
	}
	return fmt.Sprintf("%s:%d:%d: %s", p.File, p.Line, p.Column, p.Message)
}

// Text is a scalar as it was written.
type Text struct {
	Pos
	Value string
}

// At returns the place in the file of a byte offset into Value.
func (t Text) At(offset int) Pos {
	t.Column += offset
	return t.Pos
}

// Value is any other value, with its place.
type Value[T any] struct {
	Pos
	Value T
}

// Entry is one pair of a Map.
type Entry[T any] struct {
	Key   Text
	Value T
}

// Map is a YAML mapping in its written order.
type Map[T any] []Entry[T]
