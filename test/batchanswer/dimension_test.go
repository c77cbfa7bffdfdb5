package batchanswer

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// The bounds of a key's versions, in microseconds.
const firstValid, lastValid = -2208988800_000000, 10413705600_000000

// dimension is a type 2 dimension, with a row for each version.
type dimension struct {
	relation
	name                  string
	key, from, to, number column
	history, overwrite    column
	input                 *input
	tied                  bool // rows of one key may share a time, so that equal neighbours depend on their arrival
}

// dimension draws a source whose rows come in any order, and a dimension of it.
func (c *testCase) dimension() dimension {
	d := dimension{tied: c.oneIn(2)}
	in := c.source(false, func(records []record) {
		for i, r := range records {
			if at, known := r.values[6].(time.Time); known && !d.tied {
				r.values[6] = at.Add(time.Duration(i) * 2 * time.Microsecond)
			}
		}
		if c.oneIn(2) { // which no lateness allows for
			c.Shuffle(len(records), func(i, j int) {
				records[i].values[6], records[j].values[6] = records[j].values[6], records[i].values[6]
			})
		}
	})
	d.input = c.inputs[len(c.inputs)-1]
	at, deletes := in.columns[6], literal("FALSE")
	d.key, d.history, d.overwrite = in.columns[1], pick(c, in.columns[2], in.columns[3]), in.columns[4]
	if c.oneIn(2) {
		deletes = alike("%s < 0", in.columns[5].formula())
	}
	known := c.step([]relation{in}, "filter", `"NOT ISNULL(g) AND NOT ISNULL(at)"`)
	flagged := c.step([]relation{{step: known}}, "update_strategy", fmt.Sprintf(`"IIF(%s, DD_DELETE, DD_UPDATE)"`, deletes.ours))
	d.name = fmt.Sprint("dim_", c.names+1)
	c.step([]relation{{step: flagged}}, "dimension",
		fmt.Sprintf("{table: %s, key: [g], surrogate: sk, effective: at, history: [%s], overwrite: [d]}", d.name, d.history.port))

	gone, newest, state := c.name("c"), c.name("c"), c.name("c")
	d.from, d.to, d.number = column{"valid_from", c.name("c"), instant}, column{"valid_to",
		c.name("c"), instant}, column{"version", c.name("c"), whole}
	ofKey := "PARTITION BY " + d.key.sql
	inOrder := fmt.Sprintf("%s ORDER BY %s, %s", ofKey, at.sql, in.arrival)
	rows := c.with("SELECT *, %s AS %s FROM %s WHERE %s IS NOT NULL AND %s IS NOT NULL QUALIFY %[6]s = max(%[6]s) OVER (%s, %[5]s, %[2]s)",
		deletes.met(), gone, in.table, d.key.sql, at.sql, in.arrival, ofKey)
	rows = c.with("SELECT *, argMaxIf(tuple(%s), (assumeNotNull(%s), assumeNotNull(%s)), NOT %s) OVER (%s).1 AS %s, "+
		"if(%[4]s, 'gone', ifNull(concat('=', toString(%[7]s)), 'null')) AS %s FROM %s",
		d.overwrite.sql, at.sql, in.arrival, gone, ofKey, newest, d.history.sql, state, rows)
	rows = c.with("SELECT * FROM %s QUALIFY %s != lagInFrame(%[2]s, 1, 'gone') OVER (%s ROWS 1 PRECEDING)", rows, state, inOrder)
	rows = c.with("SELECT *, ifNull(leadInFrame(%s) OVER (%s ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING), %d) AS %s FROM %s",
		at.sql, inOrder, lastValid, c.name("c"), rows)
	end := fmt.Sprint("c", c.names-1)
	key, history := column{"g", c.name("c"), whole}, column{d.history.port, c.name("c"), d.history.kind}
	d.table = c.with("SELECT %s AS %s, %s AS %s, %s, %s AS %s, %s AS %s, if(%[9]s = 1, %d, %s) AS %s FROM %s WHERE NOT %s",
		d.key.sql, key.sql, d.history.sql, history.sql, newest, cast(end, instant), d.to.sql,
		cast("row_number() OVER ("+inOrder+")", whole), d.number.sql, firstValid, at.sql, d.from.sql, rows, gone)
	d.key, d.history, d.overwrite.sql = key, history, newest
	d.step, d.columns = d.name+".table", []column{d.key, d.history, d.overwrite, d.from, d.to, d.number}
	return d
}

// asOf draws a dimension, and looks rows up in it.
func (c *testCase) asOf(in relation) (relation, bool) {
	keys, times := in.of(whole), in.of(instant)
	if len(keys) == 0 || len(times) == 0 || in.clauses > mostClauses/2 {
		return in, false
	}
	d, key, at := c.dimension(), pick(c, keys...), pick(c, times...)
	if named(keys, "g") >= 0 && c.IntN(4) > 0 {
		key = keys[named(keys, "g")]
	}
	infers, restates := c.oneIn(3), c.oneIn(2)
	returned := []column{d.history, d.overwrite}
	if !d.tied && !infers {
		returned, c.targets = append(returned, d.from, d.number), append(c.targets, d.relation)
	}
	out := in
	out.columns, out.clauses = slices.Clone(in.columns), in.clauses+6
	var ports, items []string
	for _, from := range returned {
		port := c.newColumn(from.kind)
		out.columns, ports, items = append(out.columns, port), append(ports, port.port+": "+from.port), append(items, from.sql+" AS "+port.sql)
	}
	config := fmt.Sprintf("table: %s, match: {g: %q}, as_of: %q, ports: {%s}",
		d.name, key.formula().ours, at.formula().ours, strings.Join(ports, ", "))
	if infers {
		config, out.serial = config+", on_miss: infer, default: {"+out.columns[len(in.columns)].port+`: "NULL"}`, false
	}
	if d.input.early = !restates; restates {
		config += ", restate: 36500d"
		out.changes, out.keyedRecords, out.revises, out.serial, c.restates = true, true, true, false, true
		out.cutsTies = in.cutsTies && in.changes
	}
	out.step = c.step([]relation{in}, "lookup", "{"+config+"}")
	out.table = c.with("SELECT facts.*, %s FROM %s AS facts LEFT JOIN %s ON %s = %s AND %s <= %s AND %[7]s < %s",
		strings.Join(items, ", "), in.table, d.table, key.sql, d.key.sql, d.from.sql, at.sql, d.to.sql)
	// In memory, facts wait for the whole dimension. With an empty file for the table, they race it, and only
	// restating makes them right. Their watermark may then end before they are final, so they go straight to a target.
	if restates && !c.live && c.oneIn(2) {
		c.blind = append(c.blind, out.step)
		c.target(out)
		return in, true
	}
	return c.offer(out)
}
