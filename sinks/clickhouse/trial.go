package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"streamer/internal/batch"
	"streamer/internal/clickhouse"
	"streamer/internal/retry"
	"streamer/sinks/clickhouse/native"
)

// ClickHouse cannot take an insert back: when a view throws, the table and other views have the rows already. So the rows
// that a table refuses are found by queries that compute all that an insert would, and store nothing.

// trial is what inserts into a table compute and check.
type trial struct {
	table  *clickhouse.Table
	checks []check
	views  []viewTrial
}

// check is a condition under which a row is refused.
type check struct{ sql, reason string }

type viewTrial struct {
	name    clickhouse.Name
	query   string
	columns []string
	target  *trial
}

var constraintLine = regexp.MustCompile("(?m)^    CONSTRAINT (`(?:[^`\\\\]|\\\\.)*`|\\w+) CHECK (.*?),?$")

func newTrial(ctx context.Context, c *clickhouse.Client, table *clickhouse.Table) (*trial, error) {
	about := func(name clickhouse.Name, column string) string {
		return fmt.Sprintf("SELECT any(%s) FROM system.tables WHERE database = %s AND name = %s",
			column, name.DatabaseSQL(), clickhouse.QuoteString(name.Table))
	}
	t := &trial{table: table}
	if sign := signOf(table); sign != "" {
		reason := fmt.Sprintf("column %q: the table's engine takes a sign of 1 or -1", sign)
		t.checks = append(t.checks, check{clickhouse.QuoteName(sign) + " NOT IN (1, -1)", reason})
	}
	if len(table.Checks) > 0 {
		definition, err := clickhouse.Value[string](ctx, c, about(table.Name, "formatQuery(create_table_query)"))
		if err != nil {
			return nil, err
		}
		for _, m := range constraintLine.FindAllStringSubmatch(definition, -1) {
			reason := fmt.Sprintf("it breaks the constraint %s of table %s: %s", m[1], table.Name, m[2])
			t.checks = append(t.checks, check{"NOT ifNull(" + m[2] + ", 0)", reason})
		}
	}
	for _, view := range table.Views {
		v := viewTrial{name: view.Name}
		var queryErr, columnsErr, targetErr error
		v.query, queryErr = clickhouse.Value[string](ctx, c, about(view.Name, "as_select"))
		v.columns, columnsErr = clickhouse.Value[[]string](ctx, c, fmt.Sprintf(
			"SELECT groupArray(name) FROM system.columns WHERE database = %s AND table = %s",
			view.Name.DatabaseSQL(), clickhouse.QuoteString(view.Name.Table)))
		v.target, targetErr = newTrial(ctx, c, view.Target)
		if err := cmp.Or(queryErr, columnsErr, targetErr); err != nil {
			return nil, err
		}
		t.views = append(t.views, v)
	}
	return t, nil
}

// signOf names the sign column of a collapsing table, or nothing.
func signOf(table *clickhouse.Table) string {
	args := table.EngineArgs
	if table.Replicated() {
		args = args[min(2, len(args)):] // after the path in Keeper and the replica's name
	}
	if !strings.Contains(table.Engine, "Collapsing") || len(args) == 0 {
		return ""
	}
	return clickhouse.Unquote(args[0])
}

// rowsOf returns the query that gives a table's rows with all their stored columns, and some more.
func rowsOf(table *clickhouse.Table, plan insertPlan, source string, more ...string) string {
	selected := append(slices.Clone(more), aliases(plan.Columns))
	for _, a := range plan.Computed {
		if isStored(table.Column(a.Column)) {
			selected = append(selected, clickhouse.QuoteName(a.Column))
		}
	}
	for _, name := range reservedColumns {
		if column := table.Column(name); column != nil && plan.assignment(name) == nil {
			selected = append(selected, "defaultValueOfTypeName("+clickhouse.QuoteString(column.Declared)+") AS "+clickhouse.QuoteName(name))
		}
	}
	query := fmt.Sprintf("SELECT %s FROM %s", strings.Join(selected, ", "), source)
	if len(plan.Computed) > 0 {
		query = "WITH " + aliases(plan.Computed) + " " + query
	}
	return query
}

// reasons returns the query that gives each row's number, if numbered, and why it is refused, if it is.
func (t *trial) reasons(plan insertPlan, source, number string) string {
	var unfit, branches, computed []string
	for i, a := range plan.Columns {
		if name := fmt.Sprint("_input_unfit", i); a.Unfit != "" {
			unfit = append(unfit, a.Unfit+" AS "+name)
			reason := fmt.Sprintf("column %q has become a %s, which cannot hold the value", a.Column, a.Type)
			branches = append(branches, name, clickhouse.QuoteString(reason))
		}
	}
	for _, c := range t.checks {
		branches = append(branches, c.sql, clickhouse.QuoteString(c.reason))
	}
	for _, column := range t.table.Columns {
		if isStored(&column) {
			computed = append(computed, clickhouse.QuoteName(column.Name))
		}
	}
	for _, sql := range slices.Concat(t.table.SortingKey, []string{t.table.PartitionKey}, expiries(t.table.TTL)) {
		if sql != "" {
			computed = append(computed, strings.TrimSuffix(sql, " DESC"))
		}
	}
	// The server would leave out what nothing reads, so every value goes into a size that is never 0.
	return fmt.Sprintf("SELECT _input_row AS row, multiIf(%s) AS reason FROM (%s) WHERE reason != ''",
		strings.Join(append(branches, fmt.Sprintf("byteSize(materialize('x'), %s) = 0", strings.Join(computed, ", ")), "'?'", "''"), ", "),
		rowsOf(t.table, plan, source, append(unfit, number+" AS _input_row")...))
}

// probe is one query of a trial, for rows from a source.
type probe struct {
	// view is empty for the table itself.
	view  string
	query func(source string) string
}

