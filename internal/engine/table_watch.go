package engine

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"streamer/internal/engine/deployment"
	"streamer/internal/retry"
	"streamer/sinks"
)

const (
	checkTablesEvery = 3 * time.Second
	// checkTimeout ends a comparison that nothing waits for.
	checkTimeout = 5 * time.Second
	// defaultSettling is twice the time after which Linux writes a dirty page out.
	defaultSettling = time.Minute
)

// tableWatch compares the tables of one store with what a shard has delivered to them. It belongs to the delivery.
type tableWatch struct {
	run     *run
	store   sinks.Store
	courier sinks.Courier
	topics  shardTopics

	// tables holds those that the plan writes.
	tables deployment.Tables
	// commit is the last that is delivered, and offset its end in the outbox.
	commit, offset int64
	// since is the time of the last delivery, or of the shard's restore. What a store saw before that says nothing.
	since, due time.Time
	checked    bool
	// refreshed is true once a record has changed in a way that is not worth a commit.
	refreshed bool
	// loaded is true if the shard goes on with no interrupted load.
	loaded bool
}

// occasion is what a check is for.
type occasion struct {
	// wait is true if the delivery cannot go on without it.
	wait bool
	// inherits is true while blocks of an earlier owner are undelivered.
	inherits bool
	// last is true of the check before the shard ends.
	last bool
	// restart forgets the blocks that have been delivered so far.
	restart bool
}

// restoreTables gives the deliveries their tables, once the flow is there to fill a dimension again.
func (s *shard) restoreTables(ctx context.Context, stored *deployment.Checkpoint) error {
	r := s.run
	tables := stored.TablesFor(r.plan)
	for _, target := range r.plan.Targets {
		name := target.Sink.Traits().Table
		record, watched := tables[name]
		// A range stages the rows of a keyed table elsewhere.
		if !watched || r.duties.catalog.Replay > 0 && (!target.Sink.Traits().Appends || !r.mode.writes(target)) {
			delete(tables, name)
			continue
		}
		w := s.deliveries[slices.IndexFunc(s.deliveries, func(d *delivery) bool { return d.store == record.Store })].watch
		if hole := deployment.Hole(name, stored); hole != "" {
			if err := w.accept(name, &record, hole); err != nil {
				return err
			}
		}
		if record.LeftAt = nil; r.options.Consent().Has(deployment.AcceptTable + " " + name) {
			record.Doubt = ""
		}
		if record.Copied && s.number == 0 && record.Rows > 0 {
			if err := s.refill(ctx, w, target.Node.Step, &record); err != nil {
				return err
			}
		}
		tables[name], w.tables[name], w.loaded = record, record, stored.Load.Done || r.options.Restart || !r.plan.IsBatch()
	}
	s.previous.Tables = tables
	return nil
}

// refill has a step write all of its table again, if that has lost rows. The shard's first commit then holds both
// the rows and the record that has forgotten the loss.
func (s *shard) refill(ctx context.Context, w *tableWatch, step string, record *deployment.TableRecord) error {
	found, err := w.compare(ctx, *record, true)
	if unseen := record.Latest.Seen == nil; err != nil || found.Verdict != sinks.Lost && (!unseen || !found.Emptied) {
		return err
	}
	record.Restart(sinks.Mark{})
	return s.flow.Refill(step)
}

func (w *tableWatch) remedies() deployment.Remedies {
	return deployment.Remedies{Path: w.run.plan.Args(), InJob: w.run.duties.isJob}
}

// accept refuses to go on with a table that lacks rows, unless the user has said so.
func (w *tableWatch) accept(name string, record *deployment.TableRecord, what string) error {
	if _, err := w.run.options.Consent().Guard(w.remedies().Loss(name, *record, what)); err != nil {
		return err
	}
	record.Short = what
	return nil
}

// count notes a delivered block.
func (w *tableWatch) count(block sinks.Block, entry outboxEntry) {
	record, watched := w.tables[block.Table()]
	if w.since = time.Now(); !watched || block.Rows() == 0 {
		return
	}
	// An early mark has a part of ours to miss, should the table be emptied and filled again before the next.
	if record.LastBlock == "" || entry.inherited {
		w.due = time.Time{}
	}
	rows := int64(block.Rows())
	if record.Rows, record.LastBlock, record.LastCommit = record.Rows+rows, block.ID(), entry.commit; entry.inherited {
		// The marks may have seen its rows already.
		record.Settled.Rows, record.Settling.Rows, record.Latest.Rows = record.Settled.Rows+rows, record.Settling.Rows+rows, record.Latest.Rows+rows
	}
	w.tables[block.Table()] = record
}

