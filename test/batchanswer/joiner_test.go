package batchanswer

import (
	"fmt"
	"slices"
	"strings"
)

// renamed gives a relation new SQL names, so that it can be joined to itself, and a column that is 1 in every row.
func (c *testCase) renamed(in relation, needsTime bool) (out relation, present string) {
	names, present := map[string]string{"": ""}, c.name("c")
	items := []string{"materialize(toNullable(1)) AS " + present}
	rename := func(old string) string {
		if _, known := names[old]; !known {
			names[old] = c.name("c")
			items = append(items, old+" AS "+names[old])
		}
		return names[old]
	}
	out = in
	out.columns, out.time, out.identity = slices.Clone(in.columns), rename(in.time), each(in.identity, rename)
	for i := range out.columns {
		out.columns[i].sql = rename(out.columns[i].sql)
	}
	where := ""
	if needsTime {
		where = " WHERE " + in.time + " IS NOT NULL"
	}
	out.table = c.with("%s FROM %s%s", prefixed("SELECT", items...), in.table, where)
	return out, present
}

func (c *testCase) joiner(detail relation) (relation, bool) {
	master := pick(c, c.drawn...)
	if c.oneIn(2) {
		master, detail = detail, master
	}
	out := relation{rows: (master.rows + 4) * (detail.rows + 4) / 4,
		clauses: master.clauses + detail.clauses + 2, revises: master.revises || detail.revises}
	match, on := c.drawMatch(master, detail)
	if out.rows > mostRows || out.clauses > mostClauses || len(match) == 0 {
		return detail, false
	}
	timed := master.time != "" && detail.time != "" && c.IntN(3) > 0
	master, _ = c.renamed(master, timed)
	detail, hasDetail := c.renamed(detail, timed)
	joinType := pick(c, "normal", "master_outer", "detail_outer", "full_outer")
	config := fmt.Sprintf("master: %s, detail: %s, type: %s, match: {%s}", master.step, detail.step, joinType, strings.Join(match, ", "))
	conditions := on(master, detail)

	out.columns = slices.Clone(detail.columns)
	for i, port := range master.columns {
		for named(out.columns, port.port) >= 0 || named(master.columns[i+1:], port.port) >= 0 {
			port.port = "master." + port.port
		}
		out.columns = append(out.columns, port)
	}
	if timed {
		within := c.ticks(pick(c, 0, 1, 2, 4, 10))
		config += fmt.Sprint(", within: ", within)
		conditions = append(conditions, fmt.Sprintf("abs(%s - %s) <= %d", master.time, detail.time, within.Microseconds()))
	}
	if c.oneIn(3) {
		where := c.condition(out)
		config, conditions = config+fmt.Sprintf(", where: %q", where.ours), append(conditions, where.met())
	}

	out.changes = master.changes || detail.changes || joinType != "normal"
	if master.identity != nil && detail.identity != nil && joinType != "full_outer" {
		out.identity = slices.Concat(detail.identity, master.identity)
	}
	items := []string{"*"}
	switch keepsMasters := joinType == "detail_outer" || joinType == "full_outer"; {
	case !keepsMasters:
		out.time = detail.time
	case master.time != "" && detail.time != "":
		out.time = c.name("c")
		items = append(items, fmt.Sprintf("if(%s IS NULL, %s, %s) AS %s", hasDetail, master.time, detail.time, out.time))
	}
	c.read[master.step], c.read[detail.step], out.step = true, true, c.step(nil, "joiner", "{"+config+"}")
	out.table = c.with("%s FROM %s %s JOIN %s ON %s", prefixed("SELECT", items...), detail.table,
		map[string]string{"normal": "INNER", "master_outer": "LEFT", "detail_outer": "RIGHT", "full_outer": "FULL"}[joinType],
		master.table, strings.Join(conditions, " AND "))
	return c.offer(out)
}

// drawMatch returns the items of `match`, and a function that spells them as SQL once the sides are renamed.
func (c *testCase) drawMatch(master, detail relation) (match []string, on func(master, detail relation) []string) {
	var pairs [][2]int
	for _, m := range c.some(master.of(whole, pick(c, exactKinds...)), 1, pick(c, 1, 1, 2)) {
		partners := detail.of(m.kind)
		if i := named(partners, m.port); i >= 0 && c.oneIn(2) {
			partners = partners[i : i+1]
		} else if slices.Contains(numberKinds, m.kind) && c.oneIn(3) {
			partners = detail.of(numberKinds...)
		}
		for _, d := range c.some(partners, 1, 1) {
			match, pairs = append(match, m.port+": "+d.port), append(pairs, [2]int{named(master.columns, m.port), named(detail.columns, d.port)})
		}
	}
	return match, func(master, detail relation) []string {
		return each(pairs, func(pair [2]int) string {
			m, d := master.columns[pair[0]], detail.columns[pair[1]]
			if m.kind != d.kind {
				return fmt.Sprintf("toFloat64(%s) = toFloat64(%s)", m.sql, d.sql)
			}
			return m.sql + " = " + d.sql
		})
	}
}
