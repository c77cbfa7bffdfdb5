package deployment

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"

	"streamer/internal/connect"
	"streamer/internal/engine/flow"
	"streamer/internal/engine/ledger"
	"streamer/internal/kafka"
	"streamer/lookup"
	"streamer/topology"
)

// Fills holds the way to each table that a plan fills, by the table's connect.Services.TableID.
type Fills map[string]topology.Filling

// TablesOf returns what other feeds need to know of a plan.
func TablesOf(ctx context.Context, plan *topology.Plan, services *connect.Services) (Fills, ledger.Tables, error) {
	fills, reads := Fills{}, []string(nil)
	for _, target := range plan.Targets {
		table := target.Sink.Traits().Table
		if table == "" {
			continue
		}
		if id, err := services.TableID(ctx, table); err != nil {
			return nil, ledger.Tables{}, err
		} else if id != "" {
			fills[id] = plan.FillingOf(target)
		}
	}
	for _, table := range othersTables(plan) {
		reads = union(reads, []string{table.ID})
	}
	return fills, ledger.Tables{Fills: slices.Sorted(maps.Keys(fills)), Reads: reads}, nil
}

// Announce puts a plan's tables into the ledger, unless they are there.
func (d *Deployment) Announce(ctx context.Context, tables ledger.Tables) (err error) {
	if d.Ledger.Tables.Equal(tables) {
		return nil
	}
	// Processes that start together abort each other's transactions, and to announce twice does no harm.
	const attempts = 10
	for range attempts {
		_, err = d.Store().Update(ctx, func(l *ledger.Ledger) error {
			l.Tables = tables
			return nil
		})
		if !kafka.Retriable(err) {
			break
		}
	}
	return err
}

// OtherFiller is another feed that fills a table which a step looks rows up in.
type OtherFiller struct {
	Wait  *topology.Wait
	Table lookup.Table
	Feed  string
	// Circular is true if that feed may wait for this one, so that neither does.
	Circular bool
}

// OtherFillers finds them for a plan that fills the given tables.
func OtherFillers(plan *topology.Plan, fills []string, feeds ledger.Directory) (found []OtherFiller) {
	for w, table := range othersTables(plan) {
		for _, feed := range feeds.Fillers(table.ID) {
			found = append(found, OtherFiller{Wait: w, Table: table, Feed: feed, Circular: feeds.Needs(feed, fills)})
		}
	}
	return found
}

// UnknownFillers has a note for each table that streamer has created, and that no feed is seen to fill. It refuses the plan
// if such a feed may be hidden from this Kafka user.
func UnknownFillers(ctx context.Context, client *kafka.Client, plan *topology.Plan,
	fills []string, feeds ledger.Directory) (notes []string, err error) {
	for w, table := range othersTables(plan) {
		if !table.Created || slices.Contains(fills, table.ID) || len(feeds.Fillers(table.ID)) > 0 {
			continue
		}
		if whole, err := feeds.Whole(ctx, client); err != nil {
			return nil, err
		} else if !whole {
			return nil, fmt.Errorf("%s %w: step %s must wait for the feed that fills table %s, and this Kafka user cannot read every feed's ledger; "+
				"grant it Read on that feed's topics, which have its name as a prefix, and Describe on its sources and its group; "+
				"or, to read the table as it is, give the lookup other_feeds: ignore", plan.Name, ErrRefused, w.Step, table.Name)
		}
		notes = append(notes, fmt.Sprintf("step %s does not wait for table %s, as no feed is seen to fill it; if one does, "+
			"start it with this release", w.Step, table.Name))
	}
	return notes, nil
}

// othersTables visits the tables for which lookups would wait if another feed filled them.
func othersTables(plan *topology.Plan) iter.Seq2[*topology.Wait, lookup.Table] {
	return func(yield func(*topology.Wait, lookup.Table) bool) {
		for _, w := range plan.Waits {
			for _, table := range w.Lookup.Tables() {
				if !w.Lookup.IgnoresOtherFeeds && !yield(w, table) {
					return
				}
			}
		}
	}
}

