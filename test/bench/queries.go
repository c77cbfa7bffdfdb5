package main

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// A dashboard is some usual queries of a table that topologies/queries.yaml creates.
type dashboard struct {
	title, table string
	keyed        bool
	queries      []dashboardQuery
}

// A dashboardQuery reads ${TABLE}. ${RECENT} is the start of the last tenth of the orders.
type dashboardQuery struct{ title, sql string }

var (
	timeline = dashboardQuery{"Recent revenue by minute",
		"SELECT toStartOfMinute(ordered_at) AS minute, sum(unit_price * quantity), count() FROM ${TABLE} " +
			"WHERE ordered_at >= ${RECENT} GROUP BY minute ORDER BY minute"}
	topCities = dashboardQuery{"Top cities of all paid orders",
		"SELECT city, sum(unit_price * quantity) AS revenue FROM ${TABLE} WHERE status = 'PAID' GROUP BY city ORDER BY revenue DESC, city LIMIT 10"}

	dashboards = []dashboard{
		{"Without a key", "sales", false, []dashboardQuery{timeline, topCities,
			{"The latest 100 orders", "SELECT order_id, status, city, email, quantity FROM ${TABLE} ORDER BY ordered_at DESC LIMIT 100"}}},
		{"Keyed view", "current_orders", true, []dashboardQuery{timeline, topCities,
			{"One order", "SELECT order_id, status, city, email, quantity FROM ${TABLE} WHERE order_id = 7"}}},
	}
)

// tunedColumns is what someone chooses who knows the data.
const tunedColumns = `order_id Int64 CODEC(Delta, LZ4), customer_id UInt32, product_id UInt16, quantity UInt8, unit_price Decimal(12, 2),
	status LowCardinality(String), country LowCardinality(String), city LowCardinality(String), email String, note Nullable(String),
	ordered_at DateTime64(3, 'UTC') CODEC(Delta, LZ4)`

// tune makes the table "tuned" of the same rows. It copies part by part, as no table that a stream fills is in one piece.
func (d dashboard) tune(ctx context.Context, db clickHouse) error {
	stored, columns := d.table, "*"
	script := "CREATE TABLE tuned (" + tunedColumns + ") ENGINE MergeTree PARTITION BY toYYYYMM(ordered_at) ORDER BY ordered_at"
	if d.keyed {
		// What FINAL costs depends on how far the merges have come, so neither table gets ahead.
		stored, columns = d.table+"__versions", "*, _source_offset, _deleted"
		script = "CREATE TABLE tuned (" + tunedColumns + ", version UInt64, deleted UInt8) ENGINE ReplacingMergeTree(version, deleted) " +
			"ORDER BY order_id;\nSYSTEM STOP MERGES tuned;\nSYSTEM STOP MERGES " + stored
	}
	if err := db.execute(ctx, script); err != nil {
		return err
	}
	parts, err := db.query(ctx, "SELECT DISTINCT _part FROM "+stored)
	for part := range strings.FieldsSeq(parts) {
		if err == nil {
			err = db.execute(ctx, fmt.Sprintf("INSERT INTO tuned SELECT %s FROM %s WHERE _part = '%s' SETTINGS max_threads = 1", columns, stored, part))
		}
	}
	return err
}

func runQueries(ctx context.Context, s *stack, opts options, b *book) error {
	feed := workload{name: "queries", topics: []topic{orders, changes}}
	if err := s.loadInput(ctx, opts.orders, []workload{feed}); err != nil {
		return err
	}
	return s.inNewDatabase(ctx, func(db clickHouse) error {
		if _, err := (streamer{s, feed, opts.binary}).run(ctx, db, func() {}); err != nil {
			return err
		}
		for _, d := range dashboards {
			if err := d.time(ctx, db, opts, b); err != nil {
				return fmt.Errorf("%s: %w", d.table, err)
			}
		}
		return nil
	})
}

func (d dashboard) time(ctx context.Context, db clickHouse, opts options, b *book) error {
	if err := db.awaitMerges(ctx); err != nil {
		return err
	}
	if err := d.tune(ctx, db); err != nil {
		return err
	}
	if err := db.awaitMerges(ctx); err != nil {
		return err
	}
	recent, err := db.query(ctx, fmt.Sprintf("SELECT max(ordered_at) - toIntervalMillisecond(%d) FROM tuned", opts.orders/10))
	if err != nil {
		return err
	}
	tuned := "tuned"
	if d.keyed {
		tuned += " FINAL"
	}
	for _, q := range d.queries {
		on := func(table string) string {
			// A dashboard's span moves, so it would not find its conditions in that cache.
			return strings.NewReplacer("${TABLE}", table, "${RECENT}", "'"+recent+"'").Replace(q.sql) + " SETTINGS use_query_condition_cache = 0"
		}
		millis, err := db.timeInTurns(ctx, opts.runsOr(21), [2]string{on(d.table), on(tuned)})
		if err != nil {
			return fmt.Errorf("%s: %w", q.title, err)
		}
		if err := b.record(func(r *results) { r.addQuery(queryTimes{d.title, q.title, opts.orders, millis[0], millis[1]}) }); err != nil {
			return err
		}
	}
	return db.execute(ctx, "DROP TABLE tuned SYNC")
}

// timeInTurns returns the median milliseconds of two queries that must give the same answer. The first round is not timed.
func (c clickHouse) timeInTurns(ctx context.Context, runs int, queries [2]string) (millis [2]float64, err error) {
	var taken [2][]float64
	for range 1 + runs {
		var answers [2]string
		for i, query := range queries {
			start := time.Now()
			if answers[i], err = c.query(ctx, query); err != nil {
				return millis, err
			}
			taken[i] = append(taken[i], 1000*time.Since(start).Seconds())
		}
		if answers[0] != answers[1] || answers[0] == "" {
			return millis, fmt.Errorf("the created table gives\n%s\nand the tuned one\n%s", answers[0], answers[1])
		}
	}
	return [2]float64{thousandths(median(taken[0][1:])), thousandths(median(taken[1][1:]))}, nil
}
