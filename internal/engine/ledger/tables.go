package ledger

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"streamer/internal/kafka"
	"streamer/internal/retry"
)

// Tables is how feeds find each other: each names the tables that it fills, and those that its lookups read,
// by their connect.Services.TableID. It does so before it creates a table, so whoever finds one also finds its feed.
type Tables struct {
	Fills []string `json:"fills,omitempty"`
	Reads []string `json:"reads,omitempty"`
	// unread is true in a Directory, for a ledger that could not be read.
	unread bool
}

// Equal reports whether both name the same tables.
func (t Tables) Equal(other Tables) bool {
	return slices.Equal(t.Fills, other.Fills) && slices.Equal(t.Reads, other.Reads)
}

// Directory holds the Tables of feeds, by their names.
type Directory map[string]Tables

// ReadDirectory reads the ledgers of all feeds but one. One that it may not or cannot read names no table.
func ReadDirectory(ctx context.Context, client *kafka.Client, except string) (Directory, error) {
	var topics []string
	err := kafka.Wait(ctx, func() (err error) {
		topics, err = client.Topics(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	const atOnce = 16
	var group errgroup.Group
	group.SetLimit(atOnce)
	found := make([]*Ledger, len(topics))
	for i, topic := range topics {
		if name, isLedger := strings.CutSuffix(topic, suffix); isLedger && name != except {
			group.Go(func() (err error) {
				if found[i], err = (Store{client, name}).Stable(ctx); retry.IsPermanent(err) {
					found[i] = &Ledger{Tables: Tables{unread: true}}
					return nil
				}
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	all := Directory{}
	for i, l := range found {
		if l != nil {
			all[strings.TrimSuffix(topics[i], suffix)] = l.Tables
		}
	}
	return all, nil
}

// Stable is Read for other feeds, which a writer that was killed must not hold up.
func (s Store) Stable(ctx context.Context) (*Ledger, error) {
	return s.read(ctx, func() ([]byte, error) { return s.Kafka.Last(ctx, s.topic(), 0, true) })
}

// Fillers returns the feeds that fill a table.
func (d Directory) Fillers(table string) (feeds []string) {
	for name, tables := range d {
		if slices.Contains(tables.Fills, table) {
			feeds = append(feeds, name)
		}
	}
	slices.Sort(feeds)
	return feeds
}

// Needs reports whether a feed reads one of some tables, itself or through the feeds that fill what it reads.
func (d Directory) Needs(feed string, tables []string) bool {
	seen := map[string]bool{}
	for queue := []string{feed}; len(queue) > 0; queue = queue[1:] {
		if seen[queue[0]] {
			continue
		}
		seen[queue[0]] = true
		for _, read := range d[queue[0]].Reads {
			if slices.Contains(tables, read) {
				return true
			}
			queue = append(queue, d.Fillers(read)...)
		}
	}
	return false
}

// Whole reports whether the directory has read every ledger. Kafka lists only the topics that a user may describe. Asked for
// any other, even one that does not exist, it denies access.
func (d Directory) Whole(ctx context.Context, client *kafka.Client) (bool, error) {
	if slices.ContainsFunc(slices.Collect(maps.Values(d)), func(t Tables) bool { return t.unread }) {
		return false, nil
	}
	_, err := Store{client, rand.Text()}.Stable(ctx)
	if retry.IsPermanent(err) {
		return false, nil
	}
	return err == nil, err
}
