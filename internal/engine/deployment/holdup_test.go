package deployment

import (
	"strings"
	"testing"
	"time"

	"streamer/internal/sources"
)

func TestHoldupNamesItsCauseAndSetting(t *testing.T) {
	now := time.Now()
	at := func(hours int, ago time.Duration) sources.Progress {
		micros := now.Add(time.Duration(hours-1000) * time.Hour).UnixMicro()
		return sources.Progress{EventTime: micros, Stands: micros, ReadAt: now.Add(-ago).UnixMilli()}
	}
	early, leaping := sources.StartAt(0), at(1, time.Hour)
	early.Ahead, leaping.Unsure = time.Hour.Microseconds(), &sources.Unsure{Times: []int64{now.UnixMicro()}}
	final := Timing{Steps: []string{"totals"}, Withheld: true, Lateness: sources.Lateness{Limited: true}, IdleAfter: 30 * time.Second}
	updates, patient, none := final, final, final
	updates.Withheld, patient.IdleAfter, patient.IdleStated, none.Lateness = false, time.Hour, true, sources.Lateness{}
	type partitions = map[int32]sources.Progress
	for name, c := range map[string]struct {
		timing     Timing
		partitions partitions
		want       string
		matters    bool
	}{
		"busy":             {final, partitions{0: at(1, 0), 1: at(2, 0)}, "", false},
		"passed over":      {final, partitions{0: at(1, time.Hour), 1: at(2, 0)}, "", false},
		"slow partition":   {patient, partitions{0: at(2, 0), 1: at(1, time.Minute)}, "partition 1 of orders has had no record since", true},
		"quiet":            {final, partitions{0: at(1, time.Hour), 1: at(2, time.Hour)}, "set `idle_after`", true},
		"quiet, not final": {updates, partitions{0: at(1, time.Hour)}, "the next ones move it on", false},
		"not yet idle":     {patient, partitions{0: at(1, time.Minute)}, "`idle_after`, 1h", true},
		"local times":      {final, partitions{0: sources.StartAt(0), 1: early}, "partition 1 are 1h0m0s ahead", true},
		"lone leap":        {final, partitions{0: leaping}, "far ahead of the others", true},
		"no lateness":      {none, partitions{0: at(1, 0)}, "`lateness: none`", true},
	} {
		checkpoint := &Checkpoint{Sources: []SourceProgress{{Step: "in", Topic: "orders", Partitions: c.partitions, Timing: &c.timing}}}
		got := HoldupOf([]*Checkpoint{checkpoint}, "in", "orders", now, false, false)
		if !strings.Contains(got.Text, c.want) || (got.Text == "") != (c.want == "") || got.Matters != c.matters {
			t.Errorf("%s: got %+v, want %q", name, got, c.want)
		}
	}
}
