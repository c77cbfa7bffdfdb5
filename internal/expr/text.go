package expr

import (
	"bytes"
	"unicode"
	"unicode/utf8"

	"streamer/internal/batch"
)

var textFunctions = []function{
	{"LENGTH Len", "s text", "The number of characters, blanks included.", `LENGTH('żółw ') → 5`,
		integers(func(s *site) int { return characters(s.text(0)) })},
	{"UPPER UpCase", "s text", "Upper case.", `UPPER('café') → "CAFÉ"`, upper},
	{"LOWER DownCase", "s text", "Lower case.", `LOWER('Gate 4B') → "gate 4b"`, changeCase(unicode.ToLower)},
	{"INITCAP", "s text", "Each word's first letter in upper case and the rest in lower. Anything but a letter or digit ends a word.",
		`INITCAP('jean-LUC') → "Jean-Luc"`, texts(initCap)},
	{"REVERSE", "s text", "The characters from last to first.", `REVERSE('año') → "oña"`, texts(func(s *site, dst []byte) []byte {
		for text := s.text(0); len(text) > 0; {
			last := beforeLast(text, 1)
			dst, text = append(dst, text[last:]...), text[:last]
		}
		return dst
	})},
	{"CONCAT", "a text, b text...", "Joins text, and skips NULL unless all are.", `CONCAT('No. ', 7) → "No. 7"`, concat},
	{"SUBSTR", "s text, start int, [length int]",
		"The characters from `start`, where 0 is 1 and a negative one counts from the end. A length of 0 or less gives `''`.",
		`SUBSTR('warehouse', -5, 3) → "hou"`, parts(func(s *site, text []byte) (int, int) {
			if start := s.int(1); start < 0 {
				return s.limited(text, beforeLast(text, -start))
			}
			return substring(s, text)
		})},
	{"Substrings", "s text, start int, length int", "The same as `s[start, length]`. A start below 1 is 1.",
		`Substrings('warehouse', 5, 3) → "hou"`, parts(substring)},
	{"Left", "s text, n int", "The first `n` characters.", `Left('warehouse', 4) → "ware"`,
		parts(func(s *site, text []byte) (int, int) { return 0, after(text, s.int(1)) })},
	{"Right", "s text, n int", "The last `n` characters; the same as `s[n]`.", `Right('warehouse', 5) → "house"`,
		parts(func(s *site, text []byte) (int, int) { return beforeLast(text, s.int(1)), len(text) })},
	{"CHR Char", "code int", "The character with this Unicode code point.", `CHR(8364) → "€"`, texts(func(s *site, dst []byte) []byte {
		if code := s.int(0); code < 0 || code > unicode.MaxRune || !utf8.ValidRune(rune(code)) {
			s.fail(batch.CodeArgument, "%s is not the code of a Unicode character", s.show(0))
		}
		return utf8.AppendRune(dst, rune(s.int(0)))
	})},
	{"ASCII CHRCODE Seq", "s text", "The Unicode code point of the first character; NULL for `''`.",
		`ASCII('A') → 65`, orNull(integers(func(s *site) int {
			r, size := utf8.DecodeRune(s.text(0))
			if size == 0 {
				s.setNull()
			}
			return int(r)
		}))},
	{"IS_SPACES", "s text", "Whether it is only blanks, tabs, CR, LF, FF and VT, and not empty.",
		`IS_SPACES('  ') → true`, consistsOf(whiteSpace.has)},
	{"Alpha", "s text", "Whether it is only letters, and not empty.", `Alpha('dock7') → false`, consistsOf(unicode.IsLetter)},
	{"AlNum", "s text", "Whether it is only letters and digits, and not empty.", `AlNum('dock7') → true`, consistsOf(isAlphanumeric)},
	{"SOUNDEX", "s text", "The American Soundex code of the letters A to Z in it; NULL without any.",
		`SOUNDEX('Ashcraft') → "A261"`, orNull(texts(soundex))},
}

func substring(s *site, text []byte) (start, end int) {
	return s.limited(text, after(text, s.int(1)-1))
}

// limited returns the range from start on that the third argument, if there is one, allows.
func (s *site) limited(text []byte, from int) (start, end int) {
	if len(s.args) < 3 {
		return from, len(text)
	}
	return from, from + after(text[from:], s.int(2))
}

var upper = changeCase(unicode.ToUpper)

// changeCase maps ASCII through a table, and goes by characters only in a batch that holds others.
func changeCase(to func(rune) rune) binder {
	var table [256]byte
	for b := range table {
		table[b] = byte(to(rune(b)))
	}
	byCharacter := func(s *site, dst []byte) []byte {
		text := s.text(0)
		for i, b := range text {
			if b >= utf8.RuneSelf {
				return appendMapped(dst, text[i:], to)
			}
			dst = append(dst, table[b])
		}
		return dst
	}
	return func(c *call) *term {
		return c.columnwise(batch.Of(batch.String), func(s *site) {
			if !mapASCII(s.out, s.args[0], &table) {
				s.fillText(byCharacter)
			}
		})
	}
}

func mapASCII(out, in *batch.Column, table *[256]byte) bool {
	size := 0
	for _, span := range in.Spans {
		size += span.Len()
	}
	if size > maxValueBytes {
		return false
	}
	data, spans := batch.Sized(out.Data, size), out.Spans[:len(in.Spans)]
	at, seen := 0, byte(0)
	for row, span := range in.Spans {
		text := in.Data[span.Start:span.End]
		mapped := data[at:][:len(text)]
		for i, b := range text {
			mapped[i] = table[b]
			seen |= b
		}
		spans[row] = batch.Span{Start: uint32(at), End: uint32(at + len(text))}
		at += len(text)
	}
	if out.Data = data; seen >= utf8.RuneSelf {
		out.Data = data[:0]
		clear(spans)
	}
	return seen < utf8.RuneSelf
}

func initCap(s *site, dst []byte) []byte {
	inWord := false
	return appendMapped(dst, s.text(0), func(r rune) rune {
		first := !inWord
		if inWord = isAlphanumeric(r) || r >= utf8.RuneSelf && unicode.IsMark(r); first {
			return unicode.ToTitle(r)
		}
		return unicode.ToLower(r)
	})
}

func consistsOf(is func(rune) bool) binder {
	return booleans(func(s *site) bool {
		text := s.text(0)
		return len(text) > 0 && !bytes.ContainsFunc(text, func(r rune) bool { return !is(r) })
	})
}

func soundex(s *site, dst []byte) []byte {
	// By letter: a digit, 0 for a vowel, which parts equal digits, or - for H and W, which do not.
	const codes = "0123012-02245501262301-202"
	var last byte
	for _, b := range s.text(0) {
		letter := b&^('a'-'A') - 'A'
		switch {
		case int(letter) >= len(codes):
			continue
		case len(dst) == s.start:
			dst = append(dst, 'A'+letter)
		case codes[letter] == '-':
			continue
		case codes[letter] != last && codes[letter] != '0':
			dst = append(dst, codes[letter])
		}
		last = codes[letter]
	}
	if len(dst) == s.start {
		s.setNull()
		return dst
	}
	return append(dst, "000"...)[:s.start+4]
}
