package conformance

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/test/enginetest"
)

// The values of a change's op, which are those of DD_INSERT, DD_UPDATE and DD_DELETE.
const (
	opInsert = iota
	opUpdate
	opDelete
)

const (
	changePorts = "id bigint, a string, b string"
	changeKeys  = 24
	partitions  = 2
)

// strategy is a keyed target, and a model of it that shares no code with the product.
type strategy struct {
	// unflagged reads the changes before the update strategy, so that none is a delete.
	unflagged bool
	// partial updates b alone.
	partial               bool
	onMissing, onExisting string

	rows map[string]Row
}

func (s *strategy) step(f *feed, name string) string {
	from, fields := "flagged", []string{"key: [id]", "ports: [id, a, b]"}
	if s.unflagged {
		from = "src"
	}
	for field, given := range map[string]bool{"update: [b]": s.partial,
		"on_missing: " + s.onMissing: s.onMissing != "", "on_existing: " + s.onExisting: s.onExisting != ""} {
		if given {
			fields = append(fields, field)
		}
	}
	return f.target(name, from, fields...)
}

// take returns the code of the change's dead letter, if it becomes one.
func (s *strategy) take(op int, change Row) (code string) {
	id := change["id"]
	old, policy := s.rows[id], ""
	switch {
	case !s.unflagged && op == opDelete:
		delete(s.rows, id)
		return ""
	case old == nil && (s.unflagged || op == opUpdate):
		policy, code = s.onMissing, "missing"
	case old != nil && (s.unflagged || op == opInsert):
		policy, code = s.onExisting, "existing"
	}
	switch policy {
	case "dead_letter":
		return code
	case "skip":
		return ""
	}
	if s.rows[id] = maps.Clone(change); old != nil && s.partial {
		s.rows[id]["a"] = old["a"]
	}
	return ""
}

// changeFeed sends random changes to some strategies, to a target with no key, and through an aggregator.
type changeFeed struct {
	*feed
	strategies map[string]*strategy
	in         *enginetest.Topic
	random     *rand.Rand

	sent    []Row
	offsets [partitions]int
	letters []string
}

// newChangeFeed leaves out the targets that the kind cannot have.
func newChangeFeed(f *feed, strategies map[string]*strategy) *changeFeed {
	if !f.kind.Updates {
		strategies = map[string]*strategy{}
	}
	steps := []string{
		topicSource("ports: {op: integer, id: bigint not null, a: string, b: string}"), "{name: flagged, update_strategy: op}",
		f.target("appended", "src", "ports: [id, a, b]"),
	}
	if f.kind.Keys {
		strategies["keyed"] = &strategy{}
		steps = append(steps, `{name: counted, from: src, aggregator: {group_by: [id], ports: {n: "COUNT(*)"}}}`, f.target("counts", "counted"))
	}
	for name, s := range strategies {
		s.rows, steps = map[string]Row{}, append(steps, s.step(f, name))
	}
	f.define(steps...)
	return &changeFeed{feed: f, strategies: strategies, in: f.Topic("in", partitions), random: rand.New(rand.NewPCG(1, 2))}
}

// send keeps each key in one partition, which orders its changes.
func (c *changeFeed) send(changes int) {
	var records []*kgo.Record
	for range changes {
		id, op := c.random.IntN(changeKeys), c.random.IntN(5)/2
		value := fmt.Sprintf(`{"op":%d,"id":%d,"a":"a%d"`, op, id, len(c.sent))
		if c.random.IntN(5) > 0 {
			value += fmt.Sprintf(`,"b":"b%d"`, len(c.sent))
		}
		row, partition := FromJSON(value + "}")[0], id%partitions
		for name, s := range c.strategies {
			if code := s.take(op, row); code != "" {
				c.letters = append(c.letters, fmt.Sprintf("%s %s %d:%d", name, code, partition, c.offsets[partition]))
			}
		}
		c.sent, records = append(c.sent, row), append(records, &kgo.Record{Partition: int32(partition), Value: []byte(value + "}")})
		c.offsets[partition]++
	}
	c.in.SendRecords(records...)
}

func (c *changeFeed) check() {
	c.T.Helper()
	c.expect("appended", c.ports(changePorts), c.sent)
	for name, s := range c.strategies {
		c.expect(name, c.ports(changePorts), slices.Collect(maps.Values(s.rows)))
	}
	if c.expectLetters(c.letters); !c.kind.Keys {
		return
	}
	counts, rows := map[string]int{}, []Row(nil)
	for _, row := range c.sent {
		counts[row["id"]]++
	}
	for id, n := range counts {
		rows = append(rows, Row{"id": id, "n": fmt.Sprint(n)})
	}
	c.expect("counts", c.ports("id bigint, n bigint"), rows)
}
