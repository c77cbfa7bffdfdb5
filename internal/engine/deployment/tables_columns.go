package deployment

import (
	"fmt"
	"slices"
	"strings"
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
