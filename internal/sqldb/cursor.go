package sqldb

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"time"

	"streamer/internal/batch"
	"streamer/internal/clickhouse"
	"streamer/internal/retry"
)

// ErrMoved says that reading cannot go on where it stopped.
var ErrMoved = errors.New("the rows that were read before the interruption are no longer the first of the result")

// bookmarkFormat is a bookmark's first byte. The rest is the last row's primary key, or else the sum of the rows' hashes.
const bookmarkFormat = 1

// Cursor reads each row of a relation once, also across outages and restarts. It belongs to one goroutine.
//
// A table with a primary key is read in its order, and goes on behind the last key. Anything else is run again, and its
// first rows are passed over only if they are the ones that were read, in any order; or else reading ends with ErrMoved.
type Cursor struct {
	ctx      context.Context
	relation *Relation
	picked   []int
	values   Values

	read int64
	mark []byte

	next     func() (portion, error, bool) // nil between attempts
	stop     func()
	passed   int64  // rows of this attempt, those passed over included
	sum      uint64 // of their hashes
	hashes   []uint64
	view     batch.Batch
	rest     *batch.Batch
	failures batch.Failures
}

type portion struct {
	rows     *batch.Batch
	failures *batch.Failures
}

// Open starts reading some of the ports, behind as many rows as a Bookmark was taken after.
func (r *Relation) Open(ctx context.Context, picked []int, values Values, read int64, bookmark string) (*Cursor, error) {
	c := &Cursor{ctx: ctx, relation: r, picked: picked, values: values, read: read, rest: batch.New(r.Ports.Pick(picked))}
	c.view.Ports = c.rest.Ports
	if read > 0 {
		mark, err := base64.StdEncoding.DecodeString(bookmark)
		if err != nil || len(mark) == 0 || mark[0] != bookmarkFormat {
			return nil, fmt.Errorf("the saved place cannot be read: %w", ErrMoved)
		}
		c.mark = mark[1:]
	}
	return c, nil
}

// Bookmark returns what Open needs to go on behind the last Read.
func (c *Cursor) Bookmark() string {
	return base64.StdEncoding.EncodeToString(append([]byte{bookmarkFormat}, c.mark...))
}

// Read returns the next rows, which are valid until the next call, or io.EOF. It waits while the database is down.
// A row's Offset is its number, from 1.
func (c *Cursor) Read() (rows *batch.Batch, failures *batch.Failures, err error) {
	err = retry.Do(c.ctx, c.relation.DB.Name, func() (err error) {
		if rows, failures, err = c.try(); err != nil {
			c.Close()
		}
		return err
	})
	if err == nil && rows == nil {
		return nil, nil, io.EOF
	}
	return rows, failures, err
}

// Close ends the query.
func (c *Cursor) Close() {
	if c.next != nil {
		c.stop()
		c.next = nil
	}
}

// try returns no rows at the end.
func (c *Cursor) try() (*batch.Batch, *batch.Failures, error) {
	if c.next == nil {
		c.next, c.stop = iter.Pull2(c.portions)
		c.passed, c.sum = 0, 0
	}
	keyed := len(c.relation.key) > 0
	for {
		p, err, more := c.next()
		if err == nil && !more && !keyed && c.passed < c.read {
			err = retry.Permanent(ErrMoved)
		}
		if err != nil || !more {
			return nil, nil, err
		}
		c.view.Meta = p.rows.Meta
		rows, failures := &c.view, p.failures
		switch {
		case keyed:
			c.view.Columns = p.rows.Columns[:len(c.picked)]
			c.mark = batch.AppendValues(c.mark[:0], p.rows.Columns[len(c.picked):], p.rows.Len()-1)
		case c.relation.table != "":
			c.view.Columns = p.rows.Columns
		default:
			c.view.Columns = p.rows.Pick(c.view.Columns, c.picked)
		}
		if !keyed {
			if rows, failures, err = c.passOver(rows, failures); err != nil {
				return nil, nil, err
			} else if rows == nil {
				continue
			}
		}
		for row := range rows.Meta {
			c.read++
			rows.Meta[row].Offset = c.read
		}
		return rows, failures, nil
	}
}

