package deployment

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"streamer/sinks"
	"streamer/topology"
)

// AcceptFile returns the flag that consents to a loss in a file or a folder.
func AcceptFile(target *topology.Target) string {
	return AcceptTable + " " + filepath.Base(target.Name())
}

// HeldRows returns, for each step that has written a folder, how many rows wait for their file. Those of the steps
// that write none in the plan are abandoned.
func HeldRows(plan *topology.Plan, checkpoints []*Checkpoint) (kept, abandoned map[string]int64) {
	kept, abandoned = map[string]int64{}, heldRows(checkpoints)
	for _, target := range plan.Targets {
		if _, isFolder := target.Sink.(sinks.Folder); isFolder {
			kept[target.Node.Step] = abandoned[target.Node.Step]
			delete(abandoned, target.Node.Step)
		}
	}
	return kept, abandoned
}

func heldRows(checkpoints []*Checkpoint) map[string]int64 {
	held := map[string]int64{}
	for _, c := range checkpoints {
		if c != nil {
			for step, rows := range c.Held {
				held[step] += rows
			}
		}
	}
	return held
}

// unfiled words the rows that wait for their file as losses. flag returns the consent to a step's.
func unfiled(held map[string]int64, instead string, flag func(step string) string) (losses []Loss) {
	for _, step := range slices.Sorted(maps.Keys(held)) {
		if held[step] > 0 {
			what := fmt.Sprintf("%d rows of step %s are not in a file of its folder yet, and would be lost", held[step], step)
			losses = append(losses, Loss{What: what, Instead: instead, Flag: flag(step)})
		}
	}
	return losses
}

// folders finds rows that would never reach their file, and files whose rows a first reading may write again.
func (a *Admission) folders(ctx context.Context) (losses []Loss, err error) {
	if _, abandoned := HeldRows(a.Plan, a.Checkpoints); !a.Running {
		losses = unfiled(abandoned, "put the file back as it was, run it once with --until-end, and then edit it again",
			func(step string) string { return DropQueued + " " + step })
	}
	for _, target := range a.Plan.Targets {
		folder, isFolder := target.Sink.(sinks.Folder)
		if !isFolder || len(a.unreadSources(target, a.Checkpoints)) == 0 {
			continue
		}
		files, err := folder.FilesSince(ctx, time.Time{})
		if err != nil {
			return nil, err
		} else if len(files) == 0 {
			continue
		}
		unread, err := a.stillUnread(ctx, target)
		if err != nil {
			return nil, err
		} else if len(unread) > 0 {
			losses = append(losses, Loss{
				What: fmt.Sprintf("%s has %d files that a feed has written, such as %s, and this run would read %s from its start, "+
					"which may write their rows again", target.Name(), len(files), files[0], unread[0].Name()),
				Instead: "move those files away, or write to another folder", Flag: AcceptFile(target),
			})
		}
	}
	return losses, nil
}

// filesOfLoad finds the files that a load has added to a target, if that is a folder.
func filesOfLoad(ctx context.Context, target *topology.Target, load Load) ([]Loss, error) {
	folder, isFolder := target.Sink.(sinks.Folder)
	if !isFolder {
		return nil, nil
	}
	files, err := folder.FilesSince(ctx, time.UnixMilli(load.Millis))
	if len(files) == 0 {
		return nil, err
	}
	return []Loss{{
		What:    fmt.Sprintf("%s has %d files of the last load, whose rows a new one may add again", target.Name(), len(files)),
		Instead: "first remove them: " + files[0] + " and those behind it", Flag: AcceptFile(target),
	}}, err
}
