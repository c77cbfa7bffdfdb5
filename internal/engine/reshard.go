package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
	"streamer/internal/kafka"
	"streamer/state"
	"streamer/topology"
)

// Reshard is the move of a feed's state into the logs of a generation with another number of shards.
type Reshard struct {
	Kafka *kafka.Client
	// Plan is the one that goes on from Before, which are the checkpoints of From. That is fenced, and at rest.
	Plan     *topology.Plan
	From, To *deployment.Deployment
	Before   []*deployment.Checkpoint
	// After are the first checkpoints of To, but for what they say of state.
	After []*deployment.Checkpoint
	Log   *slog.Logger
	// Moved, if set, hears of each shard whose state has been read.
	Moved func(shard int)
}

// movedPerCommit bounds the memory that chunks take on their way to the logs.
const movedPerCommit = 16 << 20

// stateMove is a Reshard at work. It has one old shard's state open at a time, within state_memory.
type stateMove struct {
	Reshard
	room       stateRoom
	transactor *kafka.Transactor
	out        kafka.Outgoing
	logs       []*state.LogWriter
}

// Do makes the topics of the next generation, and writes its state and then its checkpoints.
func (r Reshard) Do(ctx context.Context) (err error) {
	defer recoverState(&err)
	m := &stateMove{Reshard: r, room: newStateRoom(r.Plan.Topology, r.Log)}
	if err := m.open(ctx); err != nil {
		return err
	}
	room := m.room.folder.New(copyPrefix(r.To)+"merged", m.room.memory)
	defer room.Discard()
	resharder := flow.NewResharder(r.Plan, r.From.Shards, r.To.Shards, room, func(shard int, table state.Name, key, value []byte) error {
		m.After[shard].AddState(flow.StepOf(table.Node), int64(len(key)+len(value)))
		if m.logs[shard].Put(table, key, value); m.out.Bytes() < movedPerCommit {
			return nil
		}
		return cmp.Or(m.room.check(room), m.commit(ctx))
	})
	for shard := range r.Before {
		if err := m.read(ctx, shard, resharder); err != nil {
			return err
		}
		if r.Moved != nil {
			r.Moved(shard)
		}
	}
	if err := resharder.Finish(); err != nil {
		return err
	}
	for shard, c := range r.After {
		if summary := m.logs[shard].End(); c.Logged != 0 {
			c.State = summary
		}
		if err := r.To.AddCheckpoint(&m.out, shard, c); err != nil {
			return err
		}
	}
	return m.commit(ctx)
}

func (m *stateMove) open(ctx context.Context) (err error) {
	m.To.Shards = len(m.After)
	for _, suffix := range []string{deployment.CheckpointTopic, deployment.OutboxTopic, deployment.StateTopic} {
		if suffix == deployment.StateTopic && !isStateful(m.Plan) {
			continue
		}
		made, err := m.Kafka.EnsureOutput(ctx, deployment.KeptTopic(m.To.Topic(suffix), m.To.Shards, 2*chunkBytes))
		if err != nil {
			return err
		} else if made.Partitions != m.To.Shards {
			return deployment.Refusal{Reason: fmt.Sprintf("topic %s was there already, with %d partitions; deploy again", made.Name, made.Partitions)}
		}
	}
	for shard, c := range m.After {
		to := shardTopics{m.Kafka, m.To, shard}.of(deployment.StateTopic)
		m.logs = append(m.logs, state.NewLogWriter(func(chunk []byte) {
			c.Logged, c.StateLog = c.Commit, deployment.Extent{From: c.Commit, Bytes: c.StateLog.Bytes + int64(len(chunk))}
			addChunks(&m.out, to, c.Commit, chunk)
		}))
	}
	// Whoever gives the job up fences this id too.
	m.transactor, err = m.To.FenceShard(ctx, 0)
	return err
}

func (m *stateMove) read(ctx context.Context, shard int, into *flow.Resharder) error {
	c := m.Before[shard]
	if c.Logged == 0 {
		return nil
	}
	p := &replica{room: m.room, topics: shardTopics{m.Kafka, m.From, shard}}
	defer p.close()
	if _, err := p.reach(ctx, c, true); errors.As(err, new(shortLogError)) {
		return lackingIn(m.Plan, m.From, deployment.StateTopic, shard)
	} else if err != nil {
		return err
	}
	keepState(p.store, m.Plan, c, true)
	return into.Add(shard, p.store)
}

func (m *stateMove) commit(ctx context.Context) error {
	defer m.out.Reset()
	return m.transactor.Commit(ctx, &m.out, nil)
}