// passOver returns the rows that have not been read before, or nil.
func (c *Cursor) passOver(rows *batch.Batch, failures *batch.Failures) (*batch.Batch, *batch.Failures, error) {
	known := int(min(max(c.read-c.passed, 0), int64(rows.Len())))
	c.hashes = batch.Hash(c.hashes, rows.Columns, rows.Len())
	for row, hash := range c.hashes {
		c.sum, c.passed = c.sum+hash, c.passed+1
		if row < known && c.passed == c.read && !slices.Equal(c.mark, binary.BigEndian.AppendUint64(nil, c.sum)) {
			return nil, nil, retry.Permanent(ErrMoved)
		}
	}
	if known == rows.Len() {
		return nil, nil, nil
	}
	if c.mark = binary.BigEndian.AppendUint64(c.mark[:0], c.sum); known == 0 {
		return rows, failures, nil
	}
	c.rest.Gather(rows, batch.Sequence(nil, rows.Len())[known:])
	c.failures.Reset()
	for _, f := range failures.List() {
		if int(f.Row) >= known {
			c.failures.Add(int(f.Row)-known, f.Code, f.Message)
		}
	}
	return c.rest, &c.failures, nil
}

var errStopped = errors.New("the reader has stopped")

// portions makes one attempt. A query gives all its columns. A table gives the picked ones, and then its key.
func (c *Cursor) portions(yield func(portion, error) bool) {
	run := c.scan
	if c.relation.DB.ClickHouse != nil {
		run = c.scanClickHouse
	}
	err := run(func(rows *batch.Batch, failures *batch.Failures) error {
		if !yield(portion{rows, failures}, nil) {
			return errStopped
		}
		return nil
	})
	if err != nil && !errors.Is(err, errStopped) {
		yield(portion{}, err)
	}
}

func (c *Cursor) scanClickHouse(visit visitor) error {
	r := c.relation
	ports := r.Ports
	text, params, err := BindClickHouse(r.query, c.values)
	if err != nil {
		return err
	}
	if r.table != "" {
		ports = c.rest.Ports
		var names []string
		for _, port := range ports {
			names = append(names, clickhouse.QuoteName(port.Name))
		}
		// One thread keeps the order, as long as no parts merge.
		text = "SELECT " + strings.Join(names, ", ") + " FROM " + r.table + " SETTINGS max_threads = 1, final = 1"
	}
	exact := slices.DeleteFunc(batch.Sequence(nil, len(ports)), func(i int32) bool {
		return r.Nanos == batch.CutNanos || r.table == "" && !slices.Contains(c.picked, int(i))
	})
	return r.DB.ClickHouse.SelectTimes(c.ctx, text, ports, params, exact, visit)
}

func (c *Cursor) scan(visit visitor) error {
	r := c.relation
	if r.table == "" {
		// The query is sent as it is, as a subquery need not keep its order.
		s, fields := r.statement(), make([]field, len(r.columns))
		for i, column := range r.columns {
			fields[i] = field{column, r.zone, !slices.Contains(c.picked, i)}
		}
		text, err := r.bound(s, c.values)
		if err != nil {
			return err
		}
		s.add(text)
		return r.scan(c.ctx, s, fields, visit)
	}
	s, fields, err := r.selectFrom(slices.Concat(c.picked, r.key), nil)
	if err == nil && len(r.key) > 0 {
		for i := len(c.picked); i < len(fields); i++ {
			fields[i].zone = time.UTC // in which every reading of a wall clock is one instant
		}
		err = c.orderByKey(s)
	}
	if err != nil {
		return err
	}
	return r.scan(c.ctx, s, fields, visit)
}

func (c *Cursor) orderByKey(s *statement) error {
	r, names := c.relation, make([]string, len(c.relation.key))
	for k, i := range r.key {
		names[k] = r.name(i)
	}
	if c.read > 0 {
		last := batch.New(r.Ports.Pick(r.key)).Columns
		if _, err := batch.ReadValues(c.mark, last); err != nil || slices.ContainsFunc(last, func(c *batch.Column) bool { return c.IsNull(0) }) {
			return retry.Permanent(fmt.Errorf("the last row's key cannot be read: %w", ErrMoved))
		}
		// a >= 1 AND (a > 1 OR b > 2) uses the index in every database.
		s.add(" WHERE ")
		for k, i := range r.key {
			value := func() string { return s.bind(last[k], 0, r.columns[i].traits, time.UTC) }
			if k < len(names)-1 {
				s.add(names[k], " >= ", value(), " AND (", names[k], " > ", value(), " OR ")
			} else {
				s.add(names[k], " > ", value(), strings.Repeat(")", k))
			}
		}
	}
	s.add(" ORDER BY ", strings.Join(names, ", "))
	return nil
}
