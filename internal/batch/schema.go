package batch

import (
	"slices"
	"strings"
)

// Port is a named, typed column.
type Port struct {
	Name string `json:"name"`
	Type Type   `json:"type"`
	// Hidden ports travel with the row but are not written or shown unless named:
	// record metadata such as kafka.key, and key ports that a step dropped or replaced.
	Hidden bool `json:"hidden,omitempty"`
	// OfWindow marks a window's bound: in the stream that an aggregator made, rows that agree in it share an event time.
	OfWindow bool `json:"-"`
}

// Schema is the ports of a stream, in order.
type Schema []Port

// Index finds a port by name, or returns -1. An exact spelling wins over one in another letter case.
func (s Schema) Index(name string) int {
	if i := slices.IndexFunc(s, func(p Port) bool { return p.Name == name }); i >= 0 {
		return i
	}
	return slices.IndexFunc(s, func(p Port) bool { return strings.EqualFold(p.Name, name) })
}

// Names lists the ports that are not hidden.
func (s Schema) Names() []string {
	var names []string
	for _, p := range s {
		if !p.Hidden {
			names = append(names, p.Name)
		}
	}
	return names
}

// Pick returns the ports at the given indexes.
func (s Schema) Pick(indexes []int) Schema {
	picked := make(Schema, len(indexes))
	for i, index := range indexes {
		picked[i] = s[index]
	}
	return picked
}

// String lists every port with its type.
func (s Schema) String() string {
	parts := make([]string, len(s))
	for i, p := range s {
		parts[i] = p.Name + " " + p.Type.String()
	}
	return strings.Join(parts, ", ")
}
