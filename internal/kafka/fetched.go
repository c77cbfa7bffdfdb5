package kafka

import (
	"fmt"
	"slices"
)

// plainBudget is how much a Read decompresses before it stops early.
const plainBudget = 4 << 20

// Fetched holds the result of a Fetch and walks its records in place. The zero
// value is ready for use. Apart from Next and Size, which only Fetch changes,
// it belongs to one goroutine at a time.
type Fetched struct {
	HighWatermark, LastStable, LogStart int64

	topic     string
	partition int32
	reply     []byte
	aborted   []abortedTransaction // by first offset
	aborting  map[int64]bool       // producers now inside an aborted transaction
	batches   [][]byte             // the committed batches, checked, inside reply
	size      int
	next      int64

	position int64
	opened   int // how many of batches Read has begun
	open     openBatch
	inflater inflater
	err      error // a bad batch that Read has met
}

type abortedTransaction struct{ producer, firstOffset int64 }

// openBatch is the batch that Read is in.
type openBatch struct {
	records    []byte // those not read yet
	left       int32
	baseOffset int64
	end        int64 // the offset after the batch
	baseTime   int64
	brokerTime bool // every record has baseTime
}

// Position returns the offset at which to resume after the records that Read
// has returned. At the end it is also past markers and aborted records.
func (f *Fetched) Position() int64 { return f.position }

// Next returns what Position will be once everything is read.
func (f *Fetched) Next() int64 { return f.next }

// Size returns how many bytes of whole batches were fetched.
func (f *Fetched) Size() int { return f.size }

func (f *Fetched) reset(req FetchRequest) {
	f.topic, f.partition = req.Topic, req.Partition
	f.position, f.next = req.Offset, req.Offset
	f.batches, f.size = f.batches[:0], 0
	f.opened, f.open, f.err = 0, openBatch{}, nil
}

func (f *Fetched) locate(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("read topic %q partition %d at offset %d: %w", f.topic, f.partition, f.position, err)
}

func batchEnd(batch []byte) int64 {
	return int64(be.Uint64(batch[atBaseOffset:])) + int64(be.Uint32(batch[atLastOffsetDelta:])) + 1
}

// index checks the batches and keeps the committed ones. It stops before a bad
// batch, which fails the fetch that begins with it: the good ones are not lost.
func (f *Fetched) index(data []byte) error {
	if f.aborting == nil {
		f.aborting = map[int64]bool{}
	}
	clear(f.aborting)
	aborted := f.aborted
	for {
		batch, err := firstBatch(data)
		if batch == nil {
			if f.next > f.position || err == nil {
				return nil
			}
			return &BadBatchError{Next: max(startOfSecond(data), f.position+1), cause: err}
		}
		data = data[len(batch):]
		end := batchEnd(batch)
		for ; len(aborted) > 0 && aborted[0].firstOffset < end; aborted = aborted[1:] {
			f.aborting[aborted[0].producer] = true
		}
		attributes, producer := be.Uint16(batch[atAttributes:]), int64(be.Uint64(batch[atProducerID:]))
		switch {
		case attributes&controlBit != 0:
			if isAbortMarker(batch) {
				delete(f.aborting, producer)
			}
		case attributes&transactionalBit != 0 && f.aborting[producer]:
		case end > f.next && be.Uint32(batch[atCount:]) != 0:
			f.batches = append(f.batches, batch)
		}
		f.next = max(f.next, end)
		f.size += len(batch)
	}
}

// startOfSecond returns the offset of the batch after a bad one, or 0 if data has no such batch that is sound.
// The bad one's own count of offsets is not to be trusted.
func startOfSecond(data []byte) int64 {
	size := atLeaderEpoch + int(be.Uint32(data[atLength:]))
	if second, _ := firstBatch(data[min(size, len(data)):]); second != nil {
		return int64(be.Uint64(second[atBaseOffset:]))
	}
	return 0
}

