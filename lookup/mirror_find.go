package lookup

import (
	"context"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"streamer/internal/batch"
)

// findInMirror is Find for a lookup that is Followed.
func (f *Finder) findInMirror(ctx context.Context, skip *batch.Failures) (*Result, error) {
	m, epoch, now := f.mirror, f.epoch.current(), f.now()
	if commit := f.commit(); !f.fresh || commit != f.lastCommit {
		// Redis tells of the writers that facts do not wait for, such as a replay.
		if f.cache != nil {
			generation, err := f.cache.generation(ctx, epoch)
			if err != nil {
				return nil, err
			}
			if m.announced.Swap(generation) != generation {
				f.Changed()
			}
		}
		f.fresh, f.lastCommit = true, commit
		f.forgetAsked()
	}
	m.demand.Add(int64(len(f.pending)))
	for {
		if err := m.refresh(ctx, epoch, now); err != nil {
			return nil, fmt.Errorf("looking in %s: %w", f.name, err)
		}
		if m.using.RLock(); m.table != nil {
			break
		}
		m.using.RUnlock()
	}
	defer m.using.RUnlock()
	if f.index != m.index || f.heard != m.heard || f.askedBytes > f.limit {
		f.index, f.heard = m.index, m.heard
		f.forgetAsked()
	}
	m.rows.RLock()
	if f.search(0); len(f.pending) == 0 {
		defer m.rows.RUnlock()
		return f.gather(0, skip), nil
	}
	m.rows.RUnlock()

	// Other shards go on while this one asks, so the answers go into an index of their own first.
	unknown, found := slices.Clone(f.pending), newIndex(m.layout)
	var cache *sharedCache
	if m.parts != nil && !m.whole {
		cache, f.generation = f.cache, xxh3.HashString(fmt.Sprint(m.announced.Load(), *m.parts))
	}
	f.index = found
	fromTable, err := f.ask(ctx, m.table, cache, now.UnixMilli())
	if f.index, f.pending = m.index, unknown; err != nil {
		return nil, err
	}
	if m.parts != nil {
		m.demand.Add(rowsPerQuery + min(int64(len(unknown))*rowsPerKey, m.parts.rows)/scanSpeed)
	}
	m.rows.Lock()
	defer m.rows.Unlock()
	m.keep(found)
	f.search(0)
	return f.gather(fromTable, skip), nil
}
