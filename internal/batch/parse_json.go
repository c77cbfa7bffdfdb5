package batch

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

func (r TextReader) appendItems(c *Column, text []byte) (err *RowError) {
	opener, example := "[", `expected JSON, as in ["a", "b"]`
	if c.Keys != nil {
		opener, example = "{", `expected JSON, as in {"a": 1}`
	}
	// gjson reads what it can of broken text, and its own check has no limit of depth.
	trimmed := bytes.TrimSpace(text)
	if !bytes.HasPrefix(trimmed, []byte(opener)) || !json.Valid(text) || !utf8.Valid(text) {
		return unreadable(text, "of the type "+c.Type.Nullable().String(), example)
	}
	start := c.Items.Len()
	gjson.ParseBytes(trimmed).ForEach(func(key, item gjson.Result) bool {
		if c.Keys != nil {
			c.Keys.AppendBytes(unquote(trimmed[key.Index:][:len(key.Raw)]))
		}
		err = r.AppendFromJSON(c.Items, trimmed[item.Index:][:len(item.Raw)])
		return err == nil
	})
	if err == nil {
		err = c.CheckKeys(start)
	}
	if err != nil {
		c.truncateItems(start)
		return err
	}
	c.EndItems(start)
	return nil
}

// AppendFromJSON adds one valid JSON value, converted from its text, or adds nothing and says why.
func (r TextReader) AppendFromJSON(c *Column, value json.RawMessage) *RowError {
	switch {
	case len(value) > 1 && value[0] == '"':
		return r.Append(c, unquote(value))
	case string(value) != "null":
		r.DecimalComma = false
		if r.Field != nil && c.Type.Kind.Temporal() && isNumber(value) {
			return r.AppendCount(c, value)
		}
		return r.Append(c, value)
	case c.Type.NotNull:
		return nullError(c.Type)
	}
	c.AppendNull()
	return nil
}

// unquote returns the text of a valid JSON string. It may share its memory.
func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	var text string
	_ = json.Unmarshal(quoted, &text)
	return []byte(text)
}
