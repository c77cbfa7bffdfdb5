package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const (
	quietPartitions = 8
	// quietWarmUp is not counted. In it the feed starts, and each partition gets a record or outlasts idle_after.
	quietWarmUp = 35 * time.Second

	transactionsTopic, offsetsTopic = "__transaction_state", "__consumer_offsets"
	// recordsATransaction is how often a coordinator notes one: as begun, as decided, and as complete.
	recordsATransaction = 3
)

// A quietFeed gets one record a second, or none, for the table "totals".
type quietFeed struct {
	name, file string
	// groups is what the table has a row for, beside the product.
	groups string
	silent bool
}

var quietFeeds = []quietFeed{
	{name: "Running totals", file: "quiet-totals.yaml"},
	{name: "A window with lateness", file: "quiet-window.yaml", groups: ", toStartOfMinute(ordered_at)"},
	{name: "That window, with no records", file: "quiet-window.yaml", silent: true},
}

// A quietCost is what one feed has written in so many seconds.
type quietCost struct {
	Feed    string  `json:"feed"`
	Seconds float64 `json:"seconds"`
	// OwnBytes went to the feed's topics, and the next two to the broker's.
	OwnBytes         int64 `json:"own_bytes"`
	TransactionBytes int64 `json:"transaction_bytes"`
	OffsetBytes      int64 `json:"offset_bytes"`
	writes
}

// writes counts from the start of the services.
type writes struct {
	Transactions int64 `json:"transactions"`
	Inserts      int64 `json:"inserts"`
	Parts        int64 `json:"parts"`
}

func runQuiet(ctx context.Context, s *stack, opts options, b *book) error {
	input, err := s.defineInput(ctx, int((quietWarmUp+opts.lasting)/time.Second)+2)
	if err != nil {
		return err
	}
	for _, feed := range quietFeeds {
		err := s.inNewDatabase(ctx, func(db clickHouse) error {
			cost, err := s.measureQuiet(ctx, opts, feed, db, input)
			if err != nil {
				return err
			}
			return b.record(func(r *results) {
				r.Quiet = append(slices.DeleteFunc(r.Quiet, func(old quietCost) bool { return old.Feed == cost.Feed }), cost)
			})
		})
		if err != nil {
			return fmt.Errorf("%s: %w", feed.name, err)
		}
	}
	return nil
}

func (s *stack) measureQuiet(ctx context.Context, opts options, feed quietFeed, db, input clickHouse) (cost quietCost, err error) {
	live, l, first := orders, usualLayout, time.Now()
	live.name = "input-" + db.Database
	live.view = fmt.Sprintf("(SELECT * REPLACE (fromUnixTimestamp64Milli(%d + 1000 * order_id, 'UTC') AS ordered_at) FROM %s.orders WHERE NOT %t)",
		first.UnixMilli(), input.Database, feed.silent)
	l.partitions, l.producer = quietPartitions, []kgo.Opt{kgo.ProducerLinger(0)}
	l.afterEach = func(ctx context.Context, _ *kgo.Client, given int) error {
		time.Sleep(time.Until(first.Add(time.Duration(given) * time.Second)))
		return context.Cause(ctx)
	}
	if err := s.recreate(ctx, live, l); err != nil {
		return cost, err
	}
	if _, err := s.register(ctx, live); err != nil {
		return cost, err
	}
	file := "test/bench/topologies/" + feed.file
	jobs, running := errgroup.WithContext(ctx)
	process := s.call(running, opts.binary, db, "run", file)
	if err := process.start(); err != nil {
		return cost, err
	}
	jobs.Go(func() error {
		_, err := process.wait()
		return err
	})
	jobs.Go(func() error { return s.fill(running, live, l) })
	jobs.Go(func() (err error) {
		time.Sleep(quietWarmUp)
		cost, err = s.meterWrites(running, db, opts.lasting)
		return errors.Join(err, process.Process.Signal(syscall.SIGTERM))
	})
	if err := jobs.Wait(); err != nil {
		return cost, err
	}
	if cost.Feed = feed.name; feed.silent {
		return cost, nil
	}
	if _, err := s.call(ctx, opts.binary, db, "run", file, "--until-end").run(); err != nil {
		return cost, err
	}
	return cost, db.agree(ctx, "SELECT product_id, toInt64(revenue * 100), n FROM totals",
		"SELECT product_id, toInt64(sum(unit_price * quantity) * 100), count() FROM "+live.view+" GROUP BY product_id"+feed.groups)
}

