package sources

import (
	"time"

	"streamer/internal/batch"
)

// FutureSlack is how far an event time may be ahead of its record and still move the watermark.
const FutureSlack = 5 * time.Minute

const microsPerDay = 24 * int64(time.Hour/time.Microsecond)

// Progress is how far one partition has been read. Checkpoints store it.
type Progress struct {
	Offset     int64 `json:"offset"`      // the next one to read
	First      int64 `json:"first"`       // the one that reading began at
	RecordTime int64 `json:"record_time"` // the largest so far, in ms
	EventTime  int64 `json:"event_time"`  // the largest so far, in µs, or batch.NoTime
	ReadAt     int64 `json:"read_at"`     // when a record last came, in ms; 0 if none has
	Since      int64 `json:"since"`       // when the partition was first looked at, in ms
	// Deleted is a hash of the last record's key, if that was a Debezium delete, whose tombstone comes next.
	Deleted uint64 `json:"deleted,omitempty"`
	// Last tells whether the partition is still the one that was read.
	Last LastRecord `json:"last,omitzero"`
	// Reused is how far the partition had been read when it was cut or made anew. Lower offsets have named other records.
	Reused int64 `json:"reused,omitempty"`
	Findings
	// Again says that the records have been read before, and so that no more timestamps are to be corrected.
	Again bool `json:"-"`
}

// LastRecord is the last record that was read.
type LastRecord struct {
	Offset   int64  `json:"offset"`
	Checksum uint64 `json:"checksum"`
}

// Findings are what a partition's records have shown, and what reading any of them again has to know.
type Findings struct {
	Keys        KeyProof     `json:"keys,omitempty"`
	Corrections *Corrections `json:"corrections,omitempty"`
}

// ForRebuild returns what a rebuild cannot find again: that a timestamp was ahead of the clock when it was first read.
func (f Findings) ForRebuild() Findings {
	if f.Corrections == nil {
		return Findings{}
	}
	return Findings{Corrections: &Corrections{List: f.Corrections.List}}
}

// Redriving returns the progress with which one record is read again, and gets the version that it had.
func Redriving(had *batch.Meta, found Findings) Progress {
	p := StartAt(had.Offset)
	p.Keys, p.Again = found.Keys, true
	if millis := had.RecordMillis(); millis > 0 {
		p.RecordTime, p.Corrections = millis, &Corrections{List: []Correction{{From: had.Offset, To: had.Offset, Above: millis, As: millis}}}
	}
	return p
}

// StartAt returns the progress of a partition that is about to be read from offset.
func StartAt(offset int64) Progress {
	return Progress{Offset: offset, First: offset, EventTime: batch.NoTime, Since: time.Now().UnixMilli()}
}

// Quiet reports whether a partition that has been read to its end has had nothing for long enough to be passed over.
func (s *Source) Quiet(p Progress, now time.Time) bool {
	return now.Sub(time.UnixMilli(max(p.ReadAt, p.Since))) > s.IdleAfter
}

// Watermark returns the time below which the partition's rows are late.
func (s *Source) Watermark(p *Progress) int64 {
	if !s.Lateness.Limited || p.EventTime == batch.NoTime {
		return batch.NoTime
	}
	return p.EventTime - s.Lateness.Limit.Microseconds()
}

// Admit finishes rows that have their ports, position and version: it fails those with no key or a placeholder,
// and gives the others their event time, judged by the partition's watermark, which it moves on.
func (s *Source) Admit(rows *batch.Batch, failures *batch.Failures, p *Progress) {
	for _, i := range s.Key {
		for row, null := range rows.Columns[i].Nulls {
			if null && !s.Changes.needsNoKey(rows, row) {
				failures.Add(row, batch.CodeNull, "the key port "+s.Ports[i].Name+" is NULL")
			}
		}
	}
	for i := range s.guards {
		s.guards[i].check(rows, failures)
	}
	if !s.Timed {
		for row := range rows.Meta {
			rows.Meta[row].Time = batch.NoTime
		}
		return
	}
	var zone *batch.Zone
	times := rows.Columns[s.eventTime]
	if times.Type.Kind == batch.Date {
		zone = batch.NewZone(s.zone)
	}
	now, watermark := time.Now().UnixMicro(), s.Watermark(p)
	for row := range rows.Meta {
		meta := &rows.Meta[row]
		if times.IsNull(row) || failures.Has(row) {
			meta.Time = batch.NoTime
			continue
		}
		if meta.Time = times.Ints[row]; zone != nil {
			meta.Time = zone.FromLocal(meta.Time * microsPerDay)
		}
		meta.Late = meta.Time < watermark
		if meta.Time > p.EventTime && meta.Time <= horizon(meta, now) {
			p.EventTime = meta.Time
			watermark = s.Watermark(p)
		}
	}
}

// horizon goes by the record's own time, so that reading it again later judges it the same way.
func horizon(meta *batch.Meta, now int64) int64 {
	latest := now
	if produced := meta.RecordMillis(); produced > 0 {
		latest = min(now/1000, produced) * 1000
	}
	return latest + FutureSlack.Microseconds()
}
