package clickhouse

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"streamer/internal/clickhouse"
	"streamer/internal/retry"
	"streamer/sinks"
)

// An INSERT casts each value to its column's type, and wraps or cuts what does not fit. So each insert checks that the
// columns still have the types that its block was made for. It does so after the server has fixed the layout that it
// writes to, so no ALTER can come between. A block that fails the check is refitted to the table as it is.

var errLayout = errors.New("the table has changed since the rows were committed")

// unchanged returns the condition that the table is as the plan has it. A block of the first release has none.
func (p insertPlan) unchanged() string {
	name := clickhouse.ParseName(p.Table)
	var typed []string
	for _, a := range p.Columns {
		if a.Type != "" {
			typed = append(typed, clickhouse.QuoteString(a.Column+" "+a.Type))
		}
	}
	if len(typed) == 0 {
		return "1"
	}
	database, table := name.DatabaseSQL(), clickhouse.QuoteString(name.Table)
	condition := fmt.Sprintf("(SELECT countIf(has([%s], concat(name, ' ', type))) FROM system.columns WHERE database = %s AND table = %s) = %d",
		strings.Join(typed, ", "), database, table, len(typed))
	if !p.Viewed {
		// A view that throws would leave the block in the table, so inserts are tried out first once there is one.
		condition += fmt.Sprintf(" AND (SELECT dependencies_table FROM system.tables WHERE database = %s AND name = %s) = []", database, table)
	}
	return condition
}

// unfit returns the condition that a row's value would not be kept exactly, since its column has been retyped.
func (p insertPlan) unfit() string {
	conditions := []string{"0"}
	for _, a := range p.Columns {
		if a.Unfit != "" {
			conditions = append(conditions, a.Unfit)
		}
	}
	return strings.Join(conditions, " OR ")
}

// guard returns the condition of an insert, which throws unless each value goes into its column as it is.
func (b *Block) guard() string {
	p := b.header.Insert
	if !b.guarded {
		return "1"
	}
	return fmt.Sprintf("NOT throwIf(NOT (%s) OR %s, %s)", p.unchanged(), p.unfit(), clickhouse.QuoteString(errLayout.Error()))
}

// typed reports whether the plan knows the types of its columns.
func (p insertPlan) typed() bool { return len(p.Columns) > 0 && p.Columns[0].Type != "" }

// describe notes the table's types and views in a plan whose columns are assigned.
func (p *insertPlan) describe(table *clickhouse.Table) {
	for i, a := range p.Columns {
		if column := table.Column(a.Column); column != nil {
			p.Columns[i].Type = column.Declared
		}
	}
	p.Viewed = len(table.Views) > 0
}

// fits reports whether a table is still as the plan has it.
func (p insertPlan) fits(table *clickhouse.Table) bool {
	return p.Viewed == (len(table.Views) > 0) && !slices.ContainsFunc(p.Columns, func(a assignment) bool {
		return table.Column(a.Column) == nil || table.Column(a.Column).Declared != a.Type
	})
}

// refit returns the plan that puts the block's values into the table as it is now, each exactly or not at all.
// today is the plan that the running topology has for the table, if any.
func (b *Block) refit(table *clickhouse.Table, today *insertPlan) (insertPlan, error) {
	plan := b.header.Insert
	plan.Columns, plan.Viewed, plan.Tracked = nil, true, plan.Tracked && tracksBlocks(table)
	for _, a := range b.header.Insert.Columns {
		column := table.Column(a.Column)
		if !isStored(column) {
			if err := b.mayLose(a, table, today); err != nil {
				return plan, retry.Permanent(err)
			}
			continue
		}
		if a.Type != column.Declared {
			a = b.retyped(a, column)
		}
		plan.Columns = append(plan.Columns, a)
	}
	f := feed{insert: insertPlan{Columns: slices.Clone(plan.Columns)}}
	f.nameComputed(table)
	plan.Computed = f.insert.Computed
	return plan, nil
}

// mayLose lets a block go without a column that has been dropped along with its port.
func (b *Block) mayLose(gone assignment, table *clickhouse.Table, today *insertPlan) error {
	wanted := today == nil || today.assignment(gone.Column) != nil
	if wanted && today != nil && today.Table == b.header.Insert.Table {
		return fmt.Errorf("%w: table %s has lost its column %q", sinks.ErrChanged, b.Table(), gone.Column)
	}
	if wanted || slices.ContainsFunc(today.Columns, func(a assignment) bool { return b.header.Insert.assignment(a.Column) == nil }) {
		return fmt.Errorf("committed rows have values for the column %q, which has been dropped or renamed; "+
			"give it its old name until a run of the topology as it was has delivered them, or run: ALTER TABLE %s ADD COLUMN %s %s",
			gone.Column, table.Name.SQL(), clickhouse.QuoteName(gone.Column), b.typeOf(gone))
	}
	return nil
}

// typeOf returns the type that an assignment was made for. The first release did not note it, and sent most values as that.
func (b *Block) typeOf(a assignment) string {
	for _, in := range b.header.Inputs {
		if a.Type == "" && in.Name == a.SQL {
			return in.Type
		}
	}
	return a.Type
}

// retyped converts an assignment to a column's new type. A value must come back from there as it was.
func (b *Block) retyped(a assignment, column *clickhouse.Column) assignment {
	was, now := clickhouse.ParseType(b.typeOf(a)), column.Type
	if b.typeOf(a) == "" || was.String() == now.String() {
		return assignment{Column: a.Column, SQL: a.SQL, Type: column.Declared, Unfit: a.Unfit}
	}
	integer := func(t clickhouse.Type) bool { return t.Family == clickhouse.Int || t.Family == clickhouse.UInt }
	converted := fmt.Sprintf("accurateCast(%s, %s)", a.SQL, clickhouse.QuoteString(now.String()))
	unfit := fmt.Sprintf("toString(tuple(%s)) != toString(tuple(%s))", cast(converted, was.String()), cast(a.SQL, was.String()))
	if integer(was) && integer(now) {
		// The commonest case does not throw, so that one query finds all such rows.
		converted = cast(a.SQL, now.String())
		unfit = fmt.Sprintf("ifNull(%s != %s, 0)", converted, a.SQL)
	}
	if now.Family == clickhouse.Decimal {
		unfit += " OR ifNull(isDecimalOverflow(" + converted + "), 0)" // a cast does not mind the precision
	}
	if a.Unfit != "" {
		unfit = a.Unfit + " OR " + unfit
	}
	return assignment{Column: a.Column, SQL: converted, Type: column.Declared, Unfit: unfit}
}
