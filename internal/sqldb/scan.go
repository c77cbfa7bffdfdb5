package sqldb

import (
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"streamer/internal/batch"
	"streamer/internal/retry"
)

// batchBytes ends a batch of long rows early.
const batchBytes = 16 << 20

// A field is a column that is being read.
type field struct {
	column
	zone *time.Location
	skip bool // it is left NULL
}

// A visitor may use a batch until it returns. A value that no port holds is NULL, and fails its row.
type visitor func(*batch.Batch, *batch.Failures) error

// scan runs a statement whose result has these fields.
func (r *Relation) scan(ctx context.Context, s *statement, fields []field, visit visitor) error {
	// Without the cancel, closing the rows early would read the rest of them.
	running, cancel := context.WithCancel(ctx)
	defer cancel()
	query := func(ctx context.Context, args ...any) (*sql.Rows, error) {
		return r.DB.pool.QueryContext(ctx, s.String(), args...)
	}
	if r.DB.dialect.prepares {
		prepared, err := r.DB.pool.PrepareContext(running, s.String())
		if err != nil {
			return r.DB.explain(ctx, err)
		}
		defer prepared.Close()
		query = prepared.QueryContext
	}
	rows, err := query(running, s.args...)
	if err != nil {
		return r.DB.explain(ctx, err)
	}
	defer rows.Close()
	if err := r.visitRows(ctx, rows, fields, visit); err != nil {
		cancel()
		return err
	}
	return nil
}

func (r *Relation) visitRows(ctx context.Context, rows *sql.Rows, fields []field, visit visitor) error {
	var result result
	cells := result.start(fields, r.Nanos)
	for rows.Next() {
		if result.rows.Len() == 0 {
			if names, _ := rows.Columns(); !slices.EqualFunc(names, fields,
				func(name string, f field) bool { return f.name == "" || f.name == name }) {
				return retry.Permanent(errors.New("the query's columns have changed since the run began; run it again"))
			}
		}
		if err := rows.Scan(cells...); err != nil {
			return r.DB.explain(ctx, err)
		}
		if result.rows.Meta = append(result.rows.Meta, batch.Meta{Time: batch.NoTime}); result.rows.Len() == batch.Size ||
			result.bytes >= batchBytes {
			if err := result.flush(visit); err != nil {
				return err
			}
		}
	}
	if err := rows.Err(); err != nil || result.rows.Len() == 0 {
		return r.DB.explain(ctx, err)
	}
	return result.flush(visit)
}

// result is the batch that is being filled.
type result struct {
	rows     *batch.Batch
	failures batch.Failures
	bytes    int
	text     []byte
}

func (r *result) start(fields []field, nanos batch.Nanos) (cells []any) {
	ports := make(batch.Schema, len(fields))
	for i, f := range fields {
		ports[i] = batch.Port{Name: f.name, Type: f.Type}
	}
	r.rows = batch.New(ports)
	for i, f := range fields {
		if f.traits&zoned != 0 {
			f.zone = time.UTC
		}
		cells = append(cells, &cell{field: f, result: r, into: r.rows.Columns[i], local: batch.NewZone(f.zone).With(nanos)})
	}
	return cells
}

func (r *result) flush(visit visitor) error {
	err := visit(r.rows, &r.failures)
	r.rows.Reset()
	r.failures.Reset()
	r.bytes = 0
	return err
}

// A cell appends a driver's values to one column.
type cell struct {
	field
	*result
	into  *batch.Column
	local *batch.Zone
}

// Scan implements sql.Scanner.
func (c *cell) Scan(value any) error {
	if value == nil || c.skip {
		c.into.AppendNull()
	} else if err := c.append(value); err != nil {
		c.into.AppendNull()
		c.failures.Add(c.rows.Len(), err.Code, fmt.Sprintf("column %q: %s", c.name, err.Message))
	}
	return nil
}

func (c *cell) append(value any) *batch.RowError {
	into, text := c.into, c.text[:0]
	switch v := value.(type) {
	case int64:
		if c.Kind == batch.Bigint || c.Kind == batch.Integer && v == int64(int32(v)) {
			into.Ints = append(into.Ints, v)
			return nil
		}
		text = strconv.AppendInt(text, v, 10)
	case float32:
		return c.append(float64(v))
	case float64:
		if c.Kind == batch.Double {
			into.Floats = append(into.Floats, v)
			return nil
		}
		text = strconv.AppendFloat(text, v, 'g', -1, 64)
	case time.Time:
		if c.Kind.Temporal() {
			return c.appendTime(v)
		}
		layout := time.RFC3339Nano
		if c.traits&timeOfDay != 0 {
			layout = "15:04:05.9999999"
		}
		text = v.AppendFormat(text, layout)
	case []byte:
		return c.appendBytes(v)
	case string:
		text = append(text, v...)
	default:
		text = fmt.Append(text, v)
	}
	c.text = text
	return c.appendBytes(text)
}

func (c *cell) appendBytes(value []byte) *batch.RowError {
	c.bytes += len(value)
	var word [16]byte
	switch {
	case c.Kind == batch.Binary:
		c.into.AppendBytes(value)
	case c.traits&bigEndian != 0 && len(value) <= 8:
		copy(word[len(word)-len(value):], value)
		c.into.AppendDecimal(batch.FromBigEndian(word[:]))
	case c.traits&guid != 0 && len(value) == len(word):
		copy(word[:], value)
		binary.BigEndian.PutUint32(word[0:], binary.LittleEndian.Uint32(value[0:]))
		word[4], word[5], word[6], word[7] = word[5], word[4], word[7], word[6]
		c.into.Wides = append(c.into.Wides, batch.FromBigEndian(word[:]))
	case c.Kind == batch.Timestamp:
		if err := c.into.AppendParsed(value, nil); err != nil {
			return err
		}
		last := len(c.into.Ints) - 1
		wall := time.UnixMicro(c.into.Ints[last]).UTC()
		c.into.Ints = c.into.Ints[:last]
		return c.appendTime(wall)
	default:
		return c.into.AppendParsed(value, c.local)
	}
	return nil
}

// appendTime takes a date, or a time with no zone, as drivers give them: as if in UTC.
func (c *cell) appendTime(t time.Time) *batch.RowError {
	value := t.UnixMicro()
	if year := t.Year(); 1 <= year && year <= 9999 && c.Kind == batch.Timestamp {
		if value = c.local.FromLocal(value); c.local.ToLocal(value) != t.UnixMicro() {
			return &batch.RowError{Code: batch.CodeConversion, Message: fmt.Sprintf("the clocks of %s skip %s; "+
				"set the topology's timezone to the column's, or convert the column in a query", c.zone, t.Format(time.DateTime))}
		}
	}
	if year := t.Year(); year < 1 || year > 9999 || value < batch.MinTimestamp || value > batch.MaxTimestamp {
		return &batch.RowError{Code: batch.CodeOverflow, Message: fmt.Sprintf("%s is outside the years 1 to 9999", t.Format(time.DateTime))}
	}
	if t.Nanosecond()%1000 != 0 {
		if err := c.local.Finer(t.AppendFormat(nil, "2006-01-02 15:04:05.999999999")); err != nil {
			return err
		}
	}
	if c.Kind == batch.Date {
		value = batch.FloorDiv(value, batch.Day)
	}
	c.into.Ints = append(c.into.Ints, value)
	return nil
}
