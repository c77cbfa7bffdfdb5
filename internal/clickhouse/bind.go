package clickhouse

import (
	"fmt"
	"regexp"
	"strings"

	"streamer/batch"
	"streamer/internal/retry"
)

// Quoted text and comments are matched first, so that nothing inside them is taken for a parameter.
var queryParam = regexp.MustCompile(`(?s)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|` + "`(?:[^`\\\\]|\\\\.)*`" + `|--[^\n]*|/\*.*?\*/|\$\$(\w+)`)

// Bind turns the $$params of a user's statement into placeholders, and returns their values beside it.
// param, which may be nil, returns a value as a column of one row, or nil.
func Bind(statement string, param func(name string) *batch.Column) (text string, params Params, err error) {
	params = Params{}
	text = queryParam.ReplaceAllStringFunc(strings.TrimRight(statement, "; \t\r\n"), func(token string) string {
		name, isParam := strings.CutPrefix(token, "$$")
		if !isParam {
			return token
		}
		var value *batch.Column
		if param != nil {
			value = param(name)
		}
		if value == nil || value.IsNull(0) {
			err = retry.Permanent(fmt.Errorf("%s has no value; give it one under params", token))
			return token
		}
		bound := "p_" + name
		params[bound] = string(value.AppendText(nil, 0, nil))
		return "{" + bound + ":" + TypeOf(value.Type.Required()) + "}"
	})
	return text, params, err
}
