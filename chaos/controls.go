package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// The safeguards that the proxies can strip.
const tokens, fencing = "tokens", "fencing"

// runControls shows that the checker can fail: without each safeguard, the fault that it is for must double rows.
func runControls(ctx context.Context, c *cluster) error {
	provoke := map[string]func(context.Context, *feed){
		tokens: func(ctx context.Context, f *feed) {
			for range 4 {
				_ = sideBySide(f.nodes, func(n *node) error { loseReply(anInsert)(ctx, n, 0); return nil })
			}
		},
		fencing: func(ctx context.Context, f *feed) {
			for _, n := range f.nodes[:2] {
				// It wakes once others are writing for it.
				frozen, thaw := context.WithCancel(ctx)
				go func() {
					defer thaw()
					_ = f.awaitOrders(ctx, time.Now().Add(pastSession), time.Second)
				}()
				n.freeze(frozen, patience)
				sleep(ctx, 2*f.commitEvery)
			}
		},
	}
	return sideBySide([]string{tokens, fencing}, func(safeguard string) error {
		f := c.newFeed("without_"+safeguard, *seed)
		f.without = safeguard
		err := f.run(ctx, func(ctx context.Context) error {
			provoke[safeguard](ctx, f)
			return nil
		})
		if wrong, ok := errors.AsType[*mismatch](err); ok && wrong.surplus > 0 {
			f.logf("as they must, %v", wrong)
			return nil
		}
		return errors.Join(fmt.Errorf("the checker found no row doubled without %s", safeguard), err)
	})
}
