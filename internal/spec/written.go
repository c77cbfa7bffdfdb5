package spec

import (
	"strconv"
	"strings"
)

// Written is a struct's YAML as its file has it, for showing to people.
type Written struct{ node *node }

// Setting is one name of a map, with its value or else its parts.
type Setting struct {
	Name  string    `json:"name"`
	Value string    `json:"value,omitempty"`
	Parts []Setting `json:"parts,omitempty"`
}

// Settings lists what was written. A ${VAR} has neither its value nor its default, as both may be secret.
func (w Written) Settings() []Setting { return w.node.setting("").Parts }

func (n *node) setting(name string) Setting {
	s := Setting{Name: name, Value: variable.ReplaceAllStringFunc(n.Written(), func(reference string) string {
		if start, _, cut := strings.Cut(reference, ":-"); cut {
			return start + "}"
		}
		return reference
	})}
	for _, entry := range n.entries {
		s.Parts = append(s.Parts, entry.Value.setting(entry.Key.Value))
	}
	var plain []string
	for i, item := range n.items {
		part := item.setting(strconv.Itoa(i + 1))
		if s.Parts = append(s.Parts, part); part.Parts == nil {
			plain = append(plain, part.Value)
		}
	}
	if n.shape == listShape && len(plain) == len(n.items) {
		s.Value, s.Parts = strings.Join(plain, ", "), nil
	}
	return s
}

// VisitVariables calls visit with the name and the value of each ${VAR}.
func (w Written) VisitVariables(visit func(name, value string)) {
	if origin := w.node.origin; origin != nil {
		for _, e := range origin.expansions {
			if e.name != "" {
				visit(e.name, e.replacement)
			}
		}
	}
	for _, entry := range w.node.entries {
		Written{entry.Value}.VisitVariables(visit)
	}
	for _, item := range w.node.items {
		Written{item}.VisitVariables(visit)
	}
}
