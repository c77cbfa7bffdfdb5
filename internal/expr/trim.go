package expr

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"streamer/internal/batch"
)

// maxPadding is the most characters that padding and repeating make.
const maxPadding = 1_000_000

var trimFunctions = []function{
	{"LTRIM", "s text, [set set = ' ']", "Removes leading characters that are in the set.", `LTRIM('007', '0') → "7"`, trimEnd(true)},
	{"RTRIM", "s text, [set set = ' ']", "Removes trailing characters that are in the set.", `RTRIM('1.500', '0') → "1.5"`, trimEnd(false)},
	{"Trim", "s text, [c set], [option option = 'R']", "Removes `c`, or blanks and tabs, from both ends, " +
		"**and squeezes each inner run to one**. Options: `A` all, `B` both ends, `L` leading, `T` trailing, `R` the default; " +
		"for white space, `D` as `R`, `E` trailing, `F` leading.",
		`Trim('  New   York ') → "New York"`, trim},
	{"TrimF", "s text", "Removes leading blanks and tabs.", `TrimF('  a ') → "a "`,
		parts(func(_ *site, text []byte) (int, int) { return blanksAndTabs.leading(text), len(text) })},
	{"TrimB", "s text", "Removes trailing blanks and tabs.", `TrimB(' a  ') → " a"`,
		parts(func(_ *site, text []byte) (int, int) { return 0, blanksAndTabs.trailing(text) })},
	{"TrimLeadingTrailing", "s text", "Removes blanks and tabs from both ends.", `TrimLeadingTrailing(' a  b ') → "a  b"`,
		parts(func(_ *site, text []byte) (int, int) { return blanksAndTabs.inner(text) })},
	{"StripWhiteSpace", "s text", "Removes all white space.", `StripWhiteSpace(' 12 34') → "1234"`,
		texts(func(s *site, dst []byte) []byte { return appendWithout(dst, s.text(0), whiteSpace) })},
	{"CompactWhiteSpace", "s text", "Makes each run of white space one blank.", `CompactWhiteSpace('a   b') → "a b"`,
		texts(func(s *site, dst []byte) []byte { return appendSqueezed(dst, s.text(0), whiteSpace) })},
	{"LPAD", "s text, width int, [pad text = ' ']", "Pads on the left to `width` characters. Longer text keeps its first `width`.",
		`LPAD(42, 5, '0') → "00042"`, pad(true)},
	{"RPAD", "s text, width int, [pad text = ' ']", "Pads on the right to `width` characters. Longer text keeps its first `width`.",
		`RPAD('ab', 5, '.-') → "ab.-."`, pad(false)},
	{"PadString", "s text, c text, n int", "Appends `n` times the first character of `c`.", `PadString('ab', '*', 3) → "ab***"`,
		texts(func(s *site, dst []byte) []byte {
			return s.appendTimes(append(dst, s.text(0)...), firstCharacter(s.text(1)), s.int(2))
		})},
	{"Str", "s text, n int", "The text `n` times.", `Str('ab', 3) → "ababab"`,
		texts(func(s *site, dst []byte) []byte { return s.appendTimes(dst, s.text(0), s.int(1)) })},
	{"Space", "n int", "`n` blanks.", `Space(2) → "  "`,
		texts(func(s *site, dst []byte) []byte { return s.appendTimes(dst, []byte{' '}, s.int(0)) })},
}

func trimEnd(leading bool) binder {
	return func(c *call) *term {
		if set, ok := c.prepared[1].value.(*charSet); ok && set.others == nil {
			return c.with(c.args[0]).columnwise(batch.Of(batch.String), func(s *site) { trimASCII(s.out, s.args[0], &set.ascii, leading) })
		}
		return parts(func(s *site, text []byte) (int, int) {
			set := prepared[*charSet](s, 1)
			if leading {
				return set.leading(text), len(text)
			}
			return 0, set.trailing(text)
		})(c)
	}
}

