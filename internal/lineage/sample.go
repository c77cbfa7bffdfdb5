package lineage

import (
	"math"
	"sort"

	"golang.org/x/time/rate"

	"streamer/internal/batch"
)

// A process traces at most rowsPerSecond sampled rows, and as many failed ones, after a first burst of each.
const rowsPerSecond, burst = 20, 100

// Sampler chooses the rows that a process traces. It is safe for concurrent use.
type Sampler struct {
	share           float64
	sampled, failed *rate.Limiter
}

// NewSampler returns a sampler of a share of all records, from 0 to 1.
func NewSampler(share float64) *Sampler {
	return &Sampler{share, rate.NewLimiter(rowsPerSecond, burst), rate.NewLimiter(rowsPerSecond, burst)}
}

// Pick visits the rows to trace, among those of one partition in offset order.
//
// The sampled offsets are evenly spaced, from a start that differs by partition. So they do not depend on
// how records fall into batches, and they are found without a look at each row.
func (s *Sampler) Pick(rows []batch.Meta, visit func(row int)) {
	if s.share == 0 || len(rows) == 0 {
		return
	}
	_, phase := math.Modf(float64(rows[0].Source%1024+uint32(rows[0].Partition)) * math.Phi)
	// before counts the sampled offsets below one.
	before := func(offset int64) float64 { return math.Floor(float64(float64(offset)*s.share) + phase) }
	for row := 0; row < len(rows); row++ {
		passed, rest := before(rows[row].Offset), rows[row:]
		if row += sort.Search(len(rest), func(i int) bool { return before(rest[i].Offset+1) > passed }); row == len(rows) {
			return
		}
		if offset := rows[row].Offset; before(offset) == before(offset+1) {
			continue // the sampled offset has no row
		}
		if !s.sampled.Allow() {
			return
		}
		visit(row)
	}
}

// Failure reports whether to trace a row that has failed, and was not sampled.
func (s *Sampler) Failure() bool { return s.failed.Allow() }
