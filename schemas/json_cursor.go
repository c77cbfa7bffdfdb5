package schemas

import (
	"bytes"
	"iter"
)

// JSONCursor walks through one JSON text in place, and checks its syntax on the way.
type JSONCursor struct {
	scanner jsonScanner
	pos     int
}

// Start puts the cursor before a text's value.
func (c *JSONCursor) Start(text []byte) {
	c.scanner = jsonScanner{data: text, scratch: c.scanner.scratch}
	c.pos = c.scanner.space(0)
}

// Members yields the names in the object that comes next. The loop must pass each one's value, which ends the life of its name.
func (c *JSONCursor) Members() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for more := c.enter(); more && yield(c.name()); {
			more = c.advance()
		}
	}
}

func (c *JSONCursor) enter() (more bool) {
	if c.scanner.at(c.pos) != '{' {
		c.pos = c.scanner.expected(c.pos, "an object")
		return false
	}
	c.pos, more = c.scanner.enter(c.pos, '}')
	return more
}

func (c *JSONCursor) name() (name []byte) {
	name, c.pos = c.scanner.key(c.pos)
	return name
}

func (c *JSONCursor) advance() (more bool) {
	c.pos, more = c.scanner.advance(c.pos, '}')
	return more
}

// Value passes the next value, and returns its text.
func (c *JSONCursor) Value() []byte {
	start := c.pos
	c.pos = c.scanner.skip(start)
	return c.scanner.data[start:c.pos]
}

// Pass passes the next value if it is a known object or array, which takes one comparison.
func (c *JSONCursor) Pass(known []byte) bool {
	if len(known) == 0 || !bytes.HasPrefix(c.scanner.data[c.pos:], known) {
		return false
	}
	c.pos += len(known)
	return true
}

// Offset returns how many bytes have been passed.
func (c *JSONCursor) Offset() int { return c.pos }

// Ended reports whether all of the text has been passed, and was valid.
func (c *JSONCursor) Ended() bool {
	return c.scanner.invalid == nil && c.scanner.space(c.pos) == len(c.scanner.data)
}
