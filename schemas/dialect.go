package schemas

import (
	"strings"

	"streamer/internal/spec"
)

// controls reads the escapes that YAML leaves alone outside double quotes.
var controls = strings.NewReplacer(`\t`, "\t", `\n`, "\n", `\r`, "\r")

var namedLineEnds = map[string]string{"lf": "\n", "crlf": "\r\n", "cr": "\r"}

// ParseDialect reads the fields of a source or a target. The delimiter and the line end are empty unless they are given.
func ParseDialect(delimiter, quote, lineEnd spec.Text) Dialect {
	d := Dialect{Delimiter: controls.Replace(delimiter.Value), LineEnd: controls.Replace(lineEnd.Value), Quote: quote.Value}
	if strings.EqualFold(d.Delimiter, "tab") {
		d.Delimiter = "\t"
	}
	if end, named := namedLineEnds[strings.ToLower(d.LineEnd)]; named {
		d.LineEnd = end
	}
	if strings.EqualFold(d.Quote, "none") {
		d.Quote = ""
	} else if d.Quote == "" && !quote.Set() {
		d.Quote = `"`
	}
	return d
}
