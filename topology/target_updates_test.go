package topology

import (
	"strings"
	"testing"
)

func TestUpdatesThatCannotBeRightAreRefused(t *testing.T) {
	const (
		topic    = "{name: SQ, source: {topic: in, format: json, ports: {id: bigint, a: string, b: string}}}"
		keyed    = "{name: SQ, source: {topic: in, format: json, key: id, ports: {id: bigint, a: string, b: string}}}"
		strategy = "{name: UPS, update_strategy: DD_UPDATE}"
	)
	for _, c := range []struct {
		steps           []string
		target, problem string
	}{
		{[]string{topic}, "update: [a]", "a target with no key cannot tell which row"},
		{[]string{topic}, "key: id, update: []", "`update` lists no port"},
		{[]string{topic}, "key: id, update: [id]", `port "id" is part of the key`},
		{[]string{topic}, "key: id, ports: [id, a], update: [b]", `port "b" is not written`},
		{[]string{topic}, "key: id, update: [c]", `no port "c"`},
		{[]string{topic}, "key: id, on_missing: skip, on_existing: skip", "none would be written"},
		{[]string{topic, strategy, "{name: SEQ, sequence: {port: n}}"}, "key: id, on_missing: skip", `step "SEQ" does not keep DD_INSERT`},
		{[]string{topic, "{name: AGG, aggregator: {group_by: id, ports: {n: COUNT(*)}}}"}, "on_existing: skip", `step "AGG" may revise a row`},
		{[]string{keyed}, "key: a, update: [b]", "changes by another key"},
	} {
		text := "name: t\nsteps: [" + strings.Join(c.steps, ", ") + ", {name: out, target: {table: out, " + c.target + "}}]"
		if _, err := planFiles(t, text); err == nil || !strings.Contains(err.Error(), c.problem) {
			t.Errorf("%s: %v, want %q", text, err, c.problem)
		}
	}
}
