package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"streamer/internal/engine/flow"
	"streamer/internal/kafka"
	"streamer/internal/retry"
	"streamer/topology"
)

const (
	mostDefaultShards = 8
	leastInterval     = 10 * time.Millisecond
)

// start plans the topology, and makes what it needs in Kafka and ClickHouse. It creates nothing for a plan that is refused.
func (p *process) start(ctx context.Context, t *topology.Topology) (*run, error) {
	deployment, t, err := p.findGeneration(ctx, t)
	if err != nil {
		return nil, err
	}
	catalog := p.options.Detour.Catalog()
	catalog.Services, catalog.Running = p.services, true
	plan, err := deployment.Plan(ctx, t, catalog)
	if err != nil {
		return nil, err
	}
	r := &run{process: p, Deployment: deployment, plan: plan, fingerprints: flow.Fingerprints(plan), partitions: map[string]*atomic.Int64{}}
	r.stateful, r.changes = len(r.fingerprints)+len(flow.LoadFingerprints(plan)) > 0, newChanges(p.services.Redis)
	r.clock.client = p.services.ClickHouse
	if err := r.heed(r.Ledger); err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) error{r.findSources, r.findWarehouse, r.admit, r.createTopics, r.Store().Create, r.createTargets} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	for _, note := range plan.LeftOut {
		p.options.Log.Warn(note)
	}
	r.board = newBoard(r.Shards)
	return r, nil
}

func (r *run) findSources(ctx context.Context) error {
	ends, total := map[string][]int64{}, 0
	for _, source := range r.plan.Sources {
		if source.Bounded {
			continue
		}
		offsets, known := r.ends[source.Topic]
		if !known {
			err := kafka.Wait(ctx, func() (err error) {
				offsets, err = r.kafka.EndOffsets(ctx, source.Topic, true)
				return err
			})
			if err != nil {
				return r.explainTopic(ctx, source, err)
			}
		}
		ends[source.Topic], r.partitions[source.Topic] = offsets, new(atomic.Int64)
		r.partitions[source.Topic].Store(int64(len(offsets)))
		total += len(offsets)
	}
	if r.options.UntilEnd || r.options.Detour != nil || isBatch(r.plan) && !r.options.Idle {
		r.ends = ends
	}
	r.fetchBytes = min(max(fetchBudget/max(total, 1), leastFetch), largestFetch)
	r.rowsAhead = max(rowsAhead/int64(max(total, 1)), leastRowsAhead)
	return nil
}

func (r *run) explainTopic(ctx context.Context, source *topology.Source, err error) error {
	if errors.Is(err, kafka.ErrNoTopic) {
		return source.TopicPos.Errorf("source %q: %v", source.Step, r.kafka.NoTopic(ctx, source.Topic))
	}
	return &flow.StepError{Step: source.Step, Err: err}
}

func (r *run) findWarehouse(ctx context.Context) error {
	if !slices.ContainsFunc(r.plan.Targets, func(t *topology.Target) bool { return t.Table != nil }) {
		return nil
	}
	return retry.Do(ctx, "clickhouse", func() (err error) {
		if r.warehouse, err = r.services.ClickHouse.Identity(ctx); err == nil {
			_, err = r.clock.sync(ctx)
		}
		return err
	})
}

// admit is repeated by each shard once it is fenced. Here it keeps a refused topology from disturbing one that runs.
func (r *run) admit(ctx context.Context) error {
	checkpoints, err := r.Checkpoints(ctx)
	for _, c := range checkpoints {
		err = cmp.Or(err, r.Admit(r.plan, r.warehouse, c))
	}
	if r.options.Detour != nil {
		r.current.Number = 1 // however often it is started
	} else if err == nil && r.current.Number == 0 {
		r.current, err = currentRun(r.plan, checkpoints)
		for _, advice := range advise(ctx, r.plan, r.services, checkpoints) {
			r.options.Log.Warn(advice)
		}
	}
	return err
}

func (r *run) createTopics(ctx context.Context) error {
	largestRecord, mostPartitions := 0, 1
	for topic := range r.partitions {
		size, err := r.maxMessageBytes(ctx, topic)
		if err != nil {
			return err
		}
		largestRecord, mostPartitions = max(largestRecord, size), max(mostPartitions, r.partitionsOf(topic))
	}
	// The checkpoint topic comes first, as it settles the shard count among processes that start together.
	shards := cmp.Or(r.Shards, r.plan.Shards, min(mostPartitions, mostDefaultShards))
	if r.options.Detour != nil {
		shards = cmp.Or(r.options.Detour.Job.Shards, shards)
	}
	checkpoints, err := r.ensureTopic(ctx, keptTopic(r.topic(checkpointTopic), shards, 2*chunkBytes))
	if err != nil {
		return err
	}
	r.Shards = checkpoints.partitions
	if r.Shards > 1 {
		r.stages = flow.Depth(r.plan)
	}
	// A row waits for one commit a stage.
	r.interval = max(r.plan.CommitEvery/time.Duration(r.stages+1), min(r.plan.CommitEvery, leastInterval))

	// A dead letter holds its record, and the row again as text.
	roomy := min(3*max(largestRecord, 1<<20)+1<<20, 1<<30)
	specs := []kafka.TopicSpec{keptTopic(r.topic(outboxTopic), r.Shards, 2*chunkBytes), keptTopic(r.plan.DeadLetters, r.Shards, roomy)}
	if r.stateful {
		specs = append(specs, keptTopic(r.topic(stateTopic), r.Shards, 2*chunkBytes))
	}
	if r.stages > 0 {
		specs = append(specs, keptTopic(r.topic(exchangeTopic), r.Shards, roomy))
	}
	if err := kafka.Wait(ctx, func() error { return r.kafka.EnsureTopics(ctx, specs...) }); err != nil {
		return err
	}
	r.letterTopic, err = r.describeTopic(ctx, r.plan.DeadLetters)
	return err
}

func (r *run) ensureTopic(ctx context.Context, spec kafka.TopicSpec) (outputTopic, error) {
	if err := kafka.Wait(ctx, func() error { return r.kafka.EnsureTopics(ctx, spec) }); err != nil {
		return outputTopic{}, err
	}
	return r.describeTopic(ctx, spec.Name)
}

func (r *run) describeTopic(ctx context.Context, name string) (topic outputTopic, err error) {
	if topic.maxBytes, err = r.maxMessageBytes(ctx, name); err != nil {
		return topic, err
	}
	topic.name = name
	err = kafka.Wait(ctx, func() (err error) {
		topic.partitions, err = r.kafka.Partitions(ctx, name)
		return err
	})
	return topic, err
}

func (r *run) maxMessageBytes(ctx context.Context, topic string) (size int, err error) {
	err = kafka.Wait(ctx, func() (err error) {
		size, err = r.kafka.MaxMessageBytes(ctx, topic)
		return err
	})
	return size, err
}

func (r *run) createTargets(ctx context.Context) (err error) {
	r.targetTopics = map[string]outputTopic{}
	for _, target := range r.plan.Targets {
		switch {
		case r.replayed() != nil && r.silences(target):
		case target.Table != nil:
			err = retry.Do(ctx, "clickhouse", func() error { return target.Table.Prepare(ctx, r.services.ClickHouse) })
		case target.Topic != nil:
			if err = target.Topic.Prepare(ctx, r.services.Registry); err == nil {
				r.targetTopics[target.Name()], err = r.ensureTopic(ctx, kafka.TopicSpec{Name: target.Name(), Partitions: r.Shards})
			}
		}
		if err != nil {
			return &flow.StepError{Step: target.Node.Step, Err: err}
		}
	}
	return nil
}
