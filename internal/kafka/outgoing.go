package kafka

import (
	"bytes"
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	kafkago "github.com/segmentio/kafka-go"
)

// defaultBatchBytes is just under a broker's default message.max.bytes.
const defaultBatchBytes = 1_000_000

// Destination is a partition to write to, and how to batch for it.
type Destination struct {
	Topic         string
	Partition     int32
	MaxBatchBytes int  // before compression; 0 suits a broker's default limit
	Compress      bool // with snappy; leave it off for values that are compressed already
	// Tight makes that gzip for a small batch, which takes less room and more CPU.
	Tight bool
}

type topicPartition struct {
	topic     string
	partition int32
}

// Outgoing buffers records as the batches that go on the wire. The zero value
// is ready for use. It belongs to one goroutine at a time.
type Outgoing struct {
	queues map[topicPartition]*queue
	used   []*queue // those with records
	last   *queue   // spares runs of records the map lookup
	bytes  int

	producer   *producer // Produce's identity, kept so that a second try is no duplicate
	unfinished bool      // a Produce failed part way
}

// queue holds the batches for one partition.
type queue struct {
	topicPartition
	batches     []outgoingBatch
	acked       int   // how many of them the broker has
	first, next int64 // the offsets that those got
}

type outgoingBatch struct {
	data              []byte // room for the header, then the records
	count             int32
	baseTime, maxTime int64
	compress, tight   bool
	sealed            bool // it has been sent, so its records must not change
	codec             uint16
}

// Add copies r to the end of a partition's records. r.Offset is ignored, and a
// Time of 0 means now. A record over the batch limit gets a batch of its own.
func (o *Outgoing) Add(to Destination, r Record) {
	if r.Time == 0 {
		r.Time = time.Now().UnixMilli()
	}
	q := o.last
	if key := (topicPartition{to.Topic, to.Partition}); q == nil || q.topicPartition != key {
		q = o.queue(key)
	}
	room := batchHeaderBytes
	if n := len(q.batches); n > 0 {
		limit := cmp.Or(to.MaxBatchBytes, defaultBatchBytes)
		if o.addTo(&q.batches[n-1], &r, limit) {
			return
		}
		room += min(limit, defaultBatchBytes) // after one full batch, growing the next step by step would only make garbage
	} else {
		o.used = append(o.used, q)
	}
	// Growing within capacity brings back an old batch, and so its memory.
	q.batches = slices.Grow(q.batches, 1)[:len(q.batches)+1]
	b := &q.batches[len(q.batches)-1]
	*b = outgoingBatch{
		data:     slices.Grow(b.data[:0], room)[:batchHeaderBytes],
		baseTime: r.Time, maxTime: r.Time, compress: to.Compress, tight: to.Tight,
	}
	o.bytes += batchHeaderBytes
	o.addTo(b, &r, 0)
}

func (o *Outgoing) queue(key topicPartition) *queue {
	if o.last = o.queues[key]; o.last == nil {
		if o.queues == nil {
			o.queues = map[topicPartition]*queue{}
		}
		o.last = &queue{topicPartition: key}
		o.queues[key] = o.last
	}
	return o.last
}

// addTo reports whether r fitted. An empty batch takes any record.
func (o *Outgoing) addTo(b *outgoingBatch, r *Record, limit int) bool {
	timeDelta, offsetDelta := r.Time-b.baseTime, int64(b.count)
	bodySize := recordBodySize(r, timeDelta, offsetDelta)
	size := varintSize(int64(bodySize)) + bodySize
	if b.sealed || b.count > 0 && len(b.data)+size > limit {
		return false
	}
	b.data = appendRecord(b.data, r, timeDelta, offsetDelta, bodySize)
	b.count++
	b.maxTime = max(b.maxTime, r.Time)
	o.bytes += size
	return true
}

// Bytes returns the size of the batches before compression.
func (o *Outgoing) Bytes() int { return o.bytes }

// Empty reports whether there are no records.
func (o *Outgoing) Empty() bool { return len(o.used) == 0 }

// Reset drops the records and keeps the memory.
func (o *Outgoing) Reset() {
	for _, q := range o.used {
		q.batches, q.acked = q.batches[:0], 0
	}
	o.used, o.bytes = o.used[:0], 0
	if o.unfinished {
		// A batch may yet arrive, and would pass for a new one with its sequence.
		o.producer, o.unfinished = nil, false
	}
}

