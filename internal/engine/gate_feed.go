package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"streamer/internal/engine/deployment"
	"streamer/internal/engine/ledger"
	"streamer/internal/kafka"
	"streamer/internal/retry"
)

// otherFeed follows the checkpoints of another topology.
type otherFeed struct {
	name string
	// id tells its deployments and generations apart.
	id      string
	running bool
	peers   *peers
	stop    func()
	broken  atomic.Pointer[error]
}

// find follows the feed's current generation, and returns the tables that it has now.
func (f *otherFeed) find(ctx context.Context, client *kafka.Client, wake chan<- struct{}) (tables ledger.Tables, found bool) {
	d, err := deployment.Find(ctx, client, f.name)
	if err != nil {
		f.broken.Store(&err)
		return tables, false
	}
	// One who may not see its group has nothing to add about that.
	if f.running, err = d.Running(ctx); err != nil {
		f.running = true
	}
	id := fmt.Sprint(d.Generation, d.Shards)
	if d.Ledger.Former != nil {
		id += d.Ledger.Former.Feed.ID
	}
	if f.broken.Swap(nil) != nil || id != f.id {
		f.close()
		f.id, f.peers = id, newPeers(d.Shards)
		f.peers.notify(wake)
		// Its topics may be deleted at any time, which is no outage of this feed.
		following, cancel := context.WithCancel(retry.Watch(ctx, func(_ string, cause error) error { return cause }))
		done, peers := make(chan struct{}), f.peers
		f.stop = func() { cancel(); <-done }
		go func() {
			defer close(done)
			if err := peers.follow(following, client, d); err != nil && following.Err() == nil {
				f.broken.Store(&err)
			}
		}()
	}
	return d.Ledger.Tables, true
}

func (f *otherFeed) close() {
	if f.stop != nil {
		f.stop()
		f.stop = nil
	}
}

// adopt waits for the other feeds that fill the lookups' tables now, and no longer for any that have ceased to.
func (g *gate) adopt(directory ledger.Directory) {
	before := g.fillers
	g.directory, g.fillers = directory, slices.DeleteFunc(slices.Clone(before), func(f *filler) bool { return f.feed != nil })
	used := map[string]bool{}
	for _, other := range deployment.OtherFillers(g.run.plan, g.run.tables.Fills, directory) {
		if other.Circular {
			g.note(other.Note(nil))
			continue
		}
		if used[other.Feed] = true; g.feeds[other.Feed] == nil {
			g.feeds[other.Feed] = &otherFeed{name: other.Feed}
		}
		if i := slices.IndexFunc(before, func(f *filler) bool { return f.OtherFiller == other }); i >= 0 {
			g.fillers = append(g.fillers, before[i])
			continue
		}
		other.Wait.Lookup.Changed()
		g.fillers = append(g.fillers, &filler{run: g.run, OtherFiller: other, feed: g.feeds[other.Feed], passed: &round{}})
	}
	maps.DeleteFunc(g.feeds, func(name string, feed *otherFeed) bool {
		if !used[name] {
			feed.close()
		}
		return !used[name]
	})
	g.publish()
}

func (g *gate) rereadDirectory(ctx context.Context, feeds int, into chan<- ledger.Directory) {
	// Trouble with other feeds' topics is no outage of this one.
	quiet := retry.Watch(ctx, func(_ string, cause error) error { return cause })
	for retry.Sleep(ctx, max(leastDirectoryGap, time.Duration(feeds)*directoryGapPerFeed)) == nil {
		if directory, err := ledger.ReadDirectory(quiet, g.run.kafka, g.run.plan.Name); err == nil {
			feeds = len(directory)
			select {
			case into <- directory:
			case <-ctx.Done():
			}
		}
	}
}
