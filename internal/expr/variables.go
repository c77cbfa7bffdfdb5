package expr

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"streamer/internal/batch"
)

// Update says how a value changes a mapping variable. The words are stored.
type Update string

// The updates.
const (
	Set     Update = "set"
	KeepMax Update = "max"
	KeepMin Update = "min"
	Add     Update = "add"
)

// VariableUses names the mapping variables that are read, and those that are set. A name may be there several times.
type VariableUses struct{ Reads, Sets []string }

// VariableStore holds one shard's mapping variables, named as Env.Variables spells them. It is for one goroutine.
//
// A shard keeps Changes in its checkpoint, and Merges them into a new store when it resumes. When a run ends,
// merge every shard's changes into one new store: its Values are the next run's start.
type VariableStore struct{ variables map[string]*variable }

type variable struct {
	start, current *batch.Column
	how            Update // of the last change; empty before any
}

// NewVariableStore returns the declared variables, at the values in start, which are text in the given zone.
// A variable without one is 0, empty text, 1753-01-01, or else NULL.
func NewVariableStore(types map[string]batch.Type, start map[string]string, zone *time.Location) (*VariableStore, error) {
	store := &VariableStore{map[string]*variable{}}
	for name, t := range types {
		value := batch.NewColumn(t.Nullable())
		key, given := declared(start, name)
		text := start[key]
		switch {
		case given || t.Storage() == batch.InBytes:
		case t.Kind.Countable():
			text = "0"
		case t.Kind.Temporal():
			text = "1753-01-01"
		default:
			value.AppendNull()
		}
		if value.Len() == 0 {
			if err := value.AppendParsed([]byte(text), batch.NewZone(zone).With(batch.CutNanos)); err != nil {
				return nil, fmt.Errorf("variable %s: %w", name, err)
			}
		}
		store.variables[name] = &variable{start: value, current: copyRow(value, 0, value.Type)}
	}
	return store, nil
}

// Start returns a column whose one row is the variable's value at the run's start.
func (s *VariableStore) Start(name string) *batch.Column { return s.variables[name].start }

// Update changes a variable by one row of values, unless that is NULL.
// It returns the current value as one row, which is valid until the next call.
func (s *VariableStore) Update(name string, how Update, values *batch.Column, row int) *batch.Column {
	v := s.variables[name]
	switch {
	case values.IsNull(row):
		return v.current
	case how == Add:
		v.current.Ints[0] += values.Ints[row]
	case how == Set || v.current.IsNull(0) || (batch.Compare(values, row, v.current, 0) > 0) == (how == KeepMax):
		v.current.Reset()
		v.current.AppendRow(values, row)
	}
	v.how = how
	return v.current
}

// Values returns the current value of each variable that is not NULL, as text that NewVariableStore reads.
func (s *VariableStore) Values() map[string]string {
	values := map[string]string{}
	for name, v := range s.variables {
		if !v.current.IsNull(0) {
			values[name] = string(v.current.AppendText(nil, 0))
		}
	}
	return values
}

const changesVersion = 1

type savedChanges struct {
	Version int                    `json:"version"`
	Changes map[string]savedChange `json:"changes"`
}

type savedChange struct {
	How   Update `json:"how"`
	Value string `json:"value"`
}

// Changes returns what has happened to the variables since the start, as text for Merge; empty when nothing has.
func (s *VariableStore) Changes() string {
	saved := savedChanges{changesVersion, map[string]savedChange{}}
	for name, v := range s.variables {
		change := v.current
		if v.how == Add {
			change = intColumn(batch.Bigint, v.current.Ints[0]-v.start.Ints[0])
		}
		if v.how != "" {
			saved.Changes[name] = savedChange{v.how, string(change.AppendText(nil, 0))}
		}
	}
	if len(saved.Changes) == 0 {
		return ""
	}
	text, _ := json.Marshal(saved) // strings and numbers always encode
	return string(text)
}

