package expr

import (
	"fmt"

	"streamer/internal/batch"
)

var controlFunctions = []function{
	{"ERROR", "message text?", "Sends the row down the red link, with this message.", `IIF(5 < 0, ERROR('negative'), 5) → 5`,
		raise(func(s *site, message []byte) { s.failures.Add(s.batchRow(s.row), batch.CodeUser, string(message)) })},
	{"ABORT", "message text?", "Stops the run, with this message.", `IIF(5 < 0, ABORT('negative'), 5) → 5`,
		raise(abort)},
	{"TRUE", "", "True, which is 1 in arithmetic.", `TRUE + TRUE → 2`, fixed(batch.Boolean, 1)},
	{"FALSE", "", "False, which is 0 in arithmetic.", `FALSE → false`, fixed(batch.Boolean, 0)},
	{"DD_INSERT", "", "For `update_strategy`: write the row.", `DD_INSERT → 0`, fixed(batch.Integer, 0)},
	{"DD_UPDATE", "", "For `update_strategy`: write the row.", `DD_UPDATE → 1`, fixed(batch.Integer, 1)},
	{"DD_DELETE", "", "For `update_strategy`: remove the key's row.", `DD_DELETE → 2`, fixed(batch.Integer, 2)},
	{"DD_REJECT", "", "For `update_strategy`: take the red link.", `DD_REJECT → 3`, fixed(batch.Integer, 3)},
	{"SETVARIABLE", "$$name variable, value any",
		"Sets a mapping variable for the next run, unless the value is NULL, and returns its current value.",
		`SETVARIABLE($$last_id, 42) → 42`, setVariable(Set)},
	{"SETMAXVARIABLE", "$$name variable, value any", "As `SETVARIABLE`, but keeps the larger value.",
		`SETMAXVARIABLE($$last_id, 42) → 42`, setVariable(KeepMax)},
	{"SETMINVARIABLE", "$$name variable, value any", "As `SETVARIABLE`, but keeps the smaller value.",
		`SETMINVARIABLE($$last_id, 42) → 0`, setVariable(KeepMin)},
	{"SETCOUNTVARIABLE", "$$name variable", "Adds 1 to a bigint variable for each row, or -1 for a delete, and returns its current value.",
		`SETCOUNTVARIABLE($$last_id) → 1`, countVariable},
}

// SpareDeletes makes ABORT a row error where the row is a delete, whose ports may all be NULL.
func (e *Evaluator) SpareDeletes() { e.sparesDeletes = true }

func abort(s *site, message []byte) {
	if s.sparesDeletes && s.isDelete(s.row) {
		s.report(s.row, batch.CodeUser, string(message))
	} else {
		s.stop(fmt.Errorf("ABORT: %s", message))
	}
}

func fixed(kind batch.Kind, v int64) binder {
	return func(*call) *term { return constantTerm(intColumn(kind, v)) }
}

// raise makes a term that no row survives, so it fits any type and is never NULL.
func raise(f func(s *site, message []byte)) binder {
	return unfolded(func(c *call) *term {
		return c.columnwise(batch.Type{}, func(s *site) {
			for s.row = range s.rows {
				if !s.failed(s.row) {
					f(s, s.textOrEmpty(0))
				}
			}
			s.allNull()
		})
	})
}
