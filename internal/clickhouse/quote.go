package clickhouse

import (
	"regexp"
	"strings"
)

var (
	nameEscaper   = strings.NewReplacer(`\`, `\\`, "`", "\\`", "\n", `\n`, "\x00", `\0`)
	stringEscaper = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\n", `\n`, "\x00", `\0`)
	unescaper     = strings.NewReplacer(`\\`, `\`, `\'`, `'`, "\\`", "`", `\n`, "\n", `\t`, "\t", `\r`, "\r", `\0`, "\x00", `\b`, "\b", `\f`, "\f")
)

// QuoteName spells one identifier, such as a column's name.
func QuoteName(name string) string { return "`" + nameEscaper.Replace(name) + "`" }

// QuoteString spells a string literal.
func QuoteString(text string) string { return "'" + stringEscaper.Replace(text) + "'" }

// QuoteTable spells a table's name as users write it. See ParseName.
func QuoteTable(name string) string { return ParseName(name).SQL() }

// Unquote returns the text of a string or identifier that the server has quoted. Other text stays as it is.
func Unquote(sql string) string {
	if n := len(sql); n >= 2 && sql[0] == sql[n-1] && (sql[0] == '\'' || sql[0] == '`') {
		return unescaper.Replace(sql[1 : n-1])
	}
	return sql
}

// Name is a table's name. An empty Database is the connection's.
type Name struct{ Database, Table string }

const backticked = "`(?:[^`\\\\]|\\\\.)+`"

var backtickedPart = regexp.MustCompile("(?s)^" + backticked + "$")

var namePattern = regexp.MustCompile("(?s)^(?:(" + backticked + ")|(?:(" + backticked + "|[^.]+)\\.)?(.+))$")

// ParseName reads "table" or "database.table". The first dot divides them; a part that holds a dot goes in backticks.
func ParseName(text string) Name {
	m := namePattern.FindStringSubmatch(text)
	if m == nil {
		return Name{}
	}
	part := func(s string) string {
		if backtickedPart.MatchString(s) {
			return Unquote(s)
		}
		return s
	}
	return Name{Database: part(m[2]), Table: part(m[1] + m[3])}
}

// SQL spells the name for a statement.
func (n Name) SQL() string { return n.join(QuoteName) }

// DatabaseSQL spells the database's name as a value.
func (n Name) DatabaseSQL() string {
	if n.Database == "" {
		return "currentDatabase()"
	}
	return QuoteString(n.Database)
}

// String spells the name for people, and for ParseName.
func (n Name) String() string {
	return n.join(func(part string) string {
		if strings.ContainsAny(part, ".`") {
			return QuoteName(part)
		}
		return part
	})
}

func (n Name) join(spell func(string) string) string {
	if n.Database == "" {
		return spell(n.Table)
	}
	return spell(n.Database) + "." + spell(n.Table)
}

// SplitList cuts SQL at the commas that are outside of brackets and quotes, and trims the parts.
func SplitList(sql string) []string {
	var parts []string
	var quote byte
	depth, start := 0, 0
	for i := 0; i < len(sql); i++ {
		switch c := sql[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '\'' || c == '`' || c == '"':
			quote = c
		case c == '(' || c == '[':
			depth++
		case c == ')' || c == ']':
			depth--
		case c == ',' && depth == 0:
			parts, start = append(parts, strings.TrimSpace(sql[start:i])), i+1
		}
	}
	if last := strings.TrimSpace(sql[start:]); last != "" {
		parts = append(parts, last)
	}
	return parts
}
