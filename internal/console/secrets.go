package console

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"streamer/internal/batch"
	"streamer/internal/clickhouse"
	"streamer/internal/lineage"
	"streamer/internal/spec"
)

// secrets takes a topology's secrets out of text. An expression can put one into a row or an error, and a service can quote one back.
type secrets struct {
	pattern *regexp.Regexp    // nil if there are none
	marks   map[string]string // by spelling, in lower case
}

var urlPassword = regexp.MustCompile(`(://[^\s/:@]*:)[^\s/@]+@`)

// shortestStart is how much of a secret is recognised at the end of a value that has been cut short.
const shortestStart = 3

func newSecrets(references map[string]string) *secrets {
	s := &secrets{marks: map[string]string{}}
	for value, reference := range references {
		for _, spelling := range spellings(value) {
			s.marks[strings.ToLower(spelling)] = "[" + strings.TrimSpace("hidden "+reference) + "]"
		}
	}
	// The first that matches counts, and one secret may start with another.
	all := slices.SortedFunc(maps.Keys(s.marks), func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for i, spelling := range all {
		all[i] = regexp.QuoteMeta(spelling)
	}
	if len(all) > 0 {
		s.pattern = regexp.MustCompile("(?i)" + strings.Join(all, "|"))
	}
	return s
}

// spellings returns a value as it stands in rows, messages, SQL and URLs.
func spellings(value string) []string {
	column := batch.NewColumn(batch.Of(batch.String))
	column.AppendString(value)
	inJSON, _ := json.Marshal(value)
	all := []string{value, url.QueryEscape(value), strings.TrimPrefix(url.UserPassword("", value).String(), ":")}
	for _, quoted := range []string{string(column.AppendJSON(nil, 0)), string(inJSON), strconv.Quote(value), clickhouse.QuoteString(value)} {
		all = append(all, quoted[1:len(quoted)-1])
	}
	return all
}

func (s *secrets) hide(text string) string {
	if s.pattern != nil {
		text = s.pattern.ReplaceAllStringFunc(text, func(found string) string { return cmp.Or(s.marks[strings.ToLower(found)], "[hidden]") })
	}
	return urlPassword.ReplaceAllString(s.hideCut(text), "${1}[hidden]@")
}

// hideCut hides the start of a secret before each ellipsis.
func (s *secrets) hideCut(text string) string {
	parts := strings.Split(text, "…")
	for i, part := range parts[:len(parts)-1] {
		longest := shortestStart - 1
		for spelling, mark := range s.marks {
			for size := min(len(spelling), len(part)); size > longest; size-- {
				if start := len(part) - size; strings.EqualFold(part[start:], spelling[:size]) {
					parts[i], longest = part[:start]+mark, size
				}
			}
		}
	}
	return strings.Join(parts, "…")
}

func (s *secrets) hideInRow(row lineage.Row) lineage.Row {
	hidden := make(lineage.Row, len(row))
	for i, value := range row {
		hidden[i] = lineage.Value{Port: value.Port, Text: s.hide(value.Text)}
	}
	return hidden
}

func (s *secrets) hideInSettings(settings []spec.Setting) {
	for i := range settings {
		settings[i].Value = s.hide(settings[i].Value)
		s.hideInSettings(settings[i].Parts)
	}
}
