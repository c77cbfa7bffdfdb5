package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
	"streamer/internal/retry"
	"streamer/topology"
)

const (
	standbyPoll = 250 * time.Millisecond
	// ledgerEvery is how often a process that stands by looks for a rebuild.
	ledgerEvery = 8 * standbyPoll
	// sessionSlack is how much longer than its session a killed process may count in the group.
	sessionSlack = 2 * time.Second
)

// errReadmit sends a process back to its start, to judge its plan again by what is deployed now.
var errReadmit = errors.New("another definition has run meanwhile")

// occupied is the error of a start that finds another definition running.
type occupied struct {
	deployment *deployment.Deployment
	plan       *topology.Plan
	rival      string
	// refusal is why the plan could not take over, as things stand.
	refusal error
}

func (o *occupied) Error() string {
	return fmt.Sprintf("%s is running in %s with another version of %s, other params or another release", o.plan.Name, o.rival, o.plan.Path)
}

// standBy waits until the processes of another definition have gone, or a rebuild has come, and then returns errReadmit.
// It counts as ready, so that a rolling update goes on, unless it would be refused in the end.
func (p *process) standBy(ctx context.Context, taken *occupied) error {
	plan, began := taken.plan, time.Now()
	report := Report{Plan: plan, Counts: flow.Counts{}, Loaded: -1, Standby: taken.Error()}
	if taken.refusal != nil {
		report.Waiting = "a rebuild or a deploy: " + taken.refusal.Error()
		p.options.Log.Warn("standing by, and cannot take over", "cause", taken.Error(), "refusal", taken.refusal)
	} else {
		p.options.Log.Warn("standing by, to take over once that has stopped", "cause", taken.Error())
	}
	if taken.refusal == nil && !p.options.UntilEnd && !plan.IsBatch() && !p.mode.duties().isJob {
		// The run that takes over finds on disk what these have read.
		var warm followers
		warm.start(ctx, newStateRoom(plan.Topology, p.options.Log), p.services.Kafka, taken.deployment, func() bool { return false })
		defer warm.stop()
	}
	// A run that is to end cannot wait for one that is not.
	impatient := p.options.UntilEnd && !plan.IsBatch()
	for waited := time.Duration(0); ; waited += standbyPoll {
		if report.Elapsed = time.Since(p.monitor.started); p.options.Progress != nil && waited%progressEvery == 0 {
			p.options.Progress(report)
		}
		if err := retry.Sleep(ctx, standbyPoll); err != nil {
			return err
		}
		switch rival, _, err := taken.deployment.Rival(ctx, plan.Digest); {
		case err != nil:
			return err
		case rival == "" || waited%ledgerEvery == 0 && p.mode.resumesAfter(ctx, plan.Topology, taken):
			return errReadmit
		case impatient && time.Since(began) > p.options.Session+sessionSlack:
			return errors.Join(deployment.Refusal{Reason: taken.Error() + ", and one name is one feed; stop that first"}, taken.refusal)
		}
	}
}
