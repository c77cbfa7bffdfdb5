package engine

import (
	"context"
	"fmt"

	"streamer/internal/batch"
	"streamer/internal/engine/flow"
	"streamer/internal/kafka"
	"streamer/internal/retry"
	"streamer/operators"
	"streamer/sinks"
	"streamer/topology"
)

// targets is where one shard's rows leave.
type targets struct {
	tables []*tableTarget
	files  []*fileTarget
}

// openTarget returns the operator of a target. A whole table or file is written by shard 0 alone.
func (s *shard) openTarget(ctx context.Context, target *topology.Target) (operators.Operator, error) {
	step := target.Node.Step
	switch {
	case target.Topic != nil:
		writer, err := target.Topic.NewWriter()
		return &topicTarget{shard: s, step: step, topic: s.targetTopics[target.Topic.Name], writer: writer}, err
	case target.Whole() && (s.number != 0 || target.Input.Bounded && (s.previous.Load.Done || s.options.Idle)):
		return closedTarget{}, nil
	case target.File != nil:
		spool, err := target.File.Open(s.previous.Spools[step])
		if err != nil {
			return nil, err
		}
		s.files = append(s.files, &fileTarget{step: step, bounded: target.Input.Bounded, spool: spool})
		return s.files[len(s.files)-1], nil
	}
	t := &tableTarget{step: step, table: target.Table}
	if s.tables = append(s.tables, t); !target.Table.Replaces() {
		t.writer = target.Table.NewWriter()
		return t, nil
	}
	load := &s.previous.Load
	t.replacement = target.Table.Replacement(load.Millis)
	t.writer = t.replacement.NewWriter()
	if load.Replacements[step] != "" {
		return t, nil
	}
	return t, retry.Do(ctx, "clickhouse", func() (err error) {
		load.Replacements[step], err = t.replacement.Create(ctx, s.services.ClickHouse)
		return err
	})
}

func (t *targets) targetBytes() (size int) {
	for _, table := range t.tables {
		size += table.writer.Bytes()
	}
	return size
}

// cut puts what the targets have buffered into a commit.
func (t *targets) cut(into *commit) (err error) {
	for _, table := range t.tables {
		into.blocks = append(into.blocks, table.writer.Cut()...)
	}
	for _, file := range t.files {
		if into.checkpoint.Spools[file.step], err = file.spool.Sync(); err != nil {
			return &flow.StepError{Step: file.step, Err: err}
		}
	}
	return nil
}

// publishFiles writes the files of the bounded targets, or of the others.
func (t *targets) publishFiles(bounded bool) error {
	for _, file := range t.files {
		if file.bounded != bounded {
			continue
		}
		if err := file.spool.Publish(); err != nil {
			return &flow.StepError{Step: file.step, Err: err}
		}
	}
	return nil
}

func (t *targets) closeTargets() {
	for _, file := range t.files {
		_ = file.spool.Close()
	}
}

// tableTarget buffers a table's rows until the next commit.
type tableTarget struct {
	step        string
	table       *sinks.Table
	replacement *sinks.Replacement // nil unless the mode is replace
	writer      *sinks.TableWriter
	failures    batch.Failures
}

func (t *tableTarget) Process(in *batch.Batch, out operators.Output) error {
	t.failures.Reset()
	t.writer.Write(in, &t.failures)
	return account(in, &t.failures, out)
}

// topicTarget puts records into the next commit.
type topicTarget struct {
	shard    *shard
	step     string
	topic    outputTopic
	writer   *sinks.TopicWriter
	failures batch.Failures
	turn     int
}

func (t *topicTarget) Process(in *batch.Batch, out operators.Output) error {
	t.failures.Reset()
	// Records with no key go to one partition a batch, each in turn.
	t.turn++
	err := t.writer.Write(in, t.topic.maxBytes-recordOverhead, &t.failures, func(row int, r kafka.Record) {
		r.Headers = t.shard.traceHeaders(t.step, in.Meta[row].Position)
		partition := t.shard.number + t.turn
		if r.Key != nil {
			partition = int(kafka.PartitionFor(r.Key, t.topic.partitions))
		}
		t.shard.out.Add(t.topic.destination(partition), r)
	})
	if err != nil {
		return err
	}
	return account(in, &t.failures, out)
}

type fileTarget struct {
	step    string
	bounded bool
	spool   *sinks.Spool
}

func (t *fileTarget) Process(in *batch.Batch, out operators.Output) error {
	t.spool.Write(in)
	return account(in, &batch.Failures{}, out)
}

// closedTarget stands for a table or file that has been written whole.
type closedTarget struct{}

func (closedTarget) Process(in *batch.Batch, _ operators.Output) error {
	return fmt.Errorf("it is written whole by each run, and cannot take %d more rows; run the topology again instead", in.Len())
}

// account counts the rows that a target took, and rejects the others.
func account(in *batch.Batch, failures *batch.Failures, out operators.Output) error {
	deletes := 0
	for row := range in.Meta {
		if in.Meta[row].Change == batch.Delete && !failures.Has(row) {
			deletes++
		}
	}
	out.Count(flow.Deleted, deletes)
	out.Count(flow.Written, in.Len()-failures.Len()-deletes)
	return out.Reject(in, failures)
}
