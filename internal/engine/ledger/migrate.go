package ledger

import (
	"encoding/json"
	"errors"
	"fmt"

	"streamer/sinks"
)

// migrate completes a ledger of format 1, whose job knew only ClickHouse's two kinds of replacement.
func (l *Ledger) migrate(document []byte) error {
	var old struct {
		Job struct{ Parts, Shadows []json.RawMessage }
	}
	var versions struct {
		Job struct{ Parts []struct{ Millis int64 } }
	}
	if err := errors.Join(json.Unmarshal(document, &old), json.Unmarshal(document, &versions)); err != nil || l.Job == nil {
		return err
	}
	add := func(kind string, plans []json.RawMessage) {
		for _, plan := range plans {
			l.Job.Replacements = append(l.Job.Replacements,
				sinks.SavedReplacement{Store: "clickhouse", Plan: fmt.Appendf(nil, "{%q:%s}", kind, plan)})
		}
	}
	add("part", old.Job.Parts)
	add("shadow", old.Job.Shadows)
	for _, part := range versions.Job.Parts {
		l.Job.LeastMillis = max(l.Job.LeastMillis, part.Millis)
	}
	return nil
}
