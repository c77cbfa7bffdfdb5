package deployment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"streamer/internal/engine/ledger"
	"streamer/internal/kafka"
	"streamer/sinks"
	"streamer/topology"
)

// ResetOptions is how a feed is reset.
type ResetOptions struct {
	// Force drops rows and state that cannot be made again.
	Force bool
	// Moved resets a feed whose store is gone for good, and has been replaced by the one that the topology now reaches.
	Moved bool
}

// Reset is a reset that has been planned.
type Reset struct {
	// Notes say what it forgets, and what that does to the next run.
	Notes []string

	deployment *Deployment
	t          *topology.Topology
	options    ResetOptions
}

// PlanReset refuses a reset that would lose what the options do not accept. It changes nothing.
func (d *Deployment) PlanReset(ctx context.Context, t *topology.Topology, stores sinks.Stores, options ResetOptions) (*Reset, error) {
	r := &Reset{deployment: d, t: t, options: options}
	checkpoints, err := d.Checkpoints(ctx)
	if err != nil && !options.Force {
		return nil, err
	}
	if err := r.checkStores(ctx, stores, checkpoints); err != nil {
		return nil, err
	}
	r.Notes, err = r.guard(ctx, checkpoints)
	return r, err
}

func (r *Reset) checkStores(ctx context.Context, stores sinks.Stores, checkpoints []*Checkpoint) error {
	d := r.deployment
	for _, store := range stores {
		// No feed writes to a store of no identity, so this tells whether it writes to that kind at all.
		if r.options.Moved || d.Stranger([]StoreIdentity{{Store: store}}, checkpoints) == nil {
			continue
		}
		identity, err := store.Identity(ctx)
		if err != nil {
			return fmt.Errorf("cannot tell whether %s feeds this %s: %w", d.Name, store.Noun(), err)
		}
		if d.Stranger([]StoreIdentity{{store, identity}}, checkpoints) != nil {
			return Refusal{fmt.Sprintf("%s feeds another %s, and that feed is not reset from here; give this topology another name",
				d.Name, store.Noun())}
		}
	}
	return nil
}

func (r *Reset) guard(ctx context.Context, checkpoints []*Checkpoint) (notes []string, err error) {
	d, path := r.deployment, r.t.Args()
	if job := d.Ledger.Job; job != nil {
		return nil, Refusal{fmt.Sprintf("a %s of %s has not ended; run: %s, or give it up with: streamer replay %s --cancel",
			job.Noun(), d.Name, job.Command(path), path)}
	}
	if member, running, err := d.Rival(ctx, "any"); err != nil || running {
		return nil, cmp.Or(err, error(Refusal{fmt.Sprintf("%s is running in %s; stop it first (a killed process counts for another %s)",
			d.Name, member, DefaultSession)}))
	}
	losses := unfiled(heldRows(checkpoints), "run: streamer run "+path+" --until-end", func(string) string { return Force })
	passed := int64(0)
	for _, c := range checkpoints {
		if passed += c.Passed(); c != nil && c.Undelivered() {
			losses = append(losses, Loss{
				What:    d.Name + " has committed rows that are not in their tables yet",
				Instead: "run: streamer run " + path + " --until-end", Flag: Force,
			})
		}
	}
	gone, err := r.goneRecords(ctx, ReadOf(checkpoints))
	if err != nil {
		return nil, err
	}
	for _, step := range r.t.Outline() {
		if rows := stateOf(step.Name, checkpoints); rows > 0 && gone != "" && !step.Traits.Reads && !step.Traits.Writes {
			losses = append(losses, Loss{
				What:    fmt.Sprintf("the state of step %s was made from %d rows, and cannot be made again, as %s", step.Name, rows, gone),
				Instead: "leave the feed as it is", Flag: Force,
			})
		} else if rows > 0 {
			notes = append(notes, fmt.Sprintf("step %s forgets its state, which was made from %d rows", step.Name, rows))
		}
	}
	if passed > 0 {
		notes = append(notes,
			fmt.Sprintf("the next run reads the topics again, where %d records have been read; target topics get their rows again, "+
				"and it is refused until each table and folder is emptied that it could leave wrong", passed))
	}
	var consent Consent
	if r.options.Force {
		consent = Consent{Force}
	}
	accepted, err := consent.Guard(losses...)
	return append(notes, accepted...), err
}

// goneRecords names records that were read, and that their topic no longer has.
func (r *Reset) goneRecords(ctx context.Context, all map[string]ledger.Read) (string, error) {
	client := r.deployment.kafka
	lost, err := lostOf(ctx, client, all)
	for topic := range lost {
		return topic + " has been deleted, cut or made anew", nil
	}
	for topic, read := range all {
		starts, startErr := client.StartOffsets(ctx, topic)
		if !errors.Is(startErr, kafka.ErrNoTopic) {
			err = cmp.Or(err, startErr)
		}
		for p, progress := range read.Partitions {
			if int(p) < len(starts) && min(starts[p], progress.Offset) > progress.First {
				return fmt.Sprintf("partition %d of %s no longer holds the offsets %d-%d", p, topic, progress.First, starts[p]-1), nil
			}
		}
	}
	return "", err
}

// Do forgets the feed's offsets and state. Its tables and dead letters stay, and the ledger keeps what those were made from.
func (r *Reset) Do(ctx context.Context) error {
	d := r.deployment
	// A frozen owner that wakes must not commit into the next deployment.
	checkpoints, err := d.Fence(ctx)
	if err != nil && !r.options.Force {
		return err
	}
	if _, err := r.guard(ctx, checkpoints); err != nil {
		return err
	}
	if d.Shards > 0 || d.Ledger.Feed != nil {
		if err := r.remember(ctx, checkpoints); err != nil {
			return err
		}
	}
	if err := d.Remove(ctx); err != nil {
		return fmt.Errorf("the reset is incomplete, so repeat it before the next run: %w", err)
	}
	return d.kafka.DeleteGroup(ctx, d.Name)
}

func (r *Reset) remember(ctx context.Context, checkpoints []*Checkpoint) error {
	d, all := r.deployment, ReadOf(checkpoints)
	lost, err := d.Reused(ctx, checkpoints)
	if err == nil {
		err = d.Store().Create(ctx)
	}
	if err != nil {
		return err
	}
	letters, err := d.kafka.EndOffsets(ctx, r.t.DeadLetters, false)
	if err != nil && !errors.Is(err, kafka.ErrNoTopic) {
		return err
	}
	_, err = d.Store().Update(ctx, func(l *ledger.Ledger) error {
		l.Adopt(d.Ledger)
		l.EndRedrive(Places(checkpoints))
		former := &ledger.Former{Feed: *entered(*cmp.Or(l.Feed, ledger.NewFeed(d.Shards)), r.t, maps.Collect(slices.All(checkpoints)))}
		for _, c := range checkpoints {
			if c != nil {
				former.Feed.ID = cmp.Or(c.Deployment, former.Feed.ID)
			}
		}
		if len(checkpoints) > 0 && !slices.Contains(checkpoints, nil) {
			former.Read, former.Logic = all, checkpoints[0].Logic
		}
		for topic, read := range all {
			for p, progress := range read.Partitions {
				if first, known := l.Replayed[topic][p]; !known || progress.First < first {
					l.Replayed.Set(topic, p, progress.First)
				}
			}
		}
		former.LettersBefore, former.Time = letters, time.Now()
		l.Feed, l.Former, l.Reused, l.Backfilled = nil, former, lost, nil
		l.Tables = ledger.Tables{}
		return nil
	})
	return err
}
