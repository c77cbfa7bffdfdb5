package sources

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"streamer/internal/batch"
	"streamer/schemas"
)

// keyDecoder reads the key ports of a tombstone from its record key. That is a JSON object of the ports or
// a registry-framed Avro record; or, for one port, its text or a big-endian integer, as Java's serializers write it.
type keyDecoder struct {
	source     *Source
	ports      batch.Schema
	key, other []*batch.Column
	zone       *batch.Zone
	json       schemas.Decoder

	avroTried bool
	avro      schemas.Decoder // nil if the topic has no key schema
	avroKey   *batch.Batch    // in the key schema's types
}

func newKeyDecoder(s *Source, decoded []*batch.Column) *keyDecoder {
	k := &keyDecoder{source: s, zone: batch.NewZone(s.zone)}
	for i, c := range decoded {
		if slices.Contains(s.Key, i) {
			k.key, k.ports = append(k.key, c), append(k.ports, s.format.ports[i])
		} else {
			k.other = append(k.other, c)
		}
	}
	k.json = schemas.NewJSONDecoder(k.ports, s.format.text)
	return k
}

// decode appends a row that has only its key, or nothing if it fails.
func (k *keyDecoder) decode(ctx context.Context, key []byte) error {
	err := k.decodeKey(ctx, key)
	if bad := (*batch.RowError)(nil); errors.As(err, &bad) {
		return &batch.RowError{Code: bad.Code, Message: "the tombstone's key: " + bad.Message}
	}
	if err == nil {
		for _, c := range k.other {
			c.AppendNull()
		}
	}
	return err
}

func (k *keyDecoder) decodeKey(ctx context.Context, key []byte) error {
	switch {
	case len(k.key) == 0:
		return nil // the key is record metadata
	case key == nil:
		return &batch.RowError{Code: batch.CodeNull, Message: "the record has no key, so it names no row to delete"}
	case bytes.HasPrefix(key, []byte("{")):
		return k.json.Decode(ctx, key, k.key)
	case len(key) > 5 && key[0] == 0:
		if err := k.findKeySchema(ctx); err != nil {
			return err
		}
		if k.avro != nil {
			return k.decodeAvro(ctx, key)
		}
	}
	if len(k.key) > 1 {
		return &batch.RowError{Code: batch.CodeDecode,
			Message: fmt.Sprintf("it needs the ports %v, as a JSON object or an Avro record", k.ports.Names())}
	}
	return k.decodeSingle(key)
}

func (k *keyDecoder) decodeSingle(key []byte) error {
	c := k.key[0]
	if kind := c.Type.Kind; kind == batch.Integer || kind == batch.Bigint {
		if isText := len(bytes.Trim(key, "-0123456789")) == 0; !isText && len(key) == 4 {
			key = fmt.Append(nil, int32(binary.BigEndian.Uint32(key)))
		} else if !isText && len(key) == 8 {
			key = fmt.Append(nil, int64(binary.BigEndian.Uint64(key)))
		}
	}
	if bad := c.AppendParsed(key, k.zone); bad != nil {
		return bad
	}
	return nil
}

func (k *keyDecoder) findKeySchema(ctx context.Context) error {
	registry := k.source.format.registry
	if k.avroTried || registry == nil {
		return nil
	}
	reader, err := registry.Reader(ctx, k.source.Topic+"-key")
	if err != nil && !errors.Is(err, schemas.ErrNoSubject) {
		return err
	}
	if k.avroTried = true; err == nil {
		k.avro, k.avroKey = reader.NewDecoder(registry, reader.Ports()), batch.New(reader.Ports())
	}
	return nil
}

// decodeAvro goes by way of JSON, as the key's schema may type a port differently from the value's.
func (k *keyDecoder) decodeAvro(ctx context.Context, key []byte) error {
	k.avroKey.Reset()
	if err := k.avro.Decode(ctx, key, k.avroKey.Columns); err != nil {
		return err
	}
	if len(k.key) == 1 && len(k.avroKey.Columns) == 1 && !k.avroKey.Columns[0].IsNull(0) {
		if bad := k.key[0].AppendParsed(k.avroKey.Columns[0].AppendText(nil, 0), k.zone); bad != nil {
			return bad
		}
		return nil
	}
	return k.json.Decode(ctx, k.avroKey.AppendJSON(nil, 0), k.key)
}
