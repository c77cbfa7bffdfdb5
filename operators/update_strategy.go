package operators

import (
	"fmt"
	"slices"
	"strconv"

	"streamer/internal/batch"
	"streamer/internal/expr"
	"streamer/internal/spec"
)

// UpdateStrategy marks each row as an insert, an update, a delete or a reject.
type UpdateStrategy struct {
	Value spec.Text `yaml:"value" meaning:"expression" short:"true" required:"true" doc:"Gives DD_INSERT (0), DD_UPDATE (1), DD_DELETE (2) or DD_REJECT (3)."`
}

const (
	ddInsert = iota
	ddUpdate
	ddDelete
	ddReject

	strategies = "DD_INSERT, DD_UPDATE, DD_DELETE or DD_REJECT"
)

// Traits implements Config.
func (c *UpdateStrategy) Traits() Traits { return Traits{} }

// Origins implements Config.
func (c *UpdateStrategy) Origins(l *Lineage) Origins { return l.passing(nil) }

// Plan adds the strategy's node.
func (c *UpdateStrategy) Plan(p *Planner, in Stream) (Stream, error) {
	program, err := p.Compile(c.Value, in.Ports)
	if err != nil {
		return Stream{}, err
	}
	if t := program.Type(); !t.Kind.Numeric() {
		return Stream{}, c.Value.Errorf("this is %s, but must give %s, as in IIF(gone, DD_DELETE, DD_UPDATE)", t.Nullable(), strategies)
	}
	// A double keeps 1.5 apart from 1 and 2.
	if program, err = program.As(batch.Of(batch.Double)); err != nil {
		return Stream{}, Locate(c.Value, err)
	}
	tree, err := expr.Parse(c.Value.Value)
	if err != nil {
		return Stream{}, Locate(c.Value, err)
	}
	if mayDelete(tree) && slices.ContainsFunc(in.Ports.Pick(in.Key), numbersFacts) {
		return Stream{}, c.Value.Errorf("a lookup upstream has `restate`, and its facts have no key by which a delete could find an earlier one; " +
			"give the facts' source a `key`, or leave rows out with a filter")
	}
	out := in
	out.Flagged = !in.Changes && mayDelete(tree)
	var insert, update batch.Flag
	out = p.Then("", in, out, func(rt *Runtime) (Operator, error) {
		return &updateStrategy{strategy: NewFormula(program, in, rt), insert: insert, update: update, sieve: Sieve{changes: in.Changes}}, nil
	})
	// Flagging copies each batch's Meta, so it waits for a target to ask.
	out.From.keepFlags = func() { insert, update = batch.FlaggedInsert, batch.FlaggedUpdate }
	return pure(out, program), nil
}

// mayDelete is false only where the text shows that no result is DD_DELETE.
func mayDelete(n *expr.Node) bool {
	if n.Kind == expr.NumberNode {
		value, _ := strconv.ParseFloat(n.Name, 64)
		return value == ddDelete
	}
	if n.Kind != expr.CallNode {
		return true
	}
	switch n.Name {
	case "DD_INSERT", "DD_UPDATE", "DD_REJECT", "NULL", "ERROR", "ABORT":
		return false
	case "IIF":
		return slices.ContainsFunc(n.Args[1:], mayDelete)
	case "DECODE":
		for i := 2; i < len(n.Args); i += 2 {
			if mayDelete(n.Args[i]) {
				return true
			}
		}
		return mayDelete(n.Args[len(n.Args)-1])
	}
	return true
}

type updateStrategy struct {
	strategy       *Formula
	insert, update batch.Flag
	failures       batch.Failures
	view           batch.Batch
	meta           []batch.Meta
	sieve          Sieve
}

func (u *updateStrategy) Process(in *batch.Batch, out Output) error {
	u.failures.Reset()
	codes, err := u.strategy.Eval(in, &u.failures)
	if err != nil {
		return err
	}
	u.view = batch.Batch{Ports: in.Ports, Columns: in.Columns, Meta: in.Meta}
	for row, code := range codes.Floats {
		switch {
		case u.sieve.changes && in.Meta[row].Change == batch.Delete:
		case codes.IsNull(row):
			u.failures.Add(row, batch.CodeNull, "the update strategy is NULL, not "+strategies)
		case code == ddInsert:
			u.mark(in, row, batch.Upsert, u.insert)
		case code == ddUpdate:
			u.mark(in, row, batch.Upsert, u.update)
		case code == ddDelete:
			u.mark(in, row, batch.Delete, batch.Unflagged)
		case code == ddReject:
			u.failures.Add(row, batch.CodeRejected, "the update strategy is DD_REJECT")
		default:
			u.failures.Add(row, batch.CodeArgument, fmt.Sprintf("the update strategy is %v, not %s (0 to 3)", code, strategies))
		}
	}
	if w := witnessOf(out); w != nil {
		w.Explain(in, func(row int) string {
			if !u.failures.Has(row) && u.view.Meta[row].Change == batch.Delete {
				return "DD_DELETE"
			} else if codes.Floats[row] == ddInsert {
				return "DD_INSERT"
			}
			return "DD_UPDATE" // or it has failed, which the witness hears next
		})
	}
	return u.sieve.Finish(in, &u.view, &u.failures, out)
}

// mark sets a row's change. The batch is only lent, so its Meta is copied at the first row that differs.
func (u *updateStrategy) mark(in *batch.Batch, row int, change batch.Change, flag batch.Flag) {
	if m := &in.Meta[row]; m.Change == change && m.Flag == flag {
		return
	}
	if &u.view.Meta[0] == &in.Meta[0] {
		u.meta = append(u.meta[:0], in.Meta...)
		u.view.Meta = u.meta
	}
	u.view.Meta[row].Change, u.view.Meta[row].Flag = change, flag
}
