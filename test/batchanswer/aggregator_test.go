package batchanswer

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

var windowPorts = []column{{port: "window_start"}, {port: "window_end"}}

// window is a drawn window, and a table that has each row once for each of its windows.
type window struct {
	yaml, table string
	start, end  column
}

// calendarUnit is SQL that numbers the units from 1970, and SQL for the date on which one starts.
type calendarUnit struct{ name, number, date string }

var (
	days   = calendarUnit{"d", "toInt64(toDate(%s))", "toDate(%s)"}
	weeks  = calendarUnit{"w", "intDiv(toInt64(toDate(%s)) + 3, 7)", "toDate(7 * (%s) - 3)"}
	months = calendarUnit{"mo", "toInt64(toRelativeMonthNum(%s)) - 1970 * 12 - 1", "addMonths(toDate(0), %s)"}
)

func (c *testCase) window(in relation, group []column, tumblingOnly bool) window {
	w := window{start: column{"window_start", c.name("c"), instant}, end: column{"window_end", c.name("c"), instant}}
	timed := fmt.Sprintf("(SELECT * FROM %s WHERE %s IS NOT NULL)", in.table, in.time)
	if !tumblingOnly && c.oneIn(3) {
		c.sessions(&w, timed, in.time, group)
		return w
	}
	every, overlaps := pick(c, 1, 2, 3, 5, 10, 30), !tumblingOnly && c.IntN(5) < 2
	length, scale := func(n int) string { return c.ticks(n).String() }, c.tick.Microseconds()
	number := fmt.Sprintf("intDiv(%[1]s - positiveModulo(%[1]s, %[2]d), %[2]d)", in.time, scale)
	instantOf := func(n string) string { return fmt.Sprintf("(%s) * %d", n, scale) }
	if c.tick > time.Hour && c.IntN(3) > 0 {
		unit := pick(c, days, weeks, months)
		if every = pick(c, 1, 1, 3); unit == weeks {
			every = 1
		}
		length = func(n int) string { return strconv.Itoa(n) + unit.name }
		number = fmt.Sprintf(unit.number, fmt.Sprintf("fromUnixTimestamp64Micro(%s, '%s')", in.time, c.zone))
		instantOf = func(n string) string {
			return fmt.Sprintf("toInt64(toDateTime(%s, '%s')) * 1000000", fmt.Sprintf(unit.date, n), c.zone)
		}
	}
	size := every
	if w.yaml = "{tumbling: " + length(size) + "}"; overlaps {
		size += 1 + c.IntN(2*every)
		w.yaml = fmt.Sprintf("{hopping: %s, every: %s}", length(size), length(every))
	}
	back := c.name("c")
	first := fmt.Sprintf("%[1]s - positiveModulo(%[1]s, %[2]d) - %[2]d * %[3]s", "toInt64("+number+")", every, back)
	w.table = c.with("SELECT *, %s AS %s, %s AS %s FROM %s ARRAY JOIN [0, 1, 2] AS %s WHERE %[4]s > %[7]s",
		instantOf(first), w.start.sql, instantOf(fmt.Sprintf("%s + %d", first, size)), w.end.sql, timed, back, in.time)
	return w
}

// sessions numbers a group's sessions by counting the rows that follow a pause.
func (c *testCase) sessions(w *window, rows, at string, group []column) {
	gap, opens, session := c.ticks(pick(c, 1, 2, 3, 5, 8)), c.name("c"), c.name("c")
	keys := each(group, sqlName)
	inOrder, ofSession := prefixed("PARTITION BY", keys...)+" ORDER BY "+at, prefixed("PARTITION BY", append(keys, session)...)
	marked := c.with("SELECT *, ifNull(%[1]s - lagInFrame(%[1]s) OVER (%[2]s ROWS 1 PRECEDING) >= %[3]d, 1) AS %[4]s FROM %[5]s",
		at, inOrder, gap.Microseconds(), opens, rows)
	numbered := c.with("SELECT *, sum(%s) OVER (%s RANGE UNBOUNDED PRECEDING) AS %s FROM %s", opens, inOrder, session, marked)
	w.yaml = fmt.Sprintf("{session: %s}", gap)
	w.table = c.with("SELECT *, min(%[1]s) OVER (%[2]s) AS %[3]s, max(%[1]s) OVER (%[2]s) + %[4]d AS %[5]s FROM %[6]s",
		at, ofSession, w.start.sql, gap.Microseconds(), w.end.sql, numbered)
}

