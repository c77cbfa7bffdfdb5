package sinks

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"streamer/internal/batch"
	"streamer/internal/kafka"
	"streamer/internal/spec"
	"streamer/schemas"
)

// Topic is a planned topic target.
type Topic struct {
	Name       string
	value, key topicPart
}

// topicPart is the value or the key of a topic's records.
type topicPart struct {
	subject string
	picked  []int
	ports   batch.Schema
	avro    *schemas.AvroWriter // nil for JSON
	id      int32
}

// PlanTopic checks that a stream can be written to a topic, as JSON unless format is avro.
func PlanTopic(name, format spec.Text, in TableInput) (*Topic, error) {
	if format.Value == "csv" {
		return nil, format.Errorf("a topic is written as json or avro")
	}
	t := &Topic{Name: name.Value, value: topicPart{subject: name.Value + "-value", picked: in.Write},
		key: topicPart{subject: name.Value + "-key", picked: in.Key}}
	for _, part := range []*topicPart{&t.value, &t.key} {
		part.ports = shown(in.Ports.Pick(part.picked))
		if format.Value != "avro" || len(part.ports) == 0 {
			continue
		}
		var err error
		if part.avro, err = schemas.AvroWriterFor(part.subject, part.ports); err != nil {
			return nil, format.Errorf("%v", err)
		}
	}
	return t, nil
}

func shown(ports batch.Schema) batch.Schema {
	ports = slices.Clone(ports)
	for i := range ports {
		ports[i].Hidden = false
	}
	return ports
}

// Prepare registers the Avro schemas. Call it before NewWriter.
func (t *Topic) Prepare(ctx context.Context, registry *schemas.Registry) (err error) {
	for _, part := range []*topicPart{&t.value, &t.key} {
		if part.avro != nil && err == nil {
			part.id, err = registry.Register(ctx, part.subject, part.avro.Schema)
		}
	}
	return err
}

// TopicWriter turns one shard's rows into records. It is for one goroutine.
type TopicWriter struct{ value, key partWriter }

type partWriter struct {
	picked  []int
	encoder schemas.Encoder
	rows    batch.Batch
	bytes   []byte
}

// NewWriter returns a writer.
func (t *Topic) NewWriter() (*TopicWriter, error) {
	value, valueErr := t.value.newWriter()
	key, keyErr := t.key.newWriter()
	return &TopicWriter{value, key}, errors.Join(valueErr, keyErr)
}

func (p *topicPart) newWriter() (w partWriter, err error) {
	w = partWriter{picked: p.picked, encoder: schemas.NewJSONEncoder(p.ports), rows: batch.Batch{Ports: p.ports}}
	if p.avro != nil {
		w.encoder, err = p.avro.NewEncoder(p.id, p.ports)
	}
	return w, err
}

func (w *partWriter) encode(row int) (encoded []byte, err error) {
	if len(w.picked) > 0 {
		w.bytes, err = w.encoder.Encode(w.bytes[:0], &w.rows, row)
	}
	return w.bytes, err
}

// Write passes on one record a row, a tombstone for a delete. It adds the rows that cannot be encoded
// in maxBytes to failures. A record is only lent.
func (w *TopicWriter) Write(in *batch.Batch, maxBytes int, failures *batch.Failures, emit func(row int, r kafka.Record)) error {
	for _, part := range []*partWriter{&w.value, &w.key} {
		part.rows.Columns, part.rows.Meta = in.Pick(part.rows.Columns, part.picked), in.Meta
	}
	for row := range in.Meta {
		var record kafka.Record
		var err error
		if record.Key, err = w.key.encode(row); err == nil && in.Meta[row].Change != batch.Delete {
			record.Value, err = w.value.encode(row)
		}
		bad, isBad := errors.AsType[*batch.RowError](err)
		switch size := len(record.Key) + len(record.Value); {
		case isBad:
			failures.Add(row, bad.Code, bad.Message)
		case err != nil:
			return err
		case size > maxBytes:
			failures.Add(row, batch.CodeLimit,
				fmt.Sprintf("the record has %d bytes, and the topic takes %d; raise its max.message.bytes", size, maxBytes))
		default:
			emit(row, record)
		}
	}
	return nil
}
