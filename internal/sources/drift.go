package sources

import (
	"context"

	"streamer/internal/batch"
	"streamer/internal/kafka"
	"streamer/schemas"
)

// Drifting is a reader or a decoder that notices when its records stop having a port's field.
type Drifting interface {
	// TakeDrift returns what schemas.Drift has counted since the last call.
	TakeDrift() map[string]int
}

// TakeDrift implements Drifting.
func (r *FileReader) TakeDrift() map[string]int { return r.drift.TakeCounts() }

// TakeDrift implements Drifting.
func (d *RecordDecoder) TakeDrift() map[string]int {
	if watched, ok := d.values.(schemas.Watched); ok {
		return watched.Drift().TakeCounts()
	}
	return nil
}

// Recall shows a new decoder the records before the offset at which it goes on, so that it notices a change that came
// while no run was reading. It serves only a warning, so a failure is no error.
func (d *RecordDecoder) Recall(ctx context.Context, partition int32, p Progress) {
	s := d.source
	if watched, ok := d.values.(schemas.Watched); !ok || s.kafka == nil || watched.Drift().Begun() {
		return
	}
	rows := batch.New(s.format.ports)
	_ = s.kafka.Scan(ctx, s.Topic, partition, max(p.First, p.Offset-sampledRecords), p.Offset, func(r kafka.Record) error {
		if r.Value != nil {
			_ = d.values.Decode(ctx, r.Value, rows.Columns)
		}
		return nil
	})
	d.TakeDrift()
}
