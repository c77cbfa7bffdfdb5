package sources

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"streamer/internal/batch"
	"streamer/internal/kafka"
	"streamer/schemas"
	"streamer/schemas/debezium"
)

// changeDecoder turns change events into stamped rows.
type changeDecoder struct {
	source   *Source
	rows     *batch.Batch
	failures batch.Failures
	skipped  int
	columns  []*batch.Column // the table's, in rows
	required []int           // the columns that are not null, and not in the key

	values, keys *schemas.ConnectDecoder
	// decoded is what values fills: the columns, the key of the row before, and the event's ports.
	decoded []*batch.Column
	// These are indexed as the key and as eventPorts are. An event port that nothing needs is nil.
	before, recordKey, event []*batch.Column
	op                       *batch.Column

	partition  int32
	record     *kafka.Record
	recordTime int64
}

var opPort, sourceTimePort, snapshotPort, timestampPort = eventPorts.Index("op"),
	eventPorts.Index("source.ts_ms"), eventPorts.Index("source.snapshot"), eventPorts.Index("timestamp")

func (s *Source) newChangeDecoder() *changeDecoder {
	d := &changeDecoder{source: s, rows: batch.New(s.Ports), event: make([]*batch.Column, len(eventPorts))}
	d.columns = d.rows.Columns[:s.Changes.columns]
	d.decoded = slices.Clone(d.columns)
	var values, keys []schemas.ConnectPort
	column := func(prefix string, i int) schemas.ConnectPort {
		return schemas.ConnectPort{Port: batch.Port{Name: prefix + s.Ports[i].Name, Type: s.Ports[i].Type.Nullable()},
			Encoding: s.Changes.encodings[i]}
	}
	aside := func(port schemas.ConnectPort) *batch.Column {
		port.Lenient = true
		values, d.decoded = append(values, port), append(d.decoded, batch.NewColumn(port.Type))
		return d.decoded[len(d.decoded)-1]
	}
	for i := range d.columns {
		if values = append(values, column(afterPrefix, i)); s.Ports[i].Type.NotNull && !slices.Contains(s.Key, i) {
			d.required = append(d.required, i)
		}
	}
	for _, i := range s.Key {
		d.before = append(d.before, aside(column("before.", i)))
		keys, d.recordKey = append(keys, column("", i)), append(d.recordKey, batch.NewColumn(s.Ports[i].Type))
	}
	for i, port := range eventPorts {
		if i < debezium.PlaceFields || i == opPort || i == snapshotPort || i != timestampPort && slices.Contains(s.Changes.mentioned, i) {
			d.event[i] = aside(schemas.ConnectPort{Port: port})
		}
	}
	d.op = d.event[opPort]
	d.values, d.keys = schemas.NewConnectDecoder(values, s.format.registry,
		s.format.text), schemas.NewConnectDecoder(keys, s.format.registry, s.format.text)
	d.values.Inspect = s.Changes.inspect
	return d
}

