package deployment

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"streamer/internal/engine/flow"
	"streamer/internal/retry"
	"streamer/sinks"
	"streamer/topology"
)

// Checkpoints know a table by the topology's name for it. This file is about the targets that they do not know so:
// the name has changed, or the first release, which kept no names, has written them. No other start asks a store here.

// Amend brings what the admission has found out about the tables into a checkpoint, which may be nil.
func (a *Admission) Amend(c *Checkpoint) {
	if c == nil {
		return
	}
	for was, now := range a.renamed {
		record, known := c.Tables[was]
		if !known {
			continue
		}
		record.Filled = now
		record.Restart(record.Latest) // the outbox's blocks are for the old name
		delete(c.Tables, was)
		c.Tables[now] = record
		for step, wire := range c.Wiring {
			if wire.Place == was {
				wire.Place = now
				c.Wiring[step] = wire
			}
		}
	}
	for name, what := range a.blanked {
		if record, known := c.Tables[name]; known {
			record.Short = what
			c.Tables[name] = record
		}
	}
	for _, target := range a.Plan.Targets {
		if traits := target.Sink.Traits(); c.Format == 1 && a.lacking[traits.Table] != "" {
			if c.Tables == nil {
				c.Tables = Tables{}
			}
			c.Tables[traits.Table] = TableRecord{Store: traits.Store, Filled: traits.Table, Short: a.lacking[traits.Table]}
		}
	}
}

// followRenames finds the tables that have only got another name, by a statement or by another spelling.
func (a *Admission) followRenames(ctx context.Context) error {
	a.renamed = map[string]string{}
	planned, began := a.Plan.Tables(), time.Now()
	for _, c := range a.Checkpoints {
		for _, target := range a.Plan.Targets {
			if c == nil || !Watched(target) {
				continue
			}
			if record, known := c.Tables[target.Name()]; known && record.LeftAt == nil {
				continue
			}
			for _, was := range slices.Sorted(maps.Keys(c.Tables)) {
				if slices.Contains(planned, was) || a.renamed[was] != "" {
					continue
				}
				found, err := a.compare(ctx, target, c.Tables[was].History, began)
				if err != nil {
					return err
				} else if found.Same {
					a.renamed[was] = target.Name()
				}
			}
		}
		a.Amend(c)
	}
	return nil
}

// compare finds nothing in a store that is away.
func (a *Admission) compare(ctx context.Context, target *topology.Target, history sinks.History, since time.Time) (found sinks.Finding, err error) {
	for _, s := range a.Stores {
		if s.Store.Name() == target.Sink.Traits().Store {
			err = retry.Do(ctx, s.Store.Name(), func() (err error) {
				found, err = s.Store.Compare(ctx, target.Name(), history, since)
				return err
			})
		}
	}
	return found, err
}

// unwatchedTables finds the tables that are missing or empty, although the first release has counted rows for their step,
// or for one that they take the place of.
func (a *Admission) unwatchedTables(ctx context.Context) (losses []Loss, err error) {
	written, gone, delivered := map[string]int64{}, int64(0), true
	for _, c := range a.Checkpoints {
		if c == nil || c.Format > 1 {
			continue
		}
		delivered = delivered && !c.Undelivered()
		for step, counts := range c.Counts {
			written[step] += counts[flow.Written]
			if _, kept := a.wiring[step]; !kept {
				gone += counts[flow.Written]
			}
		}
	}
	a.lacking = map[string]string{}
	for _, target := range a.Plan.Targets {
		rows, counted := written[target.Node.Step]
		if !counted {
			rows = gone
		}
		table, isTable := target.Sink.(sinks.Table)
		// A dimension's table is written again from its state.
		if rows == 0 || !isTable || !Watched(target) || target.Dimension != nil || a.joinedMidway(target.Node.Step, nil) == "" {
			continue
		}
		lost := table.Missing(ctx)
		if !lost && delivered && counted {
			found, err := a.compare(ctx, target, sinks.History{Rows: rows}, time.Now())
			if lost = found.Emptied; err != nil {
				return nil, err
			}
		}
		if lost {
			what := fmt.Sprintf("table %s lacks the %d rows that earlier runs have written: it has been dropped or truncated, "+
				"or takes the place of another", target.Name(), rows)
			a.lacking[target.Name()], losses = what, append(losses, Remedies{Path: a.Plan.Args()}.Loss(target.Name(), TableRecord{}, what))
		}
	}
	return losses, nil
}