// Range returns the offset of a partition's first record and the one after its
// last, once Commit or Produce has succeeded. Other producers' records may lie
// in between. ok is false if nothing was written to the partition.
func (o *Outgoing) Range(topic string, partition int32) (first, next int64, ok bool) {
	q := o.queues[topicPartition{topic, partition}]
	if q == nil || q.acked == 0 || q.acked < len(q.batches) {
		return 0, 0, false
	}
	return q.first, q.next, true
}

// sortedQueues returns the queues in use, ordered by topic. Those of one partition keep their order.
func sortedQueues(outs ...*Outgoing) (queues []*queue) {
	for _, o := range outs {
		queues = append(queues, o.used...)
	}
	slices.SortStableFunc(queues, func(a, b *queue) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.partition, b.partition))
	})
	return queues
}

// firstOfEach returns the first of each partition's sorted queues.
func firstOfEach(queues []*queue) []*queue {
	return slices.CompactFunc(slices.Clone(queues), func(a, b *queue) bool { return a.topicPartition == b.topicPartition })
}

// rewind marks every batch as not sent.
func (o *Outgoing) rewind() {
	for _, q := range o.used {
		q.acked = 0
	}
}

var snappyBuffers = sync.Pool{New: func() any { return new([]byte) }}

const largestTight = 8 << 10

var gzippers = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

func gzipped(plain []byte) []byte {
	var packed bytes.Buffer
	z := gzippers.Get().(*gzip.Writer)
	defer gzippers.Put(z)
	// A buffer takes any write.
	z.Reset(&packed)
	_, _ = z.Write(plain)
	_ = z.Close()
	return packed.Bytes()
}

// seal ends the batch and compresses it, if that makes it smaller.
func (b *outgoingBatch) seal() {
	if b.sealed {
		return
	}
	b.sealed = true
	records := b.data[batchHeaderBytes:]
	if b.compress && b.tight && len(records) <= largestTight {
		if packed := gzipped(records); len(packed) < len(records) {
			b.data, b.codec = append(b.data[:batchHeaderBytes], packed...), codecGzip
		}
		return
	}
	room := s2.MaxEncodedLen(len(records))
	if !b.compress || room < 0 {
		return
	}
	buffer := snappyBuffers.Get().(*[]byte)
	defer snappyBuffers.Put(buffer)
	*buffer = slices.Grow((*buffer)[:0], room)[:room]
	if packed := s2.EncodeSnappy(*buffer, records); len(packed) < len(records) {
		b.data, b.codec = append(b.data[:batchHeaderBytes], packed...), codecSnappy
	}
}

// stamp fills in the header. The same arguments give the same bytes.
func (b *outgoingBatch) stamp(p *producer, sequence int32) {
	b.seal()
	attributes := b.codec
	if p.transactionalID != "" {
		attributes |= transactionalBit
	}
	h := b.data
	be.PutUint64(h[atBaseOffset:], 0)
	be.PutUint32(h[atLength:], uint32(len(h)-atLeaderEpoch))
	be.PutUint32(h[atLeaderEpoch:], ^uint32(0))
	h[atMagic] = batchMagic
	be.PutUint16(h[atAttributes:], attributes)
	be.PutUint32(h[atLastOffsetDelta:], uint32(b.count-1))
	be.PutUint64(h[atBaseTime:], uint64(b.baseTime))
	be.PutUint64(h[atMaxTime:], uint64(b.maxTime))
	be.PutUint64(h[atProducerID:], uint64(p.id))
	be.PutUint16(h[atProducerEpoch:], uint16(p.epoch))
	be.PutUint32(h[atSequence:], uint32(sequence))
	be.PutUint32(h[atCount:], uint32(b.count))
	be.PutUint32(h[atCRC:], batchCRC(h))
}

// partitionNumbers caches 0, 1, 2, ..., which kafka-go's balancer picks from.
var partitionNumbers sync.Map

// PartitionFor returns the partition that Java clients choose for a key.
func PartitionFor(key []byte, partitions int) int32 {
	numbers, ok := partitionNumbers.Load(partitions)
	if !ok {
		all := make([]int, partitions)
		for i := range all {
			all[i] = i
		}
		numbers, _ = partitionNumbers.LoadOrStore(partitions, all)
	}
	return int32(kafkago.Murmur2Balancer{Consistent: true}.Balance(kafkago.Message{Key: key}, numbers.([]int)...))
}
