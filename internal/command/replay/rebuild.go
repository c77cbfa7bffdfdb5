package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"streamer/internal/connect"
	"streamer/internal/engine"
	"streamer/internal/engine/flow"
	"streamer/internal/engine/ledger"
	"streamer/sinks"
	"streamer/topology"
)

const rebuildFlag = "--rebuild"

// Rebuild runs everything again, as a new generation with topics and tables of its own, and then swaps that in.
//
//  1. It follows the live feed, never ahead of it, until little is left.
//  2. The live feed holds its sources, finishes what it has read, and is fenced.
//  3. The rebuild reads up to the very offsets at which that stopped, so that target topics miss and repeat nothing.
//  4. The UUIDs of the new tables go into the ledger. From here on there is no way back.
//  5. The tables change places, the ledger names the new generation, and the live processes go on from its checkpoints.
func Rebuild(ctx context.Context, t *topology.Topology, services *connect.Services, options Options) (engine.Report, error) {
	s, err := open(ctx, t, services, options)
	if err != nil {
		return engine.Report{}, err
	}
	return s.carryOut(ctx, rebuildFlag, s.beginRebuild)
}

// rebuilding is what a rebuild knows of today's plan and the live feed.
type rebuilding struct {
	*session
	plan        *topology.Plan
	checkpoints []*engine.Checkpoint
	running     bool
}

func (s *session) beginRebuild(ctx context.Context) error {
	job := s.newJob(rebuildFlag)
	r, err := s.rebuilding(ctx, job)
	if err != nil {
		return err
	}
	job.Shards, job.LossAccepted = cmp.Or(r.plan.Shards, job.Shards), s.AcceptLoss
	found := Outline{Shards: job.Shards}
	if err := r.findShadows(ctx, job, &found); err != nil {
		return err
	}
	filled := slices.ContainsFunc(found.Tables, func(t Table) bool { return t.Rows > 0 })
	for _, source := range r.plan.Sources {
		loss, err := r.findStarts(ctx, job, source, filled)
		if err := cmp.Or(err, s.accept(loss, &found)); err != nil {
			return err
		}
	}
	for _, target := range r.plan.Targets {
		loss, err := r.foreignRows(ctx, target)
		if err := cmp.Or(err, s.accept(loss, &found)); err != nil {
			return err
		}
	}
	detour, err := r.detour(ctx, false)
	if err != nil {
		return err
	}
	found.Records = offsetsBetween(job.Starts, detour.Ends)
	if _, found.DeadLetters, err = s.sweep(ctx, s.live.Ledger, 0, ledger.Filter{}, func(*sinks.Letter) {}); err != nil {
		return err
	}
	if s.outline(found); s.DryRun {
		return nil
	}
	for _, shadow := range job.Shadows {
		// What has this number's name is left from a ledger that was lost.
		if err := shadow.Drop(ctx, s.services.ClickHouse); err != nil {
			return err
		}
	}
	return s.enter(ctx, job)
}

// accept refuses a loss, if there is one, unless the user has accepted it.
func (s *session) accept(loss string, found *Outline) error {
	if loss == "" {
		return nil
	}
	if !s.AcceptLoss {
		return refuse("%s, so a rebuild would lose rows; replay a range instead, or add --accept-loss", loss)
	}
	found.Notes = append(found.Notes, loss+", so the rebuild loses rows")
	return nil
}

func (s *session) rebuilding(ctx context.Context, job *ledger.Job) (r *rebuilding, err error) {
	r = &rebuilding{session: s}
	if r.plan, err = s.plan(ctx, job); err == nil {
		err = r.look(ctx)
	}
	return r, err
}

func (r *rebuilding) look(ctx context.Context) (err error) {
	if r.running, err = r.live.Running(ctx); err == nil {
		r.checkpoints, err = r.live.Checkpoints(ctx)
	}
	return err
}

func (r *rebuilding) findShadows(ctx context.Context, job *ledger.Job, found *Outline) error {
	warehouse := r.services.ClickHouse
	for _, target := range r.plan.Targets {
		if target.Table == nil {
			found.Notes = append(found.Notes, target.Name()+" is not written")
			continue
		}
		if r.t.LooksUp(target.Name()) {
			found.Notes = append(found.Notes,
				fmt.Sprintf("lookups read the old rows of %s until the swap; if those change, rebuild a second time", target.Name()))
		}
		existing, err := warehouse.Table(ctx, target.Name())
		line := Table{Name: target.Name()}
		if existing != nil {
			line.Rows, err = countRows(ctx, warehouse, existing)
			for _, view := range cmp.Or(existing.Inner, existing).Views {
				found.Notes = append(found.Notes,
					fmt.Sprintf("the materialized view %s does not see the rebuilt rows; fill its table again afterwards", view.Name))
			}
		}
		if err != nil {
			return err
		}
		job.Shadows, found.Tables = append(job.Shadows, sinks.Shadow{Table: target.Name(), Generation: job.Number}), append(found.Tables, line)
	}
	for _, c := range r.checkpoints {
		if c == nil || c.Warehouse == "" || len(job.Shadows) == 0 {
			continue
		}
		if r.running && c.Logic != r.t.Digest {
			found.Notes = append(found.Notes, fmt.Sprintf("running processes will load %s again, and stop if theirs is not this version", r.t.Path))
		}
		identity, err := warehouse.Identity(ctx)
		if err == nil && identity != c.Warehouse {
			err = refuse("%s feeds another ClickHouse database; give this topology another name, or run: streamer reset %s", r.t.Name, r.t.Path)
		}
		return err
	}
	return nil
}

