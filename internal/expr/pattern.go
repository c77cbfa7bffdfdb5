package expr

import (
	"fmt"
	"regexp"
	"regexp/syntax"

	"streamer/internal/batch"
)

const maxPatternBytes = 16 << 10

var patternFunctions = []function{
	{"REG_MATCH", "s text, pattern whole", "Whether the whole text matches.", `REG_MATCH('AB-12', '[A-Z]+-\d+') → true`,
		booleans(func(s *site) bool { return prepared[*regexp.Regexp](s, 1).Match(s.text(0)) })},
	{"REG_EXTRACT", "s text, pattern whole, [group int = 1]", "A group of a match of the whole text, or NULL. Group 0 is all of it.",
		`REG_EXTRACT('AB-12', '.*-(\d+)') → "12"`, orNull(parts(extract))},
	{"REG_REPLACE", "s text, pattern regexp, new text, [n int = 0]",
		"Replaces all matches, or the first `n`. In `new`, `$1` to `$9` are groups, `$0` is the match and `\\$` is a dollar sign.",
		`REG_REPLACE('Doe, Jo', '(\w+), (\w+)', '$2 $1') → "Jo Doe"`, texts(replaceMatches)},
}

func compilePattern(pattern string) (*regexp.Regexp, error) {
	if len(pattern) > maxPatternBytes {
		return nil, fmt.Errorf("a pattern is at most %d bytes long", maxPatternBytes)
	}
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("%s is not a pattern (%w); the syntax is RE2, without lookaround or back references",
			batch.Quote([]byte(pattern)), err)
	}
	return compiled, nil
}

// compileWholePattern anchors the parsed pattern, as its text may hold an open \Q.
func compileWholePattern(pattern string) (*regexp.Regexp, error) {
	if _, err := compilePattern(pattern); err != nil {
		return nil, err
	}
	parsed, _ := syntax.Parse(pattern, syntax.Perl)
	return regexp.Compile(`\A(?:` + parsed.String() + `)\z`)
}

func extract(s *site, text []byte) (start, end int) {
	pattern, group := prepared[*regexp.Regexp](s, 1), s.int(2)
	if group < 0 || group > pattern.NumSubexp() {
		s.fail(batch.CodeArgument, "the pattern %s has no group %s; put parentheses around the part to extract", s.show(1), s.show(2))
		return 0, 0
	}
	match := pattern.FindSubmatchIndex(text)
	if match == nil || match[2*group] < 0 {
		s.setNull()
		return 0, 0
	}
	return match[2*group], match[2*group+1]
}

func replaceMatches(s *site, dst []byte) []byte {
	text, most, copied := s.text(0), s.int(3), 0
	if most <= 0 {
		most = -1
	}
	for _, match := range prepared[*regexp.Regexp](s, 1).FindAllSubmatchIndex(text, most) {
		dst, copied = s.appendExpanded(append(dst, text[copied:match[0]]...), text, match), match[1]
	}
	return append(dst, text[copied:]...)
}

// appendExpanded differs from Regexp.Expand, in which $1x names a group "1x" and an unknown group is dropped.
func (s *site) appendExpanded(dst, text []byte, match []int) []byte {
	template := s.text(2)
	for i := 0; i < len(template) && !s.full(dst); i++ {
		switch b, more := template[i], i+1 < len(template); {
		case b == '\\' && more && template[i+1] == '$':
			dst, i = append(dst, '$'), i+1
		case b == '$' && more && int(template[i+1]-'0') < min(len(match)/2, 10):
			i++
			if group := match[2*(template[i]-'0'):]; group[0] >= 0 {
				dst = append(dst, text[group[0]:group[1]]...)
			}
		default:
			dst = append(dst, b)
		}
	}
	return dst
}