// check compares every table, and reports whether a checkpoint should tell of a changed record.
func (w *tableWatch) check(ctx context.Context, how occasion) (changed bool, err error) {
	defer func() { w.due = time.Now().Add(checkTablesEvery) }()
	// A loss that the user accepts must be on record before the run ends, however slow the store is.
	how.wait = how.wait || !w.checked && len(w.run.options.AcceptTables) > 0
	for _, name := range slices.Sorted(maps.Keys(w.tables)) {
		record, began := w.tables[name], time.Now()
		found, err := w.compare(ctx, record, how.wait)
		if err != nil && !how.wait && !retry.IsPermanent(err) {
			return changed, nil // the next insert tells of the outage, if it matters
		} else if err != nil {
			return false, fmt.Errorf("table %s: %w", name, err)
		}
		if found.Verdict == sinks.Shaken && (!record.Reloaded || !found.Emptied) {
			if how.inherits {
				continue // until those are in, as the outbox is delivered in its order
			}
			if found, err = w.redeliver(ctx, name, record); err != nil {
				return false, fmt.Errorf("table %s: %w", name, err)
			}
		} else if found.Verdict == sinks.Shaken {
			found.Verdict = sinks.Edited
		}
		before := record
		if err := w.note(name, &record, found, began, how.restart); err != nil {
			return false, err
		}
		// What other shards have added to an intact table is in their marks, and would otherwise make all shards commit.
		routine := found.Verdict == sinks.Intact && before.Latest.Seen != nil && before.LastCommit <= before.Latest.Commit
		marked := before.Latest.Millis != record.Latest.Millis
		w.refreshed = w.refreshed || marked && routine
		changed = changed || marked && !routine || how.last && w.refreshed || before.Settled.Millis != record.Settled.Millis
		w.tables[name] = record
	}
	w.checked, w.loaded = true, !w.run.plan.IsBatch()
	return changed, nil
}

func (w *tableWatch) compare(ctx context.Context, record deployment.TableRecord, wait bool) (found sinks.Finding, err error) {
	// Shards share what the store has seen, as far as it is recent enough for each.
	since := time.Now().Add(-checkTablesEvery / 2)
	if w.since.After(since) && (record.Rows > 0 || record.Latest.Seen != nil) {
		since = w.since
	}
	if !wait {
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		return w.store.Compare(ctx, record.Filled, record.History, since)
	}
	defer w.run.monitor.waits.expect(record.Store, "a look at table "+record.Filled)()
	return found, retry.Do(ctx, record.Store, func() (err error) {
		found, err = w.store.Compare(ctx, record.Filled, record.History, since)
		return err
	})
}

// redeliver gives the courier the blocks that the outbox has kept for a table.
func (w *tableWatch) redeliver(ctx context.Context, name string, record deployment.TableRecord) (sinks.Finding, error) {
	defer w.run.monitor.waits.expect(record.Store, "mending table "+name)()
	found, err := w.courier.Redeliver(ctx, record.Filled, record.History, func(visit func(sinks.Block) error) error {
		if record.LastCommit <= record.Settled.Commit {
			return nil
		}
		_, err := w.topics.scanChunksFrom(ctx, deployment.OutboxTopic, record.Settled.Offset, func(commit int64, sealed []byte) error {
			if commit <= record.Settled.Commit || commit > w.commit {
				return nil
			}
			block, err := w.store.OpenBlock(sealed)
			if err != nil || block == nil || block.Table() != name {
				return err
			}
			return visit(block)
		})
		return err
	})
	if w.since = time.Now(); found.Redelivered > 0 {
		w.run.changes.add(name)
		w.run.monitor.log.Warn("rows that a table may have lost have been delivered again", "table", name, "rows", found.Redelivered)
	}
	return found, err
}

// note acts on a finding, and moves the record's marks on.
func (w *tableWatch) note(name string, record *deployment.TableRecord, found sinks.Finding, began time.Time, restart bool) error {
	mark := sinks.Mark{Seen: found.Seen, Millis: began.UnixMilli(), Rows: record.Rows, Commit: w.commit, Offset: w.offset}
	what, log := deployment.Describe(name, found, record.Rows), w.run.monitor.log
	switch {
	case found.Verdict == sinks.Intact && !restart,
		found.Verdict == sinks.Edited && record.LastCommit <= record.Settled.Commit && bytes.Equal(mark.Seen, record.Settled.Seen):
		w.settle(record, mark)
		return nil
	case found.Verdict == sinks.Shaken && !restart:
		record.Settling, record.Latest = mark, mark
		return nil
	case found.Verdict <= sinks.Shaken:
	case found.Verdict == sinks.Lost && record.Copied && w.topics.number == 0:
		return fmt.Errorf("%w: %s", sinks.ErrChanged, what)
	case record.Reloaded && w.loaded:
	case found.Verdict == sinks.Doubtful:
		if !w.run.options.Consent().Has(deployment.AcceptTable + " " + name) {
			record.Doubt = what
		}
		if w.checked { // or else the start has said it
			log.Warn(w.remedies().Doubt(name, what))
		}
	default:
		if err := w.accept(name, record, what); err != nil {
			return err
		} else if w.checked {
			log.Warn(w.remedies().Short(what))
		}
	}
	record.Restart(mark)
	return nil
}

// settle takes a new mark of an intact table. The older ones whose rows have had the time to reach the disk are settled.
func (w *tableWatch) settle(record *deployment.TableRecord, mark sinks.Mark) {
	safe := mark.Millis - cmp.Or(w.run.options.Settling, defaultSettling).Milliseconds()
	if record.Latest.Millis <= safe {
		record.Restart(record.Latest)
	} else if record.Settling.Millis <= safe {
		record.Settled = record.Settling
	}
	if !bytes.Equal(mark.Seen, record.Latest.Seen) || record.LastCommit > record.Latest.Commit {
		record.Latest = mark
	}
	if record.Settling.Millis == record.Settled.Millis {
		record.Settling = record.Latest
	}
}
