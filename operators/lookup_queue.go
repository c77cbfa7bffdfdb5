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

// Rows queue in state where they wait for a table that the same topology fills. Blocking would not do there,
// as the shard has to commit for the table to change.

// planHold plans where rows wait for the changes that were produced before them. It is for rows whose source also
// fills the table; any others wait by not being read.
func planHold(p *Planner, in Stream) Stream {
	step := p.Step.Value
	return planBatchQueue(p, holdPart, in, func(q *batchQueue, rt *Runtime) (Operator, error) {
		h := &lookupHold{batchQueue: q, step: step, gate: rt.Gate}
		for i := 0; h.gate != nil && i < len(q.commits); i++ {
			h.tickets = append(h.tickets, h.gate.Ticket())
		}
		return h, nil
	})
}

const holdPart = "hold"

// HoldOf names the node in which a step's rows would wait in that way.
func HoldOf(step string) string { return step + "/" + holdPart }

// planQueue plans where misses wait.
func planQueue(p *Planner, plan *lookupPlan, in Stream, wait time.Duration) Stream {
	return planBatchQueue(p, "queue", in, func(q *batchQueue, rt *Runtime) (Operator, error) {
		finder, err := plan.newFinder(rt)
		return &lookupQueue{batchQueue: q, lookupFinder: finder, wait: wait}, err
	})
}

func planBatchQueue(p *Planner, part string, in Stream, operator func(*batchQueue, *Runtime) (Operator, error)) Stream {
	node := p.keep(part, in, Node{
		Placement: withInput, Spreads: Spreads{"queue": {To: Nowhere}}, Scope: OwnRecord, Fingerprint: stateFingerprint("lookup " + part),
	})
	// The queue is mostly empty, so other ports are refused only while it is not.
	ports := crc32.ChecksumIEEE([]byte(in.Ports.String()))
	origin := in.origin()
	node.OwnsKeys, node.Settles = origin.OwnsKeys, origin.Settles
	node.New = func(rt *Runtime) (Operator, error) {
		q := &batchQueue{queued: rt.State.Table(node.Name, "queue"), commit: rt.Commit,
			rows: batch.New(in.Ports), ports: ports, watermark: batch.NoTime}
		if q.commits = make([]int64, q.queued.Len()); len(q.commits) > 0 {
			q.first = math.MaxUint64
		}
		for r := range q.queued.All() {
			if binary.BigEndian.Uint32(q.queued.Value(r)[16:]) != ports {
				return nil, errors.New("rows with other ports are still waiting here; run the topology as it was until they have passed")
			}
			q.first = min(q.first, binary.BigEndian.Uint64(q.queued.Key(r)))
		}
		return operator(q, rt)
	}
	in.From, in.Route = node, 0
	return in
}

// A queued entry is the watermark before its batch, when it came in µs, a checksum of its ports, and the batch.
const queueHeader = 8 + 8 + 4

// batchQueue keeps batches in their order, and holds the watermark back with them.
type batchQueue struct {
	queued    *state.Table // by place in the queue
	first     uint64
	commits   []int64 // in which each came
	commit    func() int64
	ports     uint32
	watermark int64

	rows  *batch.Batch
	entry []byte
}

func placeKey(place uint64) []byte { return binary.BigEndian.AppendUint64(nil, place) }

func (q *batchQueue) push(in *batch.Batch, now time.Time) {
	q.entry = batch.AppendSortInt(batch.AppendSortInt(q.entry[:0], q.watermark), now.UnixMicro())
	q.entry = in.Encode(binary.BigEndian.AppendUint32(q.entry, q.ports))
	q.queued.Put(placeKey(q.first+uint64(len(q.commits))), q.entry)
	q.commits = append(q.commits, q.commit())
}

func (q *batchQueue) head() state.Ref { return q.queued.Find(placeKey(q.first)) }

// peek puts the first batch in rows, and returns when it came.
func (q *batchQueue) peek() (time.Time, error) {
	entry := q.queued.Value(q.head())
	return time.UnixMicro(batch.ReadSortInt(entry[8:])), q.rows.Decode(entry[queueHeader:])
}

// pop passes on the batch that peek has read.
func (q *batchQueue) pop(out Output) error {
	if err := out.Emit(0, q.rows); err != nil {
		return err
	}
	q.queued.Delete(q.head())
	q.first, q.commits = q.first+1, q.commits[1:]
	return nil
}

func (q *batchQueue) Advance(watermark int64, _ Output) (int64, error) {
	if q.watermark = watermark; len(q.commits) > 0 {
		return batch.ReadSortInt(q.queued.Value(q.head())), nil
	}
	return watermark, nil
}

func (q *batchQueue) WaitingSince() (commit int64, waiting bool) {
	if len(q.commits) == 0 {
		return 0, false
	}
	return q.commits[0], true
}

type lookupHold struct {
	*batchQueue
	step    string
	gate    Gate
	tickets []int64 // of each batch
}

func (h *lookupHold) Process(in *batch.Batch, out Output) error {
	if h.gate == nil {
		return out.Emit(0, in)
	}
	h.push(in, time.Now())
	h.tickets = append(h.tickets, h.gate.Ticket())
	return nil
}

func (h *lookupHold) Release(out Output) (rows int, err error) {
	if len(h.tickets) == 0 || !h.gate.Cleared(h.step, h.tickets[0]) {
		return 0, nil
	}
	if _, err := h.peek(); err != nil {
		return 0, err
	}
	h.tickets = h.tickets[1:]
	return h.rows.Len(), h.pop(out)
}

type lookupQueue struct {
	*batchQueue
	*lookupFinder
	wait     time.Duration
	failures batch.Failures
}

func (q *lookupQueue) Process(in *batch.Batch, out Output) error {
	now := time.Now()
	if len(q.commits) == 0 {
		if ready, err := q.ready(in, now); err != nil {
			return err
		} else if ready {
			return out.Emit(0, in)
		}
	}
	q.push(in, now)
	return nil
}

// ready reports whether every row matches or has waited long enough. Rows that fail are left to the lookup itself.
func (q *lookupQueue) ready(rows *batch.Batch, came time.Time) (bool, error) {
	if q.definition.Fixed() {
		return true, nil
	}
	q.failures.Reset()
	result, err := q.find(rows, &q.failures)
	if err != nil {
		return false, err
	}
	return time.Since(q.youngestMiss(rows, result)) >= q.wait || time.Since(came) >= q.wait, nil
}

func (q *lookupQueue) Flush(out Output) error {
	for len(q.commits) > 0 {
		came, err := q.peek()
		if err != nil {
			return err
		}
		if ready, err := q.ready(q.rows, came); err != nil || !ready {
			return err
		}
		if err := q.pop(out); err != nil {
			return err
		}
	}
	return nil
}
