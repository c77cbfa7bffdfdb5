package engine

import (
	"context"
	"slices"
	"time"

	"streamer/internal/batch"
	"streamer/internal/retry"
	"streamer/operators"
	"streamer/sinks"
)

// What a shard does for targets whose changes depend on the rows that are there.

// awaitStore is sinks.Shard.AwaitDelivery.
func (s *shard) awaitStore(ctx context.Context, store string) error {
	d := s.deliveries[slices.IndexFunc(s.deliveries, func(d *delivery) bool { return d.store == store })]
	waiting := func() bool {
		// The committer hands a commit's blocks on before it gives the buffer back.
		committing := len(s.committer.spare) == 0
		commits, _ := d.backlog()
		return committing || commits > 0
	}
	// Held rows may reach a target as the first commit is made, which deliveries otherwise wait for.
	if !s.delivering {
		if !waiting() {
			return nil
		} else if err := s.committer.renew(ctx); err != nil {
			return err
		}
		s.deliver()
	}
	for waiting() {
		if err := retry.Sleep(ctx, recheck); err != nil {
			return err
		}
	}
	return ask(ctx, d.checks)
}

// gatheredBytes bounds the text that a gatheringTarget holds.
const gatheredBytes = 32 << 20

// gatheringTarget hands a target many batches as one.
type gatheringTarget struct {
	shard  *shard
	target operators.Operator
	most   int
	rows   *batch.Batch
	all    []int32
}

func (t *gatheringTarget) Process(in *batch.Batch, out operators.Output) error {
	t.all = batch.Sequence(t.all, in.Len())
	if t.rows.AppendRows(in, t.all); t.rows.Len() < t.most && t.rows.TextBytes() < gatheredBytes {
		return nil
	}
	return t.pass(out)
}

// Flush puts the next commit off, or after a slow write each would have only one batch.
func (t *gatheringTarget) Flush(out operators.Output) error {
	if t.rows.Len() == 0 {
		return nil
	}
	defer func() { t.shard.due = time.Now().Add(t.shard.run.interval(t.shard.outlook.whole)) }()
	return t.pass(out)
}

func (t *gatheringTarget) pass(out operators.Output) error {
	defer t.rows.Reset()
	return t.target.Process(t.rows, out)
}

// rememberingTarget writes nothing, and gives a rebuild the state that the target will go on from.
type rememberingTarget struct{ merge sinks.Check }

func (t rememberingTarget) Process(in *batch.Batch, _ operators.Output) error {
	return t.merge(in, new(batch.Failures))
}