func trimASCII(out, in *batch.Column, set *[256]bool, leading bool) {
	data, spans := in.Data, out.Spans[:len(in.Spans)]
	out.Borrow(data)
	if leading {
		for row, span := range in.Spans {
			for span.Start < span.End && set[data[span.Start]] {
				span.Start++
			}
			spans[row] = span
		}
		return
	}
	for row, span := range in.Spans {
		for span.Start < span.End && set[data[span.End-1]] {
			span.End--
		}
		spans[row] = span
	}
}

type trimOption struct{ leading, trailing, squeeze, all, whiteSpace bool }

var trimOptions = map[string]trimOption{
	"A": {all: true},
	"B": {leading: true, trailing: true},
	"L": {leading: true},
	"T": {trailing: true},
	"R": {leading: true, trailing: true, squeeze: true},
	"D": {leading: true, trailing: true, squeeze: true, whiteSpace: true},
	"E": {trailing: true, whiteSpace: true},
	"F": {leading: true, whiteSpace: true},
}

func parseTrimOption(text string) (trimOption, error) {
	option, ok := trimOptions[strings.ToUpper(text)]
	if !ok {
		return option, fmt.Errorf("%s is not an option of Trim; use one of %s", batch.Quote([]byte(text)), strings.Join(namesOf(trimOptions), ", "))
	}
	return option, nil
}

var trim = texts(func(s *site, dst []byte) []byte {
	text, set, option := s.text(0), blanksAndTabs, prepared[trimOption](s, len(s.args)-1)
	if option.whiteSpace {
		set = whiteSpace
	} else if len(s.args) == 3 {
		set = prepared[*charSet](s, 1)
	}
	if option.trailing {
		text = text[:set.trailing(text)]
	}
	if option.leading {
		text = text[set.leading(text):]
	}
	switch {
	case option.all:
		return appendWithout(dst, text, set)
	case option.squeeze:
		return appendSqueezed(dst, text, set)
	}
	return append(dst, text...)
})

func appendWithout(dst, text []byte, set *charSet) []byte { return appendRunsAs(dst, text, set, nil) }

// appendSqueezed replaces each run of the set's characters by the set's first.
func appendSqueezed(dst, text []byte, set *charSet) []byte {
	return appendRunsAs(dst, text, set, set.first)
}

func appendRunsAs(dst, text []byte, set *charSet, replacement []byte) []byte {
	for at := 0; at < len(text); {
		if b := text[at]; set.ascii[b] || b >= utf8.RuneSelf && utf8.RuneStart(b) {
			if run := set.leading(text[at:]); run > 0 {
				dst, at = append(dst, replacement...), at+run
				continue
			}
		}
		dst, at = append(dst, text[at]), at+1
	}
	return dst
}

func pad(left bool) binder {
	return texts(func(s *site, dst []byte) []byte {
		text, width, filler := s.text(0), s.int(1), s.text(2)
		missing := width - characters(text)
		if missing <= 0 || len(filler) == 0 {
			return append(dst, text[:after(text, width)]...)
		}
		if !left {
			dst, text = append(dst, text...), nil
		}
		if n := characters(filler); n == 1 {
			dst = s.appendTimes(dst, filler, missing)
		} else {
			dst = append(s.appendTimes(dst, filler, missing/n), filler[:after(filler, missing%n)]...)
		}
		return append(dst, text...)
	})
}

func (s *site) appendTimes(dst, text []byte, n int) []byte {
	switch {
	case len(text) == 0:
	case n > maxPadding || n > 0 && n*len(text) > maxPadding && n*characters(text) > maxPadding:
		s.fail(batch.CodeLimit, "%d times %s is past the limit of %d characters", n, batch.Quote(text), maxPadding)
	case len(text) == 1:
		for range n {
			dst = append(dst, text[0])
		}
	default:
		for range n {
			dst = append(dst, text...)
		}
	}
	return dst
}
