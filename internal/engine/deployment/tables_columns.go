package deployment

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"streamer/sinks"
	"streamer/topology"
)

// lostColumns finds the columns that the feed has written, and is about to add again, empty.
func (a *Admission) lostColumns() (losses []Loss) {
	a.blanked = map[string]string{}
	for _, target := range a.Plan.Targets {
		name := target.Name()
		lost := slices.DeleteFunc(target.Sink.Traits().NewColumns.Names(), func(port string) bool {
			return !slices.ContainsFunc(a.Checkpoints, func(c *Checkpoint) bool {
				return c != nil && c.Tables[name].Rows > 0 && !c.Tables[name].Reloaded && slices.Contains(c.Tables[name].Columns, port)
			})
		})
		if len(lost) == 0 {
			continue
		}
		a.blanked[name] = fmt.Sprintf("table %s lacks the values that were written to its column %s, which has been dropped or renamed",
			name, strings.Join(lost, " and "))
		loss := Remedies{Path: a.Plan.Args()}.Loss(name, TableRecord{}, a.blanked[name])
		loss.Instead = "give a renamed column its name back, or, " + loss.Instead
		losses = append(losses, loss)
	}
	return losses
}

func (r *TableRecord) setColumns(ports []string, edited bool) {
	if !edited && !r.Reloaded {
		r.Orphans = union(r.Orphans, r.Columns)
	}
	r.Columns, r.Orphans = ports, slices.DeleteFunc(slices.Clone(r.Orphans), func(name string) bool { return slices.Contains(ports, name) })
}

// OrphanedValues finds the values that a replay would blank, since their field has left the source's schema.
// at picks the rows that it replaces, and is nil for all.
func OrphanedValues(ctx context.Context, plan *topology.Plan, target *topology.Target,
	checkpoints []*Checkpoint, at []sinks.Offsets) ([]Loss, error) {
	var orphans []string
	for _, c := range checkpoints {
		if c != nil {
			orphans = union(orphans, c.TablesFor(plan)[target.Name()].Orphans)
		}
	}
	table, counts := target.Sink.(sinks.ValueCounter)
	var losses []Loss
	for i := 0; counts && i < len(orphans); i++ {
		if rows, err := table.RowsWithValue(ctx, orphans[i], at); err != nil {
			return nil, err
		} else if rows > 0 {
			losses = append(losses, Loss{
				What: fmt.Sprintf("%d rows of table %s would lose their %s, which the source's schema no longer has",
					rows, target.Name(), orphans[i]),
				Instead: "list that field under the source's ports, or name a file that has it in schema", Flag: AcceptLoss,
			})
		}
	}
	return losses, nil
}