// findStarts finds where a source is read from. It also says what the tables were built from that is gone, if anything.
func (r *rebuilding) findStarts(ctx context.Context, job *ledger.Job, source *topology.Source, filled bool) (loss string, err error) {
	if source.Bounded {
		return r.earlierLoads(source), nil
	}
	topic, read := source.Topic, engine.ProgressOf(r.checkpoints, source.Step, source.Topic)
	held, err := r.extentOf(ctx, topic)
	starts := held.starts
	if err == nil && !source.Start.Time.IsZero() {
		starts, err = r.services.Kafka.OffsetsAt(ctx, topic, source.Start.Time)
	}
	if err != nil {
		return "", err
	}
	for p, end := range held.ends {
		start := starts[p]
		first, known := r.earliest(read, p)
		_, replayed := r.live.Ledger.Replayed[topic][int32(p)]
		if known && (source.Start.Latest || replayed && first < read.Partitions[int32(p)].First) {
			start = first
		} else if source.Start.Latest && len(read.Partitions) == 0 {
			start = end
		}
		// With no checkpoint, as after a reset, the tables may have rows of any record that there has been.
		if oldest := held.starts[p]; start <= oldest && first < oldest && (known || filled && r.live.Shards == 0) {
			loss = fmt.Sprintf("partition %d of %s no longer holds the offsets %d-%d, which the tables were built from", p, topic, first, oldest-1)
		} else if at := read.Partitions[int32(p)].Offset; at > end {
			loss = fmt.Sprintf("partition %d of %s was read up to offset %d, and has since been cut or made anew", p, topic, at)
		}
		job.Starts[source.Step] = append(job.Starts[source.Step], ledger.Start{Offset: max(start, held.starts[p])})
	}
	compacted, err := r.services.Kafka.Compacted(ctx, topic)
	if compacted && filled && (!source.Keyed || r.feeds(source, func(t *topology.Target) bool { return t.Dimension != nil })) {
		loss = fmt.Sprintf("%s is compacted, and may have dropped older records that the tables were built from", topic)
	}
	return loss, err
}

func (r *rebuilding) earlierLoads(source *topology.Source) (loss string) {
	if len(r.checkpoints) > 0 && r.checkpoints[0] != nil && r.checkpoints[0].Run.Number > 1 &&
		r.feeds(source, func(t *topology.Target) bool { return !t.Whole() }) {
		return fmt.Sprintf("step %s may no longer give the rows of its earlier runs, which the tables were built from", source.Step)
	}
	return ""
}

// feeds reports whether a source's rows can reach a table of some kind.
func (r *rebuilding) feeds(source *topology.Source, kind func(*topology.Target) bool) bool {
	reached := flow.Downstream(r.plan, source.Step)
	return slices.ContainsFunc(r.plan.Targets, func(t *topology.Target) bool { return t.Table != nil && reached[t.Node.Step] && kind(t) })
}

// detour returns the ends of the next pass: where the live feed stands. If that is stopped, and writes nothing but
// tables that no lookup reads, the rebuild may as well read all there is.
func (r *rebuilding) detour(ctx context.Context, last bool) (engine.Detour, error) {
	detour := engine.Detour{Ends: map[string][]int64{}, Quiet: map[string][]int32{}}
	follows := last || r.running ||
		slices.ContainsFunc(r.plan.Targets, func(t *topology.Target) bool { return t.Table == nil || r.t.LooksUp(t.Name()) })
	for _, source := range r.plan.Sources {
		if source.Bounded {
			continue
		}
		held, err := r.extentOf(ctx, source.Topic)
		if err != nil {
			return detour, err
		}
		read := engine.ProgressOf(r.checkpoints, source.Step, source.Topic).Partitions
		for p, end := range held.ends {
			progress := read[int32(p)]
			if (end == held.starts[p] || progress.Offset >= end) && source.Quiet(progress, time.Now()) {
				detour.Quiet[source.Step] = append(detour.Quiet[source.Step], int32(p))
			}
			if follows && len(read) > 0 {
				end = min(end, progress.Offset)
			}
			detour.Ends[source.Step] = append(detour.Ends[source.Step], end)
		}
	}
	if len(r.checkpoints) > 0 && r.checkpoints[0] != nil {
		detour.Spools = r.checkpoints[0].Spools
	}
	return detour, nil
}

