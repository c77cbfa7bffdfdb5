package deployment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"streamer/internal/engine/flow"
	"streamer/internal/engine/ledger"
	"streamer/internal/kafka"
	"streamer/sinks"
	"streamer/topology"
)

// A feed that is about to read a topic for the first time may find that its tables have had those records: it was
// reset or renamed, or has lost all its topics. The tables' own columns tell where they can, and else the ledgers.

// earlierRows finds rows that a first reading would double, fail to replace, or replace with partial results.
func (a *Admission) earlierRows(ctx context.Context) (losses []Loss, err error) {
	for _, target := range a.Plan.Targets {
		unread := a.unreadSources(target, a.Checkpoints)
		if len(unread) == 0 || target.Dimension != nil {
			continue
		}
		contents, rows, err := rowsIn(ctx, target)
		if err != nil {
			return nil, err
		} else if contents == nil {
			continue
		}
		past := &history{Admission: a, target: target, contents: contents, rows: rows}
		if past.writers, err = a.deployment.writersOf(ctx, target.Name(), a.Stores); err != nil {
			return nil, err
		}
		what := ""
		for i := 0; i < len(unread) && what == ""; i++ {
			if what, err = past.clash(ctx, unread[i]); err != nil {
				return nil, err
			}
		}
		// The rows may be those of a process that has started at the same time.
		now, err := a.deployment.OfGeneration(ctx, a.deployment.Generation)
		var checkpoints []*Checkpoint
		if err == nil {
			checkpoints, err = now.Checkpoints(ctx)
		}
		if err != nil {
			return nil, err
		}
		if what != "" && len(a.unreadSources(target, checkpoints)) > 0 {
			losses = append(losses, Loss{What: what, Instead: a.rebuild(), Flag: AcceptTable + " " + target.Name()})
		}
	}
	return losses, nil
}

// unreadSources returns the sources of a target that no shard has begun. A bounded one counts only if variables
// make its runs incremental, since each run of any other is meant to add its rows.
func (a *Admission) unreadSources(target *topology.Target, checkpoints []*Checkpoint) (unread []*topology.Source) {
	for _, source := range a.Plan.Sources {
		begun := slices.ContainsFunc(checkpoints, func(c *Checkpoint) bool {
			return c != nil && (source.Bounded || slices.ContainsFunc(c.Sources, func(s SourceProgress) bool { return s.Topic == source.Topic }))
		})
		if !begun && (!source.Bounded || len(a.Plan.Env.Variables) > 0) && flow.Downstream(a.Plan, source.Step)[target.Node.Step] {
			unread = append(unread, source)
		}
	}
	return unread
}

// writer is a feed that has written a table.
type writer struct {
	name string
	// read is nil if it is not known how far it had come.
	read map[string]ledger.Read
	// topics holds the id that each had when the feed first read it.
	topics map[string]string
}

// writersOf looks through every ledger that this user may read.
func (d *Deployment) writersOf(ctx context.Context, table string, stores []StoreIdentity) (writers []writer, err error) {
	var topics []string
	err = kafka.Wait(ctx, func() (err error) {
		topics, err = d.kafka.Topics(ctx)
		return err
	})
	wrote := func(feed *ledger.Feed) bool {
		return feed != nil && slices.Contains(feed.Tables, table) &&
			slices.ContainsFunc(stores, func(s StoreIdentity) bool { return feed.Stores[s.Store.Name()] == s.Identity })
	}
	for _, topic := range topics {
		name, isLedger := strings.CutSuffix(topic, ".ledger")
		if !isLedger {
			continue
		}
		other := &Deployment{Name: name, kafka: d.kafka}
		if other.Ledger, _ = other.Store().Read(ctx); other.Ledger == nil {
			continue // it is no ledger, or not ours to read
		}
		if former := other.Ledger.Former; former != nil && wrote(&former.Feed) {
			writers = append(writers, writer{name, former.Read, former.Feed.Topics})
		}
		if wrote(other.Ledger.Feed) && name != d.Name {
			found := writer{name: name, topics: other.Ledger.Feed.Topics}
			if live, err := other.OfGeneration(ctx, other.Ledger.Generation); err == nil {
				if checkpoints, err := live.Checkpoints(ctx); err == nil && len(checkpoints) > 0 && !slices.Contains(checkpoints, nil) {
					found.read = ReadOf(checkpoints)
				}
			}
			writers = append(writers, found)
		}
	}
	return writers, cmp.Or(err, ctx.Err())
}

// history is what is known of where a table's rows came from.
type history struct {
	*Admission
	target   *topology.Target
	contents sinks.Contents
	rows     int64
	writers  []writer
}

