package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const (
	freshRate = 100_000 // records a second
	// freshWarmUp records come first and are not counted: they wait for streamer to start.
	freshWarmUp = 5 * freshRate
	freshPoll   = 10 * time.Millisecond
	// freshLinger is that of Kafka's Java producer.
	freshLinger = 5 * time.Millisecond
)

type freshSetting struct {
	name, line string
	// star makes the orders wait for a dimension that changes all the while.
	star bool
}

var freshSettings = []freshSetting{
	{name: "Defaults"},
	{name: "`commit_every: 200ms`", line: "commit_every: 200ms"},
	{name: "`star`, with defaults", star: true},
}

func runFreshness(ctx context.Context, s *stack, opts options, b *book) error {
	records := freshWarmUp + int(opts.lasting/time.Second)*freshRate
	input, err := s.defineInput(ctx, records)
	if err != nil {
		return err
	}
	for _, setting := range freshSettings {
		err := s.inNewDatabase(ctx, func(db clickHouse) error {
			f, err := s.measureFreshness(ctx, opts.binary, setting, db, input, records)
			if err != nil {
				return err
			}
			f.Setting = setting.name
			log.Printf("%s: p50 %.2f s, p99 %.2f s", f.Setting, f.P50, f.P99)
			return b.record(func(r *results) { r.addFreshness(f) })
		})
		if err != nil {
			return fmt.Errorf("%s: %w", setting.name, err)
		}
	}
	return nil
}

func (s *stack) measureFreshness(ctx context.Context, binary string, setting freshSetting,
	db, input clickHouse, records int) (f freshness, err error) {
	live, err := s.liveTopic(ctx, orders, db, input)
	if err != nil {
		return f, err
	}
	file, columns, start := "fresh.yaml", "order_id, toInt64(total * 100), country, email", time.Second
	answer := "SELECT * REPLACE (upper(trimBoth(country)) AS country), unit_price * quantity AS total FROM " + live.view
	var changing topic
	if setting.star {
		file, columns, start, answer = "fresh-star.yaml", "order_id, toInt64(total * 100), segment", 3*changeLead, salesAnswer(input.Database)
		if changing, err = s.liveTopic(ctx, customers, db, input); err != nil {
			return f, err
		}
	}
	topology, err := readTemplate("topologies/"+file, map[string]string{"RUN": db.Database})
	if err != nil {
		return f, err
	}
	if err := os.WriteFile(s.path("fresh.yaml"), []byte(topology+setting.line), 0o644); err != nil {
		return f, err
	}
	jobs, running := errgroup.WithContext(ctx)
	feed := s.call(running, binary, db, "run", s.path("fresh.yaml"))
	if err := feed.start(); err != nil {
		return f, err
	}
	var used usage
	var delays []time.Duration
	due := schedule{time.Now().Add(start)}
	if setting.star {
		jobs.Go(func() error { return s.fill(running, changing, due.changesLayout()) })
	}
	jobs.Go(func() (err error) {
		used, err = feed.wait()
		return err
	})
	jobs.Go(func() error {
		err := s.fill(running, live, due.layout())
		log.Printf("The producer ended %.2f s after its last record was due", time.Since(due.of(records)).Seconds())
		return err
	})
	jobs.Go(func() error {
		sightings, err := watch(running, db, records, due.of(records).Add(time.Minute))
		if err != nil {
			return err
		}
		delays = due.delays(sightings, freshWarmUp)
		return feed.Process.Signal(syscall.SIGTERM)
	})
	if err := jobs.Wait(); err != nil {
		return f, err
	}
	if err := db.agree(ctx, "SELECT "+columns+" FROM feed", "SELECT "+columns+" FROM ("+answer+")"); err != nil {
		return f, err
	}
	slices.Sort(delays)
	return freshness{
		Records: len(delays), P50: seconds(delays[len(delays)/2]), P99: seconds(delays[len(delays)*99/100]), Max: seconds(delays[len(delays)-1]),
		Cores: thousandths(used.cpu.Seconds() / used.elapsed.Seconds()), PeakMB: megabytes(used.peakBytes),
	}, nil
}

// liveTopic creates an empty topic of the run's own, for a view of its input.
func (s *stack) liveTopic(ctx context.Context, t topic, db, input clickHouse) (topic, error) {
	t.name, t.view = "fresh-"+db.Database+"."+t.name, input.Database+"."+t.view
	if err := s.recreate(ctx, t, usualLayout); err != nil {
		return t, err
	}
	_, err := s.register(ctx, t)
	return t, err
}

// A schedule says when each order is due. Delays count from then, so a producer that is held up hides none.
type schedule struct{ first time.Time }

func (s schedule) of(order int) time.Time {
	return s.first.Add(time.Duration(order) * (time.Second / freshRate))
}

func (s schedule) layout() layout {
	l := usualLayout
	l.producer = []kgo.Opt{kgo.ProducerLinger(freshLinger)}
	l.afterEach = func(ctx context.Context, _ *kgo.Client, given int) error {
		time.Sleep(time.Until(s.of(given)))
		return context.Cause(ctx)
	}
	return l
}

// changeLead is how long before the orders of its time a change of a customer is produced, so that it surely precedes them.
const changeLead = time.Second

func (s schedule) changesLayout() layout {
	l := s.layout()
	l.afterEach = func(ctx context.Context, _ *kgo.Client, given int) error {
		if given >= members {
			time.Sleep(time.Until(s.of((given - members) * ordersPerChange).Add(-changeLead)))
		}
		return context.Cause(ctx)
	}
	return l
}

// A sighting is how many rows of each partition a query has found, and when its answer came.
type sighting struct {
	at   time.Time
	rows [partitions]int
}

// delays has one for each order from the first counted on. Orders go to the partitions in turn.
func (s schedule) delays(sightings []sighting, firstCounted int) (delays []time.Duration) {
	var seen [partitions]int
	for _, sighting := range sightings {
		for p, rows := range sighting.rows {
			for ; seen[p] < rows; seen[p]++ {
				if order := seen[p]*partitions + p; order >= firstCounted {
					delays = append(delays, sighting.at.Sub(s.of(order)))
				}
			}
		}
	}
	return delays
}

// watch queries the table until it has all the records.
func watch(ctx context.Context, db clickHouse, records int, deadline time.Time) (sightings []sighting, err error) {
	var last sighting
	for total := 0; total < records; time.Sleep(freshPoll) {
		if time.Now().After(deadline) {
			return nil, errors.New("rows are still missing a minute after the last was due")
		}
		// A bare count reads no data, so ClickHouse is little disturbed while nothing is new.
		count, err := db.query(ctx, "SELECT count() FROM feed")
		if err != nil && !strings.Contains(err.Error(), "UNKNOWN_TABLE") {
			return nil, err
		} else if err != nil || count == strconv.Itoa(total) {
			continue
		}
		settled := slices.Min(last.rows[:])
		counts, err := db.query(ctx,
			fmt.Sprintf("SELECT order_id %% %d AS p, count() FROM feed WHERE order_id >= %d GROUP BY p", partitions, settled*partitions))
		if err != nil {
			return nil, err
		}
		last.at = time.Now()
		for line := range strings.Lines(counts) {
			var p, rows int
			if _, err := fmt.Sscan(line, &p, &rows); err != nil {
				return nil, err
			}
			total += settled + rows - last.rows[p]
			last.rows[p] = settled + rows
		}
		sightings = append(sightings, last)
	}
	return sightings, nil
}
