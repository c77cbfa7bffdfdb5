package replay

import (
	"maps"
	"slices"
	"strings"

	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
	"streamer/topology"
)

// bookmarks returns those with which the targets that a rebuild does not write go on, in the next generation's shard 0.
func (r *rebuilding) bookmarks() map[string]string {
	bookmarks := map[string]string{}
	for _, target := range r.plan.Targets {
		var lines []string
		for _, c := range r.checkpoints {
			if c != nil && c.Bookmarks[target.Node.Step] != "" {
				lines = append(lines, c.Bookmarks[target.Node.Step])
			}
		}
		if len(lines) > 0 && !isRebuilt(target) && !r.keepsOtherRows(target) {
			bookmarks[target.Node.Step] = strings.Join(lines, "\n")
		}
	}
	return bookmarks
}

// keepsOtherRows reports whether a target has kept rows from run to run that do not fit it as it is now.
func (r *rebuilding) keepsOtherRows(target *topology.Target) bool {
	if len(r.checkpoints) == 0 || r.checkpoints[0] == nil || target.Input.Bounded || !target.Whole() || isRebuilt(target) {
		return false
	}
	was := r.checkpoints[0].Fingerprints[target.Node.Name]
	return was != "" && was != flow.Fingerprints(r.plan)[target.Node.Name]
}

// keptRows finds the rows that files and folders have kept, and that the next generation could not go on with.
func (r *rebuilding) keptRows() (losses []deployment.Loss) {
	for _, target := range r.plan.Targets {
		if r.keepsOtherRows(target) {
			losses = append(losses, loss("keep that target as it was, and add another for the new rows; "+
				"or to write all that the topics hold, run streamer reset",
				"%s has its rows in another layout or file, and a rebuild does not write it, so it would have only the rows from now on", target.Name()))
		}
	}
	_, held := deployment.HeldRows(r.plan, r.checkpoints)
	for _, step := range slices.Sorted(maps.Keys(held)) {
		if held[step] > 0 || r.running {
			losses = append(losses, loss("first stop the feed; if it has been killed, run its old file once with --until-end",
				"the rows of step %s that are not in a file of its folder yet would be lost", step))
		}
	}
	return losses
}
