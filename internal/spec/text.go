package spec

import (
	"sort"
	"strings"
	"unicode/utf8"
)

// Text is a scalar as it was written.
type Text struct {
	Pos
	Value string
	// Quote is the quotation mark that YAML took from around the value, or 0.
	Quote byte

	origin *origin
}

// Quoted reports whether the value stood in quotes.
func (t Text) Quoted() bool { return t.Quote != 0 }

// At returns the place in the file of a byte offset into Value.
func (t Text) At(offset int) Pos {
	o := t.origin
	if o == nil {
		t.Column += offset
		return t.Pos
	}
	return o.file.pos(o.locate(o.unexpand(offset), t.Quote))
}

// Written is the value before the environment was read into it, and so is safe to print.
func (t Text) Written() string {
	if t.origin == nil {
		return t.Value
	}
	return t.origin.value
}

// origin ties a scalar to its bytes in the file.
type origin struct {
	file       *file
	start      int    // of the first character, after any quote or block header
	value      string // as YAML read it
	expansions []expansion
}

// expansion is a ${VAR} at value[start:end]. An escaped $${ is one with no name.
type expansion struct {
	start, end        int
	name, replacement string
}

// unexpand turns an offset into the expanded text into one into value.
func (o *origin) unexpand(offset int) int {
	for _, e := range o.expansions {
		if offset < e.start+len(e.replacement) {
			return min(offset, e.start)
		}
		offset += e.end - e.start - len(e.replacement)
	}
	return offset
}

// locate finds a byte of value in the file. YAML only folds white space and resolves escapes,
// so the other characters of the two can be walked side by side.
func (o *origin) locate(offset int, quote byte) int {
	text, at := o.file.text, o.start
	value := strings.TrimRight(o.value, blanks)
	for i, r := range value {
		if !isBlank(r) {
			at = skipBlanks(text, at, quote)
		} else if i < offset {
			continue
		}
		if i >= offset || at >= len(text) {
			break
		}
		at = min(at+spelling(text[at:], quote), len(text))
	}
	return at
}

// skipBlanks passes over white space, and the escapes that spell it.
func skipBlanks(text string, at int, quote byte) int {
	for at < len(text) {
		switch {
		case isBlank(rune(text[at])):
			at++
		case quote == '"' && at+1 < len(text) && text[at] == '\\' && strings.IndexByte("nrt \t\n", text[at+1]) >= 0:
			at += 2
		default:
			return at
		}
	}
	return at
}

// spelling returns how many bytes spell the first character of a scalar's text.
func spelling(text string, quote byte) int {
	switch {
	case quote == '\'' && text[0] == '\'':
		return 2
	case quote == '"' && text[0] == '\\' && len(text) > 1:
		return 2 + map[byte]int{'x': 2, 'u': 4, 'U': 8}[text[1]]
	}
	_, size := utf8.DecodeRuneInString(text)
	return size
}

const blanks = " \t\n\r"

func isBlank(r rune) bool { return r == ' ' || r == '\t' || r == '\n' || r == '\r' }

// file is a YAML file's text, with plain line ends.
type file struct {
	name, text string
	lines      []int // where each starts
}

func newFile(name, text string) *file {
	f := &file{name: name, text: text, lines: []int{0}}
	for i := range len(text) {
		if text[i] == '\n' {
			f.lines = append(f.lines, i+1)
		}
	}
	return f
}

// pos counts columns in characters, as editors do.
func (f *file) pos(offset int) Pos {
	line := sort.SearchInts(f.lines, offset+1)
	return Pos{f.name, line, 1 + utf8.RuneCountInString(f.text[f.lines[line-1]:offset])}
}

// restOfLine returns the text from an offset to the end of its line.
func (f *file) restOfLine(offset int) string {
	rest, _, _ := strings.Cut(f.text[offset:], "\n")
	return rest
}
