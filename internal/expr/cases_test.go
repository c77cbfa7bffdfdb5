package expr

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/big"
	"os"
	"strings"
	"testing"

	"streamer/internal/batch"
	"streamer/test/testenv"
)

func TestVendorCases(t *testing.T) {
	lines, err := os.ReadFile(testenv.Shared(t, "expressions/cases.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(lines) {
		var c struct {
			Expr, Rule string
			Want       *string
			Error      bool
		}
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		got, err := EvalJSON(c.Expr, nil, nil)
		_, isRowError := errors.AsType[*batch.RowError](err)
		if c.Error && !isRowError || !c.Error && (err != nil || !sameValue(got, c.Want)) {
			t.Errorf("%s gave %s, %v; want %s", c.Expr, got, err, line)
		}
	}
}

// sameValue compares JSON with the cases' plain text, in which TRUE is 1 and times have no zone.
func sameValue(got []byte, want *string) bool {
	var text string
	switch {
	case want == nil || string(got) == "null":
		return want == nil && string(got) == "null"
	case json.Unmarshal(got, &text) == nil:
		return text == *want || text == strings.Replace(*want, " ", "T", 1)+"Z"
	}
	a, aOK := new(big.Rat).SetString(strings.NewReplacer("true", "1", "false", "0").Replace(string(got)))
	b, bOK := new(big.Rat).SetString(*want)
	return aOK && bOK && a.Cmp(b) == 0
}
