package avro

import (
	"slices"
	"strings"
)

// tagKey is the member of a union's JSON that names its branch, and valueKey the one with a value that is no record.
const tagKey, valueKey = "_type", "value"

func shortName(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }

// names returns what a record answers to. Avro resolves named types without their namespaces.
func (s *Schema) names() []string {
	names := []string{shortName(s.name)}
	for _, alias := range s.aliases {
		names = append(names, shortName(alias))
	}
	return names
}

// tag returns the name that a value's JSON needs to tell it from those of some other types, or nothing if its form does.
func (s *Schema) tag(others []*Schema) (tag string) {
	for _, other := range others {
		switch {
		case other.name == s.name && other.kind == s.kind || !s.passesFor(other):
		case s.name == "":
			return kindNames[s.kind]
		case shortName(other.name) == shortName(s.name):
			return s.name
		default:
			tag = shortName(s.name)
		}
	}
	return tag
}

// passesFor reports whether JSON would spell a value as it spells one of another type that means something else.
// Of two such types, a map or a string keeps its plain form.
func (s *Schema) passesFor(other *Schema) bool {
	isBinary := func(s *Schema) bool { return (s.kind == kindBytes || s.kind == kindFixed) && s.logical == "" }
	switch s.kind {
	case kindRecord:
		return other.kind == kindRecord || other.kind == kindMap
	case kindEnum:
		return slices.ContainsFunc(other.symbols, func(symbol string) bool { return slices.Contains(s.symbols, symbol) })
	}
	return isBinary(s) && (other.kind == kindString || other.kind == kindEnum || isBinary(other))
}

// tagKey returns the member that holds the tag, which no field of the record has taken.
func (s *Schema) tagKey() string {
	key := tagKey
	for slices.ContainsFunc(s.fields, func(f *field) bool { return f.name == key }) {
		key = "_" + key
	}
	return key
}

// tagBranches gives a union the tags of its branches.
func (s *Schema) tagBranches() {
	s.tags = make([]string, len(s.branches))
	for i, branch := range s.branches {
		s.tags[i] = branch.tag(s.branches)
	}
}

// branchFor returns the branch of a reader's union that takes a writer's record, or nil.
func (s *Schema) branchFor(writer *Schema) *Schema {
	for _, matches := range []func(*Schema) bool{
		func(b *Schema) bool { return b.name == writer.name },
		func(b *Schema) bool { return slices.Contains(b.names(), shortName(writer.name)) },
	} {
		if i := slices.IndexFunc(s.branches, func(b *Schema) bool { return b.kind == kindRecord && matches(b) }); i >= 0 {
			return s.branches[i]
		}
	}
	return nil
}
