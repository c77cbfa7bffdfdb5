package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const flinkName = "flink"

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

// A trial is a workload together with the checksums that its tables must have.
type trial struct {
	stack    *stack
	workload workload
	records  int
	want     []string
}

func runComparisons(ctx context.Context, s *stack, opts options, b *book) (failures error) {
	if err := s.loadChosen(ctx, opts); err != nil {
		return err
	}
	for _, w := range opts.workloads {
		// One workload's failure should not cost the figures of the others.
		if err := compare(ctx, s, w, opts, b); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", w.name, err))
		}
		if ctx.Err() != nil {
			break
		}
	}
	return failures
}

// compare runs the engines one after the other.
func compare(ctx context.Context, s *stack, w workload, opts options, b *book) (failures error) {
	t, err := newTrial(ctx, s, w, opts.sizeOf(w))
	if err != nil {
		return err
	}
	runs := opts.runsOr(3)
	record := func(c comparison, err error) {
		if err == nil {
			err = b.record(func(r *results) { r.addComparison(c) })
		}
		failures = errors.Join(failures, err)
	}
	if slices.Contains(opts.peers, flinkName) && w.flink != nil {
		record(t.timeFlink(ctx, runs, opts.warmUps))
	}
	if slices.Contains(opts.peers, kafkaEngineName) && kafkaEngineDoes(w) {
		record(t.repeat(ctx, kafkaEngineName, runs, t.runKafkaEngine))
	}
	if slices.Contains(opts.peers, psqlName) && w.postgres != nil && w.postgres.copied != "" {
		record(t.timePsql(ctx, runs))
	}
	if opts.baseline != "" {
		record(t.besideBaseline(ctx, opts))
	} else if opts.binary != "none" {
		record(t.repeat(ctx, streamerName, runs, streamer{s, w, opts.binary}.run))
	}
	return failures
}

func newTrial(ctx context.Context, s *stack, w workload, orders int) (*trial, error) {
	t := &trial{stack: s, workload: w}
	for _, input := range w.topics {
		t.records += input.size(orders)
	}
	for _, table := range w.tables {
		sum, err := s.ClickHouse.checksum(ctx, table.columns, "("+table.answer+")")
		if err != nil {
			return nil, err
		}
		t.want = append(t.want, sum)
	}
	return t, nil
}

func (t *trial) timeFlink(ctx context.Context, runs, warmUps int) (comparison, error) {
	jvm, err := startFlink(ctx, t.stack, t.workload)
	if err != nil {
		return comparison{}, err
	}
	defer jvm.stop()
	warm, err := warmUp(warmUps, func() (time.Duration, error) {
		s, err := t.once(ctx, "flink warm-up", jvm.run)
		return s.elapsed, err
	})
	if err != nil {
		return comparison{}, err
	} else if !warm {
		log.Printf("%s: Flink's times have not settled in %d warm-ups; -warm-ups allows more", t.workload.name, warmUps)
	}
	return t.repeat(ctx, flinkName, runs, jvm.run)
}

// warmUp makes runs until two in a row agree within 5%, and reports whether they have.
func warmUp(most int, run func() (time.Duration, error)) (warm bool, err error) {
	var before, took time.Duration
	for ; most > 0 && !warm; most, before = most-1, took {
		if took, err = run(); err != nil {
			return false, err
		}
		warm = (took - before).Abs() <= min(took, before)/20
	}
	return warm, nil
}

func (t *trial) repeat(ctx context.Context, name string, runs int, run engine) (comparison, error) {
	var samples []sample
	for range runs {
		s, err := t.once(ctx, name, run)
		if err != nil {
			return comparison{}, err
		}
		samples = append(samples, s)
	}
	return comparison{t.workload.name, name, costOf(t.records, samples)}, nil
}

func (t *trial) once(ctx context.Context, name string, run engine) (s sample, err error) {
	err = t.stack.inNewDatabase(ctx, func(db clickHouse) (err error) {
		s, err = t.measure(ctx, db, run)
		return err
	})
	if err != nil {
		return s, fmt.Errorf("%s: %w", name, err)
	}
	log.Printf("%s, %s: %.2f s, %.2f s of CPU, %d MB", t.workload.name, name, s.elapsed.Seconds(), s.cpu.Seconds(), s.peakBytes/1e6)
	return s, nil
}

func (t *trial) measure(ctx context.Context, db clickHouse, run engine) (s sample, err error) {
	if err := db.execute(ctx, t.workload.setup); err != nil {
		return s, err
	}

	if t.workload.postgres != nil {
		run = t.inPostgres(run)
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

// inNewDatabase gives a run a database of its own, whose name is also the run's.
func (s *stack) inNewDatabase(ctx context.Context, run func(db clickHouse) error) error {
	db := clickHouse{Server: s.ClickHouse.Server, Database: "run" + strconv.FormatInt(time.Now().UnixMilli(), 36)}
	if err := s.ClickHouse.execute(ctx, "CREATE DATABASE "+db.Database); err != nil {
		return err
	}
	return errors.Join(run(db), s.discardRun(context.WithoutCancel(ctx), db))
}

// discardRun removes a run's tables, internal topics and state, so that no later run pays for merging or compacting them.
func (s *stack) discardRun(ctx context.Context, db clickHouse) error {
	topics, err := s.admin.ListTopics(ctx)
	if err != nil {
		return err
	}
	internal := slices.DeleteFunc(topics.Names(), func(name string) bool { return !strings.Contains(name, "-"+db.Database+".") })
	copies, _ := filepath.Glob(s.path("state/*/*-" + db.Database))
	for _, folder := range copies {
		_ = os.RemoveAll(folder) // what stays goes with the stack's folder
	}
	deleted, err := s.admin.DeleteTopics(ctx, internal...)
	return errors.Join(err, deleted.Error(), s.ClickHouse.execute(ctx, "DROP DATABASE "+db.Database+" SYNC"))
}
