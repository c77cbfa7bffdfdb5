package schemas

import (
	"encoding/binary"

	"streamer/internal/batch"
	"streamer/schemas/avro"
)

// AvroWriter is a schema that rows are written in.
type AvroWriter struct {
	// Schema is the text to register.
	Schema []byte
	layout *avro.Layout
}

// AvroWriterFromFile returns the writer of a given schema.
func AvroWriterFromFile(avsc []byte) (*AvroWriter, error) {
	reader, err := AvroReaderFromFile(avsc)
	if err != nil {
		return nil, err
	}
	return &AvroWriter{avsc, reader.layout}, nil
}

// AvroWriterFor derives a schema from the ports that are not hidden, and names it after a topic.
func AvroWriterFor(topic string, ports batch.Schema) (*AvroWriter, error) {
	avsc, err := avro.Derive(topic, ports)
	if err != nil {
		return nil, err
	}
	return AvroWriterFromFile(avsc)
}

// Ports lists the ports that the schema's fields are taken from. A field with a default takes it for a NULL
// that it cannot hold, and it, like a nullable field, needs no port.
func (w *AvroWriter) Ports() batch.Schema { return w.layout.InputPorts() }

// NewEncoder returns an encoder of registry-framed records, for the id that Registry.Register gave the schema.
// The ports are those of the batches: the ones that it was derived from, or some of Ports, in any order.
func (w *AvroWriter) NewEncoder(id int32, ports batch.Schema) (Encoder, error) {
	body, err := w.layout.NewEncoder(ports)
	if err != nil {
		return nil, err
	}
	return &avroEncoder{binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), body}, nil
}

type avroEncoder struct {
	frame []byte
	body  *avro.Encoder
}

func (e *avroEncoder) Encode(dst []byte, b *batch.Batch, row int) ([]byte, error) {
	out, err := e.body.Encode(append(dst, e.frame...), b.Columns, row)
	if err != nil {
		return dst, err
	}
	return out, nil
}
