package operators

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"time"

	"streamer/internal/batch"
	"streamer/state"
)

// planQueue plans where rows wait for a table that the same topology fills. Blocking would not do there,
// as the shard has to commit for the table to change. So batches queue in state, in order, until they can go on.
func planQueue(p *Planner, plan *lookupPlan, in Stream, wait time.Duration) Stream {
	node := p.keep("queue", in, Node{Placement: withInput, Scope: OwnRecord, Fingerprint: stateFingerprint("lookup queue")})
	// The queue is mostly empty, so other ports are refused only while it is not.
	ports := crc32.ChecksumIEEE([]byte(in.Ports.String()))
	origin := in.origin()
	node.OwnsKeys, node.Settles = origin.OwnsKeys, origin.Settles
	node.New = func(rt *Runtime) (Operator, error) {
		finder, err := plan.newFinder(rt)
		q := &lookupQueue{lookupFinder: finder, wait: wait, queued: rt.State.Table(node.Name, "queue"),
			rows: batch.New(in.Ports), ports: ports, watermark: batch.NoTime}
		if q.queued.Len() > 0 {
			q.first = math.MaxUint64
		}
		for r := range q.queued.All() {
			if binary.BigEndian.Uint32(q.queued.Value(r)[16:]) != ports {
				return nil, errors.New("rows with other ports are still waiting here; run the topology as it was until they have passed")
			}
			place := binary.BigEndian.Uint64(q.queued.Key(r))
			q.first, q.end = min(q.first, place), max(q.end, place+1)
		}
		return q, err
	}
	in.From, in.Route = node, 0
	return in
}

// A queued entry is the watermark before its batch, when it came in µs, a checksum of its ports, and the batch.
const queueHeader = 8 + 8 + 4

type lookupQueue struct {
	*lookupFinder
	wait       time.Duration
	queued     *state.Table // by place in the queue
	first, end uint64
	ports      uint32
	watermark  int64

	rows     *batch.Batch
	failures batch.Failures
	entry    []byte
}

func placeKey(place uint64) []byte { return binary.BigEndian.AppendUint64(nil, place) }

func (q *lookupQueue) Process(in *batch.Batch, out Output) error {
	now := time.Now()
	if !q.Waiting() {
		if ready, err := q.ready(in, now); err != nil {
			return err
		} else if ready {
			return out.Emit(0, in)
		}
	}
	q.entry = batch.AppendSortInt(batch.AppendSortInt(q.entry[:0], q.watermark), now.UnixMicro())
	q.entry = in.Encode(binary.BigEndian.AppendUint32(q.entry, q.ports))
	q.queued.Put(placeKey(q.end), q.entry)
	q.end++
	return nil
}

// ready reports whether every row matches or has waited long enough. Rows that fail are left to the lookup itself.
func (q *lookupQueue) ready(rows *batch.Batch, came time.Time) (bool, error) {
	q.failures.Reset()
	result, err := q.find(rows, &q.failures)
	if err != nil {
		return false, err
	}
	return time.Since(q.youngestMiss(rows, result)) >= q.wait || time.Since(came) >= q.wait, nil
}

func (q *lookupQueue) head() state.Ref { return q.queued.Find(placeKey(q.first)) }

func (q *lookupQueue) Flush(out Output) error {
	for ; q.Waiting(); q.first++ {
		entry := q.queued.Value(q.head())
		if err := q.rows.Decode(entry[queueHeader:]); err != nil {
			return err
		}
		if ready, err := q.ready(q.rows, time.UnixMicro(batch.ReadSortInt(entry[8:]))); err != nil || !ready {
			return err
		}
		if err := out.Emit(0, q.rows); err != nil {
			return err
		}
		q.queued.Delete(q.head())
	}
	return nil
}

func (q *lookupQueue) Advance(watermark int64, _ Output) (int64, error) {
	if q.watermark = watermark; q.Waiting() {
		return batch.ReadSortInt(q.queued.Value(q.head())), nil
	}
	return watermark, nil
}

func (q *lookupQueue) Waiting() bool { return q.first < q.end }
