package expr

import (
	"testing"

	"streamer/internal/batch"
)

func TestVariableCutsNoValueUnasked(t *testing.T) {
	scope := Scope{
		Ports: batch.Schema{{Name: "at", Type: batch.Of(batch.Timestamp)}, {Name: "price", Type: batch.DecimalOf(9, 2)}},
		Env:   &Env{Variables: map[string]batch.Type{"day": batch.Of(batch.Date), "n": batch.Of(batch.Bigint)}},
	}
	for text, compiles := range map[string]bool{
		"SETMAXVARIABLE($$day, at)": false, "SETMAXVARIABLE($$day, TRUNC(at))": true,
		"SETVARIABLE($$n, price)": false, "SETVARIABLE($$n, TRUNC(price))": true,
	} {
		if _, err := Compile(text, scope); compiles != (err == nil) {
			t.Errorf("%s: %v", text, err)
		}
	}
}
