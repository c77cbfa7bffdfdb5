package main

import (
	"context"
	"errors"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

const (
	kafkaEngineName = "kafka-engine"
	// afterReading parts a script: what follows it runs once, when the topic has been read, and is timed too.
	afterReading    = "-- After reading"
	orderFieldTypes = "order_id Int64, customer_id Int64, product_id Int32, quantity Int32, unit_price Decimal(12, 2), " +
		"status String, country String, city String, email String, note Nullable(String), ordered_at DateTime64(3)"
)

// kafkaEngineDoes reports whether materialized views can do a workload.
func kafkaEngineDoes(w workload) bool {
	_, err := os.Stat("test/bench/kafka-engine/" + w.name + ".sql")
	return err == nil
}

// runKafkaEngine times ClickHouse's own consumers, from when they have partitions until they have
// committed every record, which they do after its insert. Their CPU and memory are the server's.
func (t *trial) runKafkaEngine(ctx context.Context, db clickHouse, begin func()) (u usage, err error) {
	input, format, columns := t.workload.topics[0], "AvroConfluent", orderFieldTypes
	if input.schema == "" {
		format, columns = "RawBLOB", "record String"
	}
	queue, err := readTemplate("kafka-engine/queue.sql", map[string]string{
		"KAFKA": t.stack.Kafka, "REGISTRY": t.stack.Registry, "TOPIC": input.name, "FORMAT": format, "GROUP": db.Database,
		"COLUMNS": columns, "CONSUMERS": strconv.Itoa(min(runtime.GOMAXPROCS(0), partitions)),
	})
	if err != nil {
		return u, err
	}
	script, err := readTemplate("kafka-engine/"+t.workload.name+".sql", map[string]string{"FIELDS": orderFieldTypes})
	if err != nil {
		return u, err
	}
	if err := forgetPeak(t.stack.ClickHousePID); err != nil {
		return u, err
	}
	views, last, _ := strings.Cut(script, afterReading)
	if err := db.execute(ctx, queue+views); err != nil {
		return u, err
	}
	if err := awaitConsumers(ctx, db, func() (bool, error) {
		assigned, err := db.query(ctx, "SELECT sum(length(assignments.topic)) > 0 FROM system.kafka_consumers WHERE database = currentDatabase()")
		return assigned == "1", err
	}); err != nil {
		return u, err
	}
	begin()
	start := time.Now()
	if err := awaitConsumers(ctx, db, func() (bool, error) {
		offsets, err := t.stack.admin.FetchOffsets(ctx, db.Database)
		var committed int
		offsets.Each(func(o kadm.OffsetResponse) { committed += int(max(o.At, 0)) })
		return committed == t.records, err
	}); err != nil {
		return u, err
	}
	if last != "" {
		if err := db.execute(ctx, afterReading+last); err != nil {
			return u, err
		}
	}
	u.elapsed = time.Since(start)
	if u.peakBytes, err = peakMemory(t.stack.ClickHousePID); err != nil {
		return u, err
	}
	return u, db.execute(ctx, "DROP TABLE queue SYNC")
}

// awaitConsumers gives up if a consumer has failed, which ClickHouse would try again for ever.
func awaitConsumers(ctx context.Context, db clickHouse, reached func() (bool, error)) error {
	for polls := 1; ; polls++ {
		if done, err := reached(); done || err != nil {
			return err
		}
		if polls%200 == 0 {
			failure, err := db.query(ctx, "SELECT max(exceptions.text[1]) FROM system.kafka_consumers WHERE database = currentDatabase()")
			if err != nil {
				return err
			} else if failure != "" {
				return errors.New(failure)
			}
		}
		time.Sleep(25 * time.Millisecond)
	}
}
