package rerun

import (
	"time"

	"streamer/internal/batch"
	"streamer/internal/engine/flow"
	"streamer/internal/lineage"
	"streamer/operators"
)

// Group is one row of an aggregator, by what went into it.
type Group struct {
	Step        string      `json:"aggregator"`
	Group       lineage.Row `json:"group"`
	WindowStart time.Time   `json:"window_start,omitzero"`
	WindowEnd   time.Time   `json:"window_end,omitzero"`
	// Rows is how many went into it, and Traced how many of those have spans.
	Rows   int `json:"rows"`
	Traced int `json:"traced"`
}

// census finds the rows that go into one row of an aggregator. Only that row tells where its window ends,
// so until then it keeps all of the group's.
type census struct {
	step   string
	at     batch.Position
	made   *batch.Meta // nil until the aggregator has emitted the row
	values lineage.Row

	members []member
	// byKey holds, on a changing stream, the member of each key that has ever been in the group.
	byKey map[string]int
}

type member struct {
	batch.Meta
	inGroup bool
}

// watchGroups starts a census for each wanted position that may be an aggregator's.
func (s *search) watchGroups(f *flow.Flow) (all []*census) {
	for _, n := range s.plan.Nodes {
		for _, link := range n.Inputs {
			if link.From.Groups == nil {
				continue
			}
			var censuses []*census
			for at := range s.wanted {
				if at.Source == 0 {
					censuses = append(censuses, &census{step: n.Step, at: at, byKey: map[string]int{}})
				}
			}
			if all = append(all, censuses...); len(censuses) > 0 {
				f.Watch(link.Stream, countArguments(censuses, link.Stream))
				f.Watch(s.plan.StepNamed(n.Step).Outputs[0].Stream, findResults(censuses))
			}
		}
	}
	return all
}

func countArguments(censuses []*census, arguments operators.Stream) func(*batch.Batch) {
	var encoded []byte
	ports := arguments.From.Groups.Ports
	return func(rows *batch.Batch) {
		group, key := rows.Pick(nil, ports), rows.Pick(nil, arguments.Key)
		for row, meta := range rows.Meta {
			hash := int32(-1)
			if meta.Change == batch.Upsert {
				encoded = batch.AppendValues(encoded[:0], group, row)
				hash = operators.GroupPosition(arguments.From.Step, encoded, 0).Partition
			}
			if arguments.Changes {
				encoded = batch.AppendValues(encoded[:0], key, row)
			}
			for _, c := range censuses {
				m := member{meta, hash == c.at.Partition}
				if m.inGroup && c.values == nil && len(ports) > 0 {
					c.values = lineage.RowOf(rows, row, ports...)
				}
				if arguments.Changes {
					c.change(encoded, m)
				} else if m.inGroup {
					c.members = append(c.members, m)
				}
			}
		}
	}
}

func (c *census) change(key []byte, m member) {
	switch i, known := c.byKey[string(key)]; {
	case known && !m.Version.Less(c.members[i].Version):
		c.members[i] = m
	case !known && m.inGroup:
		c.byKey[string(key)], c.members = len(c.members), append(c.members, m)
	}
}

func findResults(censuses []*census) func(*batch.Batch) {
	return func(rows *batch.Batch) {
		for _, meta := range rows.Meta {
			for _, c := range censuses {
				if meta.Position == c.at {
					c.made = new(meta)
				}
			}
		}
	}
}

func (c *census) result() (group Group, members []batch.Position) {
	if c.made == nil {
		return group, nil
	}
	for _, m := range c.members {
		if m.inGroup && operators.InWindow(c.made, m.Time) {
			members = append(members, m.Position)
		}
	}
	group = Group{Step: c.step, Group: c.values, Rows: len(members)}
	if c.made.Time != batch.NoTime {
		group.WindowStart, group.WindowEnd = time.UnixMicro(c.at.Offset).UTC(), time.UnixMicro(c.made.Time+1).UTC()
	}
	return group, members
}
