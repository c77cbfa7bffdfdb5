package operators_test

import (
	"testing"

	"streamer/operators"
	ot "streamer/operators/operatortest"
)

func TestFilter(t *testing.T) {
	const ports, condition = "id integer, s string", "IIF(s = 'bad', ERROR('bad'), s = 'in')"
	ot.Run[operators.Filter](t, []ot.Case{
		{
			Name: "false, NULL and failed rows stay behind", Config: condition,
			In: ot.Growing(t, ports, `{"id":1,"s":"in"}`, `{"id":2,"s":"out"}`, `{"id":3}`,
				`{"id":4,"s":"bad"}`, `{"id":5,"s":"in"}`, `-{"id":6,"s":"out"}`),
			Want: []string{`{"id":1,"s":"in"}`, `{"id":5,"s":"in"}`}, Rejected: []string{"3 error: bad"}, Filtered: 3,
		},
		{
			Name: "a number is true unless it is 0", Config: "id", In: ot.Growing(t, "id integer", `{"id":0}`, `{"id":2}`, `{"id":-1}`),
			Want: []string{`{"id":2}`, `{"id":-1}`}, Filtered: 1,
		},
		{
			Name: "on a changing stream a miss is a delete, and deletes pass", Config: condition, Key: "id",
			In: ot.Changing(t, ports, `{"id":1,"s":"in"}`, `{"id":1,"s":"out"}`,
				`-{"id":2}`, `-{"id":3,"s":"bad"}`, `{"id":4,"s":"bad"}`, `{"id":5}`),
			Want:     []string{`{"id":1,"s":"in"}`, `-{"id":1,"s":"out"}`, `-{"id":2,"s":null}`, `-{"id":3,"s":"bad"}`, `-{"id":5,"s":null}`},
			Rejected: []string{"4 error: bad"}, Filtered: 2,
		},
	})
}