// ValuesSet returns the values that Changes has given variables, whether or not they are still declared. It leaves counts out.
func ValuesSet(changes string) map[string]string {
	var saved savedChanges
	_ = json.Unmarshal([]byte(changes), &saved) // Merge reports what is damaged
	values := map[string]string{}
	for name, change := range saved.Changes {
		if change.How != Add {
			values[name] = change.Value
		}
	}
	return values
}

// Merge applies another store's Changes: counts add up, the extremes win, and of plain sets the last merged.
// It skips variables that are no longer declared.
func (s *VariableStore) Merge(changes string) error {
	if changes == "" {
		return nil
	}
	var saved savedChanges
	if err := json.Unmarshal([]byte(changes), &saved); err != nil {
		return fmt.Errorf("saved variables: %w", err)
	}
	if saved.Version != changesVersion {
		return fmt.Errorf("saved variables have format %d, but this release reads %d; run the release that wrote them", saved.Version, changesVersion)
	}
	for name, change := range saved.Changes {
		name, ok := declared(s.variables, name)
		if !ok {
			continue
		}
		value := batch.NewColumn(s.variables[name].start.Type)
		if change.How == Add && value.Type.Kind != batch.Bigint {
			return fmt.Errorf("saved variable %s is a count; declare it as bigint", name)
		}
		if err := value.AppendParsed([]byte(change.Value), nil); err != nil {
			return fmt.Errorf("saved variable %s: %w", name, err)
		}
		s.Update(name, change.How, value, 0)
	}
	return nil
}

func (e *Evaluator) variables() *VariableStore {
	if e.runtime.Variables == nil {
		e.runtime.Variables, _ = NewVariableStore(e.env.Variables, nil, e.env.Zone) // the defaults always parse
	}
	return e.runtime.Variables
}

func variableTerm(name string, t batch.Type) *term {
	return &term{typ: t.Nullable(), variable: name, varies: true, volatile: true, harmless: true, run: func(s *site) *batch.Column {
		return s.repeat(s.variables().Start(name))
	}}
}

func setVariable(how Update) binder {
	return func(c *call) *term {
		name, t := c.args[0].variable, c.args[0].typ
		if read := slices.Index(c.uses.Reads, name); read >= 0 {
			c.uses.Reads = slices.Delete(c.uses.Reads, read, read+1) // to name it here is not to read it
		}
		c.uses.Sets = append(c.uses.Sets, name)
		if given := c.args[1]; cuts(given, t) {
			return c.fail(given.offset, "$$%s is a %s, and would cut a %s, so that the next run repeats or skips rows; "+
				"declare it as %[3]s, or cut the value yourself with TRUNC", name, t.Nullable(), given.typ.Nullable())
		}
		value, removal := c.convert(c.args[1], t), intColumn(batch.Bigint, -1)
		nothing := nullTerm(t).constant
		return &term{typ: t, args: []*term{value}, varies: true, volatile: true, run: func(s *site) *batch.Column {
			s.evalArgs()
			s.out.Reset()
			variables := s.variables()
			for row := range s.rows {
				values, at := s.args[0], row
				if s.failed(row) {
					values, at = nothing, 0
				} else if how == Add && s.isDelete(row) {
					values, at = removal, 0
				}
				s.out.AppendRow(variables.Update(name, how, values, at), 0)
			}
			return s.out
		}}
	}
}

// cuts reports whether a type lacks room for a value's time of day or decimal places, and the value was not cut on purpose.
func cuts(value *term, to batch.Type) bool {
	from := value.typ
	loses := from.Kind == batch.Timestamp && to.Kind == batch.Date ||
		from.Kind == batch.Decimal && to.Kind.Numeric() && to.Kind != batch.Double && from.Scale > to.Scale
	return loses && value.name != "TRUNC" && value.name != "ROUND"
}

func countVariable(c *call) *term {
	if v := c.args[0]; v.typ.Kind != batch.Bigint {
		return c.mismatch(v, "the variable of "+c.name, "a bigint")
	}
	return setVariable(Add)(c.with(c.args[0], intTerm(1)))
}
