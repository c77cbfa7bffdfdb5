package deployment

import (
	"encoding/json"
	"strings"
	"testing"

	"streamer/internal/kafka"
)

func logOf(t *testing.T, checkpoints ...*Checkpoint) (records []kafka.Record) {
	t.Helper()
	var w CheckpointWriter
	for _, c := range checkpoints {
		c.Format = CheckpointFormat
		record, whole, err := w.Record(c, false)
		if err != nil || whole != (record.Key == nil) {
			t.Fatalf("whole is %v for the key %q: %v", whole, record.Key, err)
		}
		records = append(records, record)
	}
	return records
}

func lastOf(records ...kafka.Record) (*Checkpoint, error) {
	var r CheckpointReader
	for _, record := range records {
		r.Take(record)
		r.Take(kafka.Record{}) // a probe
	}
	return new(Deployment).LastCheckpoint(&r)
}

func TestEveryCheckpointIsReadFromTheLastWholeOneOn(t *testing.T) {
	var checkpoints []*Checkpoint
	for commit := range int64(100) {
		checkpoints = append(checkpoints, &Checkpoint{Commit: commit, Logic: "unchanged"})
	}
	checkpoints[50].Waiting = strings.Repeat("long ", largestPatched/5)
	records, start := logOf(t, checkpoints...), 0
	for i, record := range records {
		if record.Key == nil {
			start = i
		}
		for _, from := range []int{0, start} {
			if c, err := lastOf(records[from : i+1]...); err != nil || c == nil || c.Commit != int64(i) || c.Waiting != checkpoints[i].Waiting {
				t.Fatalf("records %d to %d give %+v: %v", from, i, c, err)
			}
		}
		if i-start > mostPatches {
			t.Fatalf("record %d is far from a whole one", i)
		}
	}
	var older struct{ Format int }
	if err := json.Unmarshal(records[1].Value, &older); err != nil || older.Format != CheckpointFormat || len(records[1].Key) > 40 {
		t.Errorf("a patch is %q and %q: %v", records[1].Key, records[1].Value, err)
	}
}

func TestPatchIsNeverAppliedToAnotherCheckpoint(t *testing.T) {
	own := logOf(t, &Checkpoint{Commit: 1, Exchange: 1}, &Checkpoint{Commit: 2, Exchange: 2}, &Checkpoint{Commit: 3, Exchange: 2})
	for name, records := range map[string][]kafka.Record{"no whole one": own[1:], "a gap": {own[0], own[2]}} {
		if c, err := lastOf(records...); c != nil || err != nil {
			t.Errorf("%s gives %+v: %v", name, c, err)
		}
	}
	own[1].Key = own[1].Key[:len(own[1].Key)/2]
	if c, err := lastOf(own[:2]...); err == nil {
		t.Errorf("a damaged patch gives %+v", c)
	}
}
