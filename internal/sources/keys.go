package sources

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/google/uuid"

	"streamer/internal/batch"
	"streamer/internal/kafka"
	"streamer/schemas"
)

// keyDecoder reads the key ports of a tombstone from its record key.
//
// Each record that has a value shows how its record key spells its row's key, or that it does not. All records of one
// record key are in one partition and have one shape. So if the readings that a partition has shown for a shape agree
// on a tombstone's key, that is the row which its record key last wrote, and no state for each key is needed.
type keyDecoder struct {
	source     *Source
	ports      batch.Schema
	key, other []*batch.Column
	template   keyTemplate

	read, agreed *batch.Batch       // one key each
	texts        []batch.TextReader // for each port
	json         schemas.Decoder
	avroTried    bool
	avro         schemas.Decoder // nil if the topic has no key schema
	avroKey      *batch.Batch    // in the key schema's types
	avroErr      error

	// sampled is what the topic's newest records show, for a partition that has shown nothing yet.
	sampled   KeyProof
	sampledAt time.Time
}

func newKeyDecoder(s *Source, decoded []*batch.Column) *keyDecoder {
	k := &keyDecoder{source: s}
	for i, c := range decoded {
		if slices.Contains(s.Key, i) {
			k.key, k.ports = append(k.key, c), append(k.ports, s.format.ports[i])
			text := s.format.text.Reader(s.Ports[i].Name)
			k.texts = append(k.texts, batch.TextReader{Zone: text.Zone, Field: text.Field})
		} else {
			k.other = append(k.other, c)
		}
	}
	k.read, k.agreed, k.json = batch.New(k.ports), batch.New(k.ports), schemas.NewJSONDecoder(k.ports, s.format.text)
	return k
}

// learn adds to a proof how a record key spells the key of the row that has just been decoded.
func (k *keyDecoder) learn(ctx context.Context, key []byte, proof *KeyProof) error {
	if len(k.key) == 0 {
		return nil
	}
	row, shape := k.key[0].Len()-1, shapeOf(key)
	switch {
	case proof.has(shape, unrelated) || anyNull(k.key, row):
		return nil
	case k.template.matches(key, k.key, row):
		*proof |= proofOf(shape, k.template.reading)
		return nil
	}
	for reading := range unrelated {
		err := k.readAs(ctx, reading, key)
		switch _, bad := errors.AsType[*batch.RowError](err); {
		case err == nil && sameKey(k.read.Columns, k.key, row):
			k.template.learn(reading, key, k.key, row)
			*proof |= proofOf(shape, reading)
			return nil
		case err == nil || bad:
		case ctx.Err() == nil && errors.Is(err, k.avroErr):
			return nil // only a tombstone needs a key schema that can be read
		default:
			return err
		}
	}
	*proof |= proofOf(shape, unrelated)
	return nil
}

// sameKey compares a key that stands alone in its columns with that of a row.
func sameKey(a, b []*batch.Column, row int) bool {
	for k := range a {
		if a[k].IsNull(0) || b[k].IsNull(row) || batch.Compare(a[k], 0, b[k], row) != 0 {
			return false
		}
	}
	return true
}

// decode appends a row that has only a tombstone's key, or nothing if it fails.
func (k *keyDecoder) decode(ctx context.Context, key []byte, proof KeyProof) error {
	if len(k.key) > 0 { // else the key is record metadata
		if err := k.find(ctx, key, proof); err != nil {
			return err
		}
	}
	for i, c := range k.key {
		c.AppendRow(k.agreed.Columns[i], 0)
	}
	for _, c := range k.other {
		c.AppendNull()
	}
	return nil
}

