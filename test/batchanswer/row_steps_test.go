package batchanswer

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// formula is one expression in both languages.
type formula struct{ ours, sql string }

func (c column) formula() formula { return formula{"`" + c.port + "`", c.sql} }

func literal(text string) formula { return formula{text, text} }

// compose fills in a format for each language.
func compose(ours, sql string, parts ...formula) formula {
	var ourParts, sqlParts []any
	for _, part := range parts {
		ourParts, sqlParts = append(ourParts, part.ours), append(sqlParts, part.sql)
	}
	return formula{fmt.Sprintf(ours, ourParts...), fmt.Sprintf(sql, sqlParts...)}
}

func alike(format string, parts ...formula) formula { return compose(format, format, parts...) }

// met is SQL for a condition in which NULL counts as false.
func (f formula) met() string { return "ifNull(" + f.sql + ", 0)" }

func (c *testCase) value(r relation, k kind) formula {
	if columns := r.of(k); len(columns) > 0 {
		return pick(c, columns...).formula()
	}
	if k == text {
		return literal("'a'")
	}
	return literal("1")
}

func (c *testCase) condition(r relation) formula {
	number := c.value(r, pick(c, whole, whole, decimal, double))
	switch c.IntN(8) {
	case 0:
		return compose("NOT ISNULL(%s)", "%s IS NOT NULL", number)
	case 1:
		return alike("%s != 'b'", c.value(r, text))
	case 2:
		return alike("%s >= %s", c.value(r, whole), c.value(r, whole))
	case 3:
		return alike("%s %% 3 != 1", c.value(r, whole))
	case 4:
		return alike(pick(c, "(%s OR %s)", "(%s AND %s)", "(NOT (%s) OR %s)"), c.condition(r), c.condition(r))
	}
	return alike(pick(c, "%s >= 0", "%s < 3", "%s != 1", "%s > 0"), number)
}

func (c *testCase) computed(r relation, k kind) formula {
	switch {
	case k == text || c.oneIn(3):
		return compose("IIF(%s, %s, %s)", "if(%s, %s, %s)", c.condition(r), c.value(r, k), c.value(r, k))
	case c.oneIn(2):
		return alike("%s %% %s", c.value(r, whole), literal(strconv.Itoa(2+c.IntN(3))))
	}
	return alike(pick(c, "%s + %s", "%s - 2 * %s"), c.value(r, whole), c.value(r, whole))
}

func (c *testCase) rowByRow(in relation) (relation, bool) {
	if c.oneIn(2) {
		return c.expression(in, true)
	}
	return c.sieve(in)
}

// expression adds a port. If it may reshape, it also replaces and drops ports, those of a key too.
func (c *testCase) expression(in relation, reshapes bool) (relation, bool) {
	out, port := in, c.newColumn(pick(c, whole, whole, text))
	value := c.computed(in, port.kind)
	var drop []column
	if reshapes {
		for _, replaced := range c.some(in.of(port.kind), 0, 1) {
			port.port = replaced.port
		}
		drop = c.some(without(in.columns, port), 0, 2)
	}
	out.columns = append(without(without(in.columns, port), drop...), port)
	out.step = c.step([]relation{in}, "expression", fmt.Sprintf("{ports: {%s: %q}}", port.port, value.ours), drop...)
	out.table = c.with("SELECT *, %s AS %s FROM %s", cast(value.sql, port.kind), port.sql, in.table)
	return c.offer(out)
}

// sieve draws a filter, or an update strategy that deletes.
func (c *testCase) sieve(in relation) (relation, bool) {
	keep := c.condition(in)
	if in.changes && c.oneIn(2) {
		return c.where(in, c.step([]relation{in}, "update_strategy", strconv.Quote("IIF("+keep.ours+", DD_UPDATE, DD_DELETE)")), keep.met()), true
	}
	return c.where(in, c.step([]relation{in}, "filter", strconv.Quote(keep.ours)), keep.met()), true
}

func (c *testCase) where(in relation, step, sql string) relation {
	in.step, in.table = step, c.with("SELECT * FROM %s WHERE %s", in.table, sql)
	out, _ := c.offer(in)
	return out
}

const drawnError = "drawn"

