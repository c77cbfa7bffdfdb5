package batchanswer

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"
)

// kind is a port's type, as far as drawing needs it. In SQL every column is Nullable.
type kind int

const (
	whole   kind = iota
	decimal      // with two places
	double       // a multiple of 1/4, so that sums are exact in any order
	text
	instant // in SQL, microseconds since 1970
	rounded // a double that the two sides may round differently, so no later step reads it
)

var (
	numberKinds = []kind{whole, decimal, double}
	exactKinds  = []kind{whole, decimal, double, text, instant}
	sqlTypes    = map[kind]string{whole: "Int64", decimal: "Decimal(38,2)", double: "Float64", text: "String", instant: "Int64", rounded: "Float64"}
)

// column is one port, and the SQL column that must equal it. No SQL name has two meanings in a case.
type column struct {
	port, sql string
	kind      kind
}

// relation is a step's output, and the WITH clause that must equal it.
type relation struct {
	step, table string
	columns     []column
	changes     bool

	// time is the SQL column of the event time. It is empty if there is none, or if the manual leaves it open.
	time string
	// keyedRecords is true while some rows are a keyed source's own changes. If one fails, the key's earlier row stays.
	keyedRecords bool
	// revises is true when a source's key may change a row after the watermark has passed it.
	revises bool
	// identity holds SQL columns that tell rows apart, if any are known. With cutsTies, a rank cuts ties in their order.
	identity []string
	cutsTies bool
	// arrival is the SQL column of the source order, while each row still stands for one record.
	// With serial, rows also reach the next step in that order.
	arrival string
	serial  bool
	// hidesWindow is true behind a sorter, whose window_start and window_end are ports that columns leaves out.
	hidesWindow bool

	// Rough measures that keep a case small: its rows, and the clauses that ClickHouse inlines for it.
	rows, clauses int
}

// testCase is a topology, its input, and the same logic as SQL.
type testCase struct {
	*rand.Rand
	// live is true for a run on topics, which never end and so never close their last windows.
	live bool
	zone string
	// Event times are origin plus a number of ticks.
	origin time.Time
	tick   time.Duration

	inputs  []*input
	steps   []string
	clauses []string
	drawn   []relation
	targets []relation
	read    map[string]bool
	names   int

	// restates is true once a lookup does, so that targets need keys. blind names the lookups that see an empty table.
	restates bool
	blind    []string
}

const mostRows, mostClauses = 20_000, 24

func drawCase(random *rand.Rand, live bool) *testCase {
	c := &testCase{Rand: random, live: live, read: map[string]bool{}}
	c.zone = pick(c, "UTC", "America/New_York", "Asia/Kolkata")
	switch c.IntN(6) {
	case 0:
		c.origin, c.tick = time.Unix(-20, 0), time.Second
	case 1: // across a day of 23 or 25 hours in New York
		c.origin, c.tick = time.Date(2024, pick(c, time.March, time.November), 1, 4, 0, 0, 0, time.UTC), 6*time.Hour
	case 2:
		c.origin, c.tick = time.Date(2023, time.December, 1, 0, 0, 0, 0, time.UTC), 60*time.Hour
	default:
		c.origin, c.tick = time.Date(2024, time.May, 1, 0, 0, 0, 0, time.UTC), time.Second
	}
	for range 1 + c.IntN(2) {
		c.source(c.IntN(5) < 2, nil)
	}
	steps := []func(relation) (relation, bool){
		c.rowByRow, c.rowByRow, c.redLink, c.redLink, c.diamond, c.unionWithAny, c.unpivot, c.deduplicate, c.sorter, c.pivot,
		c.aggregator, c.aggregator, c.aggregator, c.aggregator, c.rank, c.rank, c.rank, c.joiner, c.joiner, c.joiner, c.joiner,
		c.asOf, c.asOf,
	}
	last := c.drawn[0]
	// Equal rows are rare until most ports are dropped, so some cases start with that, and a step that looks for them.
	if c.oneIn(5) {
		last = c.narrow(last)
		if out, ok := pick(c, c.sorter, c.deduplicate)(last); ok {
			c.target(out)
			last = out
		}
	}
	for left := 2 + c.IntN(5); left > 0; {
		in := last
		if c.oneIn(6) || in.clauses > mostClauses || in.rows > mostRows {
			in = pick(c, c.drawn...)
		}
		if len(in.of(exactKinds...)) == 0 {
			last = c.drawn[0]
			continue
		}
		if out, ok := pick(c, steps...)(in); ok {
			last, left = out, left-1
		}
	}
	for _, r := range slices.Clone(c.drawn) {
		if !c.read[r.step] || r.arrival == "" && c.oneIn(3) || c.oneIn(10) {
			c.target(r)
		}
	}
	return c
}

