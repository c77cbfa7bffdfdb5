// Package spec reads YAML into tagged structs that remember where each value was written.
//
// A field is declared once, by its struct tags, and the parser, the JSON Schema and the reference derive from that:
//
//	Window Text `yaml:"window" doc:"What the field means." default:"1m" enum:"a,b" required:"true"`
//
// Fields may be Text, Value[T], Map[T], slices (one value also serves as a list of one), structs and pointers to
// them, and plain strings, booleans, integers, time.Duration and encoding.TextUnmarshaler types. A struct field
// tagged `yaml:",inline"` lends its fields to its parent. A field of type Pos named Pos gets the struct's own
// place, and one of type Written its YAML. A struct with a field tagged `short:"true"` may also be written as that field's value alone.
// A Map tagged `rest:"true"` takes the names that are no other field's.
// A default is read as if it had been written, but has no place. See Choice for other values with several forms,
// and Meaning for the tag that says what counts when two files are compared.
package spec

import (
	"fmt"
	"strings"
)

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

// Value is any other value, with its place.
type Value[T any] struct {
	Pos
	Value T
}

func (v *Value[T]) located() (*Pos, any) { return &v.Pos, &v.Value }

// Entry is one pair of a Map.
type Entry[T any] struct {
	Key   Text
	Value T
}

// Map is a YAML mapping in its written order.
type Map[T any] []Entry[T]

func (Map[T]) isMap() {}

// Keys lists the keys in order.
func (m Map[T]) Keys() []string {
	keys := make([]string, len(m))
	for i, entry := range m {
		keys[i] = entry.Key.Value
	}
	return keys
}

// Find returns the value of a key that is written in any letter case, or nil.
func (m Map[T]) Find(name string) *T {
	for i := range m {
		if strings.EqualFold(m[i].Key.Value, name) {
			return &m[i].Value
		}
	}
	return nil
}

// Choice is a value that can be written in several forms, such as a list or a map.
// A choice between scalars, such as a duration or "none", is an encoding.TextUnmarshaler instead.
type Choice interface {
	// Forms returns a pointer for each form. The first that has the written shape (scalar, list or map) is filled.
	Forms() []any
}

// Problems lists the problems in an error, however they were joined. Any other error becomes one with no place.
func Problems(err error) []*Problem {
	switch err := err.(type) { //nolint:errorlint // a wrapped error keeps its wrapper's words
	case nil:
		return nil
	case *Problem:
		return []*Problem{err}
	case interface{ Unwrap() []error }:
		var all []*Problem
		for _, inner := range err.Unwrap() {
			all = append(all, Problems(inner)...)
		}
		return all
	}
	return []*Problem{{Message: err.Error()}}
}
