package expr

import (
	"errors"
	"fmt"

	"streamer/internal/batch"
)

// Lookup is an unconnected lookup at run time.
type Lookup interface {
	// Find returns one value for each row of args, NULL where nothing matches. It skips the rows in failures.
	Find(args []*batch.Column, rows int, failures *batch.Failures) (*batch.Column, error)
}

func (c *compiler) compileLookup(n *Node) *term {
	name, ok := declared(c.Env.Lookups, n.Name)
	if !ok {
		return c.fail(n.Offset, "no lookup %q%s", n.Name, hint(n.Name, namesOf(c.Env.Lookups), "lookups"))
	}
	if c.Env.Calls != nil {
		c.Env.Calls(name)
	}
	signature := c.Env.Lookups[name]
	return &term{name: name, typ: signature.Result.Nullable(), args: c.declaredArgs(n, name, signature.Args),
		run: callLookup, varies: true, volatile: true}
}

func callLookup(s *site) *batch.Column {
	s.evalArgs()
	found, err := s.find()
	if err != nil {
		s.stop(fmt.Errorf("lookup %s: %w", s.name, err))
	}
	if err != nil || found == nil {
		return s.allNull()
	}
	// The next call of this lookup, which may be in this very expression, reuses its column.
	s.chosen = batch.Sequence(s.chosen, s.rows)
	s.out.Reset()
	s.out.AppendRows(found, s.chosen)
	return s.out
}

func (s *site) find() (*batch.Column, error) {
	if s.err != nil {
		return nil, nil
	}
	lookup := stateOf[Lookup](s)
	if *lookup == nil {
		if s.runtime.Lookup == nil {
			return nil, errors.New("lookups do not run here")
		}
		opened, err := s.runtime.Lookup(s.name)
		if err != nil {
			return nil, err
		}
		*lookup = opened
	}
	for row := range s.rows {
		if s.failed(row) {
			s.local.Add(row, "", "")
		}
	}
	defer s.adoptFailures()
	return (*lookup).Find(s.args, s.rows, &s.local)
}
