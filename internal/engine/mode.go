package engine

import (
	"context"
	"time"

	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
	"streamer/internal/engine/ledger"
	"streamer/internal/sources"
	"streamer/topology"
)

// mode is what a run is for: the live feed, a redrive with no feed to serve it, a pass of a replay, or a deploy. It makes
// the parts in which those differ, so that a shard's loop is the same for all.
// Only locate and resumesAfter change it, between runs.
type mode interface {
	duties() duties
	// locate returns the deployment to run, and the topology to run it with.
	locate(ctx context.Context, t *topology.Topology) (*deployment.Deployment, *topology.Topology, error)
	// permit returns an error if the ledger says that the run must end.
	permit(l *ledger.Ledger, t *topology.Topology) error
	// resumesAfter reports whether a run that has ended for some cause is to be started again.
	resumesAfter(ctx context.Context, t *topology.Topology, cause error) bool

	// seed adjusts the checkpoint that a restored shard goes on from.
	seed(shard int, c *deployment.Checkpoint)
	newIntake(s *shard) intake
	// reading says how a partition is read.
	reading(r *run, source *topology.Source, partition int) reading
	// now is the time up to which quiet sources are known to have been so.
	now() time.Time
	// writes reports whether the run writes a target at all, and scope which of a step's rows count; nil is all of them.
	writes(target *topology.Target) bool
	scope(plan *topology.Plan, step string) *scope
}

// duties is what a mode takes on.
type duties struct {
	catalog topology.Catalog
	// shards overrides the number of a new deployment's shards.
	shards int
	// ownsRun is true if it begins and ends a RunRecord, and isJob if it has a deployment of its own, with a single run.
	ownsRun, isJob bool
	// readsTopics and loads say which sources it reads.
	readsTopics, loads bool
}

func (p *process) chooseMode() mode {
	if p.options.Replay != nil {
		return &replayMode{kafka: p.services.Kafka, pass: p.options.Replay}
	}
	if p.options.Deploy != nil {
		return &restMode{liveMode: liveMode{kafka: p.services.Kafka}, job: p.options.Deploy, reads: p.options.UntilEnd}
	}
	return &liveMode{kafka: p.services.Kafka, monitor: p.monitor, redriveOnly: p.options.RedriveOnly}
}

// intake is where a shard's new rows come from. It belongs to the goroutine that processes rows.
type intake interface {
	// take runs up to limit rows through the flow. behind is the slowest watermark of the other shards.
	take(ctx context.Context, limit int, behind int64) (taken, error)
	// standsStill reports whether the sources are not being read. Any goroutine may call it.
	standsStill() bool
	// save puts its place into a checkpoint, and reports whether that has changed.
	save(c *deployment.Checkpoint) (moved bool)
}

// taken is what one call of intake.take has done.
type taken struct {
	rows int
	// worked is true if there may be more to do at once, and paused if the sources were held back for others' sake.
	worked, paused bool
	// urgent asks for a commit without the usual wait.
	urgent bool
}

// reading is how one partition is read.
type reading struct {
	// start, if set, is where a partition that has no progress yet begins.
	start *sources.Progress
	end   int64
	// stamp goes into the version of each row.
	stamp uint64
	// again keeps to the corrections of timestamps that start has, so that rows get the versions that they had.
	again bool
	// endMark, if set, gives the watermark once the end is reached. The clock then has no say in it.
	endMark func(*sources.Progress) flow.Mark
	// stragglers are those that the live feed has taken.
	stragglers *sources.Stragglers
}

func (how reading) prepare(p *sources.Progress) {
	p.Again, p.Stragglers = how.again, p.Stragglers.With(how.stragglers)
}

// endIn returns a partition's end. One that came after the ends were taken is not read.
func endIn(ends []int64, partition int) int64 {
	if partition < len(ends) {
		return ends[partition]
	}
	return 0
}