func (s *session) advanceRebuild(ctx context.Context) error {
	warehouse := s.services.ClickHouse
	if !irrevocable(s.job) {
		if err := s.build(ctx); err != nil {
			return errors.Join(err, s.release(ctx))
		}
	}
	if s.job.Phase != ledger.Replacing {
		return nil
	}
	// The live feed is waiting, so an interruption would do more harm than the few steps that are left.
	ctx = context.WithoutCancel(ctx)
	for _, shadow := range s.job.Shadows {
		if err := shadow.Swap(ctx, warehouse); err != nil {
			return fmt.Errorf("table %s: %w", shadow.Table, err)
		}
		s.reach("replaced")
	}
	return s.moveTo(ctx, ledger.Cleaning, func(l *ledger.Ledger) {
		*l = ledger.Ledger{Numbers: l.Numbers, Generation: s.job.Number, Logic: s.job.Logic, Job: l.Job}
	})
}

const releaseTimeout = 5 * time.Second

// release lets the live feed go on after a failure, unless the ledger has come to Replacing after all.
func (s *session) release(ctx context.Context) error {
	if s.job.Phase == ledger.Running {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	_, err := s.live.Store().Update(ctx, func(l *ledger.Ledger) error {
		if l.Job != nil && l.Job.Owner == s.job.Owner && !irrevocable(l.Job) {
			l.Job.Phase = ledger.Running
		}
		return nil
	})
	return err
}

// build takes the job up to Replacing.
func (s *session) build(ctx context.Context) error {
	r, err := s.rebuilding(ctx, s.job)
	for _, shadow := range s.job.Shadows {
		if err == nil {
			err = shadow.Create(ctx, s.services.ClickHouse)
		}
	}
	var reached engine.Detour
	if err == nil && s.job.Phase == ledger.Running {
		reached, err = r.catchUp(ctx)
	}
	if err == nil {
		err = r.stopLive(ctx)
	}
	if err != nil {
		return err
	}
	last, err := r.detour(ctx, true)
	if err == nil && (reached.Ends == nil || offsetsLeft(reached, last) > 0 || !maps.Equal(reached.Spools, last.Spools)) {
		err = s.pass(ctx, last)
	}
	if err == nil {
		err = engine.Outwait(ctx, s.services.ClickHouse, r.checkpoints)
	}
	for i := 0; err == nil && i < len(s.job.Shadows); i++ {
		err = s.job.Shadows[i].Ready(ctx, s.services.ClickHouse)
	}
	if err == nil {
		err = r.refuseNewWriters(ctx)
	}
	if err != nil {
		return err
	}
	return s.moveTo(ctx, ledger.Replacing, nil)
}

func offsetsLeft(reached, next engine.Detour) (left int64) {
	for step, ends := range next.Ends {
		for p, end := range ends {
			if p < len(reached.Ends[step]) {
				end -= reached.Ends[step][p]
			}
			left += max(end, 0)
		}
	}
	return left
}

// shortPause is how long the live feed may be expected to stand still while the rebuild reads what is left.
const shortPause = 2 * time.Second

// catchUp runs passes until the rest is short, or no longer shrinks. It returns the last.
func (r *rebuilding) catchUp(ctx context.Context) (reached engine.Detour, err error) {
	var read int64
	var took time.Duration
	for {
		next, err := r.detour(ctx, false)
		if err != nil {
			return reached, err
		}
		left := offsetsLeft(reached, next)
		if reached.Ends == nil {
			left = offsetsBetween(r.job.Starts, next.Ends)
		} else if left >= read || float64(left)/float64(read)*took.Seconds() < shortPause.Seconds() {
			return reached, nil
		}
		// A dimension takes its surrogates from the live table, which must have those of these records by now.
		if slices.ContainsFunc(r.plan.Targets, func(t *topology.Target) bool { return t.Dimension != nil }) {
			if err := r.drainLive(ctx, func(int, *engine.Checkpoint) bool { return true }); err != nil {
				return reached, err
			}
		}
		began := time.Now()
		next.Rate = r.Rate
		if err := cmp.Or(r.pass(ctx, next), r.look(ctx)); err != nil {
			return reached, err
		}
		reached, read, took = next, left, time.Since(began)
	}
}

func (r *rebuilding) drainLive(ctx context.Context, met func(int, *engine.Checkpoint) bool) error {
	if err := r.live.Drain(ctx, met); !errors.Is(err, engine.ErrStopped) {
		return err
	}
	return nil
}

// stopLive drains and fences the live generation, and takes its last checkpoints.
func (r *rebuilding) stopLive(ctx context.Context) (err error) {
	if r.job.Phase != ledger.Fencing {
		if err := r.moveTo(ctx, ledger.Holding, nil); err != nil {
			return err
		}
		// A feed may have begun its first run meanwhile.
		if err := r.refresh(ctx); err != nil {
			return err
		}
		if err := r.drainLive(ctx, func(_ int, c *engine.Checkpoint) bool { return c.HeldBy == r.job.Number }); err != nil {
			return err
		}
		if err := r.moveTo(ctx, ledger.Fencing, nil); err != nil {
			return err
		}
	}
	r.checkpoints, err = r.live.Fence(ctx)
	return err
}
