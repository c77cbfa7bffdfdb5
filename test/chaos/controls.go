package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"streamer/internal/engine/deployment"
)

// The safeguards that the proxies can strip.
const tokens, fencing, crewFencing = "tokens", "fencing", "crew_fencing"

// runControls shows that the checker can fail: without each safeguard, the fault that it is for must double rows,
// or leave topics that the feed refuses to go on from.
func runControls(ctx context.Context, c *cluster) error {
	provoke := map[string]func(context.Context, *feed){
		tokens: func(ctx context.Context, f *feed) {
			for range 4 {
				_ = sideBySide(f.nodes, func(n *node) error { loseReply(anInsert)(ctx, n, 0); return nil })
			}
		},
		fencing: func(ctx context.Context, f *feed) {
			_ = sideBySide(f.nodes[:2], func(n *node) error { cut(toGroup)(ctx, n, 2*pastSession); return nil })
		},
		// The shards' own ids are still fenced. A successor waits for a transaction that is open, so this one has not begun.
		crewFencing: func(ctx context.Context, f *feed) {
			for tries, splits := 0, 0; tries < 4 && splits < 2; tries++ {
				if f.splitCrew(ctx, kmsg.AddPartitionsToTxn) {
					splits++
				}
			}
		},
	}
	chosen := slices.DeleteFunc([]string{tokens, fencing, crewFencing}, func(name string) bool { return !strings.Contains(name, *only) })
	if len(chosen) == 0 {
		return fmt.Errorf("no safeguard has %q in its name", *only)
	}
	return sideBySide(chosen, func(safeguard string) error {
		f := c.newFeed("without_"+safeguard, *seed)
		f.without = safeguard
		err := f.run(ctx, func(ctx context.Context) error {
			provoke[safeguard](ctx, f)
			return nil
		})
		if wrong, ok := errors.AsType[*mismatch](err); ok && (wrong.doubled > 0 || f.foundDamage()) {
			f.logf("as they must, %v", wrong)
			return nil
		}
		return errors.Join(fmt.Errorf("the checker found no row doubled without %s", safeguard), err)
	})
}

// foundDamage reports whether a process has refused what the feed's own topics hold.
func (f *feed) foundDamage() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.ContainsFunc(f.findings, func(err error) bool { return strings.Contains(err.Error(), deployment.ErrRefused.Error()) })
}