// probes returns the table's probe, and then those of its views.
func (t *trial) probes(plan insertPlan, number string) []probe {
	own := probe{query: func(source string) string { return t.reasons(plan, source, number) }}
	return t.appendViews([]probe{own}, func(source string) string { return rowsOf(t.table, plan, source) })
}

func (t *trial) appendViews(probes []probe, rows func(source string) string) []probe {
	// The server prints a view's query with the table's full name, quoted only where it must be.
	from := regexp.MustCompile(fmt.Sprintf("\\bFROM `?%s`?\\.`?%s`?( AS \\S+)?([ )]|$)",
		regexp.QuoteMeta(t.table.Name.Database), regexp.QuoteMeta(t.table.Name.Table)))
	for _, v := range t.views {
		at := from.FindStringSubmatchIndex(v.query)
		if at == nil {
			continue
		}
		alias := " AS " + clickhouse.QuoteName(t.table.Name.Table)
		if at[2] >= 0 {
			alias = v.query[at[2]:at[3]]
		}
		var f feed
		for _, name := range v.columns {
			if column := v.target.table.Column(name); column != nil {
				f.assign(name, cast("_input_view."+clickhouse.QuoteName(name), column.Declared))
			}
		}
		f.nameComputed(v.target.table)
		viewed := func(source string) string {
			return "(" + v.query[:at[0]] + "FROM (" + rows(source) + ")" + alias + v.query[at[4]:] + ") AS _input_view"
		}
		probes = append(probes, probe{v.name.String(), func(source string) string { return v.target.reasons(f.insert, viewed(source), "-1") }})
		probes = v.target.appendViews(probes, func(source string) string { return rowsOf(v.target.table, f.insert, viewed(source)) })
	}
	return probes
}

// refusal reports whether an error is the server's last word on a statement's rows or SQL.
func refusal(err error) bool {
	return errors.As(err, new(*clickhouse.Error)) && retry.IsPermanent(err) && !clickhouse.Denied(err)
}

// passes reports whether the table and its views would take all of a block. It sends the block as an insert would.
func (t *trial) passes(ctx context.Context, c *clickhouse.Client, b *Block) (bool, error) {
	for _, p := range t.probes(b.header.Insert, "-1") {
		reader, err := native.NewReader(b.header.Inputs, b.Rows(), b.data[len(blockMagic):b.framesEnd])
		if err != nil {
			return false, retry.Permanent(err)
		}
		body := &loan{reader: reader}
		err = c.Insert(ctx, clickhouse.Insert{QueryID: "streamer-trial-" + b.ID(), Block: body, Statement: fmt.Sprintf(
			"INSERT INTO FUNCTION null('refused UInt8') SELECT throwIf(reason != '') FROM (%s)",
			p.query("input("+clickhouse.QuoteString(b.structure())+")"))})
		if body.end(); retry.IsPermanent(err) {
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
	return true, nil
}

// mostRefused bounds the dead letters of one transaction.
const mostRefused = 20_000

// search finds the rows of a block that a table refuses.
type search struct {
	client  *clickhouse.Client
	rows    *blockRowSet
	reasons map[int32]string
	// byView is true if a view has refused any.
	byView bool
}

type refusedRow struct {
	Row    int32
	Reason string
}

func (t *trial) search(ctx context.Context, c *clickhouse.Client, rows *blockRowSet) (*search, error) {
	s := &search{client: c, rows: rows, reasons: map[int32]string{}}
	for _, p := range t.probes(rows.block.header.Insert, numberColumn) {
		// What fails with no rows is a fault of the table, or of the probe. The insert will tell which.
		if found, err := s.ask(ctx, p, nil); retry.IsPermanent(err) || len(found) > 0 {
			continue
		} else if err != nil {
			return nil, err
		}
		left := slices.DeleteFunc(rows.all(), func(row int32) bool { return s.reasons[row] != "" })
		for chunk := range slices.Chunk(left, queriedRows) {
			if len(s.reasons) >= mostRefused {
				return s, nil
			}
			if err := s.halve(ctx, p, chunk); err != nil {
				return nil, err
			}
		}
	}
	return s, nil
}

func (s *search) ask(ctx context.Context, p probe, rows []int32) ([]refusedRow, error) {
	source, err := s.rows.source(rows)
	if err != nil {
		return nil, err
	}
	return clickhouse.Value[[]refusedRow](ctx, s.client,
		"SELECT groupArray(CAST((row, reason), 'Tuple(row Int32, reason String)')) FROM ("+p.query(source)+")")
}

// halve narrows a failure down to single rows, where the server does not name them.
func (s *search) halve(ctx context.Context, p probe, rows []int32) error {
	found, err := s.ask(ctx, p, rows)
	switch {
	case err != nil && !refusal(err):
		return err
	case err == nil && (len(found) == 0 || p.view == ""):
		for _, f := range found {
			s.reasons[f.Row] = f.Reason
		}
		return nil
	case len(rows) > 1:
		if err := s.halve(ctx, p, rows[:len(rows)/2]); err != nil {
			return err
		}
		return s.halve(ctx, p, rows[len(rows)/2:])
	case err != nil:
		found = []refusedRow{{Reason: err.Error()}}
	}
	if s.reasons[rows[0]] = found[0].Reason; p.view != "" {
		s.reasons[rows[0]], s.byView = "the materialized view "+p.view+" refuses it: "+found[0].Reason, true
	}
	return nil
}

func (s *search) failures(rows []int32, note string) (failures []batch.Failure) {
	for i, row := range rows {
		failures = append(failures, batch.Failure{Row: int32(i), RowError: batch.RowError{Code: batch.CodeRejected, Message: s.reasons[row] + note}})
	}
	return failures
}
