package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"streamer/internal/embedded"
)

const processes, shards = 3, 4

//go:embed inputs.sql
var inputsSQL string

// A feed is one deployment of topology.yaml, with its own topics, database, processes and load.
type feed struct {
	name        string
	seed        uint64
	commitEvery time.Duration
	without     string
	// spills gives the processes so little memory that their state goes to disk. They then commit after nearly every batch.
	spills bool
	// measured makes the processes serve their metrics.
	measured   bool
	cluster    *cluster
	clickHouse *embedded.ClickHouse

	nodes    []*node
	sink     *httptest.Server // takes the traces
	stopLoad func() error
	split    atomic.Pointer[split] // nil while there is none

	mu       sync.Mutex // guards the rest
	findings []error
	restores []restore
}

// A restore is a process taking a shard's transactional id, which it does before it reads the shard's state.
type restore struct {
	node  *node
	shard int
}

func (c *cluster) newFeed(name string, seed uint64) *feed {
	// Several feeds share a machine, so they commit less often than by default.
	return &feed{name: name, seed: seed, commitEvery: 5 * time.Second, cluster: c, clickHouse: c.clickHouse}
}

// run starts the feed, calls scenario once rows flow, and then checks every output.
func (f *feed) run(ctx context.Context, scenario func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	f.sink = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer f.sink.Close()
	defer func() {
		for _, n := range f.nodes {
			n.kill()
		}
	}()
	err := f.start(ctx)
	if err == nil {
		err = errors.Join(scenario(ctx), f.stopLoad(), f.check(ctx))
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return errors.Join(append(f.findings, err)...)
}

func (f *feed) start(ctx context.Context) (err error) {
	if _, err := post(ctx, f.clickHouse.URL, "CREATE DATABASE "+f.name); err != nil {
		return err
	}
	for _, statement := range statements(inputsSQL) {
		if _, err := f.query(ctx, statement); err != nil {
			return err
		}
	}
	if err := f.createShop(ctx); err != nil {
		return err
	}
	for _, topic := range inputTopics {
		err := eventually(ctx, time.Second, func() error {
			_, err := f.cluster.admin.CreateTopic(ctx, partitionsAtFirst[topic], -1, nil, f.topic(topic))
			if errors.Is(err, kerr.TopicAlreadyExists) {
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	if f.stopLoad, err = f.startLoad(ctx); err != nil {
		return err
	}
	for number := range processes {
		n, err := f.newNode(ctx, number)
		if err == nil && f.measured {
			n.metrics, err = freeAddress()
		}
		if err != nil {
			return err
		}
		f.nodes = append(f.nodes, n)
		n.start()
	}
	if err := f.awaitOrders(ctx, time.Now(), time.Second); err != nil {
		return err
	}
	f.logf("rows flow")
	return nil
}

// awaitOrders returns once each shard has delivered an order that was made after a given time.
func (f *feed) awaitOrders(ctx context.Context, after time.Time, pause time.Duration) error {
	return eventually(ctx, pause, func() error {
		writing, err := f.query(ctx, fmt.Sprintf(
			"SELECT uniqExact(_source_partition %% %d) FROM fact_orders WHERE toUnixTimestamp64Milli(happened_at) > %d", shards, after.UnixMilli()))
		if err == nil && writing != fmt.Sprint(shards) {
			err = fmt.Errorf("only %s of %d shards are writing", writing, shards)
		}
		return err
	})
}

func statements(script string) []string {
	return strings.Split(strings.TrimSuffix(script, ";\n"), ";\n\n")
}

func (f *feed) stateMemory() string {
	if f.spills {
		return "512KB"
	}
	return "1GB"
}

func (f *feed) topic(suffix string) string { return f.name + "." + suffix }

func (f *feed) query(ctx context.Context, sql string) (string, error) {
	return post(ctx, f.clickHouse.URL+"/?database="+f.name, sql)
}

func (f *feed) logf(format string, args ...any) {
	log.Printf("%s: %s", f.name, fmt.Sprintf(format, args...))
}

// find records a failure that does not end the run.
func (f *feed) find(err error) {
	f.logf("FINDING: %v", err)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.findings = append(f.findings, err)
}

func (f *feed) noteRestore(r restore) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.restores = append(f.restores, r)
}

func (f *feed) restoresSoFar() []restore {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.restores)
}

// owners returns who has last asked for each shard.
func (f *feed) owners() (owners [shards]*node) {
	for _, r := range f.restoresSoFar() {
		owners[r.shard] = r.node
	}
	return owners
}
