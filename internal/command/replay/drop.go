package replay

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"streamer/internal/connect"
	"streamer/internal/engine/deployment"
	"streamer/internal/engine/ledger"
	"streamer/sinks"
	"streamer/topology"
)

// Drop settles the dead letters that meet a filter without running them, and returns how many those are.
func Drop(ctx context.Context, t *topology.Topology, services *connect.Services, filter ledger.Filter, options Options) (int64, error) {
	s, err := open(ctx, t, services, options)
	switch {
	case err != nil:
		return 0, err
	case s.live.Ledger.Job != nil:
		return 0, s.unfinished(s.live.Ledger.Job)
	case s.live.Ledger.Redrive != nil:
		return 0, s.unfinishedRedrive()
	}
	view, err := s.view(ctx)
	if err != nil {
		return 0, err
	}
	view.Dropped = slices.Clone(view.Dropped)
	causes := map[string]int{}
	selection, count, err := s.selectLetters(ctx, view, view.Numbers+1, filter, func(l *sinks.Letter) {
		view.NoteDropped(l)
		causes[fmt.Sprintf("at step %s with %s", l.Step, l.Code)]++
	})
	if err != nil || count == 0 {
		return 0, err
	}
	var parts []string
	for _, cause := range slices.Sorted(maps.Keys(causes)) {
		parts = append(parts, fmt.Sprintf("%d %s", causes[cause], cause))
	}
	_, err = s.guard(&ledger.Job{}, []deployment.Loss{loss("mend the cause, and run: streamer dlq redrive "+t.Args(),
		"%d dead letters would be dropped, and their rows left out: %s", count, strings.Join(parts, ", and "))})
	if err != nil {
		return 0, err
	} else if s.DryRun {
		return count, nil
	}
	view.Settled = append(slices.Clip(view.Settled), *selection)
	if _, err = s.record(ctx, view, nil); err != nil {
		return 0, err
	}
	s.tidy(ctx)
	return count, nil
}
