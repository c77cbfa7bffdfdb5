package expr

import (
	"bytes"
	"unicode/utf8"

	"streamer/internal/batch"
)

var searchFunctions = []function{
	{"INSTR", "s text, search text, [start int = 1], [occurrence int = 1], [comparison int]",
		"The position of a match, or 0. A negative start counts from the end and searches backwards. Either comparison type compares code points.",
		`INSTR('a-b-c', '-', -1) → 4`, integers(func(s *site) int { return s.position(s.int(2), 3) })},
	{"Index", "s text, search text, occurrence int", "The position of that occurrence, or 0.", `Index('a-b-c', '-', 2) → 4`,
		integers(func(s *site) int { return s.position(1, 2) })},
	{"CONTAINS", "s text, search text", "Whether `search` is in the text.", `CONTAINS('warehouse', 'house') → true`,
		booleans(func(s *site) bool { return bytes.Contains(s.text(0), s.text(1)) })},
	{"STARTS_WITH", "s text, prefix text", "Whether the text starts so.", `STARTS_WITH('SKU-1', 'SKU') → true`,
		booleans(func(s *site) bool { return bytes.HasPrefix(s.text(0), s.text(1)) })},
	{"ENDS_WITH", "s text, suffix text", "Whether the text ends so.", `ENDS_WITH('a.csv', '.tsv') → false`,
		booleans(func(s *site) bool { return bytes.HasSuffix(s.text(0), s.text(1)) })},
	{"Count", "s text, search text, [no_overlap flag = 0]", "Outside an aggregator, the number of matches.",
		`Count('aaaa', 'aa') → 3`, integers(countMatches)},
	{"Field", "s text, delimiter text, first int, [n int = 1]", "`n` fields from the `first`, with the delimiters between them; `''` past the last.",
		`Field('a,b,c', ',', 2) → "b"`, parts(field)},
	{"Dcount", "s text, delimiter text", "The number of fields; 0 for `''`.", `Dcount('a,b,c', ',') → 3`, integers(func(s *site) int {
		if text, delimiter := s.text(0), s.text(1); len(text) > 0 && len(delimiter) > 0 {
			return bytes.Count(text, delimiter) + 1
		}
		return min(len(s.text(0)), 1)
	})},
	{"REPLACECHR", "case_matters flag?, s text, set set?, c text?",
		"Each character of the set becomes the first of `c`, or goes if that is NULL or `''`.",
		`REPLACECHR(1, '(555) 01', '() ', NULL) → "55501"`, texts(replaceCharacters)},
	{"REPLACESTR", "case_matters flag?, s text, old text?..., new text?",
		"Replaces each `old` by `new`, or removes it if that is NULL or `''`. It goes left to right, and at each place tries the `old`s in order.",
		`REPLACESTR(0, '1 Main ST', 'st', 'Street') → "1 Main Street"`, texts(replaceStrings)},
	{"Change", "s text, old text, new text", "Replaces all matches. An empty `old` changes nothing.",
		`Change('a::b', '::', '/') → "a/b"`, texts(change)},
	{"Ereplace", "s text, old text, new text", "As `Change`, but an empty `old` puts `new` in front.", `Ereplace('b', '', 'a') → "ab"`,
		texts(func(s *site, dst []byte) []byte {
			if len(s.text(1)) == 0 {
				dst = append(dst, s.text(2)...)
			}
			return change(s, dst)
		})},
	{"Convert", "from text, to text, s text", "Each character of `from` becomes the one at its place in `to`, or goes if there is none.",
		`Convert(',.', '.', '1.234,5') → "1234.5"`, texts(translate)},
}

// position finds the second argument in the first. Matches may overlap.
func (s *site) position(start, occurrenceArg int) int {
	text, search, occurrence := s.text(0), s.text(1), s.int(occurrenceArg)
	if occurrence < 1 {
		s.fail(batch.CodeArgument, "the occurrence is %s, but must be 1 or more", s.show(occurrenceArg))
	}
	if len(search) == 0 || occurrence < 1 || start < 0 && -start > characters(text) {
		return 0
	}
	at := 0
	if start < 0 {
		for at = beforeLast(text, -start) + 1; at >= 0 && occurrence > 0; occurrence-- {
			at = bytes.LastIndex(text[:min(at-1+len(search), len(text))], search)
		}
		return characters(text[:at+1])
	}
	for at = after(text, start-1); occurrence > 0; occurrence-- {
		i := bytes.Index(text[at:], search)
		if i < 0 {
			return 0
		}
		at += i + 1
	}
	return characters(text[:at])
}

