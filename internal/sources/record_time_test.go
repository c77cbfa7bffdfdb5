package sources

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"streamer/internal/kafka"
)

// partitionTimes reads timestamps in batches of a size.
func partitionTimes(t *testing.T, stamps []int64, size int, p *Progress) (all []int64) {
	t.Helper()
	clock := partitionClock{source: &Source{}}
	var records []kafka.Record
	for offset, millis := range stamps {
		records = append(records, kafka.Record{Offset: int64(offset), Time: millis})
	}
	for part := range slices.Chunk(records, size) {
		times, err := clock.read(t.Context(), 0, part, p)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, times...)
	}
	return all
}

func TestTimestampThatIsAheadLendsNoTime(t *testing.T) {
	const minute, day = 60_000, 24 * 60 * 60_000
	now := time.Now().UnixMilli()
	then := func(first []int64, millis int64) []int64 { return append(first, slices.Repeat([]int64{millis}, 10)...) }
	for name, c := range map[string]struct {
		stamps []int64
		want   int64
	}{
		"far ahead":              {[]int64{now + 50*minute, now - minute}, now - minute},
		"a little ahead":         {[]int64{now - minute, now + minute, now + 2*minute, now}, now},
		"ahead, but long ago":    {then([]int64{now - day, now - day + 3*minute}, now-day+1), now - day + 1},
		"one straggler":          {[]int64{now - day, now - minute, now - day}, now - minute},
		"a backfill":             {then([]int64{now - 2*minute, now - minute}, now-day), now - minute},
		"after a quiet interval": {then([]int64{now - day}, now), now},
	} {
		if got := partitionTimes(t, c.stamps, 100, new(StartAt(0))); got[len(got)-1] != c.want {
			t.Errorf("%s: the partition's time is %d ms off", name, got[len(got)-1]-c.want)
		}
	}
}

func TestReadingAgainGivesTheSameTimes(t *testing.T) {
	for seed := range uint64(50) {
		random, now := rand.New(rand.NewPCG(seed, seed)), time.Now().UnixMilli()
		stamps, millis := make([]int64, 300), now-3_000_000
		for i := range stamps {
			millis += random.Int64N(15_000)
			if stamps[i] = millis; random.IntN(10) == 0 {
				stamps[i] += random.Int64N(9_000_000) - 1_000_000
			}
		}
		first := StartAt(0)
		want := partitionTimes(t, stamps, 1+random.IntN(100), &first)
		again := Progress{Findings: first.Findings, Again: true}
		if got := partitionTimes(t, stamps, 1+random.IntN(100), &again); !slices.Equal(got, want) || !slices.IsSorted(got) || first.Corrections == nil {
			t.Errorf("seed %d: got %v, want %v", seed, got, want)
		}
	}
}
