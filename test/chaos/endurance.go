package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"streamer/internal/embedded"
)

// runSoak leaves a feed alone, and watches it for growth.
func runSoak(ctx context.Context, c *cluster) error {
	f := c.newFeed("soak", *seed)
	f.measured = true
	return f.run(ctx, func(ctx context.Context) error {
		g, err := watch(ctx, *soakFor, f.sampleProcesses, f.sampleParts, f.sampleTopics)
		return errors.Join(err, f.requireFlat(g))
	})
}

// runOutage kills ClickHouse under load, and leaves it down.
func runOutage(ctx context.Context, c *cluster) (err error) {
	f := c.newFeed("outage", *seed)
	f.measured = true
	// One of its own, so that other modes can run meanwhile.
	if f.clickHouse, err = embedded.StartClickHouse(ctx, embedded.Options{Dir: filepath.Join(c.dir, f.name)}); err != nil {
		return err
	}
	defer f.clickHouse.Kill()
	return f.run(ctx, func(ctx context.Context) error {
		f.clickHouse.Kill()
		g, err := watch(ctx, *away, f.sampleProcesses)
		err = errors.Join(err, f.requireFlat(g), f.requireBlame("ClickHouse"), f.clickHouse.Restart(ctx))
		back := time.Now()
		if err := f.awaitOrders(ctx, back, time.Second); err != nil {
			return err
		}
		f.logf("caught up %v after ClickHouse came back", time.Since(back).Round(time.Second))
		return err
	})
}

// requireBlame checks that streamer status says what the feed is waiting for.
func (f *feed) requireBlame(service string) error {
	output, err := f.nodes[0].command("status").CombinedOutput()
	summary, _, _ := strings.Cut(string(output), "\n\n")
	f.logf("status: %s", summary)
	if err == nil && (!strings.Contains(summary, "waiting") || !strings.Contains(summary, service)) {
		err = fmt.Errorf("status does not say that the feed is waiting for %s", service)
	}
	return err
}