func pick[T any](c *testCase, choices ...T) T { return choices[c.IntN(len(choices))] }

func (c *testCase) oneIn(n int) bool { return c.IntN(n) == 0 }

// some returns from least to most of the columns, as far as there are any.
func (c *testCase) some(columns []column, least, most int) []column {
	columns = slices.Clone(columns)
	c.Shuffle(len(columns), func(i, j int) { columns[i], columns[j] = columns[j], columns[i] })
	return columns[:min(len(columns), least+c.IntN(most-least+1))]
}

func (c *testCase) name(prefix string) string {
	c.names++
	return prefix + strconv.Itoa(c.names)
}

func (c *testCase) newColumn(k kind) column { return column{c.name("p"), c.name("c"), k} }

func (c *testCase) ticks(n int) time.Duration { return time.Duration(n) * c.tick }

// step adds a step to the topology, and returns its name.
func (c *testCase) step(from []relation, operator, config string, drop ...column) string {
	name := c.name(operator[:3] + "_")
	yaml := "  - name: " + name + "\n"
	if len(from) > 0 {
		yaml += "    from: [" + list(from, func(r relation) string { c.read[r.step] = true; return r.step }) + "]\n"
	}
	if yaml += "    " + operator + ": " + config + "\n"; len(drop) > 0 {
		yaml += "    drop: " + portList(drop) + "\n"
	}
	c.steps = append(c.steps, yaml)
	return name
}

// with adds a WITH clause, and returns its name.
func (c *testCase) with(format string, args ...any) string {
	name := c.name("t")
	c.clauses = append(c.clauses, name+" AS ("+fmt.Sprintf(format, args...)+")")
	return name
}

// offer lets later steps read a relation.
func (c *testCase) offer(r relation) (relation, bool) {
	r.clauses++
	c.drawn = append(c.drawn, r)
	return r, true
}

func (c *testCase) yaml() string {
	return "timezone: " + c.zone + "\nsteps:\n" + strings.Join(c.steps, "")
}

func (c *testCase) sql(r relation) string {
	var clauses []string
	for _, in := range c.inputs {
		clauses = append(clauses, in.clause())
	}
	return fmt.Sprintf("WITH\n%s\nSELECT %s FROM %s SETTINGS max_threads = 1",
		strings.Join(append(clauses, c.clauses...), ",\n"), sqlList(r.columns), r.table)
}

func (r relation) of(kinds ...kind) []column {
	return slices.DeleteFunc(slices.Clone(r.columns), func(c column) bool { return !slices.Contains(kinds, c.kind) })
}

// showing returns the ports of some SQL columns, and whether each has one.
func (r relation) showing(names ...string) (columns []column, all bool) {
	for _, name := range names {
		if i := slices.IndexFunc(r.columns, func(c column) bool { return c.sql == name }); i >= 0 {
			columns = append(columns, r.columns[i])
		}
	}
	return columns, len(columns) > 0 && len(columns) == len(names)
}

func named(columns []column, port string) int {
	return slices.IndexFunc(columns, func(c column) bool { return c.port == port })
}

func without(columns []column, others ...column) []column {
	return slices.DeleteFunc(slices.Clone(columns), func(c column) bool { return named(others, c.port) >= 0 })
}

func each[T any](items []T, spell func(T) string) (texts []string) {
	for _, item := range items {
		texts = append(texts, spell(item))
	}
	return texts
}

func list[T any](items []T, spell func(T) string) string {
	return strings.Join(each(items, spell), ", ")
}

func sqlName(c column) string { return c.sql }

func sqlList(columns []column) string { return list(columns, sqlName) }

func portList(columns []column) string {
	return "[" + list(columns, func(c column) string { return c.port }) + "]"
}

// prefixed returns an SQL clause such as GROUP BY, or nothing if it has no items.
func prefixed(keyword string, items ...string) string {
	if len(items) == 0 {
		return ""
	}
	return keyword + " " + strings.Join(items, ", ")
}

func cast(sql string, k kind) string {
	return fmt.Sprintf("CAST(%s AS Nullable(%s))", sql, sqlTypes[k])
}
