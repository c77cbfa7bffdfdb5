package operators

import (
	"fmt"

	"streamer/internal/batch"
)

// Inferred is the outcome of a row for which a lookup has added a member to a dimension.
const Inferred = "inferred"

// inferring gives the rows that the table had nothing for the member that the dimension step has, or makes for them.
type inferring struct {
	*memberLookup
	step *dimensionOp // nil in a run that does not write the dimension

	member    member
	versions  *tableRows // the members of the rows in given
	given     []int32
	merged    []*batch.Column
	found     *batch.Column
	key       []byte
	own, view batch.Batch
	failures  batch.Failures
	sieve     Sieve
}

func (l *memberLookup) newInferring(rt *Runtime) (Operator, error) {
	o := &inferring{
		memberLookup: l, versions: l.dimension.newTableRows(), merged: batch.New(l.wide[l.resultsAt():l.foundAt()]).Columns,
		found: batch.NewColumn(batch.Of(batch.Boolean)), view: batch.Batch{Ports: l.wide}, sieve: Sieve{changes: l.input.Changes},
	}
	if !l.keeper.ReadOnly {
		o.step = rt.dimensions[l.dimension]
	}
	return o, nil
}

func (o *inferring) Process(in *batch.Batch, out Output) error {
	o.failures.Reset()
	o.versions.Reset()
	o.given, o.found.Ints = o.given[:0], append(o.found.Ints[:0], in.Columns[o.foundAt()].Ints...)
	if o.step != nil {
		if err := o.step.open(); err != nil {
			return err
		}
	}
	for row := range in.Meta {
		if o.needsMember(in, row) {
			if err := o.resolve(in, row, out); err != nil {
				return err
			}
		}
	}
	if o.step != nil {
		if err := o.step.finish(o.step.out); err != nil {
			return err
		}
	}
	o.view.Columns, o.view.Meta = append(o.view.Columns[:0], in.Columns...), in.Meta
	for i, port := range o.results {
		o.view.Columns[o.resultsAt()+i] = overlay(o.merged[i], in.Columns[o.resultsAt()+i], o.versions.Columns[port], o.given)
	}
	o.view.Columns[o.foundAt()] = o.found
	return o.sieve.Finish(o.facts(&o.own, in), &o.view, &o.failures, out)
}

func (o *inferring) resolve(in *batch.Batch, row int, out Output) (err error) {
	key, at := in.Columns[o.keysAt():o.timeAt()], batch.NoTime
	if o.key = batch.AppendValues(o.key[:0], key, row); o.dated {
		at = in.Columns[o.timeAt()].Ints[row]
	}
	made, problem := false, &batch.RowError{Code: batch.CodeLookupMiss, Message: "only the live feed or a rebuild infers members"}
	if o.step != nil {
		if made, problem, err = o.step.find(&o.member, o.key, at, &in.Meta[row]); err != nil {
			return err
		}
	}
	switch {
	case problem == nil:
		if made {
			out.Count(Inferred, 1)
		}
		o.given, o.found.Ints[row] = append(o.given, int32(row)), 1
		return o.dimension.appendRow(o.versions, &o.member, batch.Meta{})
	case o.strict || problem.Code != batch.CodeLookupMiss:
		named := batch.Batch{Ports: o.dimension.ports.Pick(o.dimension.columns[ruleKey]), Columns: key}
		o.failures.Add(row, problem.Code, fmt.Sprintf("%s has no row for %s: %s", o.dimension.name, named.AppendJSON(nil, row), problem.Message))
	}
	return nil
}
