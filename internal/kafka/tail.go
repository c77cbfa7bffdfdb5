package kafka

import (
	"context"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"streamer/internal/retry"
	"streamer/internal/workers"
)

// NoEnd is the end of a Tail that follows its partition for ever.
const NoEnd = math.MaxInt64

const tailWait = 500 * time.Millisecond

// Wait runs a call of this package under retry.Do.
func Wait(ctx context.Context, call func() error) error {
	return retry.Do(ctx, "kafka", func() error {
		err := call()
		if err != nil && !Retriable(err) {
			return retry.Permanent(err)
		}
		return err
	})
}

// Tail follows one partition, one fetch ahead of its reader. Its methods never block, and belong to one goroutine.
type Tail struct {
	ready, free chan *Fetched
	failure     atomic.Pointer[error]
	high        atomic.Int64 // the last high watermark seen, or -1
	highAt      atomic.Int64 // when the fetch that saw it was sent, in ms

	current       *Fetched
	position, end int64

	allowed int64
	held    []Record // have been read from current, and not been returned
	heldEnd int64    // the position after them
}

// Tail starts fetching at from.Offset and stops at end, or with ctx. It signals wake whenever Read has news.
func (c *Client) Tail(ctx context.Context, from FetchRequest, end int64, wake chan<- struct{}) *Tail {
	t := &Tail{ready: make(chan *Fetched, 2), free: make(chan *Fetched, 2), position: from.Offset, end: end, allowed: NoEnd}
	t.high.Store(-1)
	t.free <- new(Fetched)
	t.free <- new(Fetched)
	go t.fetch(ctx, c, from, wake)
	return t
}

func (t *Tail) fetch(ctx context.Context, c *Client, req FetchRequest, wake chan<- struct{}) {
	workers.Label("fetch")
	for req.Offset < t.end && t.failure.Load() == nil {
		var into *Fetched
		select {
		case into = <-t.free:
		case <-ctx.Done():
			return
		}
		sent := time.Now()
		err := Wait(ctx, func() error { return c.Fetch(ctx, req, into) })
		if err != nil {
			t.failure.Store(&err)
		} else {
			t.high.Store(into.HighWatermark)
			t.highAt.Store(sent.UnixMilli())
			if next := into.Next(); next > req.Offset {
				req.Offset = next
				t.ready <- into
			} else {
				t.free <- into
			}
		}
		// The first fetch does not wait, so that the lag is known at once.
		req.MaxWait = tailWait
		select {
		case wake <- struct{}{}:
		default:
		}
	}
}

// Read returns up to limit records in the memory of dst, or none if none have arrived.
// They are valid until the next Read.
func (t *Tail) Read(dst []Record, limit int) ([]Record, error) {
	if len(t.held) == 0 {
		records, err := t.read(dst, limit)
		if len(records) == 0 || records[len(records)-1].Offset < t.allowed {
			return records, err
		}
		dst, t.held, t.heldEnd = records, slices.Clone(records), t.position
	}
	count := min(searchOffset(t.held, t.allowed), limit)
	dst, t.held, t.position = append(dst[:0], t.held[:count]...), t.held[count:], t.heldEnd
	if len(t.held) > 0 {
		t.position = t.held[0].Offset
	}
	return dst, nil
}

// Allow keeps Read from returning the records from an offset on, until it is called with a greater one.
func (t *Tail) Allow(before int64) { t.allowed = before }

// Held reports whether the next record has arrived, and is not allowed.
func (t *Tail) Held() bool { return len(t.held) > 0 && t.held[0].Offset >= t.allowed }

func (t *Tail) read(dst []Record, limit int) ([]Record, error) {
	for !t.Ended() {
		if t.current == nil {
			failure := t.failure.Load() // before ready is looked at, so that no fetch is left unread
			select {
			case t.current = <-t.ready:
			default:
				if failure != nil {
					return nil, *failure
				}
				return dst[:0], nil
			}
		}
		records, err := t.current.Read(dst[:0], limit)
		if err != nil {
			return nil, err
		}
		t.position = min(t.current.Position(), t.end)
		if len(records) > 0 {
			return records[:searchOffset(records, t.end)], nil
		}
		t.free <- t.current
		t.current = nil
	}
	return dst[:0], nil
}

// Position returns the offset at which to resume after the records that Read has returned.
func (t *Tail) Position() int64 { return t.position }

// Ended reports whether all records below the end have been read.
func (t *Tail) Ended() bool { return t.position >= t.end }

// Lag returns how many offsets lie between Position and the high watermark, open transactions included.
// It is not known before the first fetch has come back.
func (t *Tail) Lag() (lag int64, known bool) {
	high := t.high.Load()
	return max(high-t.position, 0), high >= 0 || t.Ended()
}

// AsOf returns a time by which Lag, if called afterwards, knows of every record. It stands still while fetches fail.
func (t *Tail) AsOf() time.Time { return time.UnixMilli(t.highAt.Load()) }

// FindOffset returns the record with that offset among records in offset order.
func FindOffset(records []Record, offset int64) (Record, bool) {
	// Offsets seldom have gaps.
	if len(records) > 0 {
		if i := offset - records[0].Offset; i >= 0 && i < int64(len(records)) && records[i].Offset == offset {
			return records[i], true
		}
	}
	if i := searchOffset(records, offset); i < len(records) && records[i].Offset == offset {
		return records[i], true
	}
	return Record{}, false
}

func searchOffset(records []Record, offset int64) int {
	i, _ := slices.BinarySearchFunc(records, offset, func(r Record, offset int64) int { return int(min(max(r.Offset-offset, -1), 1)) })
	return i
}
