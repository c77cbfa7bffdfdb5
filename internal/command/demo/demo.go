// Package demo runs the sales example on the embedded services, with made-up orders.
package demo

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"streamer/examples"
	"streamer/internal/batch"
	"streamer/internal/command/produce"
	"streamer/internal/connect"
	"streamer/internal/embedded"
	"streamer/internal/kafka"
	"streamer/sinks"
	"streamer/topology"
)

const (
	topic, partitions = "orders", 2
	sampleRecords     = 20_000
	sampleSpan        = 10 * time.Minute
	liveRecords       = 200 // a second
)

// Demo is the running services, with the example's files in a folder of their own.
type Demo struct {
	Topology *topology.Topology
	Services *connect.Services
	// Env holds the STREAMER_*=… lines with which other commands reach the services.
	Env []string

	dir      string
	embedded *embedded.Services
	shop     *shop
}

// Start runs the services, and loads the products and the sample of orders.
func Start(ctx context.Context, progress io.Writer) (*Demo, error) {
	d := &Demo{shop: newShop()}
	if err := d.start(ctx, progress); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *Demo) start(ctx context.Context, progress io.Writer) (err error) {
	if d.dir, err = os.MkdirTemp("", "streamer-demo-"); err != nil {
		return err
	}
	if err := os.CopyFS(d.dir, examples.Sales); err != nil {
		return err
	}
	if d.embedded, err = embedded.Start(ctx, embedded.Options{Progress: progress}); err != nil {
		return err
	}
	d.Env = d.embedded.Env()
	if d.Topology, err = topology.Load(d.path("sales.yaml"), topology.Options{Getenv: d.getenv}); err != nil {
		return err
	}
	if d.Services, err = connect.Open(d.Topology.Connections); err != nil {
		return err
	}
	for _, statement := range productsSQL() {
		if err := d.Services.ClickHouse.Exec(ctx, statement); err != nil {
			return err
		}
	}
	if err := d.sell(ctx, sampleRecords, sampleSpan); err != nil {
		return err
	}
	var garbled kafka.Outgoing
	garbled.Add(kafka.Destination{Topic: topic}, kafka.Record{Value: []byte("not Avro at all")})
	return d.Services.Kafka.Produce(ctx, &garbled)
}

func (d *Demo) path(name string) string { return filepath.Join(d.dir, "sales", name) }

func (d *Demo) getenv(name string) string {
	for _, line := range d.Env {
		if value, ok := strings.CutPrefix(line, name+"="); ok {
			return value
		}
	}
	return os.Getenv(name)
}

// sell produces records of the span that ends now.
func (d *Demo) sell(ctx context.Context, records int, span time.Duration) error {
	var file bytes.Buffer
	d.shop.write(&file, records, time.Now().Add(-span), time.Now())
	if err := os.WriteFile(d.path("orders.csv"), file.Bytes(), 0o600); err != nil {
		return err
	}
	_, err := produce.Run(ctx, d.Services.Kafka, d.Services.Registry, produce.Options{
		Topic: topic, File: d.path("orders.csv"), Schema: d.path("order.avsc"), Key: []string{"order_id"}, Partitions: partitions,
	})
	return err
}

// KeepSelling produces new orders until ctx ends.
func (d *Demo) KeepSelling(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
		if err := d.sell(ctx, liveRecords, time.Second); err != nil && ctx.Err() == nil {
			return err
		}
	}
}

// Exhibit is some rows that show what the run did.
type Exhibit struct {
	Title string
	Rows  *batch.Batch
}

var queries = []string{
	"SELECT order_id, product, quantity, total, status, country FROM fact_orders ORDER BY order_id LIMIT 5",
	"SELECT window_start, RANKINDEX, category, orders, revenue FROM top_categories ORDER BY window_start, RANKINDEX LIMIT 6",
}

// Exhibits returns rows of the warehouse, and the dead letters.
func (d *Demo) Exhibits(ctx context.Context) ([]Exhibit, error) {
	var exhibits []Exhibit
	for _, query := range queries {
		ports, err := d.Services.ClickHouse.Describe(ctx, query, nil)
		if err != nil {
			return nil, err
		}
		rows := batch.New(ports)
		err = d.Services.ClickHouse.Select(ctx, query, ports, nil, func(part *batch.Batch) error {
			rows.AppendRows(part, batch.Sequence(nil, part.Len()))
			return nil
		})
		if err != nil {
			return nil, err
		}
		exhibits = append(exhibits, Exhibit{query, rows})
	}
	letters, err := d.deadLetters(ctx)
	return append(exhibits, Exhibit{"Dead letters, in the topic " + d.Topology.DeadLetters, letters}), err
}

func (d *Demo) deadLetters(ctx context.Context) (*batch.Batch, error) {
	var ports batch.Schema
	for _, header := range []string{sinks.HeaderStep, sinks.HeaderPartition, sinks.HeaderOffset, sinks.HeaderError} {
		ports = append(ports, batch.Port{Name: strings.TrimPrefix(header, "streamer."), Type: batch.Of(batch.String)})
	}
	rows := batch.New(ports)
	ends, err := d.Services.Kafka.EndOffsets(ctx, d.Topology.DeadLetters, false)
	for partition, end := range ends {
		err = errors.Join(err, d.Services.Kafka.Scan(ctx, d.Topology.DeadLetters, int32(partition), 0, end, func(r kafka.Record) error {
			for i, port := range ports {
				rows.Columns[i].AppendBytes(r.Headers.Get("streamer." + port.Name))
			}
			rows.Meta = append(rows.Meta, batch.Meta{})
			return nil
		}))
	}
	return rows, err
}

// Close stops the services, and removes all that the demo made.
func (d *Demo) Close() (err error) {
	if d.Services != nil {
		d.Services.Close()
	}
	if d.embedded != nil {
		err = d.embedded.Close()
	}
	return errors.Join(err, os.RemoveAll(d.dir))
}
