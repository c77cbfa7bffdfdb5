package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strconv"
	"strings"
	"time"
)

// An engine runs one workload to its end, into an empty database.
// It calls begin at the moment from which its time counts.
type engine func(ctx context.Context, db clickHouse, begin func()) (usage, error)

// A usage is what an engine's own process took.
type usage struct {
	elapsed, cpu time.Duration
	peakBytes    int64
}

// A sample is one run whose tables were right.
type sample struct {
	usage
	kafkaCPU, clickHouseCPU time.Duration
}

// A result is all the samples of one engine on one workload.
type result struct {
	workload, engine string
	records          int
	samples          []sample
}

// A trial is a workload together with the checksums that its tables must have.
type trial struct {
	stack    *stack
	workload workload
	records  int
	want     []string
}

// compare runs the engines one after the other, and returns the results of those that finished.
func compare(ctx context.Context, s *stack, w workload, opts options) ([]result, error) {
	t, err := newTrial(ctx, s, w, opts.orders)
	if err != nil {
		return nil, err
	}
	var results []result
	if opts.flink && w.flink != nil {
		r, err := t.timeFlink(ctx, opts.runs)
		if err != nil {
			return nil, err
		}
		results = append(results, r)
	}
	if opts.binary != "none" {
		r, err := t.repeat(ctx, "streamer", opts.runs, streamer{s, w, opts.binary}.run)
		if err != nil {
			return results, err
		}
		results = append(results, r)
	}
	return results, nil
}

func newTrial(ctx context.Context, s *stack, w workload, orders int) (*trial, error) {
	t := &trial{stack: s, workload: w, records: orders * len(w.topics)}
	for _, table := range w.tables {
		sum, err := s.ClickHouse.checksum(ctx, table.columns, "("+table.answer+")")
		if err != nil {
			return nil, err
		}
		t.want = append(t.want, sum)
	}
	return t, nil
}

func (t *trial) timeFlink(ctx context.Context, runs int) (result, error) {
	jvm, err := startFlink(ctx, t.stack, t.workload)
	if err != nil {
		return result{}, err
	}
	defer jvm.stop()
	if _, err := t.repeat(ctx, "flink warm-up", 1, jvm.run); err != nil {
		return result{}, err
	}
	return t.repeat(ctx, "flink", runs, jvm.run)
}

func (t *trial) repeat(ctx context.Context, name string, runs int, run engine) (result, error) {
	r := result{workload: t.workload.name, engine: name, records: t.records}
	for range runs {
		s, err := t.measure(ctx, run)
		if err != nil {
			return r, fmt.Errorf("%s: %w", name, err)
		}
		log.Printf("%s, %s: %.2f s, %.2f s of CPU, %d MB", r.workload, name, s.elapsed.Seconds(), s.cpu.Seconds(), s.peakBytes/1e6)
		r.samples = append(r.samples, s)
	}
	return r, nil
}

// measure gives each run a database of its own, whose name is also the run's.
func (t *trial) measure(ctx context.Context, run engine) (s sample, err error) {
	server := t.stack.ClickHouse
	db := clickHouse{Server: server.Server, Database: "run" + strconv.FormatInt(time.Now().UnixMilli(), 36)}
	if err := server.execute(ctx, "CREATE DATABASE "+db.Database); err != nil {
		return s, err
	}
	defer func() { err = errors.Join(err, t.stack.discardRun(context.WithoutCancel(ctx), db)) }()
	if err := db.execute(ctx, t.workload.setup); err != nil {
		return s, err
	}

	var kafka, warehouse cpuMeter
	s.usage, err = run(ctx, db, func() {
		kafka, warehouse = startMeter(t.stack.KafkaPID), startMeter(t.stack.ClickHousePID)
	})
	if err != nil {
		return s, err
	}
	if s.kafkaCPU, err = kafka.read(); err != nil {
		return s, err
	}
	// The merges that a run leaves behind are part of its cost to ClickHouse.
	if err := db.awaitMerges(ctx); err != nil {
		return s, err
	}
	if s.clickHouseCPU, err = warehouse.read(); err != nil {
		return s, err
	}
	return s, t.check(ctx, db)
}

func (t *trial) check(ctx context.Context, db clickHouse) error {
	for i, table := range t.workload.tables {
		got, err := db.checksum(ctx, table.columns, table.name)
		if err != nil {
			return err
		}
		if got != t.want[i] {
			return fmt.Errorf("the table %s has %s, but the batch answer has %s", table.name, got, t.want[i])
		}
	}
	return nil
}

// discardRun removes a run's tables and internal topics, so that no later run pays for merging or compacting them.
func (s *stack) discardRun(ctx context.Context, db clickHouse) error {
	topics, err := s.admin.ListTopics(ctx)
	if err != nil {
		return err
	}
	internal := slices.DeleteFunc(topics.Names(), func(name string) bool { return !strings.Contains(name, "-"+db.Database+".") })
	deleted, err := s.admin.DeleteTopics(ctx, internal...)
	return errors.Join(err, deleted.Error(), s.ClickHouse.execute(ctx, "DROP DATABASE "+db.Database+" SYNC"))
}
