package replay

import (
	"cmp"
	"context"
	"fmt"

	"streamer/internal/engine/deployment"
	"streamer/internal/engine/flow"
	"streamer/internal/sources"
	"streamer/sinks"
	"streamer/topology"
)

// A rebuild replaces a whole table, so it first looks for rows that it would not make again.

// foreignRows says so if a table has, or may have, rows of another writer or of sources that are not read any more.
func (r *rebuilding) foreignRows(ctx context.Context, target *topology.Target) (loss string, err error) {
	existing, err := r.rebuiltTable(ctx, target)
	if existing == nil {
		return "", err
	}
	if loss, err = r.otherWriters(ctx, target, existing); loss != "" || err != nil {
		return loss, err
	}
	bySource := existing.NamesSources() && !flow.ReadsBounded(r.plan, target.Node)
	if bySource {
		loss, err = r.otherSources(ctx, target, existing)
	}
	if loss != "" || err != nil || bySource && existing.NamesWriters() {
		return loss, err
	}
	return r.uncounted(ctx, target, existing)
}

// rebuiltTable returns a target's live table, unless it has none or each run replaces it anyway.
func (r *rebuilding) rebuiltTable(ctx context.Context, target *topology.Target) (sinks.Contents, error) {
	table, rebuilt := target.Sink.(sinks.Rebuilder)
	if !rebuilt || target.Whole() {
		return nil, nil
	}
	return table.Contents(ctx)
}

func (r *rebuilding) otherWriters(ctx context.Context, target *topology.Target, existing sinks.Contents) (loss string, err error) {
	if !existing.NamesWriters() {
		return "", nil
	}
	rows, err := existing.RowsOfOtherWriters(ctx)
	if rows > 0 {
		loss = fmt.Sprintf("table %s has %d rows that were added by hand or by another topology", target.Name(), rows)
	}
	return loss, err
}

func (r *rebuilding) otherSources(ctx context.Context, target *topology.Target, existing sinks.Contents) (loss string, err error) {
	var topics []uint32
	for _, source := range r.plan.Sources {
		if !source.Bounded {
			topics = append(topics, sources.IDOf(source.Topic))
		}
	}
	rows, err := existing.RowsOfOtherSources(ctx, topics)
	if rows > 0 {
		loss = fmt.Sprintf("table %s has %d rows from sources that this topology does not read", target.Name(), rows)
	}
	return loss, err
}

// uncounted compares a table's size with what its step has written.
func (r *rebuilding) uncounted(ctx context.Context, target *topology.Target, existing sinks.Contents) (loss string, err error) {
	// Rows are counted in a checkpoint before they are delivered, so the checkpoints are read after the table.
	rows, err := existing.Rows(ctx)
	if err := cmp.Or(err, r.look(ctx)); err != nil {
		return "", err
	}
	switch written := writtenBy(target, r.checkpoints); {
	case rows > written:
		loss = fmt.Sprintf("table %s has %d rows, and step %s has written only %d since its first run or last reset",
			target.Name(), rows, target.Node.Step, written)
	case rows > 0 && !existing.NamesWriters() && (rows < written || target.Input.Keyed):
		loss = fmt.Sprintf("table %s has no _writer column, and its size does not show whether others have added rows", target.Name())
	}
	return loss, nil
}

// refuseNewWriters looks once more before the swap, as a rebuild may have run for hours.
func (r *rebuilding) refuseNewWriters(ctx context.Context) error {
	if r.job.LossAccepted || r.AcceptLoss {
		return nil
	}
	for _, target := range r.plan.Targets {
		existing, err := r.rebuiltTable(ctx, target)
		if err != nil {
			return err
		} else if existing == nil {
			continue
		}
		loss, err := r.otherWriters(ctx, target, existing)
		if err == nil && !existing.NamesWriters() {
			var rows int64
			if rows, err = existing.Rows(ctx); rows > writtenBy(target, r.checkpoints) {
				loss = fmt.Sprintf("table %s has more rows than step %s has written", target.Name(), target.Node.Step)
			}
		}
		if err != nil {
			return err
		} else if loss != "" {
			return fmt.Errorf("%s, so the swap would lose rows; move them elsewhere, or resume with --accept-loss", loss)
		}
	}
	return nil
}

func writtenBy(target *topology.Target, checkpoints []*deployment.Checkpoint) (rows int64) {
	for _, c := range checkpoints {
		if c != nil {
			rows += c.Counts[target.Node.Step][flow.Written]
		}
	}
	return rows
}