// Note says whether the step waits. c is one of the feed's checkpoints, or nil.
func (f OtherFiller) Note(c *Checkpoint) string {
	not := fmt.Sprintf("step %s does not wait for table %s, as ", f.Wait.Step, f.Table.Name)
	switch {
	case f.Circular:
		return not + fmt.Sprintf("feed %s, which fills it, needs a table of this feed", f.Feed)
	case c != nil && c.Fills[f.Table.ID].DelayedBy != "":
		return not + fmt.Sprintf("step %s of feed %s keeps its rows back until the watermark has passed them", c.Fills[f.Table.ID].DelayedBy, f.Feed)
	}
	return fmt.Sprintf("step %s waits for feed %s, which fills table %s", f.Wait.Step, f.Feed, f.Table.Name)
}

// describeFillers says which other feeds a plan's lookups wait for, and which not.
func describeFillers(ctx context.Context, plan *topology.Plan, services *connect.Services) (notes []string, err error) {
	if len(plan.Waits) == 0 {
		return nil, nil
	}
	_, tables, err := TablesOf(ctx, plan, services)
	if err != nil {
		return nil, nil //nolint:nilerr // the plan has a note on a store that is away
	}
	feeds, err := ledger.ReadDirectory(ctx, services.Kafka, plan.Name)
	if err != nil {
		return nil, err
	}
	if notes, err = UnknownFillers(ctx, services.Kafka, plan, tables.Fills, feeds); err != nil {
		return nil, err
	}
	for _, filler := range OtherFillers(plan, tables.Fills, feeds) {
		var first *Checkpoint
		d, err := Find(ctx, services.Kafka, filler.Feed)
		if err == nil && d.Shards > 0 {
			first, err = d.ReadCheckpoint(ctx, 0, false)
		}
		if note := filler.Note(first); err != nil {
			notes = append(notes, fmt.Sprintf("%s, but cannot tell how far that is: %v", note, err))
		} else {
			notes = append(notes, note)
		}
	}
	return notes, nil
}

// HasReceived reports whether a shard has taken in all rows that some checkpoints had sent to it.
func (c *Checkpoint) HasReceived(shard int, senders []*Checkpoint) bool {
	for sender, from := range senders {
		if shard < len(from.Sent) && from.Sent[shard] > 0 && (sender >= len(c.Received) || c.Received[sender] < from.Sent[shard]) {
			return false
		}
	}
	return c.joined(shard, senders)
}

// joined reports whether a shard has come to the transactions of some checkpoints, and so has what they handed it in memory.
// One transaction's checkpoints are in several partitions, and are not seen at the same moment.
func (c *Checkpoint) joined(shard int, senders []*Checkpoint) bool {
	return !slices.ContainsFunc(senders, func(from *Checkpoint) bool { return shard < len(from.Joint) && from.Joint[shard] > c.Commit })
}

// HasReleased reports whether a node has passed on the rows that waited in it at an earlier checkpoint.
func (c *Checkpoint) HasReleased(node string, earlier *Checkpoint) bool {
	since, known := c.Queues[node]
	return !known || since > earlier.Commit
}

// Holds reports whether rows wait in a step.
func (c *Checkpoint) Holds(step string) bool {
	for node, since := range c.Queues {
		if flow.StepOf(node) == step && since != flow.Empty {
			return true
		}
	}
	return false
}

// pastQueues waits until the rows that some checkpoints have in queues have left the last of them. In a busy feed,
// others will have come by then.
func pastQueues(ctx context.Context, await Awaiter, checkpoints []*Checkpoint) (_ []*Checkpoint, err error) {
	queued := func(c *Checkpoint) bool { return c.Queued }
	for hop := 0; err == nil && slices.ContainsFunc(checkpoints, queued) && hop < max(len(checkpoints[0].Queues), 1); hop++ {
		earlier := checkpoints
		checkpoints, err = await(ctx, func(shard int, c *Checkpoint) bool {
			for node := range c.Queues {
				if !c.HasReleased(node, earlier[shard]) {
					return false
				}
			}
			return !c.Stale && (c.Queues != nil || !c.Queued) // the first release has no Queues
		})
	}
	return checkpoints, err
}