// meterWrites adds up how the broker's logs grow. It looks every second, as a log also shrinks when a segment is deleted.
func (s *stack) meterWrites(ctx context.Context, db clickHouse, lasting time.Duration) (cost quietCost, err error) {
	type partition struct {
		topic  string
		number int32
	}
	before, err := s.countWrites(ctx, db)
	if err != nil {
		return cost, err
	}
	sizes, grown, began := map[partition]int64{}, map[string]int64{}, time.Now()
	for second := range lasting/time.Second + 1 {
		time.Sleep(time.Until(began.Add(second * time.Second)))
		logs, err := s.admin.DescribeAllLogDirs(ctx, nil)
		if err != nil {
			return cost, err
		}
		logs.Each(func(dir kadm.DescribedLogDir) {
			dir.Topics.Each(func(p kadm.DescribedLogDirPartition) {
				key := partition{p.Topic, p.Partition}
				if second > 0 && p.Size > sizes[key] {
					grown[p.Topic] += p.Size - sizes[key]
				}
				sizes[key] = p.Size
			})
		})
	}
	after, err := s.countWrites(ctx, db)
	cost = quietCost{
		Seconds: seconds(time.Since(began)), TransactionBytes: grown[transactionsTopic], OffsetBytes: grown[offsetsTopic],
		writes: writes{after.Transactions - before.Transactions, after.Inserts - before.Inserts, after.Parts - before.Parts},
	}
	for topic, bytes := range grown {
		if strings.HasPrefix(topic, "quiet-"+db.Database) {
			log.Printf("%s grew by %.0f bytes a second", topic, float64(bytes)/cost.Seconds)
			cost.OwnBytes += bytes
		}
	}
	return cost, err
}

func (s *stack) countWrites(ctx context.Context, db clickHouse) (w writes, err error) {
	ends, err := s.admin.ListEndOffsets(ctx, transactionsTopic)
	if err = errors.Join(err, ends.Error()); err != nil {
		return w, err
	}
	ends.Each(func(end kadm.ListedOffset) { w.Transactions += end.Offset })
	w.Transactions /= recordsATransaction
	// Each new part of a table takes the next block number.
	counts, err := db.query(ctx, `SELECT (SELECT sum(value) FROM system.events WHERE event = 'InsertQuery'),
		(SELECT max(max_block_number) FROM system.parts WHERE database = currentDatabase())`)
	if err == nil {
		_, err = fmt.Sscan(counts, &w.Inserts, &w.Parts)
	}
	return w, err
}

func (r results) quietTable() grid {
	g := grid{name: "quiet", columns: []string{
		"Feed", "Its topics, MB an hour>", "`" + transactionsTopic + "`>", "`" + offsetsTopic + "`>", "Transactions a second>", "Inserts>", "Parts>",
	}}
	for _, c := range r.Quiet {
		hourly := func(bytes int64) string { return fmt.Sprintf("%.1f", float64(bytes)/1e6*3600/c.Seconds) }
		each := func(count int64) string { return fmt.Sprintf("%.2f", float64(count)/c.Seconds) }
		g.add(c.Feed, "**"+hourly(c.OwnBytes)+"**", hourly(c.TransactionBytes), hourly(c.OffsetBytes), each(c.Transactions), each(c.Inserts), each(c.Parts))
	}
	return g
}
