package sinks

import (
	"errors"
	"fmt"
)

// CheckMode refuses a table's mode, which may be empty, if it does not go with the input.
func (in Input) CheckMode(mode string) error {
	switch {
	case mode == "replace" && !in.Bounded:
		return errors.New("mode: replace needs sources that end, and a topic does not; " +
			"remove mode, and use streamer replay --rebuild to fill the table anew")
	case mode == "replace", mode == "upsert" && in.Keyed:
	case mode == "upsert":
		return errors.New("mode: upsert is for a table with a key; give the target a key, or say mode: append")
	case mode != "" && mode != "append":
		return fmt.Errorf("there is no mode %q; use append, upsert or replace", mode)
	case mode != "" && in.Keyed:
		return errors.New("mode: append is for a table without a key, and this one has a key; remove mode")
	case mode == "" && in.Bounded && !in.Keyed:
		return errors.New("every run reads its bounded source again, and the table has no key; " +
			"say mode: append to add the rows each time, or mode: replace, or give the target a key")
	}
	return nil
}
