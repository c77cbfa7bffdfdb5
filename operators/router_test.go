package operators_test

import (
	"testing"

	"streamer/operators"
	ot "streamer/operators/operatortest"
)

func TestRouter(t *testing.T) {
	const routes = "small: n < 10\neven: IIF(n = 7, ERROR('seven'), n % 2 = 0)"
	for name, c := range map[string]struct {
		in   ot.Input
		want ot.Result
	}{
		"a row takes every route that it meets, and a failed row none": {
			ot.Growing(t, "n integer", `{"n":2}`, `{"n":3}`, `{"n":7}`, `{"n":12}`, `{"n":13}`, `{}`),
			ot.Result{Routes: [][]string{{`{"n":2}`, `{"n":3}`}, {`{"n":2}`, `{"n":12}`}, {`{"n":13}`, `{"n":null}`}},
				Rejected: []string{"2 error: seven"}},
		},
		"a change is a delete on the other routes": {
			ot.Changing(t, "n integer", `{"n":3}`, `{"n":13}`, `-{"n":7}`, `{"n":7}`),
			ot.Result{Routes: [][]string{
				{`{"n":3}`, `-{"n":13}`, `-{"n":7}`}, {`-{"n":3}`, `-{"n":13}`, `-{"n":7}`}, {`-{"n":3}`, `{"n":13}`, `-{"n":7}`},
			}, Rejected: []string{"3 error: seven"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := ot.Planner()
			outputs, err := ot.Config[operators.Router](t, routes).Plan(p, c.in.Stream)
			if err != nil {
				t.Fatal(err)
			}
			ot.Check(t, p, []ot.Input{c.in}, outputs, c.want)
		})
	}
}
