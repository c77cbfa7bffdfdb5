package lineage

import (
	"math"
	"slices"
	"testing"

	"golang.org/x/time/rate"

	"streamer/internal/batch"
)

func rowsFrom(first int64, count, gap int) (rows []batch.Meta) {
	for i := range count {
		rows = append(rows, batch.Meta{Position: batch.Position{Source: 77, Partition: 3, Offset: first + int64(i*gap)}})
	}
	return rows
}

func picked(s *Sampler, rows []batch.Meta, batchSize int) (offsets []int64) {
	for part := range slices.Chunk(rows, batchSize) {
		s.Pick(part, func(row int) { offsets = append(offsets, part[row].Offset) })
	}
	return offsets
}

func TestTheSampleGoesByPositionAlone(t *testing.T) {
	const records, first = 50_000, 1 << 40
	for _, share := range []float64{0, 0.0001, 0.013, 0.7, 1} {
		s := NewSampler(share)
		s.sampled = rate.NewLimiter(rate.Inf, 0)
		all := picked(s, rowsFrom(first, records, 1), batch.Size)
		if math.Abs(float64(len(all))-share*records) > 1 {
			t.Errorf("a share of %v picks %d of %d rows", share, len(all), records)
		}
		if !slices.Equal(picked(s, rowsFrom(first, records, 1), 1), all) {
			t.Errorf("a share of %v depends on the size of batches", share)
		}
		left := slices.DeleteFunc(all, func(offset int64) bool { return (offset-first)%5 != 0 })
		if !slices.Equal(picked(s, rowsFrom(first, records/5, 5), 100), left) {
			t.Errorf("a share of %v picks other rows once a topic has been compacted", share)
		}
	}
}

func TestSampledAndFailedRowsHaveACapEach(t *testing.T) {
	s := NewSampler(1)
	s.sampled.SetLimit(1e-9)
	s.failed.SetLimit(1e-9)
	if got := len(picked(s, rowsFrom(0, 10*burst, 1), 64)); got != burst {
		t.Errorf("%d rows are sampled, want %d", got, burst)
	}
	for i := range burst + 1 {
		if s.Failure() != (i < burst) {
			t.Fatalf("failure %d is judged wrongly", i)
		}
	}
}
