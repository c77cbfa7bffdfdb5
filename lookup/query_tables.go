package lookup

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"streamer/internal/clickhouse"
)

// sqlToken matches a comment, a string, a name with its dots, or any other character but a space.
var sqlToken = regexp.MustCompile(`(?s)--[^\n]*|#[ !][^\n]*|/\*.*?\*/|'(?:[^'\\]|\\.|'')*'|(?:[\pL\pN_$.]|\x60[^\x60]+\x60|"[^"]+")+|\S`)

// token is a part of a query, from one byte offset up to another.
type token struct {
	text     string
	from, to int
}

// tokensOf leaves comments out.
func tokensOf(query string) (tokens []token) {
	for _, at := range sqlToken.FindAllStringIndex(query, -1) {
		text := query[at[0]:at[1]]
		if !strings.HasPrefix(text, "--") && !strings.HasPrefix(text, "/*") && text[0] != '#' {
			tokens = append(tokens, token{text, at[0], at[1]})
		}
	}
	return tokens
}

func (t token) is(words string) bool {
	return slices.Contains(strings.Fields(words), strings.ToUpper(t.text))
}

func (t token) isName() bool {
	first, _ := utf8.DecodeRuneInString(t.text)
	return unicode.IsLetter(first) || strings.ContainsRune("_`\"", first)
}

const (
	endsFrom   = "PREWHERE WHERE GROUP HAVING WINDOW QUALIFY ORDER LIMIT SETTINGS UNION EXCEPT INTERSECT WITH SELECT VALUES ARRAY"
	notAnAlias = endsFrom + " ) , ; FINAL SAMPLE ON USING JOIN GLOBAL INNER LEFT RIGHT FULL CROSS ANY ALL ASOF SEMI ANTI NATURAL PASTE"
)

// mention is a place where a query may name a table.
type mention struct {
	token
	// wantsAlias is true if columns may go by the table's name.
	wantsAlias bool
	// args holds the strings in the call, if it is a table function.
	args []string
}

func (m mention) name() string { return strings.ReplaceAll(m.text, `"`, "`") }

// mentionsIn finds the names after FROM, JOIN and IN, and after the commas of a FROM clause.
func mentionsIn(query string) (found []mention) {
	tokens, inFrom := tokensOf(query), []bool{false} // for each open bracket
	for i, t := range tokens {
		depth := len(inFrom) - 1
		// Databases put brackets around the joins of a view.
		tableIsNext := i > 0 && inFrom[depth] && tokens[i-1].is("FROM JOIN , (")
		switch {
		case t.is("( ["):
			inFrom = append(inFrom, tableIsNext)
		case t.is(") ]"):
			inFrom = inFrom[:max(depth, 1)]
		case t.is("FROM") || t.is("JOIN") && (i == 0 || !tokens[i-1].is("ARRAY")):
			inFrom[depth] = true
		case t.is(endsFrom):
			inFrom[depth] = false
		case i > 0 && t.isName() && (tokens[i-1].is("IN") || tableIsNext):
			rest := tokens[i+1:]
			m := mention{token: t, wantsAlias: !tokens[i-1].is("IN") && (len(rest) == 0 || rest[0].is(notAnAlias))}
			if len(rest) > 0 && rest[0].is("(") {
				m.args = stringsIn(rest)
			}
			found = append(found, m)
		}
	}
	return found
}

// stringsIn returns the strings within the bracket with which some tokens begin.
func stringsIn(tokens []token) []string {
	found, depth := []string{}, 0
	for _, t := range tokens {
		switch {
		case t.is("("):
			depth++
		case t.is(")"):
			depth--
		case t.text[0] == '\'' && len(t.text) > 1:
			found = append(found, strings.NewReplacer(`\\`, `\`, `\'`, "'", "''", "'").Replace(t.text[1:len(t.text)-1]))
		}
		if depth == 0 {
			break
		}
	}
	return found
}

// tablesIn returns the names that a query may read.
func tablesIn(query string) (names []string) {
	for _, m := range mentionsIn(query) {
		if m.args == nil {
			names = append(names, m.name())
		}
	}
	return names
}

// substitute puts other SQL in the place of each of a ClickHouse query's tables for which by returns some.
func substitute(query string, by func(table string) string) string {
	return replaceMentions(query, func(m mention) (sql, alias string) {
		return by(m.name()), clickhouse.QuoteName(clickhouse.ParseName(m.name()).Table)
	})
}

// replaceMentions leaves those for which by returns no SQL. An alias keeps the old name, for the columns that go by that.
func replaceMentions(query string, by func(mention) (sql, alias string)) string {
	var out strings.Builder
	rest := 0
	for _, m := range mentionsIn(query) {
		if sql, alias := by(m); sql != "" && m.args == nil {
			out.WriteString(query[rest:m.from] + sql)
			if rest = m.to; m.wantsAlias {
				out.WriteString(" AS " + alias)
			}
		}
	}
	return out.String() + query[rest:]
}
