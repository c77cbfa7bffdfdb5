package replay

import (
	"context"
	"slices"

	"streamer/internal/batch"
	"streamer/internal/engine"
	"streamer/internal/engine/deployment"
	"streamer/internal/engine/ledger"
	"streamer/topology"
)

// A keyed table has only each key's last row. If a range no longer gives that row, the key should go back to its row
// before, which a range cannot do where that one lies outside it. A keyed source is spared this: what is dropped from
// its stream is a delete.

// uncoveredKeys finds the keys that the range would leave with a wrong row, or none.
func (r *ranging) uncoveredKeys(ctx context.Context, shape *shape) ([]deployment.Loss, error) {
	target := shape.target
	unkeyed := slices.ContainsFunc(shape.sources, func(s *topology.Source) bool { return !s.Keyed })
	if len(target.Input.Key) == 0 || len(shape.windows) > 0 || !unkeyed {
		return nil, nil
	}
	whole, partial := r.wholeJob()
	if !partial {
		return nil, nil
	}
	dropped, err := r.droppedKeys(ctx, target)
	if len(dropped) == 0 || err != nil {
		return nil, err
	}
	type last struct {
		version                    batch.Int128
		outside, deleted, anyThere bool
	}
	lasts := map[string]last{}
	err = r.tryKeys(ctx, whole, target, func(key []byte, row *batch.Meta) {
		if _, matters := dropped[string(key)]; matters {
			l, inside := lasts[string(key)], (ledger.Scope{}).Covers(r.job.Range.Topics[r.plan.SourceOf(row.Source).Topic], row)
			if l.anyThere = l.anyThere || inside; !row.Version.Less(l.version) {
				l.version, l.outside, l.deleted = row.Version, !inside, row.Change == batch.Delete
			}
			lasts[string(key)] = l
		}
	})
	wrong := 0
	for _, l := range lasts {
		if l.outside && (!l.deleted || l.anyThere) {
			wrong++
		}
	}
	if wrong == 0 || err != nil {
		return nil, err
	}
	return []deployment.Loss{loss("run: "+r.command(rebuildFlag),
		"%d keys of table %s would lose their last rows, and not get back those that they had before the range", wrong, target.Name())}, nil
}

// wholeJob returns the job with its range widened to all that the feed has read and the topics hold, and whether that is any wider.
func (r *ranging) wholeJob() (whole *ledger.Job, wider bool) {
	whole = new(*r.job)
	whole.Starts, whole.Range = map[string][]ledger.Start{}, &ledger.Range{Topics: map[string][]ledger.Bound{}, Steps: r.job.Range.Steps}
	for _, source := range r.plan.Sources {
		var bounds []ledger.Bound
		for p, bound := range r.job.Range.Topics[source.Topic] {
			from := max(r.floor(source, p), r.held[source.Topic].starts[p])
			to := max(r.delivered[source.Topic][p], from)
			wider = wider || to-from > bound.To-bound.From
			bounds = append(bounds, ledger.Bound{From: from, To: to, ReadFrom: from, ReadTo: to})
			whole.Starts[source.Step] = append(whole.Starts[source.Step], ledger.Start{Offset: from, Findings: r.findings(source, p)})
		}
		whole.Range.Topics[source.Topic] = bounds
	}
	return whole, wider
}

// droppedKeys returns the keys whose rows come from records in the range that no longer give them.
func (r *ranging) droppedKeys(ctx context.Context, target *topology.Target) (map[string]batch.Position, error) {
	existing, err := filledTable(ctx, target)
	if existing == nil {
		return nil, err
	}
	keys := map[string]batch.Position{}
	err = existing.KeysAt(ctx, r.offsets, func(rows *batch.Batch) {
		for row := range rows.Meta {
			keys[string(batch.AppendValues(nil, rows.Columns, row))] = rows.Meta[row].Position
		}
	})
	if len(keys) == 0 || err != nil {
		return nil, err
	}
	return keys, r.tryKeys(ctx, r.job, target, func(key []byte, row *batch.Meta) {
		if keys[string(key)] == row.Position {
			delete(keys, string(key))
		}
	})
}

// tryKeys shows the key of each row that a job would give a table. The key is only lent.
func (r *ranging) tryKeys(ctx context.Context, job *ledger.Job, target *topology.Target, see func(key []byte, row *batch.Meta)) error {
	var key []byte
	trial := engine.Trial{Kafka: r.services.Kafka, Plan: r.plan, Pass: &engine.Replay{Job: job, Ends: endsOf(r.plan, job.Range)}}
	trial.Written = func(to *topology.Target, rows *batch.Batch) {
		if to != target {
			return
		}
		columns := rows.Pick(nil, target.Input.Key)
		for row := range rows.Meta {
			key = batch.AppendValues(key[:0], columns, row)
			see(key, &rows.Meta[row])
		}
	}
	_, err := trial.Run(ctx)
	return err
}
