package batchanswer

import (
	"fmt"
	"slices"
	"strings"
)

func (c *testCase) rank(in relation) (relation, bool) {
	out, by := in, pick(c, in.of(exactKinds...)...)
	group := c.some(in.of(whole, text), 0, 1)
	if i := named(in.columns, pick(c, windowPorts...).port); i >= 0 && c.IntN(4) > 0 {
		group = append(group, in.columns[i])
	}
	// Where the manual does not say how ties are cut, then_by leaves only ties that nobody can tell apart.
	thenBy, cut := c.some(in.of(exactKinds...), 0, 1), in.identity
	var drop []column
	if !in.cutsTies {
		var unique bool
		if thenBy, unique = in.showing(in.identity...); !unique {
			thenBy, drop, out.identity = in.of(exactKinds...), in.of(rounded), nil
			if _, shown := in.showing(in.time); !shown {
				out.time = ""
			}
		}
		cut = nil
	}
	end, limit := pick(c, "top", "bottom"), pick(c, 1, 1, 2, 3, 8)
	order := []string{by.sql + map[string]string{"top": " DESC", "bottom": ""}[end]}
	yaml := list(thenBy, func(port column) string {
		direction := pick(c, "", " desc")
		order = append(order, port.sql+direction)
		return port.port + direction
	})
	index, place := column{"RANKINDEX", c.name("c"), whole}, c.name("c")
	out.step = c.step([]relation{in}, "rank",
		fmt.Sprintf("{%s: %d, by: %s, then_by: [%s], group_by: %s}", end, limit, by.port, yaml, portList(group)), drop...)
	out.table = c.with("SELECT *, %s AS %s, row_number() OVER (%s) AS %s FROM %s QUALIFY %[4]s <= %[6]d",
		cast("rank() OVER ("+over(group, order)+")", whole), index.sql, over(group, append(order, cut...)), place, in.table, limit)
	out.columns = append(without(in.columns, append(drop, index)...), index)
	out.changes, out.keyedRecords, out.arrival = true, false, ""
	if !in.changes {
		out.identity, out.cutsTies = append(each(group, sqlName), place), true
	}
	if len(group) == 0 {
		out.rows = limit
	}
	return c.offer(out)
}

func over(group []column, order []string) string {
	return prefixed("PARTITION BY", each(group, sqlName)...) + " " + prefixed("ORDER BY", order...)
}

// only is the different values of some ports, for a step that leaves open which of the equal rows it keeps.
func (c *testCase) only(in relation, columns []column, alsoBy ...column) relation {
	out := relation{columns: columns, rows: in.rows, clauses: in.clauses}
	if _, shown := out.showing(in.time); shown {
		out.time = in.time
	}
	out.identity = each(slices.Concat(columns, alsoBy), sqlName)
	out.table = c.with("SELECT DISTINCT %s FROM %s", strings.Join(out.identity, ", "), in.table)
	return out
}

// narrow keeps a port that has few values, and sometimes the event time.
func (c *testCase) narrow(in relation) relation {
	out := in
	if out.columns = []column{in.columns[named(in.columns, "g")]}; c.oneIn(2) {
		out.columns = append(out.columns, in.columns[named(in.columns, "at")])
	}
	out.step = c.step([]relation{in}, "filter", "TRUE", without(in.columns, out.columns...)...)
	c.offer(out)
	return out
}

func (c *testCase) deduplicate(in relation) (relation, bool) {
	if in.changes {
		return in, false
	}
	key, config, source := c.some(in.of(exactKinds...), 1, 3), "", in
	// With the time in the key, `within` changes what is remembered but not the answer.
	if at, shown := in.showing(in.time); shown && c.oneIn(2) {
		key, config = append(without(key[1:], at...), at...), fmt.Sprint(", within: ", c.ticks(c.IntN(4)))
		in.table = c.with("SELECT * FROM %s WHERE %s IS NOT NULL", in.table, in.time)
	}
	out := in
	if in.arrival != "" && in.serial {
		out.serial, out.table = false, c.with("SELECT * FROM %s QUALIFY row_number() OVER (%s) = 1", in.table, over(key, []string{in.arrival}))
	} else {
		out = c.only(in, key)
	}
	out.step = c.step([]relation{source}, "deduplicate", "{key: "+portList(key)+config+"}", without(in.columns, out.columns...)...)
	return c.offer(out)
}

// sorter checks which rows come out. A table does not show their order.
func (c *testCase) sorter(in relation) (relation, bool) {
	distinct := c.oneIn(2)
	if in.time == "" || !c.closes(in) || distinct && len(in.of(rounded)) > 0 {
		return in, false
	}
	w := c.window(in, nil, true)
	step := c.step([]relation{in}, "sorter",
		fmt.Sprintf("{by: %s, distinct: %t, window: %s}", portList(c.some(in.of(exactKinds...), 1, 2)), distinct, w.yaml))
	out := relation{columns: in.columns, time: in.time, identity: in.identity, table: w.table, rows: in.rows, clauses: in.clauses + 1}
	if distinct {
		out = c.only(out, in.columns, w.start)
	}
	out.step, out.hidesWindow = step, true
	return c.offer(out)
}

// target writes a relation, with the stream's key or with another. Its table has its name.
func (c *testCase) target(in relation) {
	out, config := in, ""
	unique, known := in.showing(in.identity...)
	switch key := c.some(in.of(whole, text, instant), 1, 2); {
	case len(key) == 0 || c.oneIn(2) && !c.restates:
	case in.arrival != "":
		config = ", key: " + portList(key)
		out.table = c.with("SELECT * FROM %s QUALIFY row_number() OVER (%s) = 1", in.table, over(key, []string{in.arrival + " DESC"}))
	case known && c.oneIn(2):
		config = ", key: " + portList(append(without(key, unique...), unique...))
	default:
		config, out = fmt.Sprintf(", key: %s, ports: %[1]s", portList(key)), c.only(in, key)
	}
	out.step = c.step([]relation{in}, "target", fmt.Sprintf("{table: tar_%d%s}", c.names+1, config))
	c.targets = append(c.targets, out)
}
