package operators

import (
	"fmt"
	"slices"

	"streamer/internal/batch"
)

// Flush keeps the step's output for the members that lookups infer, which may come after it in the same commit.
func (o *dimensionOp) Flush(out Output) error {
	o.out = out
	return o.send(out)
}

// find makes m the version of a key that holds a time, or its current one if the time is NoTime.
// A key that has had no upsert gets an inferred member. If there is no such version, find says why.
func (o *dimensionOp) find(m *member, key []byte, at int64, cause *batch.Meta) (made bool, problem *batch.RowError, err error) {
	r := o.latest.Find(key)
	if *m = (member{values: [rules][]byte{ruleKey: key}}); r != 0 {
		m.read(key, o.latest.Value(r))
	}
	switch {
	case m.status == memberAbsent:
		if problem, err = o.infer(m, cause); problem != nil || err != nil {
			return false, problem, err
		}
		o.save(m, r)
		return true, nil, nil
	case at == batch.NoTime && m.status != memberClosed:
		return false, nil, nil
	case at == batch.NoTime:
		return false, &batch.RowError{Code: batch.CodeLookupMiss, Message: "it has been deleted, and so is not inferred"}, nil
	}
	for more := true; more && at < m.from; {
		more = o.stepBack(m)
	}
	if at < m.from || at >= m.to && m.status == memberClosed {
		problem = &batch.RowError{Code: batch.CodeLookupMiss, Message: fmt.Sprintf("it has versions, but none at %s, and so is not inferred", timeText(at))}
	}
	return false, problem, nil
}

// infer makes an absent member an inferred one, and writes it.
func (o *dimensionOp) infer(m *member, cause *batch.Meta) (*batch.RowError, error) {
	key := m.values[ruleKey]
	m.status, m.number, m.previous, m.surrogate = memberInferred, 1, 1, 1
	if m.since = firstValid; o.history >= 0 {
		m.from, m.to = firstValid, lastValid
	}
	if o.blank != nil {
		m.values = *o.blank
		m.values[ruleKey] = key
	} else if err := o.findBlanks(m); err != nil {
		return nil, err
	}
	if problem, err := o.try(m); problem != nil || err != nil {
		return problem, err
	}
	if o.blank == nil {
		blank := m.values
		o.blank = &blank
	}
	if err := o.number(m, firstValid, memberAbsent); err != nil {
		return nil, err
	}
	return nil, o.write(m, cause, o.out)
}

// findBlanks gives a member NULL in each column that takes it, and else zero or the empty text.
func (o *dimensionOp) findBlanks(m *member) error {
	zero := make([]bool, len(o.ports))
	try := func() (*batch.RowError, error) {
		for r := ruleHistory; r < rules; r++ {
			m.values[r] = nil
			for _, port := range o.columns[r] {
				t := o.ports[port].Type
				blank := batch.NewColumn(t)
				if blank.AppendNull(); zero[port] || t.NotNull || t.Elem != nil {
					blank.Nulls = nil
				}
				m.values[r] = blank.AppendValue(m.values[r], 0)
			}
		}
		return o.try(m)
	}
	// The table reports a row's first fault, so a column is the cause if a zero in it ends or changes that.
	ports := slices.Concat(o.columns[ruleHistory:]...)
	problem, err := try()
	for i := 0; i < len(ports) && problem != nil && err == nil; i++ {
		if zero[ports[i]] {
			continue
		}
		var next *batch.RowError
		zero[ports[i]] = true
		if next, err = try(); next != nil && *next == *problem {
			zero[ports[i]] = false
		} else {
			problem, i = next, -1
		}
	}
	if err == nil {
		_, err = try()
	}
	return err
}