func (d *changeDecoder) decode(ctx context.Context, partition int32, records []kafka.Record, p *Progress) (*batch.Batch, *batch.Failures, error) {
	d.rows.Reset()
	d.failures.Reset()
	d.skipped = 0
	for i := range records {
		r, deleted := &records[i], p.Deleted
		p.RecordTime, p.Deleted = max(p.RecordTime, r.Time), 0
		d.partition, d.record, d.recordTime = partition, r, p.RecordTime
		resetColumns(d.decoded[len(d.columns):])
		err := d.values.Decode(ctx, r.Value, d.decoded)
		bad, isBad := errors.AsType[*batch.RowError](err)
		switch {
		case errors.Is(err, schemas.ErrNoPayload) && deleted == keyHash(r.Key):
			d.skipped++
			continue
		case errors.Is(err, schemas.ErrNoPayload):
			schemas.NullRow(d.columns, d.rows.Len())
			schemas.NullRow(d.decoded[len(d.columns):], 0)
			err = d.delete(ctx, debezium.Tombstone)
		case err != nil && !isBad:
		case string(d.op.Bytes(0)) == "d":
			p.Deleted, err = keyHash(r.Key), d.delete(ctx, 0)
		default:
			d.write(bad)
			err = nil
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return d.rows, &d.failures, nil
}

func keyHash(key []byte) uint64 { return xxh3.Hash(key) | 1 }

func resetColumns(columns []*batch.Column) {
	for _, c := range columns {
		c.Reset()
	}
}

func anyNull(columns []*batch.Column) bool {
	return slices.ContainsFunc(columns, func(c *batch.Column) bool { return c.IsNull(0) })
}

// write ends the row of any event but a delete.
func (d *changeDecoder) write(bad *batch.RowError) {
	row, op := d.rows.Len(), string(d.op.Bytes(0))
	var traits debezium.Trait
	switch op {
	case "t":
		d.endRow(batch.Delete, debezium.Truncate)
		return
	case "r":
		traits = debezium.Snapshot
	case "c", "u":
		// Older MySQL connectors write a snapshot's rows as inserts.
		if mark := string(d.event[snapshotPort].Bytes(0)); mark == "true" || mark == "last" {
			traits = debezium.Snapshot
		}
	default:
		if bad == nil {
			bad = &batch.RowError{Code: batch.CodeDecode, Message: fmt.Sprintf("the op is %s, where a change event has c, r, u, d or t; "+
				"if the connector flattens events, use format: json or avro", batch.Quote(d.op.Bytes(0)))}
		}
	}
	if bad != nil {
		d.failures.Add(row, bad.Code, bad.Message)
	}
	for _, i := range d.required {
		if port := &d.source.Ports[i]; d.columns[i].IsNull(row) {
			d.failures.Add(row, batch.CodeNull, fmt.Sprintf("the column %s is null or missing, but its type is %s", port.Name, port.Type))
		}
	}
	d.endRow(batch.Upsert, traits)
	if op == "u" && !d.failures.Has(row) && d.keyMoved(row) {
		d.keyRow(d.before)
		d.endRow(batch.Delete, 0)
	}
}

// keyMoved is never true of a primary key, whose change Debezium writes as a delete and an insert.
func (d *changeDecoder) keyMoved(row int) (moved bool) {
	for k, i := range d.source.Key {
		if d.before[k].IsNull(0) || d.columns[i].IsNull(row) {
			return false
		}
		moved = moved || batch.Compare(d.before[k], 0, d.columns[i], row) != 0
	}
	return moved
}

// delete takes the key from the row before, or else from the record's key.
func (d *changeDecoder) delete(ctx context.Context, traits debezium.Trait) error {
	key, row := d.before, d.rows.Len()
	if anyNull(key) {
		key = d.recordKey
		resetColumns(key)
		err := d.keys.Decode(ctx, d.record.Key, key)
		bad, isBad := errors.AsType[*batch.RowError](err)
		switch {
		case isBad:
			d.failures.Add(row, bad.Code, "the key of a delete: "+bad.Message)
		case errors.Is(err, schemas.ErrNoPayload):
			schemas.NullRow(key, 0)
		case err != nil:
			return err
		}
		if anyNull(key) {
			d.failures.Add(row, batch.CodeNull, fmt.Sprintf("the delete names no row, as neither its before nor its record key has %v; "+
				"give the table a primary key, or in PostgreSQL a replica identity",
				d.source.Ports.Pick(d.source.Key).Names()))
		}
	}
	d.keyRow(key)
	d.endRow(batch.Delete, traits)
	return nil
}

// keyRow makes the open row one that has only a key.
func (d *changeDecoder) keyRow(key []*batch.Column) {
	row := d.rows.Len()
	schemas.NullRow(d.columns, row)
	for k, i := range d.source.Key {
		d.columns[i].Truncate(row)
		d.columns[i].AppendRow(key[k], 0)
	}
}

// endRow adds all that a row has beside the table's columns.
func (d *changeDecoder) endRow(change batch.Change, traits debezium.Trait) {
	s, rows, r := d.source, d.rows, d.record
	for m, i := range s.Changes.mentioned {
		to := rows.Columns[len(d.columns)+m]
		if millis := d.event[sourceTimePort].Ints[0]; i != timestampPort {
			to.AppendRow(d.event[i], 0)
		} else if 0 < millis && millis <= lastMillis {
			to.Ints = append(to.Ints, millis*1000)
		} else {
			to.AppendNull()
		}
	}
	stamps := rows.Columns[s.Changes.Stamp]
	start := len(stamps.Data)
	stamps.Data = debezium.AppendStamp(stamps.Data, traits, d.recordTime, d.event)
	stamps.EndBytes(start)
	for m, port := range s.metadata {
		port.append(rows.Columns[s.fields+m], d.partition, r)
	}
	version := batch.SourceVersion(d.recordTime, d.partition, r.Offset)
	if stamp := debezium.Stamp(stamps.Data[start:]); stamp.Placed() {
		version = stamp.Version()
	}
	rows.Meta = append(rows.Meta,
		batch.Meta{Version: version, Position: batch.Position{Source: s.ID, Partition: d.partition, Offset: r.Offset}, Change: change})
}
