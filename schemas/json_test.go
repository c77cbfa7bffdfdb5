package schemas_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"streamer/internal/batch/batchtest"
	"streamer/schemas"
)

func TestJSON(t *testing.T) {
	options := schemas.TextOptions{Nulls: []string{"NA"}, Zone: time.FixedZone("", 3600)}
	for _, c := range []struct{ ports, record, want string }{
		{"a bigint, b string", ` { "b" : "x" , "c":[{"a":1}], "a":-9223372036854775808 } `, `{"a":-9223372036854775808,"b":"x"}`},
		{"a integer, b decimal(5,2), c boolean, d double", `{"a":"12","b":"1.5","c":"true","d":1e-2}`, `{"a":12,"b":1.50,"c":true,"d":0.01}`},
		{"a integer, b string, c string", `{"a":"NA","b":"NA"}`, `{"a":null,"b":null,"c":null}`},
		{"a timestamp, b timestamp, c timestamp", `{"a":1700000001000,"b":"1970-01-01 01:00:00","c":1700000000001.5}`,
			`{"a":"2023-11-14T22:13:21Z","b":"1970-01-01T00:00:00Z","c":"2023-11-14T22:13:20.0015Z"}`},
		{"a timestamp", `{"a":1700000000000000}`, `conversion: field "a": "1700000000000000" is a number, and its unit is not known; as micros`},
		{"ts timestamp", `{"ts":"soon"}`, `conversion: field "ts": "soon" is not a timestamp`},
		{"a integer", `{"a":2147483648}`, `overflow: field "a"`},
		{"a bigint", `{"a":1.5}`, `conversion: field "a": "1.5" is not a whole number`},
		{"a string(2)", `{"a":"abc"}`, `overflow: field "a"`},
		{"a binary", `{"a":true}`, `conversion`},
		{"a bigint not null", `{}`, `null: field "a": it is missing`},
		{"a bigint not null", `{"a":null}`, `null: field "a": it is null`},
		{"a.b.c bigint, a.d string", `{"a":{"b":{"c":1}},"a.d":"x"}`, `{"a.b.c":1,"a.d":"x"}`},
		{"k8s.pod.name string, a.b.c.d bigint", `{"k8s.pod":{"name":"web"},"A":{"b.c":{"d":1}}}`, `{"k8s.pod.name":"web","a.b.c.d":1}`},
		{"a.b.c bigint", `{"a.b":5,"a.b.c":1}`, `{"a.b.c":1}`},
		{strings.Repeat("a.", 100) + "z bigint", `{"a.a":{"` + strings.Repeat("a.", 98) + `z":1}}`, `{"` + strings.Repeat("a.", 100) + `z":1}`},
		{"a double", `{"a":9007199254740993}`, `overflow: field "a": "9007199254740993" has more digits than a double`},
		{"a.b bigint", `{"a":null}`, `{"a.b":null}`},
		{"a.b bigint", `{"a":5}`, `conversion: field "a": "5" is not an object`},
		{"a string, a.b bigint, c string", `{"a":{"b": 1},"c":1.50}`, `{"a":"{\"b\": 1}","a.b":1,"c":"1.50"}`},
		{"id bigint, a.b bigint", `{"ID":1,"A":{"B":2}}`, `{"id":1,"a.b":2}`},
		{"id bigint, n bigint", `{"id":1,"ID":2,"N":3,"n":4}`, `{"id":1,"n":4}`},
		{"a bigint", `{"a":null,"a":2}`, `{"a":2}`},
		{"a array<bigint>, b map<array<date>>", `{"a":[1,null,"3"],"b":{"k":["2020-01-02"]}}`, `{"a":[1,null,3],"b":{"k":["2020-01-02"]}}`},
		{"a array<bigint>", `{"a":[1,"x"]}`, `conversion: field "a": item 2: "x"`},
		{"a string", `{"\u0061":"\ud83d\ude00\n\u00e9"}`, `{"a":"😀\né"}`},
		{"a string", `{"a":"\ud83d"}`, `conversion: field "a"`},
		{"a string", "\x00\x00\x00\x00\x07{\"a\":\"x\"}", `{"a":"x"}`},
		{"a string", "{\"b\":\"\xff\"}", `decode: invalid JSON at byte 7: expected UTF-8`},
		{"a string", `{"a":"x"}}`, `decode: invalid JSON at byte 10`},
		{"a string", `{"a":01}`, `decode`},
		{"a string", `{"a":"x"`, `decode: the JSON ends`},
		{"a string", `[1]`, `decode: invalid JSON at byte 1: expected an object`},
		{"a string", `{"b":` + strings.Repeat("[", 1e5), `limit: the JSON nests deeper`},
	} {
		ports := batchtest.Ports(t, c.ports)
		d := schemas.NewJSONDecoder(ports, options)
		for range 2 { // the second time, the order of the keys is known
			wantPrefix(t, outcome(t, d, ports, []byte(c.record)), c.want)
		}
	}
}

// Whatever looks like an envelope, every column gets one row or none.
func FuzzJSONRecords(f *testing.F) {
	f.Add([]byte(`{"schema":{"type":"struct","fields":[{"field":"t","type":"int64","name":"io.debezium.time.Date"}]},"payload":{"t":1,"o.s":2}}`))
	f.Add([]byte(`{"payload":{"o":{"s":1},"t":1e9},"schema":null}`))
	ports := batchtest.Ports(f, "t timestamp not null, o.s string, l array<date>")
	d := schemas.NewJSONRecords(schemas.NewJSONDecoder(ports, schemas.TextOptions{}), schemas.TextOptions{}, schemas.NewDrift(ports))
	f.Fuzz(func(t *testing.T, record []byte) { outcome(t, d, ports, record) })
}

// The decoder takes what encoding/json takes, and reads the same string.
func FuzzJSON(f *testing.F) {
	for _, seed := range []string{`{"s":"a\u00e9\"b","n":-1.5e3}`, `{"o":{"s":"x"},"l":[{"k":1},{}],"s":null}`,
		`{"x":[true,false,null],"s":"0123456789é"}`, `{"s":"a",}`} {
		f.Add([]byte(seed))
	}
	ports := batchtest.Ports(f, "s string, n double, o.s string, l array<map<bigint>>")
	d := schemas.NewJSONDecoder(ports, schemas.TextOptions{})
	f.Fuzz(func(t *testing.T, record []byte) {
		record = append([]byte(" "), record...) // so that it is not framed
		got := outcome(t, d, ports, record)
		var members map[string]json.RawMessage
		valid := json.Unmarshal(record, &members) == nil && members != nil && strings.ToValidUTF8(string(record), "") == string(record)
		if refused := strings.HasPrefix(got, "decode"); refused == valid && !strings.HasPrefix(got, "limit") {
			t.Fatalf("%q gave %s, and encoding/json's verdict is %v", record, got, valid)
		}
		if want, isText := parseJSON(members["s"]).(string); isText && got[0] == '{' && parseJSON([]byte(got)).(object)["s"] != want {
			t.Fatalf("%q gave %s", record, got)
		}
	})
}
