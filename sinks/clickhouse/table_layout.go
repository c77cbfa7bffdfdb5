package clickhouse

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"streamer/internal/clickhouse"
	"streamer/internal/spec"
	"streamer/internal/suggest"
)

// tableLayout is the clauses of a created table, as SQL.
type tableLayout struct {
	orderBy          []string
	partitionBy, ttl string
	marker           marker
}

func (l tableLayout) byArrival() bool { return l.orderBy[0] == blockColumn }

// whyOnlyKeys explains why a keyed table may be laid out by its key alone.
var whyOnlyKeys = map[string]string{
	"order_by":     "an update or delete with another value there would miss its row",
	"partition_by": "an update or delete with another value there would miss its row",
	"ttl":          "a change that expired early would uncover the row that it had replaced",
}

func (p *tablePlanner) layout() tableLayout {
	l := tableLayout{marker: marker{Format: tableFormat, Keyed: p.in.Keyed, Key: p.keyNames(), PartitionBy: p.PartitionBy.Value, TTL: p.TTL.Value}}
	for _, item := range p.OrderBy {
		l.marker.OrderBy = append(l.marker.OrderBy, item.Value)
		l.orderBy = append(l.orderBy, p.clause("order_by", item))
	}
	if p.PartitionBy.Value != "" {
		l.partitionBy = p.clause("partition_by", p.PartitionBy)
	}
	l.ttl = p.ttl()
	if !p.in.Keyed {
		return l
	}
	for _, name := range p.sortedKey() {
		if quoted := clickhouse.QuoteName(name); !slices.Contains(l.orderBy, quoted) {
			l.orderBy = append(l.orderBy, quoted)
		}
	}
	if p.version >= 0 {
		port := p.in.Ports[p.version]
		l.marker.Version = port.Name + ", " + versionUnit(port.Type)
		l.orderBy = append(l.orderBy, versionlessColumn)
	}
	return l
}

// withDefaultOrder completes the layout of a new table. One that exists keeps its order, whatever the stream has become.
func (p *tablePlanner) withDefaultOrder(l tableLayout) tableLayout {
	switch {
	case len(l.orderBy) > 0:
	case p.in.EventTime != "":
		// Most queries ask for a span of time. Rows come in about that order, so it costs merges little.
		l.orderBy, l.marker.OrderBy = []string{clickhouse.QuoteName(p.in.EventTime)}, []string{p.in.EventTime}
	default:
		// The order of arrival: inserts sort nothing, merges only join parts, and the primary key finds a block.
		l.orderBy = []string{blockColumn}
	}
	return l
}

// sortedKey lists the columns that tell the rows of a created table apart.
func (p *tablePlanner) sortedKey() []string {
	if len(p.in.Key) == 0 {
		return []string{onlyRowColumn}
	}
	return p.keyNames()
}

// clause checks the columns in one expression of the topology's author, and returns its SQL.
func (p *tablePlanner) clause(field string, text spec.Text) string {
	var ports []string
	for _, c := range p.columns {
		ports = append(ports, c.Name)
	}
	sql := text.Value
	if i := slices.IndexFunc(ports, func(name string) bool { return strings.EqualFold(name, sql) }); i >= 0 && !slices.Contains(ports, sql) {
		sql = ports[i]
	}
	if slices.Contains(ports, sql) {
		sql = clickhouse.QuoteName(sql)
	}
	for _, name := range mentions(sql) {
		switch {
		case !slices.Contains(ports, name):
			if !isKeyword(name) && !strings.Contains(sql, "->") {
				p.fail(text.Pos, "%s: there is no column %q%s", field, name, suggest.Hint(name, ports))
			}
		case p.in.Keyed && !slices.Contains(p.keyNames(), name) && (field != "ttl" || deletesRows(sql)):
			p.fail(text.Pos, "%s: %q is not in the key, and %s; use only key columns, or add it to the key", field, name, whyOnlyKeys[field])
		}
	}
	return sql
}

// ttl returns the TTL clause. ClickHouse takes no time that may be NULL, so such a row is given the latest time there is.
func (p *tablePlanner) ttl() string {
	rules := clickhouse.SplitList(p.TTL.Value)
	for i, rule := range rules {
		rule = p.clause("ttl", spec.Text{Pos: p.TTL.Pos, Value: rule})
		end := len(rule)
		if action := ttlAction.FindStringIndex(rule); action != nil {
			end = action[0]
		}
		names := mentions(rule[:end])
		if len(names) == 0 {
			p.fail(p.TTL.Pos, "ttl: %q names no column; write a time such as ordered_at + INTERVAL 90 DAY", rule)
		}
		if slices.ContainsFunc(p.columns, func(c portColumn) bool { return !c.Type.NotNull && slices.Contains(names, c.Name) }) {
			rule = fmt.Sprintf("ifNull(%s, toDateTime(4294967295, 'UTC'))%s", rule[:end], rule[end:])
		}
		rules[i] = rule
	}
	return strings.Join(rules, ", ")
}

var (
	ttlAction = regexp.MustCompile(`(?i)\s(DELETE|WHERE|GROUP\s+BY|TO\s+(DISK|VOLUME)|RECOMPRESS)\b`)
	ttlKeeps  = regexp.MustCompile(`(?i)\s(TO\s+(DISK|VOLUME)|RECOMPRESS)\b`)
	ttlGroups = regexp.MustCompile(`\sGROUP BY\s`) // as the server spells it
	// sqlToken matches a string, a number with its unit, a cast's type or a function's name, or else captures a name.
	sqlToken = regexp.MustCompile(`'(?:[^'\\]|\\.)*'|(?i:\bINTERVAL\s+[-+]?\d+\s+\w+)|\d\w*|(?i:\bAS\s+|::)\w+|\w+\(|` +
		"(`(?:[^`\\\\]|\\\\.)*`" + `|"[^"]*"|\w+)`)
	keywords = strings.Fields(`and or not in is null true false like ilike between case when then else end interval from
		asc desc delete where group by set to disk volume recompress codec lz4 zstd div mod
		second minute hour day week month quarter year`)
)

// deletesRows reports whether a TTL rule does more than move or recompress them.
func deletesRows(rule string) bool { return !ttlKeeps.MatchString(rule) }

func isKeyword(name string) bool {
	return slices.Contains(keywords, strings.TrimSuffix(strings.ToLower(name), "s")) || slices.Contains(keywords, strings.ToLower(name))
}

// mentions lists the names in SQL that may be columns.
func mentions(sql string) (names []string) {
	for _, m := range sqlToken.FindAllStringSubmatch(sql, -1) {
		if name := m[1]; strings.HasPrefix(name, `"`) {
			names = append(names, strings.Trim(name, `"`))
		} else if name != "" {
			names = append(names, clickhouse.Unquote(name))
		}
	}
	return names
}
