package schemas

import (
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"streamer/internal/batch"
)

// MaxJSONDepth is the deepest nesting of a JSON record.
const MaxJSONDepth = 200

// A jsonScanner checks JSON's syntax. Its methods take the position of a value and return the one after it.
// After an error they return the end of the data, so that loops stop without checking for one.
type jsonScanner struct {
	data    []byte
	invalid *batch.RowError
	depth   int
	scratch []byte // the last string that had escapes
	// lossy says that the last string with escapes had half of a surrogate pair, which is no character.
	lossy bool
}

func (s *jsonScanner) expected(pos int, what string) int {
	switch {
	case s.invalid != nil:
	case pos >= len(s.data):
		s.invalid = rowError(batch.CodeDecode, "the JSON ends where %s is expected", what)
	default:
		s.invalid = rowError(batch.CodeDecode, "invalid JSON at byte %d: expected %s, found %s", pos+1, what, batch.Quote(s.data[pos:]))
	}
	return len(s.data)
}

// at returns the byte at pos, or 0 past the end.
func (s *jsonScanner) at(pos int) byte {
	if uint(pos) < uint(len(s.data)) {
		return s.data[pos]
	}
	return 0
}

func (s *jsonScanner) space(pos int) int {
	for ; uint(pos) < uint(len(s.data)); pos++ {
		if c := s.data[pos]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			break
		}
	}
	return pos
}

// text reads the string whose opening quote is at pos. The result is valid until the next string.
func (s *jsonScanner) text(pos int) (text []byte, end int) {
	data, start := s.data, pos+1
	escaped := false
	s.lossy = false
	for pos = batch.PlainJSONEnd(data, start); ; pos = batch.PlainJSONEnd(data, pos) {
		switch c := s.at(pos); {
		case c == '"' && !escaped:
			return data[start:pos], pos + 1
		case c == '"':
			s.scratch = append(s.scratch, data[start:pos]...)
			return s.scratch, pos + 1
		case c == '\\':
			if !escaped {
				s.scratch, escaped = s.scratch[:0], true
			}
			s.scratch = append(s.scratch, data[start:pos]...)
			pos = s.escape(pos)
			start = pos
		case c >= utf8.RuneSelf:
			_, size := utf8.DecodeRune(data[pos:])
			if size == 1 {
				return nil, s.expected(pos, "UTF-8 text")
			}
			pos += size
		default:
			return nil, s.expected(pos, "a closing quote")
		}
	}
}

var jsonEscapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// escape adds to scratch the character of the escape at pos.
func (s *jsonScanner) escape(pos int) int {
	if c := jsonEscapes[s.at(pos+1)]; c != 0 {
		s.scratch = append(s.scratch, c)
		return pos + len(`\n`)
	}
	const size = len(`\u0000`)
	r, ok := s.codeUnit(pos)
	if !ok {
		return s.expected(pos, `an escape such as \n, \\ or \u00e9`)
	}
	if utf16.IsSurrogate(r) {
		low, _ := s.codeUnit(pos + size)
		if r = utf16.DecodeRune(r, low); r == utf8.RuneError {
			s.lossy = true
		} else {
			pos += size
		}
	}
	s.scratch = utf8.AppendRune(s.scratch, r)
	return pos + size
}

func (s *jsonScanner) codeUnit(pos int) (rune, bool) {
	if pos+6 > len(s.data) || s.data[pos] != '\\' || s.data[pos+1] != 'u' {
		return 0, false
	}
	unit, err := strconv.ParseUint(string(s.data[pos+2:pos+6]), 16, 16)
	return rune(unit), err == nil
}

// number reads a number. If it is whole and short enough not to overflow, it also gives its value.
func (s *jsonScanner) number(pos int) (value int64, whole bool, end int) {
	data := s.data
	negative := s.at(pos) == '-'
	if negative {
		pos++
	}
	start := pos
	for ; uint(pos) < uint(len(data)) && data[pos]-'0' <= 9; pos++ {
		value = value*10 + int64(data[pos]-'0')
	}
	if pos == start || data[start] == '0' && pos > start+1 {
		return 0, false, s.expected(start, "a value")
	}
	if negative {
		value = -value
	}
	whole = pos-start <= batch.MaxNarrowPrecision
	if s.at(pos) == '.' {
		whole, pos = false, s.digits(pos+1)
	}
	if c := s.at(pos); c == 'e' || c == 'E' {
		if pos++; s.at(pos) == '+' || s.at(pos) == '-' {
			pos++
		}
		whole, pos = false, s.digits(pos)
	}
	return value, whole, pos
}

func (s *jsonScanner) digits(pos int) int {
	if s.at(pos)-'0' > 9 {
		return s.expected(pos, "a digit")
	}
	for s.at(pos)-'0' <= 9 {
		pos++
	}
	return pos
}

func (s *jsonScanner) word(pos int, word string) int {
	if end := pos + len(word); end <= len(s.data) && string(s.data[pos:end]) == word {
		return end
	}
	return s.expected(pos, "a value")
}

// enter passes the bracket at pos, and reports whether a first member follows.
func (s *jsonScanner) enter(pos int, closing byte) (next int, more bool) {
	if s.depth++; s.depth > MaxJSONDepth {
		s.invalid = rowError(batch.CodeLimit, "the JSON nests deeper than the limit of %d", MaxJSONDepth)
		return len(s.data), false
	}
	if pos = s.space(pos + 1); s.at(pos) == closing {
		s.depth--
		return pos + 1, false
	}
	return pos, true
}

// advance passes what follows a member, and reports whether there is another.
func (s *jsonScanner) advance(pos int, closing byte) (next int, more bool) {
	switch pos = s.space(pos); s.at(pos) {
	case ',':
		return s.space(pos + 1), true
	case closing:
		s.depth--
		return pos + 1, false
	}
	return s.expected(pos, "a comma or "+string(closing)), false
}

// key reads a member's name and colon, and returns the position of its value.
func (s *jsonScanner) key(pos int) (name []byte, value int) {
	if s.at(pos) != '"' {
		return nil, s.expected(pos, "a name in double quotes")
	}
	name, pos = s.text(pos)
	if pos = s.space(pos); s.at(pos) != ':' {
		return nil, s.expected(pos, "a colon")
	}
	return name, s.space(pos + 1)
}

func (s *jsonScanner) skip(pos int) int {
	var more bool
	switch s.at(pos) {
	case '"':
		_, pos = s.text(pos)
	case '{':
		for pos, more = s.enter(pos, '}'); more; pos, more = s.advance(s.skip(pos), '}') {
			_, pos = s.key(pos)
		}
	case '[':
		for pos, more = s.enter(pos, ']'); more; {
			pos, more = s.advance(s.skip(pos), ']')
		}
	case 't':
		pos = s.word(pos, "true")
	case 'f':
		pos = s.word(pos, "false")
	case 'n':
		pos = s.word(pos, "null")
	default:
		_, _, pos = s.number(pos)
	}
	return pos
}
