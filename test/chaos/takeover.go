package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// runTakeover times how long a process's shards stand still when it ends, at the default commit_every.
func runTakeover(ctx context.Context, c *cluster) error {
	f := c.newFeed("takeover", *seed)
	f.commitEvery = time.Second
	return f.run(ctx, func(ctx context.Context) (err error) {
		sleep(ctx, pastSession) // for all three to have joined
		for round := range *rounds {
			n := f.nodes[round%len(f.nodes)]
			err = errors.Join(err,
				f.timeTakeover(ctx, n, "kill -9", (*node).kill, 20*time.Second),
				f.timeTakeover(ctx, n, "a clean stop", (*node).stop, 3*time.Second))
		}
		return err
	})
}

// timeTakeover measures from the signal until ClickHouse has, from every shard, an order that the victim cannot have read.
func (f *feed) timeTakeover(ctx context.Context, victim *node, how string, end func(*node), limit time.Duration) error {
	before, owners, signalled := f.restoresSoFar(), f.owners(), time.Now()
	if !slices.Contains(owners[:], victim) {
		return fmt.Errorf("%s has no shard to lose", victim.name)
	}
	end(victim)
	gone := time.Now()
	if err := f.awaitOrders(ctx, gone, 100*time.Millisecond); err != nil {
		return err
	}
	took := time.Since(signalled).Round(100 * time.Millisecond)
	f.logf("after %s, the process was gone in %v, and all shards were writing in %v", how, gone.Sub(signalled).Round(100*time.Millisecond), took)
	var errs []error
	if took > limit {
		errs = append(errs, fmt.Errorf("after %s, the takeover took %v, and the limit is %v", how, took, limit))
	}

	taken := len(f.restoresSoFar())
	victim.start()
	errs = append(errs, eventually(ctx, time.Second, func() error {
		if !slices.ContainsFunc(f.restoresSoFar()[taken:], func(r restore) bool { return r.node == victim }) {
			return fmt.Errorf("%s got no shard back", victim.name)
		}
		return nil
	}), f.awaitOrders(ctx, time.Now().Add(3*time.Second), time.Second))
	for _, r := range f.restoresSoFar()[len(before):] {
		if r.node != victim && r.node == owners[r.shard] {
			errs = append(errs, fmt.Errorf("after %s, %s restored shard %d, which did not move", how, r.node.name, r.shard))
		}
	}
	return errors.Join(errs...)
}