// aggregate draws a call, with or without a condition.
func (c *testCase) aggregate(in relation) (formula, kind) {
	when, condition := literal("1"), ""
	if c.oneIn(4) {
		when = c.condition(in)
		condition = ", " + when.ours
	}
	functions := []string{"COUNT(*", "COUNT(", "COUNT(DISTINCT ", "MIN(", "MAX(", "MIN_BY(", "MAX_BY(", "FIRST(", "LAST("}
	x, by := pick(c, in.of(exactKinds...)...), pick(c, in.of(exactKinds...)...)
	if numbers := in.of(numberKinds...); len(numbers) > 0 && c.oneIn(2) {
		x, functions = pick(c, numbers...), []string{"SUM(", "SUM(", "SUM(", "AVG(", "MEDIAN(", "PERCENTILE(", "VARIANCE(", "STDDEV("}
	}
	function, more := pick(c, functions...), ""
	value := fmt.Sprintf("if(%s, %s, NULL)", when.met(), x.sql)
	sql, result := "", rounded
	switch name := strings.ToLower(strings.TrimSuffix(function, "(")); name {
	case "count(*":
		return formula{function + condition + ")", "countIf(" + when.met() + ")"}, whole
	case "count", "count(distinct ":
		sql, result = function+value+")", whole
	case "sum", "min", "max":
		sql, result = function+value+")", x.kind
	case "min_by", "max_by":
		more, result = ", "+by.formula().ours, x.kind
		sql = fmt.Sprintf("%s(if(%s IS NULL, NULL, %s), (assumeNotNull(%[2]s), assumeNotNull(%[4]s)))",
			map[string]string{"min_by": "argMin", "max_by": "argMax"}[name], by.sql, value, x.sql)
	case "first", "last":
		if in.arrival == "" {
			return c.aggregate(in)
		}
		sql, result = fmt.Sprintf("%s(%s, %s)", map[string]string{"first": "argMin", "last": "argMax"}[name], value, in.arrival), x.kind
	case "avg":
		sql = "avg(toFloat64(" + value + "))"
	case "median", "percentile":
		percent := 50
		if name == "percentile" {
			percent = 25 * c.IntN(5)
			more = fmt.Sprint(", ", percent)
		}
		sql = fmt.Sprintf("quantileExactInclusive(%d / 100)(toFloat64(%s))", percent, value)
	case "variance", "stddev":
		sql = fmt.Sprintf("if(count(%s) < 2, NULL, %s(toFloat64(%[1]s)))", value,
			map[string]string{"variance": "varSampStable", "stddev": "stddevSampStable"}[name])
	}
	return formula{function + x.formula().ours + more + condition + ")", sql}, result
}

func (c *testCase) aggregator(in relation) (relation, bool) {
	var ports []column
	var yaml, sql []string
	for range 1 + c.IntN(4) {
		call, k := c.aggregate(in)
		if k == whole && c.oneIn(5) {
			call = compose("%s - COUNT(*)", "toInt64(%s) - toInt64(count())", call)
		}
		port := c.newColumn(k)
		ports, yaml, sql = append(ports, port), append(yaml, fmt.Sprintf("%s: %q", port.port, call.ours)), append(sql, call.sql)
	}
	return c.grouped(in, "aggregator", "ports: {"+strings.Join(yaml, ", ")+"}", ports, sql)
}

func (c *testCase) pivot(in relation) (relation, bool) {
	names, values, function := in.of(text), in.of(numberKinds...), pick(c, "sum", "min", "max", "last")
	if len(names) == 0 || len(values) == 0 || function == "last" && in.arrival == "" {
		return in, false
	}
	name, value := pick(c, names...), pick(c, values...)
	ports := []column{{"a", c.name("c"), value.kind}, {pick(c, "b", "v"), c.name("c"), value.kind}}
	sql := each(ports, func(port column) string {
		if function == "last" {
			return fmt.Sprintf("argMaxIf(%s, %s, %s = '%s')", value.sql, in.arrival, name.sql, port.port)
		}
		return fmt.Sprintf("%sIf(%s, %s = '%s')", function, value.sql, name.sql, port.port)
	})
	return c.grouped(in, "pivot",
		fmt.Sprintf("name_port: %s, value_port: %s, names: %s, aggregate: %s", name.port, value.port, portList(ports), function), ports, sql)
}

// grouped draws the groups and the window of a step whose ports are these SQL aggregates.
func (c *testCase) grouped(in relation, operator, config string, ports []column, aggregates []string) (relation, bool) {
	windowed := in.time != "" && c.IntN(4) > 0
	candidates := without(in.of(whole, whole, text, pick(c, exactKinds...)), ports...)
	if windowed {
		candidates = without(candidates, windowPorts...)
	}
	group := c.some(candidates, 0, pick(c, 1, 1, 2))
	out, table, keys := relation{changes: true, cutsTies: true, rows: in.rows, clauses: in.clauses + 1}, in.table, group
	config, out.identity = config+", group_by: "+portList(group), each(group, sqlName)
	var items []string
	if windowed {
		w := c.window(in, group, false)
		config, table, keys = config+", window: "+w.yaml, w.table, append(slices.Clone(group), w.start, w.end)
		out.time, out.identity = c.name("c"), slices.Insert(out.identity, 0, w.start.sql)
		items = append(items, w.end.sql+" - 1 AS "+out.time)
		if c.closes(in) && c.oneIn(3) {
			config, out.changes, out.cutsTies = config+", emit: final", false, false
		}
	}
	for i, port := range ports {
		items = append(items, cast(aggregates[i], port.kind)+" AS "+port.sql)
	}
	out.columns, out.step = slices.Concat(keys, ports), c.step([]relation{in}, operator, "{"+config+"}")
	out.table = c.with("%s FROM %s %s", prefixed("SELECT", append(each(keys, sqlName), items...)...),
		table, prefixed("GROUP BY", each(keys, sqlName)...))
	return c.offer(out)
}

// closes reports whether a step that waits for the watermark has a defined answer. The plan may still refuse it.
func (c *testCase) closes(in relation) bool { return !c.live && !in.revises }
