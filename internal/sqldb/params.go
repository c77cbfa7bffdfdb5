package sqldb

import (
	"fmt"
	"regexp"
	"strings"

	"streamer/internal/batch"
	"streamer/internal/clickhouse"
	"streamer/internal/retry"
)

// Values returns the value of a $$name as a column of one row, or nil.
type Values func(name string) *batch.Column

var (
	paramName   = regexp.MustCompile(`^\$\$([\pL_][\pL\pN_]*)`)
	dollarQuote = regexp.MustCompile(`^\$([\pL_][\pL\pN_]*)?\$`)
)

// replaceParams swaps each $$name that is outside quotes and comments for what bind returns. It drops a final semicolon.
func (s *syntax) replaceParams(query string, values Values, bind func(*batch.Column) string) (string, error) {
	return s.replaceParamsAt(query, values, func(value *batch.Column, _, _ string) string { return bind(value) })
}

// replaceParamsAt also gives bind the query's text before the name and after it.
func (s *syntax) replaceParamsAt(query string, values Values, bind func(value *batch.Column, before, after string) string) (string, error) {
	var out strings.Builder
	end := 0 // of the last token that is no comment, space or semicolon
	for at := 0; at < len(query); {
		size, comment := s.skip(query, at)
		token := query[at : at+size]
		if m := paramName.FindStringSubmatch(token); m != nil && m[0] == token {
			var value *batch.Column
			if values != nil {
				value = values(m[1])
			}
			if value == nil {
				return "", retry.Permanent(fmt.Errorf("%s has no value; give it one under params", token))
			}
			token = bind(value, query[:at], query[at+size:])
		}
		if out.WriteString(token); !comment && strings.Trim(token, "; \t\r\n") != "" {
			end = out.Len()
		}
		at += size
	}
	return out.String()[:end], nil
}

// skip returns the size of the quoted text, comment, parameter or other byte at a position.
func (s *syntax) skip(query string, at int) (size int, comment bool) {
	rest := query[at:]
	switch first := rest[0]; {
	case first == '\'':
		extended := s.dollarQuotes && at > 0 && query[at-1]|0x20 == 'e' && !inWord(query, at-2)
		return quotedSize(rest, first, s.backslashEscape || extended), false
	case first == '"':
		return quotedSize(rest, first, s.backslashEscape), false
	case first == s.nameQuotes[0]:
		return quotedSize(rest, s.nameQuotes[1], s.escapesInNames), false
	case strings.HasPrefix(rest, "--"), first == '#' && s.hashComments:
		line, _, _ := strings.Cut(rest, "\n")
		return len(line), true
	case strings.HasPrefix(rest, "/*"):
		return s.commentSize(rest), true
	case first == '$':
		return s.dollarSize(rest, inWord(query, at-1)), false
	}
	return 1, false
}

func inWord(query string, at int) bool {
	return at >= 0 && (query[at]|0x20-'a' < 26 || query[at]-'0' < 10 || query[at] == '_' || query[at] == '$' || query[at] >= 0x80)
}

func quotedSize(text string, closing byte, backslashEscape bool) int {
	for i := 1; i < len(text); i++ {
		switch {
		case text[i] == '\\' && backslashEscape, text[i] == closing && i+1 < len(text) && text[i+1] == closing:
			i++
		case text[i] == closing:
			return i + 1
		}
	}
	return len(text)
}

func (s *syntax) commentSize(text string) int {
	for i, depth := 2, 1; i+1 < len(text); i++ {
		switch pair := text[i : i+2]; {
		case pair == "*/" && depth == 1:
			return i + 2
		case pair == "*/":
			i, depth = i+1, depth-1
		case pair == "/*" && s.nestedComments:
			i, depth = i+1, depth+1
		}
	}
	return len(text)
}

// dollarSize tells $$name from PostgreSQL's $$text$$, whose closing $$ no name follows.
func (s *syntax) dollarSize(text string, afterWord bool) int {
	if afterWord {
		return 1
	}
	param := paramName.FindString(text)
	if tag := dollarQuote.FindString(text); tag != "" && s.dollarQuotes {
		if closing := strings.Index(text[len(tag):], tag); closing >= 0 {
			if after := text[len(tag)+closing:]; param == "" || !paramName.MatchString(after) &&
				!strings.ContainsAny(text[:len(tag)+closing], "'\n") {
				return closing + 2*len(tag)
			}
		}
	}
	return max(len(param), 1)
}

// BindClickHouse gives the $$names of a query the form of ClickHouse's parameters.
func BindClickHouse(query string, values Values) (string, clickhouse.Params, error) {
	params := clickhouse.Params{}
	text, err := clickHouse.replaceParams(query, values, func(value *batch.Column) string {
		if value.IsNull(0) {
			return "CAST(NULL AS " + clickhouse.TypeOf(value.Type.Nullable()) + ")"
		}
		name := fmt.Sprint("p", len(params))
		if params[name] = string(value.AppendText(nil, 0)); value.Type.Kind == batch.Timestamp {
			params[name] = strings.NewReplacer("T", " ", "Z", "").Replace(params[name])
			return "{" + name + ":DateTime64(6, 'UTC')}"
		}
		return "{" + name + ":" + clickhouse.TypeOf(value.Type.Required()) + "}"
	})
	return text, params, err
}
