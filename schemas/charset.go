package schemas

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Charset is an encoding that text is written in. The zero value is UTF-8.
type Charset struct {
	Name string
	// Encoding is nil for UTF-8.
	Encoding encoding.Encoding
	// Marked is true if a file begins with a byte-order mark.
	Marked bool
}

// FindCharset goes by IANA's names first, as the web's take ASCII and Latin-1 for windows-1252, which has more characters.
func FindCharset(name string) (Charset, error) {
	c := Charset{Name: strings.ToLower(name)}
	switch c.Name {
	case "", "utf-8", "utf8":
		return Charset{}, nil
	case "utf-8-bom":
		return Charset{Name: c.Name, Marked: true}, nil
	case "utf-16":
		return Charset{Name: c.Name, Encoding: unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), Marked: true}, nil
	case "ascii":
		c.Name = "us-ascii"
	}
	if c.Encoding, _ = ianaindex.IANA.Encoding(c.Name); c.Encoding == nil {
		if c.Encoding, _ = htmlindex.Get(c.Name); c.Encoding == charmap.Windows1252 && !strings.Contains(c.Name, "1252") {
			c.Encoding = nil
		}
	}
	if c.Encoding != nil && c.Encoding != encoding.Replacement {
		// One that writes a mark by itself would do so on every line.
		one, _ := c.Encoding.NewEncoder().String("a")
		if two, _ := c.Encoding.NewEncoder().String("aa"); two == one+one {
			return c, nil
		}
	}
	return Charset{}, fmt.Errorf("%q is not a known encoding; use a name such as utf-8, utf-8-bom, utf-16, windows-1252, iso-8859-2 or shift_jis",
		name)
}

// transcoder writes UTF-8 in a Charset. It is for one goroutine.
type transcoder struct {
	encoder *encoding.Encoder // nil for UTF-8
	decoder *encoding.Decoder
	// keepsASCII is true if ASCII stays as it is.
	keepsASCII bool
	back       []byte
}

func newTranscoder(c Charset) transcoder {
	if c.Encoding == nil {
		return transcoder{}
	}
	t := transcoder{encoder: c.Encoding.NewEncoder(), decoder: c.Encoding.NewDecoder()}
	ascii := make([]byte, utf8.RuneSelf)
	for i := range ascii {
		ascii[i] = byte(i)
	}
	written, ok := t.append(nil, ascii)
	t.keepsASCII = ok && bytes.Equal(written, ascii)
	return t
}

// append adds nothing, and reports false, unless the text would be read back as it is.
func (t *transcoder) append(dst, text []byte) ([]byte, bool) {
	if t.encoder == nil || t.keepsASCII && isASCII(text) {
		return append(dst, text...), true
	}
	all, _, err := transform.Append(t.encoder, dst, text)
	if err == nil {
		t.back, _, err = transform.Append(t.decoder, t.back[:0], all[len(dst):])
	}
	if err != nil || !bytes.Equal(t.back, text) {
		return dst, false
	}
	return all, true
}

func isASCII(text []byte) bool {
	for _, b := range text {
		if b >= utf8.RuneSelf {
			return false
		}
	}
	return true
}