// firstBatch returns the checked batch at the start of data, or nil if there is
// no whole one: a broker cuts the last batch at the size limit.
func firstBatch(data []byte) ([]byte, error) {
	if len(data) <= atMagic {
		return nil, nil
	}
	if data[atMagic] != batchMagic {
		return nil, fmt.Errorf("%w, or a format from before Kafka 0.11 (magic %d); copy the records to a new topic", errCorrupt, data[atMagic])
	}
	size := atLeaderEpoch + int(int32(be.Uint32(data[atLength:])))
	if size > len(data) {
		return nil, nil
	}
	if size < batchHeaderBytes || be.Uint32(data[atCRC:]) != batchCRC(data[:size]) {
		return nil, fmt.Errorf("%w: its checksum is wrong; check the broker's disk, or make another replica the leader", errCorrupt)
	}
	return data[:size], nil
}

// isAbortMarker reads a control batch, whose key is a version and a type.
func isAbortMarker(batch []byte) bool {
	var marker Record
	return parseRecord(batch[batchHeaderBytes:], &marker) > 0 && len(marker.Key) >= 4 && be.Uint16(marker.Key[2:]) == 0
}

// Read appends up to limit committed records to dst; none means the end. They
// share f's memory, and stay valid until the next Read or Fetch on f.
func (f *Fetched) Read(dst []Record, limit int) ([]Record, error) {
	start := len(dst)
	for f.err == nil && len(dst)-start < limit {
		if f.open.left > 0 {
			dst = f.readOpen(dst, limit-(len(dst)-start))
			continue
		}
		if f.opened == len(f.batches) {
			f.position = f.next
			break
		}
		if len(dst) == start {
			f.inflater.reset() // no record points into it
		} else if f.inflater.size() >= plainBudget {
			break
		}
		f.err = f.openNext()
	}
	if len(dst) > start {
		return dst, nil // an error waits for the next call
	}
	if f.err != nil {
		return dst, f.locate(&BadBatchError{Next: batchEnd(f.batches[f.opened-1]), cause: f.err})
	}
	return dst, nil
}

func (f *Fetched) openNext() error {
	batch := f.batches[f.opened]
	f.opened++
	attributes := be.Uint16(batch[atAttributes:])
	records, err := f.inflater.inflate(attributes&codecBits, batch[batchHeaderBytes:])
	if err != nil {
		return err
	}
	f.open = openBatch{
		records:    records,
		left:       int32(be.Uint32(batch[atCount:])),
		baseOffset: int64(be.Uint64(batch[atBaseOffset:])),
		end:        batchEnd(batch),
		baseTime:   int64(be.Uint64(batch[atBaseTime:])),
		brokerTime: attributes&logAppendTimeBit != 0,
	}
	if f.open.brokerTime {
		f.open.baseTime = int64(be.Uint64(batch[atMaxTime:]))
	}
	if f.open.left < 0 || int(f.open.left) > len(records) {
		return fmt.Errorf("%w: it claims %d records", errCorrupt, f.open.left)
	}
	return nil
}

func (f *Fetched) readOpen(dst []Record, limit int) []Record {
	b, position := f.open, f.position
	n, count := len(dst), min(limit, int(b.left))
	dst = slices.Grow(dst, count)[:n+count]
	for range count {
		r := &dst[n]
		size := parseRecord(b.records, r)
		if size < 0 || uint64(r.Offset) >= uint64(b.end-b.baseOffset) {
			f.err = fmt.Errorf("%w: a record in it is malformed", errCorrupt)
			break
		}
		b.records = b.records[size:]
		b.left--
		if b.brokerTime {
			r.Time = 0
		}
		r.Time += b.baseTime
		r.Offset += b.baseOffset
		if r.Offset >= position { // the first batch may begin before the offset asked for
			position = r.Offset + 1
			n++
		}
	}
	if b.left == 0 && len(b.records) > 0 {
		f.err = fmt.Errorf("%w: it has more records than it claims", errCorrupt)
	}
	f.open, f.position = b, position
	return dst[:n]
}