// clash says what a first reading of a source would do to the table, if that is any harm.
func (h *history) clash(ctx context.Context, source *topology.Source) (what string, err error) {
	table, client := h.target.Name(), h.deployment.kafka
	if source.Bounded {
		if h.target.Sink.Traits().Appends && len(h.writers) > 0 && h.writers[0].name == h.Plan.Name {
			what = fmt.Sprintf("table %s has %d rows from before a reset, and the variables start again, so those would be added a second time",
				table, h.rows)
		}
		return what, nil
	}
	starts, err := StartOffsets(ctx, client, source)
	if errors.Is(err, kafka.ErrNoTopic) {
		return "", nil // which has a message of its own
	} else if err != nil {
		return "", err
	}
	if h.target.Sink.Traits().Appends {
		return h.doubled(ctx, source, starts)
	}
	totals := slices.ContainsFunc(h.Plan.Steps, func(s *topology.Step) bool {
		return remembers(h.Plan, s.Name) && flow.Downstream(h.Plan, source.Step)[s.Name] && flow.Downstream(h.Plan, s.Name)[h.target.Node.Step]
	})
	for _, w := range h.writers {
		read := w.read[source.Topic]
		lost, err := lostOf(ctx, client, map[string]ledger.Read{source.Topic: read})
		if err != nil {
			return "", err
		}
		now, err := IncarnationOf(ctx, client, source.Topic)
		if err != nil {
			return "", err
		}
		skips := w.read == nil && slices.Max(starts) > 0
		for p, progress := range read.Partitions {
			skips = skips || int(p) < len(starts) && starts[p] > progress.First && progress.Offset > progress.First
		}
		switch {
		case len(lost) > 0 || w.read == nil && cmp.Or(w.topics[source.Topic], now.ID) != now.ID:
			return fmt.Sprintf("table %s has %d rows, which %s wrote before %s was cut or made anew, and new records would not replace them all",
				table, h.rows, w.name, source.Topic), nil
		case totals && skips:
			return fmt.Sprintf("table %s has %d rows, which %s computed from records of %s that would not be read again, "+
				"so partial results would replace them", table, h.rows, w.name, source.Topic), nil
		}
	}
	if !h.untraced(source) || !h.contents.NamesWriters() {
		return "", nil
	}
	others, _, err := h.contents.RowsOfOtherWriters(ctx, nil)
	if others < h.rows {
		what = fmt.Sprintf("table %s has %d rows from an earlier feed of this name, of which nothing else is left, "+
			"so a new reading of %s may not replace them rightly", table, h.rows-others, source.Topic)
	}
	return what, err
}

// untraced reports whether rows under the feed's own name would be all that is left of an earlier deployment.
func (h *history) untraced(source *topology.Source) bool {
	return len(h.writers) == 0 && !source.Start.Latest && !slices.ContainsFunc(h.Checkpoints, func(c *Checkpoint) bool { return c != nil })
}

func (h *history) doubled(ctx context.Context, source *topology.Source, starts []int64) (what string, err error) {
	table, unplaced, own := h.target.Name(), h.rows, int64(0)
	if counter, ok := h.target.Sink.(sinks.RangeReplacer); ok && h.contents.NamesSources() && h.contents.NamesWriters() {
		var ahead []sinks.Offsets
		for p, start := range starts {
			ahead = append(ahead, sinks.Offsets{Source: source.ID, Partition: int32(p), From: start, To: math.MaxInt64})
		}
		ours, others, err := counter.Range(sinks.Rows{Offsets: ahead}).Count(ctx)
		if err != nil || ours+others > 0 {
			return fmt.Sprintf("table %s has %d rows of the records of %s that this feed is about to read, and would get them a second time",
				table, ours+others, source.Topic), err
		}
		// A row that was made from several records names none.
		if own, others, err = counter.Range(sinks.Rows{Offsets: []sinks.Offsets{{To: 1}}}).Count(ctx); err != nil {
			return "", err
		}
		unplaced = own + others
	}
	for _, w := range h.writers {
		again := w.read == nil
		for p, progress := range w.read[source.Topic].Partitions {
			again = again || int(p) < len(starts) && starts[p] < progress.Offset
		}
		if again && unplaced > 0 {
			return fmt.Sprintf("table %s has %d rows, and %s has written it from records of %s that this feed is about to read, "+
				"so it would get those a second time", table, unplaced, w.name, source.Topic), nil
		}
	}
	if own > 0 && h.untraced(source) {
		what = fmt.Sprintf("table %s has %d rows from an earlier feed of this name, and may get them a second time", table, own)
	}
	return what, nil
}