// find leaves the key in agreed.
func (k *keyDecoder) find(ctx context.Context, key []byte, proof KeyProof) error {
	if key == nil {
		return &batch.RowError{Code: batch.CodeNull, Message: "the tombstone's key: the record has no key, so it names no row to delete"}
	}
	shape := shapeOther
	if len(key) > 0 {
		shape = shapeOf(key)
	}
	if !proof.knows(shape) {
		if err := k.sample(ctx); err != nil {
			return err
		}
		proof |= k.sampled
	}
	proven := proof.knows(shape)
	if proof.has(shape, unrelated) || !proven && proof.hasAnywhere(unrelated) {
		return k.refuse(key, "records of this topic have had record keys that do not hold their")
	}
	found := false
	for _, reading := range [...]keyReading{asObject, asStruct, asAvro, asQuoted, asText, asBigEndian} {
		if proven && !proof.has(shape, reading) || !proven && (found || !k.evident(reading, key, shape, proof)) {
			continue
		}
		err := k.readAs(ctx, reading, key)
		switch _, bad := errors.AsType[*batch.RowError](err); {
		case bad:
		case err != nil:
			return err
		case found && !sameKey(k.read.Columns, k.agreed.Columns, 0):
			return k.refuse(key, "this topic's record keys are written in two ways, which give it two values for the")
		default:
			found, k.read, k.agreed = true, k.agreed, k.read
		}
	}
	if !found {
		return k.refuse(key, "no record shows how it holds the")
	}
	return nil
}

func (k *keyDecoder) refuse(key []byte, cause string) error {
	return &batch.RowError{Code: batch.CodeDecode, Message: fmt.Sprintf("the tombstone's key %s names no row for sure, as %s ports %v; "+
		"to go by the record key itself, write key: [kafka.key] in the source, give the target a key of its own, and rebuild",
		batch.Quote(key), cause, k.ports.Names())}
}

// evident reports whether a record key, whose shape no record has shown, can have been written in no other way.
func (k *keyDecoder) evident(reading keyReading, key []byte, shape keyShape, proof KeyProof) bool {
	kind := k.ports[0].Type.Kind
	switch reading {
	case asQuoted:
		return kind != batch.String && kind != batch.Binary
	case asText:
		mayBeBinary := shape == shapeDigits && proof.hasAnywhere(asBigEndian) && (len(key) == 4 || len(key) == 8)
		return shape < shapeObject && !mayBeBinary
	case asBigEndian:
		return proof.hasAnywhere(asBigEndian) || !utf8.Valid(key) || bytes.ContainsFunc(key, unicode.IsControl)
	}
	return true
}

// sample is repeated only now and then, and only until it has found something.
func (k *keyDecoder) sample(ctx context.Context) error {
	if k.sampled != 0 || time.Since(k.sampledAt) < time.Minute {
		return nil
	}
	decoded := batch.New(k.source.format.ports)
	values, keys := k.source.format.newDecoder(), newKeyDecoder(k.source, decoded.Columns)
	for stretch := int64(firstStretch); k.sampled == 0 && stretch <= firstStretch*firstStretch; stretch *= firstStretch {
		err := k.source.visitNewest(ctx, stretch, func(r kafka.Record) error {
			if decoded.Reset(); len(r.Key) == 0 || r.Value == nil || values.Decode(ctx, r.Value, decoded.Columns) != nil {
				return ctx.Err()
			}
			return keys.learn(ctx, r.Key, &k.sampled)
		})
		if err != nil {
			return err
		}
	}
	k.sampledAt = time.Now()
	return nil
}

var errOtherSpelling = &batch.RowError{Code: batch.CodeDecode, Message: "the record key is written in another way"}

// readAs leaves a key in read. A *batch.RowError means that the record key has no such reading.
func (k *keyDecoder) readAs(ctx context.Context, reading keyReading, key []byte) (err error) {
	k.read.Reset()
	switch {
	case reading == asObject:
		err = k.readObject(ctx, key)
	case reading == asStruct:
		err = k.readStruct(key)
	case reading == asAvro:
		err = k.readAvro(ctx, key)
	case len(k.key) > 1:
		err = errOtherSpelling
	case reading == asQuoted:
		err = k.readQuoted(key)
	case reading == asText:
		err = k.readText(0, key)
	default:
		err = k.readBigEndian(key)
	}
	if err == nil && anyNull(k.read.Columns, 0) {
		return errOtherSpelling
	}
	return err
}

func (k *keyDecoder) readText(port int, text []byte) error {
	if bad := k.texts[port].Append(k.read.Columns[port], text); bad != nil {
		return bad
	}
	return nil
}

