package operators_test

import (
	"testing"

	"streamer/operators"
	ot "streamer/operators/operatortest"
)

func TestUpdateStrategy(t *testing.T) {
	const strategies = "DD_INSERT, DD_UPDATE, DD_DELETE or DD_REJECT"
	none := ot.Growing(t, "n integer")
	ot.Run[operators.UpdateStrategy](t, []ot.Case{
		{
			Name: "each code", Config: "n", Flagged: true,
			In:   ot.Growing(t, "n double", `{"n":0}`, `-{"n":1}`, `{"n":2}`, `{"n":3}`, `{"n":4}`, `{"n":1.5}`, `{}`),
			Want: []string{`{"n":0}`, `{"n":1}`, `-{"n":2}`},
			Rejected: []string{
				"3 rejected: the update strategy is DD_REJECT",
				"4 argument: the update strategy is 4, not " + strategies + " (0 to 3)",
				"5 argument: the update strategy is 1.5, not " + strategies + " (0 to 3)",
				"6 null: the update strategy is NULL, not " + strategies,
			},
		},
		{
			Name: "a changing stream's deletes stay deletes", Config: "n", Key: "id",
			In:   ot.Changing(t, "id integer, n integer", `-{"id":1}`, `-{"id":2,"n":1}`, `-{"id":3,"n":3}`, `{"id":4,"n":2}`),
			Want: []string{`-{"id":1,"n":null}`, `-{"id":2,"n":1}`, `-{"id":3,"n":3}`, `-{"id":4,"n":2}`},
		},
		{Name: "IIF with no delete", Config: "IIF(n = 2, DD_REJECT, IIF(n = 1, ERROR('x'), 0))", In: none},
		{Name: "DECODE with no delete", Config: "DECODE(n, 2, DD_UPDATE, DD_DELETE, DD_REJECT, DD_INSERT)", In: none},
		{Name: "a delete in a branch", Config: "IF n = 1 THEN DD_INSERT ELSE 2", In: none, Flagged: true},
		{Name: "a delete as a result", Config: "DECODE(n, 1, DD_DELETE, DD_INSERT)", In: none, Flagged: true},
		{Name: "a delete as the default", Config: "DECODE(n, 1, DD_INSERT, DD_DELETE)", In: none, Flagged: true},
		{Name: "arithmetic may give anything", Config: "DD_UPDATE + DD_UPDATE", In: none, Flagged: true},
		{
			Name: "a condition is no strategy", Config: "n = 1", In: none,
			Problem: "step.yaml:1:1: this is boolean, but must give " + strategies + ", as in IIF(gone, DD_DELETE, DD_UPDATE)",
		},
	})
}
