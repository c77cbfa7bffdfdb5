package sources

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"testing"

	"streamer/internal/kafka"
)

func TestNoFormOfThePlaceholderIsStored(t *testing.T) {
	const text = `"` + defaultPlaceholder + `"`
	encoded := `"` + base64.StdEncoding.EncodeToString([]byte(defaultPlaceholder)) + `"`
	for _, c := range []struct {
		fields, typ, value string
		fails              bool
	}{
		{"", "string", text, true},
		{"", "string", `"` + hex.EncodeToString([]byte(defaultPlaceholder)) + `"`, true},
		{"", "binary", encoded, true},
		{"", "array<string>", "[" + text + "]", true},
		{"", "map<string>", "{" + text + ":" + text + "}", true},
		{"placeholder: gone,", "string", `"gone"`, true},
		{"placeholder: none,", "string", text, false},
		{"", "string", `"__debezium_unavailable_valuE"`, false},
		{"", "array<string>", `["a"]`, false},
		{"", "string", `""`, false},
	} {
		source, err := planSourceText(t, fmt.Sprintf(`topic: t, %s ports: {v: %q}`, c.fields, c.typ), Env{})
		if err != nil {
			t.Fatal(err)
		}
		records := []kafka.Record{{Value: []byte(`{}`)}, {Offset: 1, Value: []byte(`{"v":` + c.value + `}`)}, {Offset: 2, Value: []byte(`{}`)}}
		_, failures, err := source.NewRecordDecoder().Decode(t.Context(), 0, records, new(StartAt(0)))
		if err != nil || failures.Has(1) != c.fails || failures.Has(0) || failures.Has(2) {
			t.Errorf("%s as %s: got %v, %v", c.value, c.typ, failures.List(), err)
		}
	}
}
