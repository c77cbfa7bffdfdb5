package batch_test

import (
	"bytes"
	"encoding/json"
	"testing"
	"unicode/utf8"

	"streamer/internal/batch"
)

// FuzzJSONItems compares the items of arrays and maps with those that encoding/json finds.
func FuzzJSONItems(f *testing.F) {
	for _, text := range []string{
		`[]`, ` [ 1 , -2.5e+3,true,null , "a\"]" ,[ {"b" : "}"} ]] `, `["\ud800\u0041\\"]`, "[1\t,false\r\n]", `[1,]`, `null`,
		`{ }`, ` {"a\u0062" : 1 , "" : {"c":[null]},"d":null }`, `{"a"}`,
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		for opener, typ := range map[json.Delim]batch.Type{'[': batch.ArrayOf(batch.Of(batch.String)), '{': batch.MapOf(batch.Of(batch.String))} {
			got, want, decoder := batch.NewColumn(typ), batch.NewColumn(typ), json.NewDecoder(bytes.NewReader(text))
			first, _ := decoder.Token()
			valid := first == opener && json.Valid(text) && utf8.Valid(text)
			if err := got.AppendParsed(text, nil); (err == nil) != valid {
				t.Fatalf("%q as %s gave %v", text, typ, err)
			} else if !valid {
				continue
			}
			for decoder.More() {
				if want.Keys != nil {
					key, _ := decoder.Token()
					want.Keys.AppendString(key.(string))
				}
				var raw json.RawMessage
				_ = decoder.Decode(&raw)
				if item := string(raw); item == "null" {
					want.Items.AppendNull()
				} else {
					_ = json.Unmarshal(raw, &item) // what is no string stays as its JSON
					want.Items.AppendString(item)
				}
			}
			if want.EndItems(0); batch.Compare(got, 0, want, 0) != 0 {
				t.Fatalf("%q gave %s, want %s", text, got.AppendJSON(nil, 0), want.AppendJSON(nil, 0))
			}
		}
	})
}
