package replay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"streamer/internal/engine"
	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
	"streamer/topology"
)

// DeployPlan is what a deploy is going to do.
type DeployPlan struct {
	// From and To count the shards. From is 0 for a feed that has never run.
	From    int          `json:"shards_from"`
	To      int          `json:"shards_to"`
	Running bool         `json:"running"`
	Steps   []DeployStep `json:"steps,omitempty"`
	// Kept names the targets that stay as they are.
	Kept  []string `json:"kept,omitempty"`
	Notes []string `json:"notes,omitempty"`
}

// DeployStep is a step whose state is moved.
type DeployStep struct {
	Step       string `json:"step"`
	StateBytes int64  `json:"state_bytes"`
}

// Changes reports whether there is anything to do.
func (p DeployPlan) Changes() bool { return p.From != 0 && p.From != p.To }

// outline plans the deploy, or refuses it. It changes nothing.
func (d *deploying) outline(ctx context.Context) (found DeployPlan, err error) {
	if found = (DeployPlan{From: d.live.Shards, To: d.t.Shards}); found.To == 0 {
		found.To = found.From
	}
	if err := d.findDeployed(ctx, found.Changes()); err != nil {
		return found, err
	}
	if found.From != 0 {
		if found.Running, err = d.live.Running(ctx); err != nil {
			return found, err
		}
	}
	if err := d.admit(ctx, found.Running); err != nil || !found.Changes() {
		return found, err
	}
	switch {
	case d.live.Ledger.Redrive != nil:
		return found, d.unfinishedRedrive()
	case found.Running && slices.ContainsFunc(d.checkpoints, func(c *deployment.Checkpoint) bool { return c != nil && c.Format == 1 }):
		return found, refuse("%s is running in an earlier release, which cannot change over; stop it first", d.t.Name)
	}
	for _, step := range d.plan.Steps {
		line := DeployStep{Step: step.Name}
		for _, c := range d.checkpoints {
			if c != nil {
				line.StateBytes += c.StepBytes[step.Name]
			}
		}
		if line.StateBytes > 0 {
			found.Steps = append(found.Steps, line)
		}
	}
	for _, target := range d.plan.Targets {
		found.Kept = append(found.Kept, target.Name())
	}
	found.Notes, err = d.notes(ctx, found)
	return found, err
}

// findDeployed loads the file with the shards that the feed has, said or left out as it was.
func (d *deploying) findDeployed(ctx context.Context, changes bool) error {
	if d.deployed = d.t; !changes {
		return nil
	}
	last, err := d.live.ReadCheckpoint(ctx, 0, false)
	if err == nil {
		d.deployed, err = d.t.WithShards(0)
	}
	if err == nil && (last == nil || last.Logic != d.deployed.Digest) {
		d.deployed, err = d.t.WithShards(d.live.Shards)
	}
	return err
}

// admit refuses what a run would, but for the shards.
func (d *deploying) admit(ctx context.Context, running bool) error {
	plan, err := d.deployed.Plan(ctx, topology.Catalog{Services: d.services})
	if err != nil {
		return err
	}
	stores, err := deployment.Identify(ctx, plan, d.stores)
	if err == nil {
		err = d.refresh(ctx)
	}
	if err != nil {
		return err
	} else if job := d.live.Ledger.Job; d.job != nil && (job == nil || job.Owner != d.job.Owner) {
		return engine.ErrTakenOver
	}
	admission, err := d.live.NewAdmission(ctx, plan, stores)
	if d.plan, d.checkpoints, admission.Running = admission.Plan, admission.Checkpoints, running; err == nil {
		_, err = admission.Decide(ctx, nil)
	}
	switch {
	case errors.Is(err, deployment.ErrRefused) && d.deployed != d.t:
		return fmt.Errorf("%w\nA deploy changes only the shards. A rebuild changes those too; "+
			"any other way out comes first, with shards: %d in the file, and the deploy after it", err, d.live.Shards)
	case errors.Is(err, deployment.ErrRefused):
		return fmt.Errorf("%w\nA deploy changes only the shards, so this is for streamer run or replay", err)
	case err != nil || d.deployed == d.t:
		return err
	}
	if first := d.checkpoints[0]; !first.HasLoaded() && slices.ContainsFunc(d.plan.Sources, func(s *topology.Source) bool { return s.Bounded }) {
		return refuse("%s has not read its files and queries to their end; let it, or if it has stopped, %s", d.t.Name, d.runFirst())
	}
	return nil
}

func (d *deploying) runFirst() string {
	return fmt.Sprintf("put shards: %d back, run: streamer run %s --until-end, and then deploy", d.live.Shards, d.t.Args())
}

func (d *deploying) notes(ctx context.Context, found DeployPlan) (notes []string, err error) {
	note := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	resharding := deployment.Resharding{Before: d.checkpoints, Was: d.plan, Shards: found.To}
	for _, source := range d.plan.Sources {
		if together := resharding.Source(source.Step, source.Topic).Together; together != nil && slices.Min(together) < found.To {
			note("at most %d shards go on reading %s, as the state of step %s does not tell the partitions apart; later steps use all",
				slices.Min(together), source.Topic, source.Step)
		}
	}
	resharded, err := d.plan.Resharded(ctx)
	if err != nil {
		return nil, err
	}
	was, is, moved := flow.Fingerprints(d.plan), flow.Fingerprints(resharded), map[string]bool{}
	for node, digest := range is {
		if digest != was[node] && found.To > 1 {
			moved[flow.StepOf(node)] = true
		}
	}
	for _, step := range slices.Sorted(maps.Keys(moved)) {
		note("the rows of step %s cross shards once more from now on, as its state is placed by their key", step)
	}
	if (d.plan.DependsOnArrival() || d.plan.MayShowOrder() && flow.SpreadsByKey(d.plan)) && found.To > found.From {
		note("some results may go by the order of arrival, and more shards keep that only for rows that take the same way")
	}
	if d.mayQueue() {
		note("if rows wait in a lookup, the old shards first read the topics on to their ends")
	}
	if found.Running {
		note("running processes stand still while the state moves; they then load %s again, and stop if theirs is not this version", d.t.Path)
	}
	return notes, nil
}