// redLink fails some rows. On a growing stream, later steps may read the failed ones too.
func (c *testCase) redLink(in relation) (relation, bool) {
	if in.keyedRecords {
		return in, false
	}
	fails := c.condition(in)
	failOr := func(value string) string {
		return fmt.Sprintf(`"IIF(%s, ERROR('%s'), %s)"`, fails.ours, drawnError, value)
	}
	operator := pick(c, [2]string{"filter", failOr("TRUE")}, [2]string{"update_strategy", failOr("DD_UPDATE")},
		[2]string{"expression", "{ports: {" + c.name("p") + ": " + failOr("1") + "}}"})
	var drop []column
	if operator[0] == "expression" {
		drop = []column{{port: fmt.Sprint("p", c.names)}}
	}
	step := c.step([]relation{in}, operator[0], operator[1], drop...)
	if passed := c.where(in, step, "NOT "+fails.met()); in.changes || c.oneIn(2) {
		return passed, true
	}
	in.identity, in.cutsTies, in.arrival = nil, false, ""
	errorPorts := []column{{port: "error_step"}, {port: "error_code"}, {port: "error_message"}}
	return c.where(in, c.step([]relation{{step: step + ".errors"}}, "filter", `"TRUE"`, errorPorts...), fails.met()), true
}

// diamond splits a stream, by a router or by reading it twice, and unites the branches.
func (c *testCase) diamond(in relation) (relation, bool) {
	if 2*in.clauses > mostClauses {
		return in, false
	}
	branches := []relation{in, in}
	if c.oneIn(2) {
		first, second := c.condition(in), c.condition(in)
		router := c.step([]relation{in}, "router", fmt.Sprintf("{first: %q, second: %q}", first.ours, second.ours))
		branches = []relation{c.where(in, router+".first", first.met()), pick(c,
			c.where(in, router+".second", second.met()), c.where(in, router+".default", "NOT "+first.met()+" AND NOT "+second.met()))}
	} else {
		branches[0], _ = c.sieve(in)
	}
	if c.oneIn(2) {
		branches[1], _ = c.expression(branches[1], !in.changes)
	}
	return c.union(branches[0], branches[1])
}

func (c *testCase) unionWithAny(in relation) (relation, bool) {
	other := pick(c, c.drawn...)
	if in.changes || other.changes || other.step == in.step || in.clauses+other.clauses > mostClauses {
		return in, false
	}
	return c.union(in, other)
}

func (r relation) showsWindow() bool {
	return named(r.columns, "window_start") >= 0 || named(r.columns, "window_end") >= 0
}

func (c *testCase) union(a, b relation) (relation, bool) {
	out := relation{changes: a.changes, keyedRecords: a.keyedRecords, revises: a.revises ||
		b.revises, hidesWindow: a.hidesWindow || b.hidesWindow, rows: a.rows + b.rows, clauses: a.clauses + b.clauses}
	if a.hidesWindow && b.showsWindow() || b.hidesWindow && a.showsWindow() { // it would show the hidden ports too
		return a, false
	}
	for _, port := range slices.Concat(a.columns, b.columns) {
		if i := named(out.columns, port.port); i < 0 {
			out.columns = append(out.columns, column{port.port, c.name("c"), port.kind})
		} else if out.columns[i].kind != port.kind {
			return a, false
		}
	}
	if a.time != "" && b.time != "" {
		out.time = c.name("c")
	}
	selects := each([]relation{a, b}, func(branch relation) string {
		items := each(out.columns, func(port column) string {
			if i := named(branch.columns, port.port); i >= 0 {
				return branch.columns[i].sql + " AS " + port.sql
			}
			return cast("NULL", port.kind) + " AS " + port.sql
		})
		if out.time != "" {
			items = append(items, branch.time+" AS "+out.time)
		}
		return prefixed("SELECT", items...) + " FROM " + branch.table
	})
	out.step, out.table = c.step([]relation{a, b}, "filter", `"TRUE"`), c.with("%s", strings.Join(selects, " UNION ALL "))
	return c.offer(out)
}

func (c *testCase) unpivot(in relation) (relation, bool) {
	spread := c.some(in.of(whole), 2, 3)
	if len(spread) < 2 {
		return in, false
	}
	out, name, value := in, c.newColumn(text), c.newColumn(whole)
	out.columns, out.rows = append(without(in.columns, spread...), name, value), in.rows*len(spread)
	if out.arrival, out.cutsTies = "", in.cutsTies && in.changes; in.identity != nil {
		out.identity = append(slices.Clone(in.identity), name.sql)
	}
	out.step = c.step([]relation{in}, "unpivot", fmt.Sprintf("{ports: %s, name_port: %s, value_port: %s}", portList(spread), name.port, value.port))
	out.table = c.with("SELECT *, %[1]s, %[2]s FROM %[3]s ARRAY JOIN [%[4]s] AS %[1]s, [%[5]s] AS %[2]s", name.sql, value.sql, in.table,
		list(spread, func(c column) string { return cast("'"+c.port+"'", text) }), sqlList(spread))
	return c.offer(out)
}