func (k *keyDecoder) readQuoted(key []byte) error {
	var text string
	if !bytes.HasPrefix(key, []byte(`"`)) || json.Unmarshal(key, &text) != nil {
		return errOtherSpelling
	}
	return k.readText(0, []byte(text))
}

func (k *keyDecoder) readObject(ctx context.Context, key []byte) error {
	object := schemas.Unframed(key)
	if !bytes.HasPrefix(object, []byte("{")) || !bytes.HasSuffix(bytes.TrimSpace(object), []byte("}")) {
		return errOtherSpelling
	}
	switch payload := schemas.ConnectPayload(object); {
	case bytes.HasPrefix(payload, []byte("{")):
		return k.json.Decode(ctx, payload, k.read.Columns)
	case len(k.key) > 1 || string(payload) == "null":
		return errOtherSpelling
	case bytes.HasPrefix(payload, []byte(`"`)):
		return k.readQuoted(payload)
	default:
		return k.readText(0, payload)
	}
}

// readStruct takes a value to end at the next comma that a name and = follow, as nothing is escaped.
func (k *keyDecoder) readStruct(key []byte) error {
	if len(key) == 0 || shapeOf(key) != shapeStruct {
		return errOtherSpelling
	}
	var fields [][]byte
	for part := range bytes.SplitSeq(key[len(structStart):len(key)-1], []byte(",")) {
		if last := len(fields) - 1; last >= 0 && !bytes.Contains(part, []byte("=")) {
			fields[last] = slices.Concat(fields[last], []byte(","), part)
		} else {
			fields = append(fields, part)
		}
	}
	for i, port := range k.ports {
		name := []byte(port.Name + "=")
		at := slices.IndexFunc(fields, func(field []byte) bool { return bytes.EqualFold(field[:min(len(name), len(field))], name) })
		if at < 0 {
			return errOtherSpelling
		}
		if err := k.readText(i, fields[at][len(name):]); err != nil {
			return err
		}
	}
	return nil
}

func (k *keyDecoder) readBigEndian(key []byte) error {
	switch t := k.ports[0].Type; {
	case isWhole(t) && len(key) == 4:
		return k.readText(0, fmt.Append(nil, int32(binary.BigEndian.Uint32(key))))
	case isWhole(t) && len(key) == 8:
		return k.readText(0, fmt.Append(nil, int64(binary.BigEndian.Uint64(key))))
	case t.Kind == batch.UUID && len(key) == len(uuid.UUID{}):
		return k.readText(0, []byte(uuid.UUID(key).String()))
	}
	return errOtherSpelling
}

// readAvro goes by way of JSON, as the key's schema may type a port differently from the value's.
func (k *keyDecoder) readAvro(ctx context.Context, key []byte) error {
	if !schemas.IsFramed(key) || len(schemas.Unframed(key)) == 0 || binary.BigEndian.Uint32(key[1:]) == 0 {
		return errOtherSpelling
	}
	if err := k.findKeySchema(ctx); err != nil {
		return err
	} else if k.avro == nil {
		return errOtherSpelling
	}
	k.avroKey.Reset()
	if err := k.avro.Decode(ctx, key, k.avroKey.Columns); err != nil {
		return err
	}
	if len(k.key) == 1 && len(k.avroKey.Columns) == 1 && !k.avroKey.Columns[0].IsNull(0) {
		return k.readText(0, k.avroKey.Columns[0].AppendText(nil, 0))
	}
	return k.json.Decode(ctx, k.avroKey.AppendJSON(nil, 0), k.read.Columns)
}

func (k *keyDecoder) findKeySchema(ctx context.Context) error {
	registry := k.source.format.registry
	if k.avroTried || registry == nil {
		return k.avroErr
	}
	k.avroTried = true
	reader, err := registry.Reader(ctx, k.source.Topic+"-key")
	if err == nil {
		k.avro, k.avroKey = reader.NewDecoder(registry, reader.Ports()), batch.New(reader.Ports())
	} else if !errors.Is(err, schemas.ErrNoSubject) {
		k.avroErr = err
	}
	return k.avroErr
}
