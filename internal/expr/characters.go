package expr

import (
	"slices"
	"unicode"
	"unicode/utf8"
)

// Strings are valid UTF-8, so characters can be counted without decoding them.

func characters(text []byte) int {
	n := 0
	for _, b := range text {
		n += int(bit(utf8.RuneStart(b)))
	}
	return n
}

// after returns the byte offset that follows the first n characters, or the end.
func after(text []byte, n int) int {
	if n >= len(text) {
		return len(text)
	}
	for i, b := range text {
		if utf8.RuneStart(b) {
			if n <= 0 {
				return i
			}
			n--
		}
	}
	return len(text)
}

// beforeLast returns the byte offset of the last n characters, or 0.
func beforeLast(text []byte, n int) int {
	i := len(text)
	for i > 0 && n > 0 {
		i--
		n -= int(bit(utf8.RuneStart(text[i])))
	}
	return i
}

func firstCharacter(text []byte) []byte { return text[:after(text, 1)] }

// charSet is a set of characters, with a table for ASCII.
type charSet struct {
	ascii  [256]bool
	others []rune
	first  []byte
}

func newCharSet(text string) (*charSet, error) {
	set := &charSet{first: firstCharacter([]byte(text))}
	for _, r := range text {
		if r < utf8.RuneSelf {
			set.ascii[r] = true
		} else {
			set.others = append(set.others, r)
		}
	}
	return set, nil
}

var (
	blanksAndTabs, _ = newCharSet(" \t")
	whiteSpace, _    = newCharSet(" \t\r\n\f\v")
)

func (set *charSet) has(r rune) bool {
	if r < utf8.RuneSelf {
		return set.ascii[r]
	}
	return slices.Contains(set.others, r)
}

func (set *charSet) hasInAnyCase(r rune) bool {
	for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
		if set.has(other) {
			return true
		}
	}
	return set.has(r)
}

// leading returns the offset of the first character that is not in the set.
func (set *charSet) leading(text []byte) int {
	at := 0
	for at < len(text) {
		r, size := utf8.DecodeRune(text[at:])
		if !set.has(r) {
			break
		}
		at += size
	}
	return at
}

// trailing returns the offset after the last character that is not in the set.
func (set *charSet) trailing(text []byte) int {
	end := len(text)
	for end > 0 {
		r, size := rune(text[end-1]), 1
		if r >= utf8.RuneSelf {
			r, size = utf8.DecodeLastRune(text[:end])
		}
		if !set.has(r) {
			break
		}
		end -= size
	}
	return end
}

// inner returns the offsets of what is left when both ends are trimmed.
func (set *charSet) inner(text []byte) (start, end int) {
	end = set.trailing(text)
	return set.leading(text[:end]), end
}

// appendMapped appends what f makes of each character; a negative result is dropped.
func appendMapped(dst, text []byte, f func(rune) rune) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if r, text = f(r), text[size:]; r >= 0 {
			dst = utf8.AppendRune(dst, r)
		}
	}
	return dst
}