func countMatches(s *site) (n int) {
	text, search := s.text(0), s.text(1)
	switch {
	case len(search) == 0:
		return 0
	case s.flag(2):
		return bytes.Count(text, search)
	}
	for at := bytes.Index(text, search); at >= 0; at = bytes.Index(text, search) {
		n, text = n+1, text[at+1:]
	}
	return n
}

func field(s *site, text []byte) (start, end int) {
	delimiter := s.text(1)
	start = afterDelimiters(text, delimiter, s.int(2)-1)
	if start < 0 {
		return 0, 0
	}
	if end = afterDelimiters(text[start:], delimiter, max(s.int(3), 1)); end < 0 {
		return start, len(text)
	}
	return start, start + end - len(delimiter)
}

// afterDelimiters returns the offset that follows the n-th delimiter, or -1.
func afterDelimiters(text, delimiter []byte, n int) (at int) {
	for range n {
		i := bytes.Index(text[at:], delimiter)
		if i < 0 || len(delimiter) == 0 {
			return -1
		}
		at += i + len(delimiter)
	}
	return at
}

// runeAt returns the n-th character from 0, or -1.
func runeAt(text []byte, n int) rune {
	r, size := utf8.DecodeRune(text[after(text, n):])
	if size == 0 {
		return -1
	}
	return r
}

func replaceCharacters(s *site, dst []byte) []byte {
	caseMatters, set, replacement := s.flag(0), prepared[*charSet](s, 2), runeAt(s.textOrEmpty(3), 0)
	return appendMapped(dst, s.text(1), func(r rune) rune {
		if set.has(r) || !caseMatters && set.hasInAnyCase(r) {
			return replacement
		}
		return r
	})
}

func translate(s *site, dst []byte) []byte {
	from, to := s.text(0), s.text(1)
	return appendMapped(dst, s.text(2), func(r rune) rune {
		if at := bytes.IndexRune(from, r); at >= 0 {
			return runeAt(to, characters(from[:at]))
		}
		return r
	})
}

// replaceStrings goes through the text once, so that what it puts in is not searched again.
func replaceStrings(s *site, dst []byte) []byte {
	index, last := indexFolded, len(s.args)-1
	if s.flag(0) {
		index = indexExact
	}
	text, copied := s.text(1), 0
	// Each old text's next match is kept until the cursor passes it, or the time would be quadratic.
	next := stateOf[[]match](s)
	*next = append((*next)[:0], make([]match, last-2)...)
	for !s.full(dst) {
		first := match{start: len(text)}
		for i := range *next {
			m := &(*next)[i]
			if m.end == 0 || m.start < copied {
				*m = match{len(text), len(text)}
				if old := s.textOrEmpty(2 + i); len(old) > 0 {
					if start, end := index(text[copied:], old); start >= 0 {
						*m = match{copied + start, copied + end}
					}
				}
			}
			if m.start < first.start {
				first = *m
			}
		}
		if first.start == len(text) {
			break
		}
		dst, copied = append(append(dst, text[copied:first.start]...), s.textOrEmpty(last)...), first.end
	}
	return append(dst, text[copied:]...)
}

type match struct{ start, end int }

func change(s *site, dst []byte) []byte {
	text, old := s.text(0), s.text(1)
	for len(old) > 0 && !s.full(dst) {
		before, rest, found := bytes.Cut(text, old)
		if !found {
			break
		}
		dst, text = append(append(dst, before...), s.text(2)...), rest
	}
	return append(dst, text...)
}

func indexExact(text, search []byte) (start, end int) {
	start = bytes.Index(text, search)
	return start, start + len(search)
}

// indexFolded ignores letter case, in which a match may have other bytes than the search, but as many characters.
func indexFolded(text, search []byte) (start, end int) {
	const caseBit = 'a' - 'A'
	n, first := characters(search), search[0]
	for start, b := range text {
		if !utf8.RuneStart(b) || b|first < utf8.RuneSelf && b|caseBit != first|caseBit {
			continue
		}
		if end := start + after(text[start:], n); bytes.EqualFold(text[start:end], search) {
			return start, end
		}
	}
	return -1, -1
}
